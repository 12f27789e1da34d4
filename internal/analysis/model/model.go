// Package model derives the meaning of a trace from its events: objects and their lifetimes, memory held, the
// identity of programs and kernels, bound arguments, commands and their outcomes, the dependency graph, and the
// estimates for commands that sampling skipped. Readers present what it gives, and derive none of it themselves.
//
// While an event is being yielded, the model holds the state just after that event. No query changes the state, so
// a model can be read while its trace grows. Each table has a bound, beyond which entries are grouped and counted.
package model

import (
	"iter"
	"sync/atomic"

	"cltap/internal/analysis/stats"
	"cltap/internal/text"
	"cltap/trace"
)

// Model is the state of one traced process.
type Model struct {
	Reader *trace.Reader

	// Effects describes the latest call.
	Effects Effects

	// These come from the trace's notes.
	Attach    trace.Attach
	Vendors   []*trace.Vendor
	Exit      *trace.Exit
	Diagnosis *trace.Diagnosis

	// CompleteFrom is the time of the latest trace.Gap, or 0 if the size limit has retired nothing.
	CompleteFrom int64
	// Shapes holds every shape, by its Index.
	Shapes []*Shape

	handlers        []*handler // by Function.Index; nil until the function is called
	isInert         []bool     // likewise: the function has been called, and its calls change nothing
	isGrouped       []bool     // likewise; see GroupCalls
	firstCallTime   int64
	endTime         *atomic.Int64 // unless nil, Events stops at the first call that ends later
	tracksArguments bool
	filter          *windowFilter // nil without a Window
	isCallExcluded  bool          // the latest call is outside the Window
	hasEffects      bool          // Effects may have to be cleared
	objects         objectStore
	programs        programStore
	operations      operationStore
	devices         map[uint64]*Device
	graph           graph
	events          eventStore
	estimator       stats.Estimator
	evidence        evidence

	replica           *replica // nil until FindLaunch needs it
	untrackedArgument Argument // what FindArgument returns for a call that bound none
	uncachedTarget    target
	latestCommand     Command         // what Effects.Command points to, unless the command must outlive its call
	cancellations     []*Command      // still to be yielded
	awaitedRecords    []awaitedRecord // oldest first
	latestCallEnd     int64           // of the calls that have a handler
	repeatedPolls     [8]repeatedPoll
	eventNumbers      []uint64 // a buffer
}

// Effects is what one call did to the model. It is valid until the next call.
type Effects struct {
	// Command is what a successful call enqueued. If it has an outcome, it is yielded again then.
	Command *Command
	// Program is what the call built, or made kernels from.
	Program *Program
	// AwaitedDevices had commands that the call was the first to show as finished.
	AwaitedDevices []*Device
	// FreedBytes is the size of the memory object or allocation that the call released. See TrackObjects.
	FreedBytes uint64
	// IncompleteEvent is the number of the event that a status query found incomplete.
	IncompleteEvent uint64

	argument *Argument // that the call bound
}

// New returns the model of a trace of which nothing has been read yet.
func New(reader *trace.Reader) *Model {
	return &Model{
		Reader:     reader,
		handlers:   make([]*handler, len(reader.Schema.Functions)),
		isInert:    make([]bool, len(reader.Schema.Functions)),
		objects:    newObjectStore(),
		programs:   newProgramStore(),
		operations: newOperationStore(),
		devices:    map[uint64]*Device{},
		graph:      graph{queues: map[uint64]*Queue{}, waiters: map[uint64][]*Command{}},
	}
}

// Events reads the trace, and yields each event after applying it. In place of a *trace.Command it yields a *Command,
// and it adds one for each cancelled command that was not timed. Reader.Err says why it stopped. After
// trace.ErrPending it may be called again.
func (m *Model) Events() iter.Seq[trace.Event] {
	return func(yield func(trace.Event) bool) {
		if !m.yieldCancellations(yield) {
			return
		}
		isRestricted := m.filter != nil || m.endTime != nil
		for event := range m.Reader.Events() {
			if isRestricted {
				if !m.yieldRestricted(event, yield) {
					return
				}
				continue
			}
			if call, isCall := event.(*trace.Call); !isCall {
				event = m.Apply(event)
			} else if m.hasEffects || !m.isInert[call.Function.Index] || call.Status != 0 {
				m.applyCall(call)
			}
			if !yield(event) || len(m.cancellations) > 0 && !m.yieldCancellations(yield) {
				return
			}
		}
	}
}

