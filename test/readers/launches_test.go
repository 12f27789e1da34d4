package readers

import (
	"encoding/binary"
	"encoding/json/jsontext"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"cltap/internal/view/show"
	"cltap/trace"
	"cltap/trace/tracetest"
)

func encodeValues(values ...any) (data []byte) {
	for _, value := range values {
		data, _ = binary.Append(data, binary.LittleEndian, value)
	}
	return data
}

func describeParameters(typeNames ...string) (d trace.KernelDescription) {
	for index, typeName := range typeNames {
		parameter := trace.KernelParameter{Name: fmt.Sprint("p", index), AddressSpace: trace.PrivateSpace}
		if strings.HasSuffix(typeName, "*") {
			parameter.AddressSpace = trace.GlobalSpace
		}
		if rest, isLocal := strings.CutPrefix(typeName, "local "); isLocal {
			typeName, parameter.AddressSpace = rest, trace.LocalSpace
		}
		parameter.TypeName = typeName
		d.Parameters = append(d.Parameters, parameter)
	}
	return d
}

func (p *program) describeKernel(d trace.KernelDescription) {
	p.kernel = p.CreateDescribedKernel(trace.Object{Kind: "program", Number: 1}, "scale", d)
}

// listLaunches returns what follows the duration in the lines of launches.
func listLaunches(t *testing.T, path string, options show.Options) (launches []string) {
	for line := range strings.Lines(runShow(t, path, options)) {
		if _, launch, _ := strings.Cut(line, "s> "); strings.Contains(line, "clEnqueueNDRangeKernel(") {
			launches = append(launches, strings.TrimSpace(launch))
		}
	}
	return launches
}

func TestArgumentsHaveTypedValues(t *testing.T) {
	for _, c := range []struct {
		typeName   string
		value      any
		text, json string
	}{
		{"float", encodeValues(float32(0.1)), "0.1", "0.1"},
		{"float", encodeValues(float32(math.Inf(-1))), "-Inf", `"-Inf"`},
		{"double", encodeValues(1e300), "1e+300", "1e+300"},
		{"half", encodeValues(uint16(0xb800)), "-0.5", "-0.5"},
		{"half2", encodeValues(uint16(1), uint16(0x7e00)), "(5.9605e-08, NaN)", `[5.9605e-08,"NaN"]`},
		{"char", []byte{0xff}, "-1", "-1"},
		{"unsigned int", encodeValues(uint32(math.MaxUint32)), "4294967295", "4294967295"},
		{"long", encodeValues(int64(math.MinInt64)), "-9223372036854775808", "-9223372036854775808"},
		{"short3", encodeValues([]int16{1, -2, 3, 99}), "(1, -2, 3)", "[1,-2,3]"},
		{"float", encodeValues(0.5), "0x3fe0000000000000", `"0x3fe0000000000000"`}, // the wrong size
		{"real_t", encodeValues(float32(0.5)), "0x3f000000", `"0x3f000000"`},
		{"struct pair", []byte{1, 2, 3, 4}, "<01020304>", `"<01020304>"`},
		{"struct table", make([]byte, 100), "<" + strings.Repeat("00", 64) + "… 100 bytes>", ""},
		{"float*", trace.Object{Kind: "mem", Number: 3}, "mem#3", `"mem#3"`},
		{"float*", make([]byte, 8), "NULL", `"NULL"`},
		{"float*", 8, "NULL", `"NULL"`},
		{"local float*", 8, "local[8]", `"local[8]"`},
	} {
		p := newProgram()
		p.describeKernel(describeParameters(c.typeName))
		p.AddCall(tracetest.NewSetArgument(p.kernel, 0, c.value))
		p.AddCall(p.newLaunch())
		path := p.WriteFile(t)
		assertContains(t, runShow(t, path, show.Options{}), "s> p0="+c.text+"\n", "s> scale(p0="+c.text+")\n")
		lines := runShow(t, path, show.Options{JSON: true})
		decodeLines[jsontext.Value](t, lines)
		argument := fmt.Sprintf(`{"index":0,"name":"p0","type":%q,"value":%s`, strings.TrimPrefix(c.typeName, "local "),
			c.json)
		assertContains(t, lines, `"kernel_arg":`+argument, `"kernel_args":[`+argument)
	}
}

func TestFailedAndUnfinishedLaunchesNameTheirArguments(t *testing.T) {
	p := newProgram()
	p.describeKernel(describeParameters("int", "float*", "int"))
	failed := p.newLaunch()
	failed.Status = -52
	p.AddCall(tracetest.NewSetArgument(p.kernel, 0, encodeValues(int32(1))))
	p.AddCall(failed)
	p.AddCall(tracetest.Call{Function: "clSetKernelArgSVMPointer",
		Args: tracetest.Args{"kernel": p.kernel, "arg_index": 1, "arg_value": 0x7000}})
	rejected := tracetest.NewSetArgument(p.kernel, 0, []byte{2})
	rejected.Status = -51
	p.AddCall(rejected)
	p.AddCall(failed)
	p.AddCall(tracetest.NewSetArgument(p.kernel, 2, encodeValues(int32(3))))
	p.BeginCall(p.newLaunch())
	p.Now += 1000
	p.kill()
	expected := []string{"scale(p0=1, p1=unset, p2=unset)", "scale(p0=1, p1=0x7000, p2=unset)", "scale(p0=1, p1=0x7000, p2=3)"}
	for _, filter := range []show.Filter{{}, {Errors: true}} {
		assertEqual(t, "launches", listLaunches(t, p.WriteFile(t), show.Options{Filter: filter}), expected)
	}
}

