package model

import (
	"slices"
	"strings"

	"cltap/trace"
)

// maxEvidenceCount bounds each table of evidence. Beyond it, a cause is given without its origin.
const maxEvidenceCount = 1 << 16

// evidence is the state that serves only to name the cause of a hang or of a failure.
type evidence struct {
	fork       *trace.Fork
	userEvents map[uint64]userEvent // that have not been set, by number
	callbacks  map[trace.ID]*Callback
	signatures signatureStore
	failures   failureStore
	// latestWaitStart is when the latest call began that waited for commands and succeeded.
	latestWaitStart int64
	hasCompletion   bool // some command is known to have completed
}

type userEvent struct {
	Origin
	creationTime int64
}

// Origin identifies a call.
type Origin struct {
	CallNumber uint64 // 0 if it is not known
	Stack      *trace.Stack
}

func getOrigin(call *trace.Call) Origin { return Origin{call.Number, call.GetStack()} }

// storeBounded sets an element of a map that may be nil, unless that would make it exceed maxEvidenceCount.
func storeBounded[K comparable, V any](table *map[K]V, key K, value V) {
	if *table == nil {
		*table = map[K]V{}
	}
	if _, exists := (*table)[key]; exists || len(*table) < maxEvidenceCount {
		(*table)[key] = value
	}
}

// addEvidenceHandler extends the handler of a function whose successful calls are evidence.
func addEvidenceHandler(h *handler, f *trace.Function) {
	var record func(*Model, *handler, *trace.Call)
	switch {
	case len(f.Params) == 0:
	case f.Name == "clFlush", f.Name == "clReleaseCommandQueue":
		record = (*Model).recordFlush
	case f.Name == "clReleaseKernel":
		record = (*Model).recordKernelRelease
	case h.createsUserEvent:
		record = (*Model).recordUserEvent
	case isSetUserEventStatus(f):
		record = (*Model).recordUserEventStatus
	case strings.HasSuffix(f.Name, "Callback"):
		record = (*Model).recordRegistration
	case f.Role == trace.RoleBuild:
		record = (*Model).recordBuild
	}
	switch apply := h.apply; {
	case record == nil:
	case apply == nil:
		h.apply = record
	default:
		h.apply = func(m *Model, h *handler, call *trace.Call) {
			record(m, h, call)
			apply(m, h, call)
		}
	}
}

// applyEvidence returns what Events yields for the event.
func (m *Model) applyEvidence(event trace.Event) trace.Event {
	switch event := event.(type) {
	case *trace.Fork:
		m.evidence.fork = event
	case *trace.CallbackEntry:
		m.enterCallback(event)
	case *trace.Callback:
		return m.leaveCallback(event)
	case *trace.KernelSignatures:
		m.evidence.signatures.add(m.FindProgram(event.Program), event.Lines)
	case *trace.SyncFailure:
		m.recordSyncFailure(event)
	case *trace.HeldBytes:
		m.evidence.failures.setHeldBytes(event)
	case *trace.ImageFormats:
		storeBounded(&m.evidence.failures.imageFormats, event.Call.Lane, event)
	}
	return event
}

// GetFork returns nil unless the process has inherited an initialized driver, and no command is known to have
// completed since.
func (m *Model) GetFork() *trace.Fork {
	if m.evidence.hasCompletion || m.evidence.latestWaitStart != 0 {
		return nil
	}
	return m.evidence.fork
}

// HasCrashed reports whether the process is known to have been killed by a fault.
func (m *Model) HasCrashed() bool {
	return m.Exit.GetKind() == trace.ExitFault
}

func (m *Model) recordFlush(_ *handler, call *trace.Call) {
	if q := m.graph.queues[call.KeyAt(0).Number]; q != nil {
		q.flushedUntil = max(q.flushedUntil, call.Start)
	}
}

// recordWait takes a call that has waited for commands of a queue, and succeeded.
func (m *Model) recordWait(q *Queue, call *trace.Call) {
	q.flushedUntil = max(q.flushedUntil, call.Start)
	m.evidence.latestWaitStart = max(m.evidence.latestWaitStart, call.Start)
}

func (m *Model) recordUserEvent(h *handler, call *trace.Call) {
	storeBounded(&m.evidence.userEvents, call.KeyAt(h.created).Number, userEvent{getOrigin(call), call.End})
}

func (m *Model) recordUserEventStatus(_ *handler, call *trace.Call) {
	delete(m.evidence.userEvents, call.KeyAt(0).Number)
}

// findUnsetUserEvents leaves out those that a call in progress is setting, or that a lost call may have set.
func (m *Model) findUnsetUserEvents() map[uint64]Origin {
	events, lossTime := map[uint64]Origin{}, m.Reader.GetLatestLossTime()
	for number, event := range m.evidence.userEvents {
		if event.creationTime > lossTime {
			events[number] = event.Origin
		}
	}
	for _, call := range m.listOpenCalls() {
		if isSetUserEventStatus(call.Function) {
			delete(events, call.KeyAt(0).Number)
		}
	}
	return events
}

// listOpenCalls returns the calls in progress that the model has not applied.
func (m *Model) listOpenCalls() []*trace.Call {
	return slices.AppendSeq(slices.Collect(m.Reader.UnfinishedCalls()), m.Reader.AbandonedCalls())
}

// recordEnd takes a timed command that has got its outcome.
func (m *Model) recordEnd(command *Command) {
	if command.Outcome == Measured || command.Outcome == Untimed {
		command.Position.queue.latestCompleted, m.evidence.hasCompletion = command, true
	}
	if command.Shape != nil && command.Outcome != Cancelled && command.Outcome != Unfinished {
		command.Shape.latestEnded = endedLaunch{command.Call.End, command.Call.Number, command.Call.StackNumber}
	}
}
