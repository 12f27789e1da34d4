package model

import (
	"math"
	"sync/atomic"

	"cltap/trace"
)

// KeepOnlyFailures is for a reader that presents only notes, and the calls, commands and callbacks that failed or never
// ended. Events may then group other calls, and leave out all but the notes after the last failure, so that the
// dependency graph need not be built to the end. Call it after Restrict, and before the first event.
func (m *Model) KeepOnlyFailures() {
	if m.filter != nil { // It counts the calls in its window.
		return
	}
	m.Reader.GroupCalls(m.isInert)
	scanner, err := m.Reader.Reopen()
	if err != nil { // Events then reads the whole trace.
		return
	}
	// The scan runs beside Events, so that a trace that fails late does not wait for two passes in a row.
	m.endTime = new(atomic.Int64)
	m.endTime.Store(math.MaxInt64)
	go func() { m.endTime.Store(findFailureBound(scanner)) }()
}

func findFailureBound(scanner *trace.Reader) int64 {
	isSkipped := make([]bool, len(scanner.Schema.Functions))
	for _, f := range scanner.Schema.Functions {
		isSkipped[f.Index] = !isSetUserEventStatus(f)
	}
	runningCallbackCount := 0
	bound := scanner.FindFailureBound(isSkipped, func(event trace.Event) bool {
		switch event := event.(type) {
		case *trace.Call: // A failed event cancels even the commands that are enqueued later.
			return !isSkipped[event.Function.Index] && isFailure(event)
		case *trace.SyncFailure:
			return true
		case *trace.CallbackEntry:
			runningCallbackCount++
		case *trace.Callback:
			runningCallbackCount--
		}
		return false
	})
	if runningCallbackCount != 0 {
		return math.MaxInt64
	}
	return bound
}

// yieldAnnotations yields the notes at the end of a trace whose reading stops early.
func (m *Model) yieldAnnotations(yield func(trace.Event) bool) {
	notes, _ := trace.Annotations(m.Reader.Path) // FindFailureBound has read them without an error.
	for _, note := range notes {
		if !yield(m.Apply(note)) {
			return
		}
	}
}
