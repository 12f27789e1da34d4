package report_test

import (
	"slices"
	"testing"
	"time"

	"cltap/internal/analysis/report"
	"cltap/internal/testenv"
	"cltap/trace"
	"cltap/trace/tracetest"
)

const millisecond = int64(time.Millisecond)

// getOnlyAdvice returns the zero Advice if there is none.
func getOnlyAdvice(t *testing.T, r *report.Report) report.Advice {
	t.Helper()
	if len(r.Advice) > 1 {
		t.Fatalf("got %+v, expected at most one piece of advice", r.Advice)
	}
	return append(r.Advice, report.Advice{})[0]
}

// The share of the CPU that a thread gets depends on the machine's load, so only the recorded time is checked.
func TestCPUTimeTellsComputingFromSleeping(t *testing.T) {
	t.Parallel()
	for scene, isComputing := range map[string]bool{"dawdle": true, "sleep-between-jobs": false, "dawdle-after": false} {
		var samples []int64
		result := traced.Run(t, compileProgram(t, "habits"), scene).Succeeded(t)
		testenv.Read(t, result.Traces[0], func(event trace.Event) {
			if sample, isSample := event.(*trace.CPUTime); isSample {
				samples = append(samples, sample.UsedTime)
			}
		})
		assertEqual(t, scene+" computes", samples[len(samples)-1]-samples[0] > 400*millisecond, isComputing)
		if !isComputing && slices.Contains(getAdviceCodes(buildReport(t, result.Traces...)), "idle-device") {
			t.Errorf("%s got the advice idle-device", scene)
		}
	}
}

func TestLocalSizeAdvice(t *testing.T) {
	t.Parallel()
	type launch struct {
		localSize uint64 // 0 for NULL
		duration  int64
	}
	for name, test := range map[string]struct {
		globalSize uint64
		launches   []launch
		saving     int64
	}{
		"one work-item":         {1 << 20, []launch{{1, 32 * millisecond}}, 310 * millisecond},
		"just over a multiple":  {33 << 15, []launch{{33, 64 * millisecond}}, 310 * millisecond},
		"a multiple":            {1 << 20, []launch{{64, 32 * millisecond}}, 0},
		"the driver's choice":   {1 << 20, []launch{{0, 32 * millisecond}}, 0},
		"a small launch":        {16, []launch{{1, 32 * millisecond}}, 0},
		"measured to be slower": {1 << 20, []launch{{1, 32 * millisecond}, {0, 8 * millisecond}}, 240 * millisecond},
		"measured to be equal":  {1 << 20, []launch{{1, 32 * millisecond}, {64, 32 * millisecond}}, 0},
	} {
		thread := tracetest.NewWriter().NewThread()
		queue := thread.CreateQueue(false)
		kernel := thread.CreateDescribedKernel(thread.BuildProgram("source", ""), "axpy", trace.KernelDescription{
			Resources: []trace.KernelResources{{Device: 1, PreferredMultiple: 32, MaxWorkGroupSize: 1024}},
		})
		thread.StackNumber = thread.AddCallSite("step", "/src/app.c", 7)
		for _, l := range slices.Repeat(test.launches, 10) {
			call := tracetest.NewLaunch(queue, kernel, test.globalSize)
			if l.localSize != 0 {
				call.Args["local_work_size"] = []uint64{l.localSize}
			}
			thread.RunTimed(call, l.duration)
		}
		advice := getOnlyAdvice(t, buildReport(t, thread.WriteFile(t)))
		if assertEqual(t, name, advice.AtStake, test.saving); test.saving != 0 {
			assertEqual(t, name, advice.Code+" "+advice.CallSite.FormatLocation(), "local-size app.c:7")
		}
	}
}

