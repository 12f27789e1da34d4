package model

import (
	"cmp"

	"cltap/internal/container"
	"cltap/trace"
)

const (
	// The latest recentEventCount events are kept, and at least maxOlderEvents before them that may still be needed.
	recentEventCount = 1 << 13
	maxOlderEvents   = 1 << 17
)

// Event is a cl_event.
type Event struct {
	Number uint64
	// UserData is for the reader.
	UserData any

	position         Position // of its command; zero for a user event
	failedEvent      uint64   // its own number if it failed, or that of the event that cancelled its command
	isUnsetUserEvent bool
	isReleased       bool
}

type eventStore struct {
	recent []Event // by number modulo recentEventCount
	// When older is full it replaces oldest.
	older, oldest map[uint64]*Event
}

func (e *Event) isNeeded() bool {
	return !e.isReleased && (e.UserData != nil || e.failedEvent != 0 || e.isUnsetUserEvent || e.position.IsPending())
}

func (s *eventStore) add(number uint64) *Event {
	slot := container.GrowTo(&s.recent, int(number%recentEventCount))
	if slot.isNeeded() {
		if s.older == nil || len(s.older) >= maxOlderEvents {
			s.older, s.oldest = map[uint64]*Event{}, s.older
		}
		s.older[slot.Number] = new(*slot)
	}
	*slot = Event{}
	slot.Number = number
	return slot
}

func (s *eventStore) find(number uint64) *Event {
	index := int(number % recentEventCount)
	if number != 0 && index < len(s.recent) && s.recent[index].Number == number {
		return &s.recent[index]
	}
	return cmp.Or(s.older[number], s.oldest[number])
}

func (s *eventStore) release(number uint64) {
	if event := s.find(number); event != nil {
		event.isReleased = true
	}
	if len(s.older) > 0 {
		delete(s.older, number)
	}
}

// FindEvent returns an event, which is valid until the next call, or nil if it is not known.
func (m *Model) FindEvent(key trace.Key) *Event {
	if key.Kind != "event" {
		return nil
	}
	return m.events.find(key.Number)
}

// waitList is what the events that a command waits for amount to.
type waitList struct {
	dependencies []Position // of the commands that are still pending
	gatedEvents  []uint64
	failedEvent  uint64
}

// decodeEventNumbers returns the events of an input array, in a slice that is valid until the next call.
func (m *Model) decodeEventNumbers(call *trace.Call, index, offset int) []uint64 {
	m.eventNumbers = call.AppendObjectNumbers(m.eventNumbers[:0], "event", index, offset)
	return m.eventNumbers
}

// decodeWaitList is decodeEventNumbers for a call whose target is not known.
func (m *Model) decodeWaitList(call *trace.Call) []uint64 {
	h := m.handlers[call.Function.Index]
	if h == nil || h.waitList < 0 {
		return nil
	}
	return m.decodeEventNumbers(call, h.waitList, len(call.InputsBefore(h.waitList)))
}

// resolveWaitList takes the wait list of a command on queue.
func (m *Model) resolveWaitList(waits *waitList, queue *Queue, eventNumbers []uint64) {
	for _, number := range eventNumbers {
		event := m.events.find(number)
		if event == nil {
			continue
		}
		if event.failedEvent != 0 {
			waits.failedEvent = event.failedEvent
		} else if event.isUnsetUserEvent || m.graph.isGated(number) {
			waits.gatedEvents = append(waits.gatedEvents, number)
		}
		isImpliedByOrder := event.position.queue == queue && !queue.isOutOfOrder
		if !isImpliedByOrder && event.position.IsPending() {
			waits.dependencies = append(waits.dependencies, event.position)
		}
	}
}

// finishEvent takes an event that a call found complete.
func (m *Model) finishEvent(event *Event) {
	if event != nil && event.position.IsPending() {
		m.Effects.AwaitedDevices = append(m.Effects.AwaitedDevices, event.position.queue.Device)
		m.graph.finish(event.position)
	}
}

func (m *Model) waitForEvents(_ *handler, call *trace.Call) {
	for _, number := range m.decodeWaitList(call) {
		event := m.events.find(number)
		if m.finishEvent(event); event != nil && event.position.queue != nil {
			m.recordWait(event.position.queue, call)
		}
	}
}

func (m *Model) waitForQueue(_ *handler, call *trace.Call) {
	m.applyOpenUserEventFailures()
	queue := m.findQueue(call.Queue())
	if !queue.isEmpty() {
		m.Effects.AwaitedDevices = append(m.Effects.AwaitedDevices, queue.Device)
	}
	m.graph.finish(Position{queue: queue, callStart: call.Start, followsAll: true})
	m.recordWait(queue, call)
}

// repeatedPoll is a lane's latest status query that found an event incomplete. The repeats of call are not decoded.
type repeatedPoll struct {
	eventNumber uint64
	call        *trace.Call // nil unless the query before was about the same event
}

// queryEvent takes clGetEventInfo(event, param_name, param_value_size, param_value, ...).
func (m *Model) queryEvent(_ *handler, call *trace.Call) {
	const executionStatus, complete = 0x11D3, 0
	poll := &m.repeatedPolls[int(call.Lane)%len(m.repeatedPolls)]
	if poll.call != nil && call.Repeats(poll.call) {
		m.Effects.IncompleteEvent = poll.eventNumber
		return
	}
	if call.UintAt(1) != executionStatus {
		return
	}
	switch status := call.ArgAt(3); {
	case status.Form() != trace.Number:
	case status.Int() == complete:
		m.finishEvent(m.FindEvent(call.KeyAt(0)))
	case status.Int() > complete:
		number := call.KeyAt(0).Number
		if poll.call = nil; number == poll.eventNumber {
			poll.call = call.Clone()
		}
		poll.eventNumber, m.Effects.IncompleteEvent = number, number
	}
}
