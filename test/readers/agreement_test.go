package readers

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"cltap/internal/analysis/report"
	"cltap/internal/container"
	"cltap/internal/text"
	"cltap/internal/view/show"
	"cltap/trace"
	"cltap/trace/tracetest"
)

// figures is what a random program did, as it counted for itself.
type figures struct {
	calls, failedCalls, hostTime      int64
	commands, cancelled, timedCancels int64
	measured, measuredTime, skipped   int64
	movedBytes, allocatedBytes        int64
	heldBytes, peakBytes              int64
}

type runningCommand struct {
	id       trace.ID
	duration int64
	site     *siteFigures
}

// randomProgram makes calls from three threads, and gets its command records on a fourth.
type randomProgram struct {
	figures
	random          *rand.Rand
	threads         []*tracetest.Thread
	callbacks       *tracetest.Thread
	queues, kernels []trace.Object
	events          []trace.Object
	allocations     []tracetest.LiveObject
	running         []runningCommand
	samplePeriod    uint64
	stackNumbers    []uint32             // two for each line
	sites           map[int]*siteFigures // by line
	latestSite      *siteFigures
}

func newRandomProgram(seed uint64) *randomProgram {
	w := tracetest.NewWriter()
	p := &randomProgram{
		random: rand.New(rand.NewPCG(seed, 0)), samplePeriod: []uint64{1, 4, 30}[seed%3],
		threads: []*tracetest.Thread{w.NewThread(), w.NewThread(), w.NewThread()}, callbacks: w.NewThread(),
	}
	thread := p.threads[0]
	p.queues = []trace.Object{thread.CreateQueue(false), thread.CreateQueue(false), thread.CreateQueue(true)}
	for i := range 4 {
		p.kernels = append(p.kernels, thread.CreateKernel(thread.BuildProgram(fmt.Sprint(i), ""), fmt.Sprint("k", i%2)))
	}
	p.calls = 3 + 4*3
	p.hostTime = p.calls * tracetest.DefaultDuration
	p.sites = map[int]*siteFigures{}
	for index := range 10 {
		p.stackNumbers = append(p.stackNumbers, w.AddStack(trace.Stack{Python: []trace.PythonFrame{
			{File: "/src/random.py", Function: "step", Line: 1 + index/2},
			{File: "/src/random.py", Function: "main", Line: 100 + index},
		}}))
	}
	for range 200 + p.random.IntN(3000) {
		p.runStep()
	}
	for len(p.running) > 0 {
		p.completeCommand()
	}
	for _, queue := range p.queues {
		p.addCall(tracetest.Call{Function: "clFinish", Args: tracetest.Args{"command_queue": queue}})
	}
	return p
}

func pick[T any](random *rand.Rand, list []T) T { return list[random.IntN(len(list))] }

func (p *randomProgram) addCall(call tracetest.Call) trace.ID {
	call.Duration = 1 + p.random.Int64N(50_000)
	p.calls++
	p.hostTime += call.Duration
	index := p.random.IntN(len(p.stackNumbers))
	call.StackNumber, p.latestSite = p.stackNumbers[index], container.FindOrCreate(p.sites, 1+index/2)
	p.latestSite.calls++
	p.latestSite.hostTime += call.Duration
	return pick(p.random, p.threads).AddCall(call)
}

func (p *randomProgram) runStep() {
	switch choice := p.random.IntN(100); {
	case choice < 10:
		p.allocate()
	case choice < 18 && len(p.allocations) > 0:
		p.free()
	case choice < 21:
		call := pick(p.random, []tracetest.Call{p.newCommand(), {Function: "clCreateBuffer"}})
		call.Status, call.Bytes = -5, 0
		p.addCall(call)
		p.failedCalls++
	case choice < 23:
		p.cancelCommand()
	case choice < 50 && len(p.running) > 0:
		p.completeCommand()
	default:
		p.enqueueCommand()
	}
}

func (p *randomProgram) allocate() {
	size := 1 + p.random.Uint64N(1<<20)
	object := tracetest.LiveObject{Object: p.callbacks.NewObject("mem", ""), Creator: "clCreateBuffer", Bytes: size}
	args := tracetest.Args{"result": object.Object}
	if p.random.IntN(3) == 0 {
		object.Object, object.Creator = trace.Object{Number: object.Number << 12}, "clSVMAlloc"
		args["result"] = object.Number
	}
	p.addCall(tracetest.Call{Function: object.Creator, Args: args, Bytes: size})
	p.allocations = append(p.allocations, object)
	p.allocatedBytes += int64(size)
	p.heldBytes += int64(size)
	p.peakBytes = max(p.peakBytes, p.heldBytes)
}

