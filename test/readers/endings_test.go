package readers

import (
	"io"
	"regexp"
	"strings"
	"testing"

	"cltap/internal/analysis/report"
	"cltap/internal/testenv"
	"cltap/internal/view/show"
	"cltap/trace"
	"cltap/trace/tracetest"
)

// writeService writes a service that holds 64 MiB and leaks one buffer in ten. Halfway, the size limit retires what its
// worker thread has written, if isWrapped. The main thread is idle after its start-up.
func writeService(t *testing.T, isWrapped, hasSnapshot bool) string {
	p := newProgram()
	worker := p.NewThread()
	live := []tracetest.LiveObject{
		{Object: p.queue, Creator: "clCreateCommandQueue"},
		{Object: trace.Object{Kind: "program", Number: 1}, Creator: "clCreateProgramWithSource"},
		{Object: p.kernel, Creator: "clCreateKernel"},
		{Object: worker.CreateBuffer(64 << 20), Creator: "clCreateBuffer", Bytes: 64 << 20},
	}
	temporary := p.CreateBuffer(100 << 20)
	p.Enqueue(p.newLaunch(), trace.Timed) // its record is among those retired
	worker.Release(temporary)
	for request := range 1000 {
		if request == 500 && isWrapped {
			worker.RetireRecords()
		} else if request == 700 && hasSnapshot {
			worker.AddSnapshot(live...)
		}
		scratch := worker.CreateBuffer(4096)
		worker.RunTimed(p.newLaunch(), 8000)
		if request%10 == 0 {
			live = append(live, tracetest.LiveObject{Object: scratch, Creator: "clCreateBuffer", Bytes: 4096})
		} else {
			worker.Release(scratch)
		}
	}
	if hasSnapshot {
		p.Summary = trace.Summary{FirstCallTime: tracetest.Start + 1e6, PeakMemory: 164 << 20}
	}
	return p.WriteFile(t)
}

func TestWrappedTraceKeepsWhatTheWholeOneSays(t *testing.T) {
	wholePath, wrappedPath := writeService(t, false, true), writeService(t, true, true)
	whole, wrapped := buildReport(t, wholePath), buildReport(t, wrappedPath)
	assertEqual(t, "peak memory", wrapped.PeakMemory, whole.PeakMemory)
	assertEqual(t, "start-up time", wrapped.Processes[0].FirstCall, whole.Processes[0].FirstCall)
	assertEqual(t, "groups of leaks", len(wrapped.Leaks), len(whole.Leaks)-1) // the snapshot has no event
	assertEqual(t, "leaked buffers", [2]uint64{wrapped.Leaks[0].Count, wrapped.Leaks[0].Bytes},
		[2]uint64{101, 64<<20 + 409600})
	assertEqual(t, "largest leak", wrapped.Leaks[0].Objects[0], report.Object{Object: "mem#1", Bytes: 64 << 20, PID: 1})
	assertEqual(t, "pending", wrapped.Processes[0].Pending, []report.Pending{})
	for _, name := range []string{"opencl.memory.usage", "opencl.memory.peak"} {
		assertEqual(t, name, collectMetrics(t, wrappedPath)[name], collectMetrics(t, wholePath)[name])
	}
	if share := wrapped.Devices[0].Share; share < 0.7 || share > 0.75 {
		t.Errorf("the device is busy for %.2f of the interval, expected 8 µs in 10.9", share)
	}

	wrap := wrapped.Processes[0].Wrap
	assertEqual(t, "calls, with those retired", wrapped.Calls+wrap.RetiredCalls, whole.Calls)
	assertEqual(t, "earlier calls", wrap.EarlierCalls, 6)
	assertContains(t, formatReport(t, wrappedPath),
		"cover the last 5.45 ms, from 6.46 ms after the start and call 1459 on")
	notices, err := show.Write(io.Discard, []string{wrappedPath}, show.Options{}, nil)
	testenv.Must(t, err)
	assertContains(t, strings.Join(notices, "\n"), "complete from 6.46 ms after")
	options := show.Options{Filter: show.Filter{Calls: show.Span{First: wrap.FirstCall, Last: whole.Calls}}}
	covered := strings.ReplaceAll(runShow(t, wrappedPath, options), "(…)", "()") // the arguments are not known
	assertEqual(t, "calls in the interval", strings.Count(covered, "\n"), 1450)
	assertEqual(t, "they have the whole trace's numbers", covered == runShow(t, wholePath, options), true)
}

