package model

import (
	"cmp"
	"slices"

	"cltap/trace"
)

// Callback is a callback of the program's. As an event, it has returned and stays valid.
type Callback struct {
	// Callback has only Registration and Function until the driver enters the callback.
	trace.Callback
	// Origin is the call that registered it. It is zero if the callback ran before that call returned.
	Origin
	// Subject is the object that the callback is about, if that is known.
	Subject trace.Key

	position    Position // of the command whose event is the Subject
	hasReturned bool
}

func (m *Model) findCallback(registration trace.ID) *Callback {
	callback := m.evidence.callbacks[registration]
	if callback == nil {
		callback = new(Callback)
		storeBounded(&m.evidence.callbacks, registration, callback)
	}
	return callback
}

func (m *Model) recordRegistration(_ *handler, call *trace.Call) {
	callback := m.findCallback(call.ID)
	if callback.hasReturned {
		delete(m.evidence.callbacks, call.ID)
		return
	}
	callback.Registration, callback.Function = call.ID, call.Function
	callback.Origin, callback.Subject = getOrigin(call), call.KeyAt(0)
	if event := m.FindEvent(callback.Subject); event != nil {
		callback.position = event.position
	}
}

func (m *Model) enterCallback(entry *trace.CallbackEntry) {
	m.findCallback(entry.Registration).Callback = trace.Callback(*entry)
}

func (m *Model) leaveCallback(record *trace.Callback) *Callback {
	callback := m.findCallback(record.Registration)
	callback.Callback, callback.hasReturned = *record, true
	// Otherwise recordRegistration is still to come, and deletes it.
	if callback.CallNumber != 0 || !m.isCallOpen(record.Registration) || record.Function.Enqueues() {
		delete(m.evidence.callbacks, record.Registration)
	}
	return callback
}

func (m *Model) isCallOpen(id trace.ID) bool {
	for call := range m.Reader.OpenCalls() {
		if call.ID == id {
			return true
		}
	}
	return false
}

// ListRunningCallbacks returns the callbacks that the driver has entered and that have not returned, oldest first.
func (m *Model) ListRunningCallbacks() []*Callback {
	return m.listCallbacks(func(c *Callback) bool { return c.Start != 0 && !c.hasReturned })
}

func (m *Model) listCallbacks(isSelected func(*Callback) bool) (list []*Callback) {
	for _, callback := range m.evidence.callbacks {
		if isSelected(callback) {
			list = append(list, callback)
		}
	}
	slices.SortFunc(list, func(a, b *Callback) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.CallNumber, b.CallNumber))
	})
	return list
}
