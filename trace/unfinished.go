package trace

import (
	"iter"
	"slices"
)

// UnfinishedCalls is OpenCalls for a follower. After ErrPending it yields the calls that were in progress at that poll.
// Otherwise it leaves out a lane that has grown since it was last polled, as its calls may have returned.
func (r *Reader) UnfinishedCalls() iter.Seq[*Call] {
	return func(yield func(*Call) bool) {
		if len(r.ready) > 0 {
			for call := range r.OpenCalls() {
				if !r.needsPoll(r.lanes[call.Lane]) && !yield(call) {
					return
				}
			}
			return
		}
		for _, l := range r.lanes {
			for i := range l.depth {
				if !yield(&l.stack[i]) {
					return
				}
			}
		}
	}
}

// needsPoll reports whether a lane has records that the reader will not see before its next poll.
func (r *Reader) needsPoll(l *lane) bool {
	if !r.follow || !r.live || slices.Contains(r.ready, l) {
		return false
	}
	header, err := r.file.readChunkHeader(l.slot)
	return err != nil || !l.holds(header) || l.loaded < header.Used || header.Next != 0
}

// IsIdle reports whether the reader has returned every event that its last poll found.
func (r *Reader) IsIdle() bool { return len(r.ready)+len(r.queued) == 0 }
