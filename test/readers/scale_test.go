package readers

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"cltap/internal/analysis/model"
	"cltap/internal/analysis/report"
	"cltap/internal/view/show"
	"cltap/trace"
	"cltap/trace/tracetest"
)

func TestKernelsBeyondTheBoundAreGroupedAndCounted(t *testing.T) {
	const kernelCount = 3 * model.MaxKernels
	p := newProgram()
	built := p.BuildProgram("generated", "")
	for i := range kernelCount {
		kernel := p.CreateKernel(built, fmt.Sprint("generated", i))
		p.RunTimed(tracetest.NewLaunch(p.queue, kernel, 64), 1000)
		p.Release(kernel)
	}
	path := p.WriteFile(t)
	kernels := buildReport(t, path).Kernels
	assertEqual(t, "rows", len(kernels), model.MaxKernels+1)
	assertEqual(t, "largest row", kernels[0].Name, model.OtherKernels)
	assertEqual(t, "its launches", kernels[0].Count, kernelCount-model.MaxKernels)
	assertEqual(t, "device time", collectMetrics(t, path)["opencl.kernel.duration"].value, kernelCount*1000)
	assertContains(t, runShow(t, path, show.Options{Commands: true}),
		fmt.Sprint("generated", kernelCount-1, " on queue#1"))
}

// measureAllocation returns the bytes that run allocates. Unlike its time, that does not depend on the machine's load.
func measureAllocation(run func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestLongNamesAreNotCopiedForEachCall(t *testing.T) {
	const launchCount, nameLength = 2000, 1 << 20
	writeTrace := func(name string) string {
		p := newProgram()
		kernel := p.CreateKernel(p.BuildProgram("long", ""), name)
		p.BeginRange(name)
		for range launchCount {
			launch := tracetest.NewLaunch(p.queue, kernel, 64)
			launch.Args["event"] = p.NewObject("event", "")
			p.RunTimed(launch, 1000)
		}
		p.EndRange()
		return p.WriteFile(t)
	}
	short, long := writeTrace(strings.Repeat("n", 9000)), writeTrace(strings.Repeat("n", nameLength))
	for name, read := range map[string]func(string){
		"report": func(path string) { formatReport(t, path) },
		"show":   func(path string) { runShow(t, path, show.Options{Commands: true, JSON: true}) },
		"chrome": func(path string) { exportChrome(t, path) },
		"pprof":  func(path string) { exportProfile(t, path) },
		"spans":  func(path string) { exportSpans(t, path) },
		"page":   func(path string) { writePage(t, path) },
	} {
		shortBytes, longBytes := measureAllocation(func() { read(short) }), measureAllocation(func() { read(long) })
		if longBytes > 2*shortBytes+launchCount/20*nameLength {
			t.Errorf("%s allocates %d bytes for long names, and %d for short ones", name, longBytes, shortBytes)
		}
	}
}

func TestVeryManyPendingCommands(t *testing.T) {
	const commandCount = 100_000
	p := newProgram()
	uploads, gate := p.CreateQueue(true), p.CreateUserEvent()
	previous := gate
	for range commandCount {
		_, previous = p.Enqueue(tracetest.NewWrite(uploads, 8), trace.Skipped, previous)
		p.Enqueue(p.newLaunch(), trace.Skipped, previous)
	}
	p.kill()
	countPending := func(r *report.Report) (counts [][2]uint64) {
		for _, pending := range r.Processes[0].Pending {
			counts = append(counts, [2]uint64{pending.Call, pending.Count})
		}
		return counts
	}
	assertEqual(t, "first calls and counts", countPending(buildReport(t, p.WriteFile(t))),
		[][2]uint64{{7, commandCount}, {8, commandCount}})

	p.AddCall(tracetest.NewSetUserEventStatus(gate, -1))
	r := buildReport(t, p.WriteFile(t))
	assertEqual(t, "pending after the cancellation", countPending(r), nil)
	assertEqual(t, "cancelled", r.Kernels[0].Cancelled+r.Transfers[0].Cancelled, 2*commandCount)
}

func TestOneWaitFinishesVeryManyCommandsOnAnotherQueue(t *testing.T) {
	p := newProgram()
	uploads := p.CreateQueue(false)
	for range 100_000 {
		_, uploaded := p.Enqueue(tracetest.NewWrite(uploads, 8), trace.Skipped)
		p.Enqueue(p.newLaunch(), trace.Skipped, uploaded)
	}
	p.Enqueue(tracetest.NewWrite(uploads, 16), trace.Skipped)
	p.Finish(p.queue)
	p.kill()
	pending := buildReport(t, p.WriteFile(t)).Processes[0].Pending
	if len(pending) != 1 || pending[0].Count != 1 {
		t.Errorf("pending: %+v, expected only the last write", pending)
	}
}
