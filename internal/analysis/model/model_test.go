package model

import (
	"math/rand/v2"
	"slices"
	"testing"

	"cltap/trace"
	"cltap/trace/tracetest"
)

func readTrace(t *testing.T, w *tracetest.Writer, visit func(*Model)) {
	t.Helper()
	if err := ReadFile(w.WriteFile(t), nil, visit); err != nil {
		t.Fatal(err)
	}
}

func TestLaunchKeepsTheArgumentsThatWereBound(t *testing.T) {
	thread := tracetest.NewWriter().NewThread()
	queue, kernel := thread.CreateQueue(false), thread.CreateKernel(thread.BuildProgram("source", ""), "blur")
	setArgument := func(kernel trace.Object, index int, value any, status int32) {
		args := tracetest.Args{"kernel": kernel, "arg_index": index, "arg_value": value}
		thread.AddCall(tracetest.Call{Function: "clSetKernelArg", Args: args, Status: status})
	}
	setArgument(kernel, 0, thread.CreateBuffer(8), 0)
	setArgument(kernel, 2, []byte{7}, 0)
	first, _ := thread.Enqueue(tracetest.NewLaunch(queue, kernel, 1), trace.Timed)
	clone := thread.NewObject("kernel", "blur")
	thread.AddCall(tracetest.Call{Function: "clCloneKernel",
		Args: tracetest.Args{"source_kernel": kernel, "result": clone}})
	setArgument(kernel, 2, []byte{8}, 0)
	setArgument(kernel, 2, []byte{9}, -51)
	thread.AddCompletion(first, tracetest.Completion{})
	thread.RunTimed(tracetest.NewLaunch(queue, kernel, 1), 1000)
	thread.RunTimed(tracetest.NewLaunch(queue, clone, 1), 1000)

	var got []string
	readTrace(t, thread.Writer, func(m *Model) {
		m.TrackArguments()
		for event := range m.Events() {
			if command, isCommand := event.(*Command); isCommand {
				got = append(got, command.Launch.String())
			}
		}
		if len(m.Shapes) != 1 {
			t.Errorf("%d shapes, expected the clone to share its original's", len(m.Shapes))
		}
	})
	expected := []string{"blur(mem#1, unset, 0x7)", "blur(mem#1, unset, 0x8)", "blur(mem#1, unset, 0x7)"}
	if !slices.Equal(got, expected) {
		t.Errorf("arguments %q, expected %q", got, expected)
	}
}

func TestKernelCreatedInABuildCallbackHasTheBuildsOptions(t *testing.T) {
	thread := tracetest.NewWriter().NewThread()
	queue, program := thread.CreateQueue(false), thread.BuildProgram("source", "-DOLD")
	build := tracetest.Call{Function: "clBuildProgram", Args: tracetest.Args{"program": program, "options": "-DNEW"}}
	thread.BeginCall(build)
	kernel := thread.CreateKernel(program, "blur")
	thread.EndCall(build)
	thread.Release(program)
	thread.AddCall(tracetest.NewLaunch(queue, kernel, 1))
	readTrace(t, thread.Writer, func(m *Model) {
		for range m.Events() {
		}
		if options := m.Shapes[0].Build.Options; options != "-DNEW" {
			t.Errorf("options %q, expected -DNEW", options)
		}
	})
}

