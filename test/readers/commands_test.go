package readers

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cltap/internal/analysis/diff"
	"cltap/internal/analysis/report"
	"cltap/internal/view/show"
	"cltap/trace"
	"cltap/trace/tracetest"
)

// runNamesakes launches three kernels called "reduce": one of other code, and one with other options.
func runNamesakes(t *testing.T, order []int, durations [3]int64, firstSource string) string {
	p := newProgram()
	sources, options := []string{firstSource, "max", "max"}, []string{"", "", "-DFAST"}
	for _, i := range order {
		for range 2 { // a program and a kernel made anew are the same kernel
			kernel := p.CreateKernel(p.BuildProgram(sources[i], options[i]), "reduce")
			p.RunTimed(tracetest.NewLaunch(p.queue, kernel, 64), durations[i])
			p.Release(kernel)
		}
	}
	return p.WriteFile(t)
}

func listLabels(r *report.Report) (labels []string) {
	for _, kernel := range r.Kernels {
		labels = append(labels, kernel.Label)
	}
	return labels
}

func TestKernelsOfOneNameAreToldApart(t *testing.T) {
	path := runNamesakes(t, []int{0, 1, 2}, [3]int64{9e6, 5e6, 2e6}, "sum")
	r := buildReport(t, path)
	labels := listLabels(r)
	if len(slices.Compact(slices.Clone(labels))) != 3 {
		t.Fatalf("kernels: %q", labels)
	}
	for i, total := range []int64{18e6, 10e6, 4e6} {
		assertEqual(t, "device time", r.Kernels[i].Device.Total, total)
		assertEqual(t, "label", labels[i], "reduce ["+r.Kernels[i].Program+"]")
		assertContains(t, exportSpans(t, path), r.Kernels[i].Program)
		assertContains(t, exportChrome(t, path), r.Kernels[i].Program)
	}
	assertContains(t, formatReport(t, path), labels...)
	assertContains(t, exportProfile(t, path).String(), labels...)
	assertEqual(t, "series", collectMetrics(t, path)["opencl.kernel.duration"].pointCount, 3)
	if !regexp.MustCompile(`program#\d +` + r.Kernels[2].Program + ` .* -DFAST`).MatchString(formatReport(t, path)) {
		t.Errorf("Builds does not give the options of %s", labels[2])
	}

	reordered := runNamesakes(t, []int{2, 0, 1}, [3]int64{9e6, 5e6, 2e6}, "sum")
	assertEqual(t, "labels in another run", listLabels(buildReport(t, reordered)), labels)
	assertEqual(t, "labels over both runs", listLabels(buildReport(t, path, reordered)), labels)
}

func TestDiffMatchesKernelsByIdentity(t *testing.T) {
	before := buildReport(t, runNamesakes(t, []int{0, 1, 2}, [3]int64{90e6, 5e6, 2e6}, "sum"))
	listFailures := func(after string) (names []string) {
		for _, change := range diff.Compare(before, buildReport(t, after)).Judge(0.5, 1e6) {
			if change.Kind == "kernel" {
				names = append(names, change.Name)
			}
		}
		return names
	}
	slower := runNamesakes(t, []int{2, 1, 0}, [3]int64{90e6, 5e6, 4e6}, "sum")
	assertEqual(t, "a slower namesake", listFailures(slower), []string{before.Kernels[2].Label})
	edited := runNamesakes(t, []int{0, 1, 2}, [3]int64{200e6, 5e6, 2e6}, "edited sum")
	assertEqual(t, "an edited kernel", listFailures(edited), []string{"reduce"})
}

func TestSlowFirstLaunchDoesNotDecideTheRanking(t *testing.T) {
	p := newProgram()
	steady := tracetest.NewLaunch(p.queue, p.CreateKernel(p.BuildProgram("other", ""), "steady"), 64)
	p.RunTimed(p.newLaunch(), 500e6)
	for range 10 {
		p.RunTimed(p.newLaunch(), 1e6)
		p.RunTimed(steady, 3e6)
	}
	path := p.WriteFile(t)
	r := buildReport(t, path)
	assertEqual(t, "order", listLabels(r), []string{"steady", "blur"})
	assertEqual(t, "first launches", [2]int64{r.Kernels[0].FirstLaunch, r.Kernels[1].FirstLaunch}, [2]int64{0, 500e6})
	assertEqual(t, "share", r.Kernels[0].Share, 0.75)
	assertEqual(t, "total", r.Kernels[1].Device.Total, 510e6)
	assertContains(t, formatReport(t, path), "First launch", "500 ms", "may include compilation")
}

