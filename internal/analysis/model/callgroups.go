package model

import "cltap/trace"

// GroupCalls is for a reader that needs only the count and the durations of a function's successful calls. Events may
// from then on yield those in a *trace.CallGroup, if they change nothing in the model and have no stack. Call it when
// one of the function's calls has been yielded.
func (m *Model) GroupCalls(function *trace.Function) {
	if m.filter != nil || !m.isInert[function.Index] || function.HasStack {
		return
	}
	if m.isGrouped == nil {
		m.isGrouped = make([]bool, len(m.isInert))
		m.Reader.GroupCalls(m.isGrouped)
	}
	m.isGrouped[function.Index] = true
}