func TestArgumentsThatTheTraceCannotKnowAreNotGuessed(t *testing.T) {
	p := newProgram()
	undescribed, other := p.kernel, p.NewThread()
	d := describeParameters("int", "int")
	d.CodeForm, d.CodeSize, d.CodeHash, d.Options = "source", 6, 7, "-DFAST"
	d.Resources = []trace.KernelResources{{Device: 1, LocalMemory: 2048, PrivateMemory: -1, PreferredMultiple: 32}}
	p.describeKernel(d)
	other.AddCall(tracetest.NewSetArgument(p.kernel, 0, encodeValues(int32(1))))
	p.AddCall(tracetest.NewSetArgument(p.kernel, 0, encodeValues(int32(2))))
	p.RetireRecords()
	p.AddCall(tracetest.NewSetArgument(p.kernel, 1, encodeValues(int32(3))))
	p.AddCall(p.newLaunch())
	p.AddCall(tracetest.NewLaunch(p.queue, undescribed, 64))
	p.BeginCall(p.newLaunch())
	other.AddCall(tracetest.NewSetArgument(p.kernel, 1, encodeValues(int32(4))))
	p.EndCall(p.newLaunch())
	p.AddCall(p.newLaunch())

	path := p.WriteFile(t)
	assertEqual(t, "launches", listLaunches(t, path, show.Options{}),
		[]string{"scale(p0=?, p1=3)", "blur(…)", "scale(p0=?, p1=?)", "scale(p0=?, p1=4)"})
	scale := buildReport(t, path).Kernels[0]
	assertEqual(t, "origin", [3]string{scale.Name, scale.From, scale.Options}, [3]string{"scale", "source", "-DFAST"})
	assertContains(t, formatReport(t, path), "Local  Multiple", "2.0 KiB        32", "source  -DFAST")
}

// TestShowErrorsEqualsTheFailuresOfShow covers the calls that show --errors skips, and the part that it does not read.
func TestShowErrorsEqualsTheFailuresOfShow(t *testing.T) {
	for seed := range uint64(16) {
		random, p := rand.New(rand.NewPCG(seed, 0)), newProgram()
		threads := []*tracetest.Thread{p.Thread, p.NewThread(), p.NewThread()}
		stepCount := 12_000 // several chunks in each lane
		lastFailure, retiringStep := random.IntN(stepCount), random.IntN(3*stepCount)
		for step := range stepCount {
			call := pick(random, []tracetest.Call{
				p.newLaunch(), tracetest.NewSetArgument(p.kernel, random.IntN(2), []byte{byte(step)}), {Function: "clFlush"},
			})
			call.Duration = 1 + random.Int64N(1<<random.IntN(16))
			switch thread := threads[step/50%len(threads)]; {
			case step == retiringStep:
				thread.RetireRecords()
			case step <= lastFailure && random.IntN(500) == 0:
				call.Status = -5
				thread.AddCall(call)
			case random.IntN(50) == 0:
				thread.RunTimed(p.newLaunch(), 1000)
			default:
				pick(random, []*tracetest.Thread{thread, thread, thread, threads[0]}).AddCall(call)
			}
		}
		switch seed % 8 {
		case 0:
			p.BeginCall(p.newLaunch())
		case 1:
			p.Enqueue(p.newLaunch(), trace.Timed)
		case 2:
			gate := p.CreateUserEvent()
			p.AddCall(tracetest.NewSetUserEventStatus(gate, -5))
			p.Enqueue(p.newLaunch(), trace.Untimed, gate)
		case 3:
			id, _ := p.Enqueue(p.newLaunch(), trace.Timed)
			p.AddCompletion(id, tracetest.Completion{Status: -5})
		case 4:
			p.kill()
		}
		path := p.WriteFile(t)
		all := slices.Collect(strings.Lines(runShow(t, path, show.Options{JSON: true})))
		failures := slices.DeleteFunc(all, func(line string) bool { return strings.Contains(line, `"code":0`) })
		assertEqual(t, fmt.Sprint("failures of seed ", seed),
			runShow(t, path, show.Options{JSON: true, Filter: show.Filter{Errors: true}}), strings.Join(failures, ""))
	}
}

func TestShowPrintsCallbacks(t *testing.T) {
	p := newProgram()
	driver, event := p.NewThread(), p.CreateUserEvent()
	returning, blocked := p.RegisterCallback(event), p.RegisterCallback(event)
	driver.EnterCallback(returning)
	p.Now += 5000
	driver.LeaveCallback(returning, 5000)
	driver.EnterCallback(blocked)
	path := p.WriteFile(t)
	const returned, running = "callback of clSetEventCallback, call 6, ran <5.000 µs>", "call 7, has not returned"
	assertContains(t, runShow(t, path, show.Options{}), returned, running)
	assertContains(t, runShow(t, path, show.Options{JSON: true}), `"duration":5000,"registered_by":"clSetEventCallback"`)
	failures := runShow(t, path, show.Options{Filter: show.Filter{Errors: true}})
	assertContains(t, failures, running)
	assertOmits(t, failures, returned)
}
