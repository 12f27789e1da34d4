package model

import "cltap/trace"

// firstReplicaRevision keeps the revisions of a replica's launches apart from those of its model's.
const firstReplicaRevision = 1 << 62

// advanceReplica returns a second model of the trace, which tracks arguments and has just applied call. It only
// reads forward, so all requests together cost one more pass. It returns nil if the trace no longer has the call.
func (m *Model) advanceReplica(call *trace.Call) *Model {
	if m.replica == nil {
		m.replica = &replica{}
		if reader, err := m.Reader.Reopen(); err == nil {
			m.replica.Model = New(reader)
			m.replica.TrackArguments()
			m.replica.programs.revision = firstReplicaRevision
		}
	}
	r := m.replica
	if r.Model == nil {
		return nil
	}
	if r.hasReached(call) {
		return r.getModelAt(call)
	}
	for event := range r.Events() {
		if latest, isCall := event.(*trace.Call); isCall {
			r.latestID, r.latestEnd, r.hasReadCall = latest.ID, latest.End, true
			if r.hasReached(call) {
				break
			}
		}
	}
	return r.getModelAt(call)
}

type replica struct {
	*Model      // nil if the trace could not be opened again
	hasReadCall bool
	latestID    trace.ID
	latestEnd   int64
}

// hasReached reports whether the replica is at or past a call. The end of an unfinished call differs between readers.
func (r *replica) hasReached(call *trace.Call) bool {
	return r.hasReadCall && (r.latestID == call.ID || !call.Unfinished && r.latestEnd > call.End)
}

func (r *replica) getModelAt(call *trace.Call) *Model {
	if !r.hasReadCall || r.latestID != call.ID {
		return nil
	}
	return r.Model
}