func TestBuildsIncludeFetchingBinaries(t *testing.T) {
	p := newProgram()
	const binarySizes, deviceCount = 0x1165, 0x1162
	for query, program := range map[int]trace.Object{
		binarySizes:     p.BuildProgram("fetched", ""),
		binarySizes + 1: p.NewObject("program", ""), // which the trace has no build of
		deviceCount:     p.BuildProgram("queried", ""),
	} {
		args := tracetest.Args{"program": program, "param_name": query}
		p.AddCall(tracetest.Call{Function: "clGetProgramInfo", Args: args, Duration: 7e6})
	}
	r := buildReport(t, p.WriteFile(t))
	var rowTime int64
	for _, build := range r.Builds {
		rowTime += build.Time
	}
	_, headingTime := report.SumFunctions(r.Building)
	assertEqual(t, "sum of the rows", rowTime, headingTime)
	first := r.Builds[0]
	assertEqual(t, "first row", fmt.Sprint(first.Object, " ", first.Time, first.FetchTime), "program#2 7001000 7000000")
}

func TestEstimatesHaveAConfidenceInterval(t *testing.T) {
	p := newProgram()
	for i := range 1000 {
		launch := p.newLaunch()
		if launch.Timing, launch.SamplePeriod = trace.Skipped, 10; i%10 == 0 {
			p.RunTimed(launch, int64(1000+i%20*200))
		} else {
			p.AddCall(launch)
		}
	}
	p.Finish(p.queue)
	// The 100 samples have a mean of 2 µs and a deviation of 1 µs: 1.98 × 1 µs × √(900 + 900²/100) is 189 µs.
	assertContains(t, formatReport(t, p.WriteFile(t)), "~2 ms  9.5%", "95% confidence interval")
}

func TestCompletionFollowsTheDependencyGraph(t *testing.T) {
	newMarker := func(function string, queue trace.Object) tracetest.Call {
		return tracetest.Call{Function: function, Args: tracetest.Args{"command_queue": queue}}
	}
	// Each case has a write on uploads, whose end the trace has no record of, and then makes p.queue wait for
	// something.
	for name, test := range map[string]struct {
		isOutOfOrder, isFinished bool
		getAwaited               func(p program, uploads, write trace.Object) trace.Object
	}{
		"the write": {false, true, func(_ program, _, write trace.Object) trace.Object { return write }},
		"a chain through another queue": {true, true, func(p program, _, write trace.Object) trace.Object {
			_, event := p.Enqueue(tracetest.NewLaunch(p.CreateQueue(true), p.kernel, 1), trace.Skipped, write)
			return event
		}},
		"a later command in order": {false, true, func(p program, uploads, _ trace.Object) trace.Object {
			_, event := p.Enqueue(tracetest.NewLaunch(uploads, p.kernel, 1), trace.Skipped)
			return event
		}},
		"a later command out of order": {true, false, func(p program, uploads, _ trace.Object) trace.Object {
			_, event := p.Enqueue(tracetest.NewLaunch(uploads, p.kernel, 1), trace.Skipped)
			return event
		}},
		"a marker out of order": {true, true, func(p program, uploads, _ trace.Object) trace.Object {
			_, event := p.Enqueue(newMarker("clEnqueueMarkerWithWaitList", uploads), trace.Untimed)
			return event
		}},
		"a command behind a barrier": {true, true, func(p program, uploads, _ trace.Object) trace.Object {
			p.Enqueue(newMarker("clEnqueueBarrierWithWaitList", uploads), trace.Untimed)
			_, event := p.Enqueue(tracetest.NewLaunch(uploads, p.kernel, 1), trace.Skipped)
			return event
		}},
		"something else": {false, false, func(p program, _, _ trace.Object) trace.Object {
			_, event := p.Enqueue(p.newLaunch(), trace.Skipped)
			return event
		}},
	} {
		for _, timing := range []trace.Timing{trace.Timed, trace.Skipped, trace.Untimed} {
			p := newProgram()
			uploads := p.CreateQueue(test.isOutOfOrder)
			_, write := p.Enqueue(tracetest.NewWrite(uploads, 100), timing)
			p.Enqueue(p.newLaunch(), trace.Skipped, test.getAwaited(p, uploads, write))
			p.Finish(p.queue)
			p.kill()
			path := p.WriteFile(t)
			assertEqual(t, name+": nothing is pending", len(buildReport(t, path).Processes[0].Pending) == 0,
				test.isFinished)
			if timing == trace.Timed && test.isFinished {
				assertOmits(t, runShow(t, path, show.Options{Commands: true}), "not seen to finish")
				assertOmits(t, exportChrome(t, path)+exportSpans(t, path), "unfinished")
			} else if timing == trace.Timed {
				assertContains(t, runShow(t, path, show.Options{}), "WriteBuffer on queue#2 was not seen to finish")
			}
		}
	}
}