func TestWrappedTraceOmitsWhatItCannotKnow(t *testing.T) {
	path := writeService(t, true, false)
	assertOmits(t, formatReport(t, path), "Peak memory", "Never released", "to the first call")
	assertContains(t, formatReport(t, path), "the live objects are not known")
	totals := collectMetrics(t, path)
	assertEqual(t, "memory points", totals["opencl.memory.usage"].pointCount+totals["opencl.memory.peak"].pointCount, 0)
}

func TestKilledProcessListsLiveObjectsAndTheirGrowth(t *testing.T) {
	p := newProgram()
	for range 1000 {
		p.CreateBuffer(1024)
		p.Release(p.CreateUserEvent())
		p.Now += 10e6
	}
	p.kill()
	path := p.WriteFile(t)
	r := buildReport(t, path)
	buffers := r.Processes[0].LiveObjects[0]
	assertEqual(t, "leaks", r.Leaks, []report.ObjectGroup{})
	assertEqual(t, "buffers", [2]uint64{buffers.Count, buffers.Bytes}, [2]uint64{1000, 1024_000})
	if length := len(buffers.History); length < 16 || length > 32 {
		t.Errorf("the history has %d entries, expected 16 to 32", length)
	}
	const firstCreation, period = 1_005_000, 10_003_000
	for _, size := range buffers.History {
		assertEqual(t, "buffers at a time", size.Count, uint64((size.Time-firstCreation+period-1)/period))
	}
	output := formatReport(t, path)
	if !regexp.MustCompile(`clCreateBuffer .* \+5\d\d \(5\d\d KiB\) in the last 5\.\d+ s`).MatchString(output) ||
		strings.Count(output, "in the last") != 1 {
		t.Errorf("expected only the buffers to grow, by 100 a second:\n%s", output)
	}
}

func TestInterruptedCallLastsAtLeastItsKnownDuration(t *testing.T) {
	p := newProgram()
	p.BeginCall(tracetest.Call{Function: "clFinish", Args: tracetest.Args{"command_queue": p.queue}})
	unannotated := formatReport(t, p.WriteFile(t))
	if !regexp.MustCompile(`clFinish +1 +unknown`).MatchString(unannotated) ||
		strings.Contains(unannotated, " 0 ns  ") {
		t.Errorf("expected no duration for clFinish:\n%s", unannotated)
	}
	p.Now += 3e9
	p.kill()
	path := p.WriteFile(t)
	assertContains(t, formatReport(t, path), "for at least 3 s: clFinish", "1  at least 3 s")
	assertContains(t, runShow(t, path, show.Options{}), "(unfinished) <at least 3 s>")
}

func TestStackOverflowLeavesAReadableTrace(t *testing.T) {
	for _, depth := range []int{100, 50_000} {
		p := newProgram()
		for range depth {
			p.BeginCall(tracetest.Call{Function: "clCreateCommandQueueWithProperties"})
			p.Now += 100
		}
		p.AddNote(trace.Note{Exit: &trace.Exit{Status: 139, Signal: "SIGSEGV"}})
		path := p.WriteFile(t)
		r := buildReport(t, path)
		assertEqual(t, "calls in progress", len(r.Processes[0].InCalls), 1)
		assertEqual(t, "depth", r.Processes[0].InCalls[0].RecursionDepth, uint64(depth))
		assertEqual(t, "host time", r.Functions[0].Total, int64(100*depth))
		assertContains(t, formatReport(t, path), "SIGSEGV", "called itself", "clCreateCommandQueueWithProperties(")
	}
}

func TestCallsBeyondTheDepthLimitAreCounted(t *testing.T) {
	p, call := newProgram(), tracetest.Call{Function: "clFlush"}
	for range 10_005 {
		p.BeginCall(call)
	}
	for range 10_005 {
		p.EndCall(call)
	}
	assertContains(t, formatReport(t, p.WriteFile(t)), "10,004 OpenCL calls", "left out 5 calls nested")
}