func TestBlockingTransferAdvice(t *testing.T) {
	t.Parallel()
	const kernelTime, hostTime = 5 * millisecond, 3 * millisecond
	for name, test := range map[string]struct {
		function, flag            string
		bytes                     uint64
		isComputing, isOtherQueue bool
		isExpected                bool
	}{
		"small write":               {"clEnqueueWriteBuffer", "blocking_write", 16, false, false, true},
		"write that does not block": {"clEnqueueWriteBuffer", "", 16, true, false, false},
		"large write":               {"clEnqueueWriteBuffer", "blocking_write", 1 << 24, true, false, false},
		"write on another queue":    {"clEnqueueWriteBuffer", "blocking_write", 16, true, true, false},
		"read before computing":     {"clEnqueueReadBuffer", "blocking_read", 16, true, false, true},
		"read before sleeping":      {"clEnqueueReadBuffer", "blocking_read", 16, false, false, false},
	} {
		thread := tracetest.NewWriter().NewThread()
		queues := map[bool]trace.Object{false: thread.CreateQueue(false), true: thread.CreateQueue(false)}
		kernel := thread.CreateKernel(thread.BuildProgram("source", ""), "solve")
		var cpuTime int64
		for range 51 {
			thread.AddCall(tracetest.NewLaunch(queues[false], kernel, 64))
			thread.AddCPUTime(cpuTime)
			args := tracetest.Args{"command_queue": queues[test.isOtherQueue], "size": test.bytes}
			if test.flag != "" {
				args[test.flag] = 1
			}
			thread.AddCall(tracetest.Call{Function: test.function, Args: args, Bytes: test.bytes, Duration: kernelTime})
			thread.AddCPUTime(cpuTime)
			if thread.Now += hostTime; test.isComputing {
				cpuTime += hostTime
			}
		}
		thread.Finish(queues[false])
		advice := getOnlyAdvice(t, buildReport(t, thread.WriteFile(t)))
		if assertEqual(t, name, advice.Code == "blocking-transfers", test.isExpected); test.isExpected {
			assertEqual(t, name, advice.AtStake, 50*hostTime)
		}
	}
}

func TestBuildAdvice(t *testing.T) {
	t.Parallel()
	const buildTime = 20 * millisecond
	build := func(thread *tracetest.Thread, creator, codeParam string, hash uint64) trace.Object {
		program := thread.NewObject("program", "")
		thread.AddCall(tracetest.Call{Function: creator, Args: tracetest.Args{codeParam: []uint64{100, hash}, "result": program}})
		thread.AddCall(tracetest.Call{Function: "clBuildProgram", Args: tracetest.Args{"program": program}, Duration: buildTime})
		return program
	}
	for name, test := range map[string]struct {
		creator, codeParam string
		hashes             []uint64
		launchedCount      int
		fetchesBinaries    bool
		code               string
	}{
		"repeated binary":   {"clCreateProgramWithBinary", "binaries", []uint64{1, 1, 1}, 3, false, "rebuild"},
		"distinct binaries": {"clCreateProgramWithBinary", "binaries", []uint64{1, 2, 3}, 3, false, ""},
		"unused sources":    {"clCreateProgramWithSource", "strings", []uint64{1, 2, 3}, 1, false, "unused-program"},
		"filling a cache":   {"clCreateProgramWithSource", "strings", []uint64{1, 2, 3}, 1, true, ""},
		"no launch at all":  {"clCreateProgramWithSource", "strings", []uint64{1, 2, 3}, 0, false, ""},
	} {
		thread := tracetest.NewWriter().NewThread()
		queue := thread.CreateQueue(false)
		for i, hash := range test.hashes {
			program := build(thread, test.creator, test.codeParam, hash)
			if kernel := thread.CreateKernel(program, "work"); i < test.launchedCount {
				thread.AddCall(tracetest.NewLaunch(queue, kernel, 64))
			}
			if test.fetchesBinaries {
				const binaries = 0x1166
				thread.AddCall(tracetest.Call{
					Function: "clGetProgramInfo", Args: tracetest.Args{"program": program, "param_name": binaries},
				})
			}
		}
		thread.Finish(queue)
		advice := getOnlyAdvice(t, buildReport(t, thread.WriteFile(t)))
		if assertEqual(t, name, advice.Code, test.code); test.code != "" {
			assertEqual(t, name, advice.AtStake, 2*buildTime)
		}
	}
}