func (p *randomProgram) free() {
	index := p.random.IntN(len(p.allocations))
	object := p.allocations[index]
	if object.Kind == "mem" {
		p.addCall(tracetest.Call{Function: "clReleaseMemObject", Args: tracetest.Args{"memobj": object.Object},
			Freed: true})
	} else {
		p.addCall(tracetest.Call{Function: "clSVMFree", Args: tracetest.Args{"svm_pointer": object.Number}})
	}
	p.allocations = slices.Delete(p.allocations, index, index+1)
	p.heldBytes -= int64(object.Bytes)
}

func (p *randomProgram) newCommand() tracetest.Call {
	queue, size := pick(p.random, p.queues), 1+p.random.Uint64N(8)<<(4*p.random.IntN(3))
	if p.random.IntN(3) == 0 {
		return tracetest.NewWrite(queue, size)
	}
	return tracetest.NewLaunch(queue, pick(p.random, p.kernels), size)
}

func (p *randomProgram) sampleCommand(call *tracetest.Call) {
	call.Timing = trace.Skipped
	if p.random.Uint64N(p.samplePeriod) == 0 {
		call.Timing, call.SamplePeriod = trace.Timed, p.samplePeriod
	}
	p.commands++
	p.movedBytes += int64(call.Bytes)
}

func (p *randomProgram) enqueueCommand() {
	call := p.newCommand()
	p.sampleCommand(&call)
	if len(p.events) > 0 && p.random.IntN(4) == 0 {
		call.Args["event_wait_list"] = []trace.Object{pick(p.random, p.events)}
	}
	if p.random.IntN(4) == 0 {
		p.events = append(p.events, p.callbacks.NewObject("event", ""))
		call.Args["event"] = p.events[len(p.events)-1]
	}
	if id := p.addCall(call); call.Timing == trace.Timed {
		p.running = append(p.running, runningCommand{id, 1 + p.random.Int64N(1<<p.random.IntN(22)), p.latestSite})
	} else {
		p.skipped++
	}
}

func (p *randomProgram) completeCommand() {
	command, start := p.running[0], p.callbacks.Now
	p.running = p.running[1:]
	p.callbacks.Now += command.duration
	p.callbacks.AddCompletion(command.id, tracetest.Completion{Queued: start - 1, Start: start, End: p.callbacks.Now})
	p.measured++
	command.site.measuredTime += command.duration
	p.measuredTime += command.duration
}

func (p *randomProgram) cancelCommand() {
	gate, call := p.callbacks.NewObject("event", ""), p.newCommand()
	p.addCall(tracetest.Call{Function: "clCreateUserEvent", Args: tracetest.Args{"result": gate}})
	p.sampleCommand(&call)
	call.Args["event_wait_list"] = []trace.Object{gate}
	p.addCall(call)
	p.addCall(tracetest.NewSetUserEventStatus(gate, -5))
	if p.cancelled++; call.Timing == trace.Timed {
		p.timedCancels++
	}
}

func TestEveryReaderAgrees(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			p := newRandomProgram(seed)
			path := p.callbacks.WriteFile(t)
			coveredCount, deviceTime := checkReport(t, path, p.figures)
			checkMetrics(t, path, p.figures, coveredCount, deviceTime)
			checkProfile(t, path, p.figures, deviceTime)
			checkCallSites(t, path, p.sites, deviceTime)
			checkShow(t, path, p.figures)
			checkChrome(t, path, p.figures)
			checkSpans(t, path, p.figures)
			assertContains(t, writePage(t, path),
				">"+text.Count(p.calls)+"<", ">"+text.Duration(p.hostTime)+"<", ">"+text.Bytes(uint64(p.peakBytes))+"<")
		})
	}
}

// checkReport returns the count and the device time of the commands that are measured or estimated.
func checkReport(t *testing.T, path string, expected figures) (coveredCount, deviceTime int64) {
	r := buildReport(t, path)
	var sum report.Work
	for _, work := range slices.Concat(r.Kernels, r.Transfers) {
		sum.Count += work.Count
		sum.Timed += work.Timed
		sum.Cancelled += work.Cancelled
		sum.Bytes += work.Bytes
		deviceTime += work.Device.Total
		for _, bucket := range work.Device.Histogram {
			coveredCount += int64(bucket.Count)
		}
	}
	var leakedBytes uint64
	for _, leak := range r.Leaks {
		leakedBytes += leak.Bytes
	}
	got := expected
	got.calls, got.failedCalls, got.hostTime = int64(r.Calls), int64(r.Failures), r.HostTime
	got.commands, got.measured, got.cancelled = int64(sum.Count), int64(sum.Timed), int64(sum.Cancelled)
	got.movedBytes, got.heldBytes, got.peakBytes = int64(sum.Bytes), int64(leakedBytes), int64(r.PeakMemory)
	if expected.skipped == 0 {
		got.measuredTime = deviceTime
	} else if coveredCount > expected.measured+expected.skipped || deviceTime < expected.measuredTime {
		t.Errorf("report: %d commands take %d ns, in %+v", coveredCount, deviceTime, expected)
	}
	assertEqual(t, "report", got, expected)
	assertEqual(t, "pending", r.Processes[0].Pending, []report.Pending{})
	return coveredCount, deviceTime
}