func TestCancelledCommandsAreCalledCancelled(t *testing.T) {
	// A driver may run no callback, or run one with a status of its own, during or after the call that cancels.
	for _, callback := range []string{"never", "during, on the same thread", "during, on another", "after"} {
		t.Run(callback, func(t *testing.T) {
			p := newProgram()
			gate, driverThread := p.CreateUserEvent(), p.NewThread()
			first, firstEvent := p.Enqueue(p.newLaunch(), trace.Timed, gate)
			_, skippedEvent := p.Enqueue(p.newLaunch(), trace.Skipped, firstEvent)
			last, _ := p.Enqueue(tracetest.NewLaunch(p.CreateQueue(false), p.kernel, 64), trace.Timed, skippedEvent)
			runCallbacks := func(when string, thread *tracetest.Thread) {
				if p.Now++; when == callback {
					thread.AddCompletion(last, tracetest.Completion{Status: -1})
					thread.AddCompletion(first, tracetest.Completion{Status: -1})
				}
			}
			setStatus := tracetest.NewSetUserEventStatus(gate, -5)
			p.BeginCall(setStatus)
			runCallbacks("during, on the same thread", p.Thread)
			runCallbacks("during, on another", driverThread)
			p.EndCall(setStatus)
			runCallbacks("after", driverThread)
			p.RunTimed(p.newLaunch(), 1000)
			p.RunTimed(p.newLaunch(), 1000)

			path := p.WriteFile(t)
			r := buildReport(t, path)
			assertEqual(t, "cancelled", r.Kernels[0].Cancelled, 3)
			assertEqual(t, "device time", r.Kernels[0].Device.Total, 2000)
			assertEqual(t, "pending", len(r.Processes[0].Pending), 0)
			for _, output := range []string{formatReport(t, path), runShow(t, path, show.Options{}),
				exportSpans(t, path)} {
				assertContains(t, output, "was cancelled, because it depended on `event#1`")
				assertOmits(t, output, "CL_DEVICE_NOT_FOUND", "failed on the device")
			}
			assertContains(t, exportChrome(t, path), "blur (cancelled)")
		})
	}
}

// A service on PoCL would otherwise have its cancellations reported, and their memory freed, only when it ends.
func TestCancelledCommandWithoutRecordEndsBeforeTheTrace(t *testing.T) {
	p := newProgram()
	gate := p.CreateUserEvent()
	p.Enqueue(p.newLaunch(), trace.Timed, gate)
	p.AddCall(tracetest.NewSetUserEventStatus(gate, -1))
	p.Now += 3_000_000_000
	p.Finish(p.queue)
	p.CreateBuffer(64)
	output := runShow(t, p.WriteFile(t), show.Options{})
	before, after, _ := strings.Cut(output, "clCreateBuffer(")
	assertEqual(t, "cancellations before the last call", strings.Count(before, "was cancelled"), 1)
	assertOmits(t, after, "---")
}

func TestFailureOnTheDeviceIsNoCancellation(t *testing.T) {
	p := newProgram()
	gate := p.CreateUserEvent()
	id, event := p.Enqueue(p.newLaunch(), trace.Timed, gate)
	p.Enqueue(tracetest.NewWrite(p.queue, 8), trace.Skipped, event)
	p.AddCall(tracetest.NewSetUserEventStatus(gate, 0))
	p.AddCompletion(id, tracetest.Completion{Status: -1})
	output := runShow(t, p.WriteFile(t), show.Options{})
	assertContains(t, output, "blur on queue#1 failed on the device with -1",
		"WriteBuffer on queue#1 was cancelled, because it depended on `event#2`")
}

func TestTimedCommandBehindAFailedOneIsCancelled(t *testing.T) {
	p := newProgram()
	failed, event := p.Enqueue(p.newLaunch(), trace.Timed)
	dependent, _ := p.Enqueue(tracetest.NewWrite(p.queue, 8), trace.Timed, event)
	p.AddCompletion(failed, tracetest.Completion{Status: -5})
	p.AddCompletion(dependent, tracetest.Completion{Status: -1})
	assertContains(t, runShow(t, p.WriteFile(t), show.Options{}), "failed on the device with CL_OUT_OF_RESOURCES",
		"WriteBuffer on queue#1 was cancelled, because it depended on `event#1`")
}

func TestDriverWithoutAClockGetsNoDeviceTimes(t *testing.T) {
	p := newProgram()
	for range 5 {
		for _, call := range []tracetest.Call{p.newLaunch(), tracetest.NewWrite(p.queue, 4096)} {
			id, _ := p.Enqueue(call, trace.Timed)
			p.AddCompletion(id, tracetest.Completion{Queued: 0, Start: 2, End: 3})
		}
	}
	path := p.WriteFile(t)
	assertContains(t, formatReport(t, path), tracetest.DeviceName+": its driver has no real clock")
	assertOmits(t, formatReport(t, path), " 1 ns", "iB/s", "Busy share")
	assertOmits(t, runShow(t, path, show.Options{Commands: true}), " ran ")
	assertEqual(t, "metric", collectMetrics(t, path)["opencl.kernel.duration"], metricTotal{})
	assertContains(t, exportSpans(t, path), "opencl.command.untimed")
}

func TestStoppedClockIsDetected(t *testing.T) {
	for step, expected := range map[int64]bool{0: true, 5000: false} {
		p := newProgram()
		for i := range int64(5) {
			id, _ := p.Enqueue(p.newLaunch(), trace.Timed)
			p.AddCompletion(id, tracetest.Completion{Queued: 1e6 + i*step, Start: 1e6 + i*step, End: 1e6 + i*step + 10})
			p.Now += 4000
		}
		assertEqual(t, "no clock", buildReport(t, p.WriteFile(t)).Devices[0].NoClock, expected)
	}
}