// yieldRestricted is one step of Events after Restrict or KeepOnlyFailures. It reports whether to go on.
func (m *Model) yieldRestricted(event trace.Event, yield func(trace.Event) bool) bool {
	var callEnd int64
	switch event := event.(type) {
	case *trace.Call:
		callEnd, m.isCallExcluded = event.End, m.filter != nil && !m.filter.selectCall(event)
	case *trace.CallGroup:
		callEnd = event.End
	}
	if m.endTime != nil && callEnd > m.endTime.Load() {
		m.yieldAnnotations(yield)
		return false
	}
	event = m.Apply(event)
	isSelected := m.filter == nil || m.selectEvent(event)
	return (!isSelected || yield(event)) && m.yieldCancellations(yield)
}

func (m *Model) yieldCancellations(yield func(trace.Event) bool) bool {
	for len(m.cancellations) > 0 {
		command := m.cancellations[0]
		m.cancellations = m.cancellations[1:]
		if !command.isExcluded && !yield(command) {
			return false
		}
	}
	return true
}

// Apply takes an event that did not come through Events, and returns what Events would yield for it.
func (m *Model) Apply(event trace.Event) trace.Event {
	switch event := event.(type) {
	case *trace.Call:
		m.applyCall(event)
	case *trace.Command:
		return m.completeCommand(event)
	case *trace.Note:
		m.applyNote(event)
	case *trace.Gap:
		m.CompleteFrom = max(m.CompleteFrom, event.Time)
		m.objects.isStale, m.objects.lastCallBeforeGap = true, m.Reader.GetCallCount()
		m.graph.discardBefore(event.Time)
	case *trace.Snapshot:
		if m.CompleteFrom != 0 {
			m.objects.restore(event)
		}
	default:
		return m.applyEvidence(event)
	}
	return event
}

func (m *Model) applyCall(call *trace.Call) {
	if effects := &m.Effects; m.hasEffects {
		awaitedDevices := effects.AwaitedDevices
		*effects, m.hasEffects = Effects{}, false
		effects.AwaitedDevices = awaitedDevices[:0]
	}
	if call.Discovery {
		return
	}
	h := m.handlers[call.Function.Index]
	if h == nil {
		h = m.addHandler(call)
	}
	if call.Status != 0 || call.Unfinished {
		m.recordUnsuccessfulCall(h, call)
	}
	if h.apply != nil && (call.Status == 0 && !call.Unfinished || call.Function.Role == trace.RoleBuild) {
		m.hasEffects, m.latestCallEnd = true, call.End
		h.apply(m, h, call)
		if len(m.awaitedRecords) > 0 {
			m.ExpireAwaitedRecords(call.End)
		}
	}
}

func (m *Model) applyNote(note *trace.Note) {
	switch {
	case note.Attach != nil:
		m.Attach = *note.Attach
	case note.Vendor != nil:
		m.Vendors = append(m.Vendors, note.Vendor)
	case note.Exit != nil:
		m.Exit = note.Exit
	case note.Diagnosis != nil:
		m.Diagnosis = note.Diagnosis
	}
}

// GetFirstCallTime returns when the program's first call began, or 0 if that is not known.
func (m *Model) GetFirstCallTime() int64 {
	if m.CompleteFrom != 0 {
		return m.Reader.GetSummary().FirstCallTime
	}
	return m.firstCallTime
}

// ListNotices says what the trace lacks, one sentence for each kind, and which interval a wrapped one covers.
func (m *Model) ListNotices() []string {
	notices := m.Reader.Losses().Notices()
	if m.CompleteFrom != 0 {
		offset := text.Duration(m.CompleteFrom - m.Reader.Process.Start)
		notices = append(notices, "the trace is complete from "+offset+" after the process's start")
	}
	if m.filter != nil && m.filter.selectedCount == 0 {
		notices = append(notices, "no call began "+m.filter.Describe())
	}
	return notices
}