func checkMetrics(t *testing.T, path string, expected figures, coveredCount, deviceTime int64) {
	totals, got := collectMetrics(t, path), expected
	got.calls, got.hostTime = totals["opencl.call.duration"].count, totals["opencl.call.duration"].value
	got.failedCalls, got.cancelled = totals["opencl.call.errors"].value, totals["opencl.command.errors"].value
	got.movedBytes = totals["opencl.transfer.bytes"].value
	got.heldBytes, got.peakBytes = totals["opencl.memory.usage"].value, totals["opencl.memory.peak"].value
	assertEqual(t, "metrics", got, expected)
	kernels, transfers := totals["opencl.kernel.duration"], totals["opencl.command.duration"]
	assertEqual(t, "commands in the metrics", kernels.count+transfers.count, coveredCount)
	assertEqual(t, "device time in the metrics", kernels.value+transfers.value, deviceTime)
}

func checkProfile(t *testing.T, path string, expected figures, deviceTime int64) {
	parsed, got := exportProfile(t, path), map[string]int64{}
	for _, sample := range parsed.Sample {
		for i, value := range sample.Value {
			got[parsed.SampleType[i].Type] += value
		}
	}
	assertEqual(t, "pprof", got, map[string]int64{
		"calls": expected.calls, "failures": expected.failedCalls + expected.cancelled, "host": expected.hostTime,
		"device": deviceTime, "moved": expected.movedBytes, "allocated": expected.allocatedBytes,
	})
}

// eventTotals is what the readers that list single events must add up to.
type eventTotals struct{ calls, hostTime, commands, deviceTime int64 }

func (e *eventTotals) add(isCommand bool, duration int64) {
	if isCommand {
		e.commands++
		e.deviceTime += duration
	} else {
		e.calls++
		e.hostTime += duration
	}
}

func (f figures) getEventTotals(cancelledCount int64) eventTotals {
	return eventTotals{f.calls, f.hostTime, f.measured + cancelledCount, f.measuredTime}
}

type showLine struct {
	Type     string `json:"type"`
	Number   int64  `json:"number"`
	Start    int64  `json:"start"`
	Duration int64  `json:"duration"`
	Bytes    int64  `json:"bytes"`
}

func checkShow(t *testing.T, path string, expected figures) {
	var got eventTotals
	var bytes int64
	for _, line := range decodeLines[showLine](t, runShow(t, path, show.Options{JSON: true, Commands: true})) {
		got.add(line.Type == "command", line.Duration)
		bytes += line.Bytes
	}
	assertEqual(t, "show", got, expected.getEventTotals(expected.cancelled))
	assertEqual(t, "bytes in show", bytes, expected.movedBytes+expected.allocatedBytes)
}

func checkChrome(t *testing.T, path string, expected figures) {
	type timeline struct {
		Events []struct {
			Category string  `json:"cat"`
			Duration float64 `json:"dur"`
		} `json:"traceEvents"`
	}
	var got eventTotals
	for _, event := range decodeLines[timeline](t, exportChrome(t, path))[0].Events {
		if event.Category == "call" || event.Category == "command" {
			got.add(event.Category == "command", int64(math.Round(event.Duration*1000)))
		}
	}
	assertEqual(t, "chrome", got, expected.getEventTotals(expected.cancelled))
}

func checkSpans(t *testing.T, path string, expected figures) {
	type request struct {
		Resources []struct {
			Scopes []struct {
				Spans []struct {
					Name  string `json:"name"`
					Start int64  `json:"startTimeUnixNano,string"`
					End   int64  `json:"endTimeUnixNano,string"`
				} `json:"spans"`
			} `json:"scopeSpans"`
		} `json:"resourceSpans"`
	}
	var got eventTotals
	for _, request := range decodeLines[request](t, exportSpans(t, path)) {
		for _, span := range request.Resources[0].Scopes[0].Spans {
			if span.Name != "synthetic" && span.Name != "OpenCL calls" {
				got.add(!strings.HasPrefix(span.Name, "cl"), span.End-span.Start)
			}
		}
	}
	// A command that sampling skipped has no span of its own.
	assertEqual(t, "spans", got, expected.getEventTotals(expected.timedCancels))
}
