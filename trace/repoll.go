package trace

import (
	"maps"
	"slices"
)

// PollIdleLanes looks for new events in the lanes that had none. Next does so only once no lane has an event, which
// never happens while a follower is behind one busy thread. The latest event stays valid.
func (r *Reader) PollIdleLanes() error {
	if !r.follow || !r.live || len(r.ready) == 0 {
		return nil
	}
	if err := r.file.readHeader(); err != nil {
		return r.fail(err)
	}
	// The first lane holds the latest event, so it keeps its index until Next advances it.
	return r.advanceIdleLanes()
}

// advanceIdleLanes adds the lanes that now have an event to the heap, and restores the heap below its first lane.
func (r *Reader) advanceIdleLanes() error {
	if err := r.findLanes(); err != nil {
		return r.fail(err)
	}
	idleLanes := maps.Clone(r.lanes)
	delete(idleLanes, namesLane)
	delete(idleLanes, annotationLane)
	for _, l := range r.ready {
		delete(idleLanes, l.id)
	}
	for _, id := range slices.Sorted(maps.Keys(idleLanes)) {
		if hasEvent, err := r.advance(idleLanes[id]); err != nil {
			return r.fail(err)
		} else if hasEvent {
			r.ready = append(r.ready, idleLanes[id])
		}
	}
	for index := len(r.ready) / 2; index > 0; index-- {
		r.sink(index)
	}
	return nil
}