func TestStateCanBeReadAfterEachEvent(t *testing.T) {
	thread := tracetest.NewWriter().NewThread()
	queue, buffer := thread.CreateQueue(false), thread.CreateBuffer(100)
	_, event := thread.Enqueue(tracetest.NewWrite(queue, 8), trace.Skipped)
	thread.Enqueue(tracetest.NewWrite(queue, 16), trace.Skipped)
	thread.WaitForEvents(event)
	thread.Release(buffer)
	thread.Finish(queue)

	var got [][2]int
	readTrace(t, thread.Writer, func(m *Model) {
		m.TrackObjects()
		for hasEvent := true; hasEvent; {
			hasEvent = false
			for range m.Events() { // a reader may stop at any event, and go on later
				heldBytes, _ := m.GetHeldBytes()
				got, hasEvent = append(got, [2]int{int(heldBytes), len(m.ListPending())}), true
				break
			}
		}
	})
	expected := [][2]int{{0, 0}, {100, 0}, {100, 1}, {100, 2}, {100, 1}, {0, 1}, {0, 0}}
	if !slices.Equal(got, expected) {
		t.Errorf("held bytes and pending groups %v, expected %v", got, expected)
	}
}

func TestLiveEventOutlastsTheTableOfRecentOnes(t *testing.T) {
	thread := tracetest.NewWriter().NewThread()
	_, event := thread.Enqueue(tracetest.NewWrite(thread.CreateQueue(false), 8), trace.Skipped)
	for range recentEventCount + 10 {
		thread.Release(thread.CreateUserEvent())
	}
	thread.WaitForEvents(event)
	readTrace(t, thread.Writer, func(m *Model) {
		for range m.Events() {
		}
		if pending := m.ListPending(); len(pending) > 0 || len(m.events.older) != 1 {
			t.Errorf("pending %+v, and %d older events; expected none and 1", pending, len(m.events.older))
		}
	})
}

func TestObjectsBeyondTheLimitAreStillCounted(t *testing.T) {
	for _, maxPages := range []int{maxMemoryPages, 100} {
		random := rand.New(rand.NewPCG(2, 0))
		m, call := &Model{objects: newObjectStore()}, &trace.Call{Function: new(trace.Function)}
		m.TrackObjects()
		m.objects.findTable("mem").maxPages = maxPages
		var live []trace.Key
		var peakCount int
		for number := uint64(1); number < 20_000; number++ {
			live = append(live, trace.Key{Kind: "mem", Number: number})
			m.objects.add(live[len(live)-1], call, 8, nil)
			if peakCount = max(peakCount, len(live)); random.IntN(3) > 0 {
				index := random.IntN(len(live))
				m.objects.remove(live[index], call)
				live = slices.Delete(live, index, index+1)
			}
		}
		var got [3]uint64
		for _, group := range m.GetObjectGroups() {
			got[0] += group.Count
			got[1] += group.Bytes
		}
		got[2], _ = m.GetPeakBytes()
		if expected := [3]uint64{uint64(len(live)), uint64(8 * len(live)), uint64(8 * peakCount)}; got != expected {
			t.Errorf("with %d pages: count, bytes and peak %v, expected %v", maxPages, got, expected)
		}
	}
}

func TestRepeatedCallsKeepTheirOwnWaitLists(t *testing.T) {
	thread := tracetest.NewWriter().NewThread()
	uploads, queue := thread.CreateQueue(true), thread.CreateQueue(false)
	kernel := thread.CreateKernel(thread.BuildProgram("source", ""), "blur")
	for i := range 20 {
		_, uploaded := thread.Enqueue(tracetest.NewWrite(uploads, 8), trace.Skipped)
		if launch := tracetest.NewLaunch(queue, kernel, uint64(1+i/10)); i%5 == 4 {
			thread.Enqueue(launch, trace.Skipped)
		} else {
			thread.Enqueue(launch, trace.Skipped, uploaded)
		}
	}
	thread.Finish(queue)
	readTrace(t, thread.Writer, func(m *Model) {
		for range m.Events() {
		}
		if pending := m.ListPending(); len(pending) != 1 || pending[0].All.Count != 4 {
			t.Errorf("pending %+v, expected the 4 writes that no launch waited for", pending)
		}
		if len(m.Shapes) != 3 || m.Shapes[1].Count != 10 || m.Shapes[2].Count != 10 {
			t.Errorf("%d shapes, expected a write and two sizes with 10 launches each", len(m.Shapes))
		}
	})
}
