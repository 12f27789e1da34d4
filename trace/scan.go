package trace

import "math"

// FindFailureBound returns a time after which no call failed and no record was retired. It reads each lane on its
// own, and decodes few calls, so it is several times faster than Events. It uses up the reader.
//
// It returns math.MaxInt64 if the process is running, the trace is damaged or incomplete, a call or a command has not
// ended, a command has failed, or needsWholeTrace reports true for an event. That gets the events in no order, and of
// the calls at least those of the functions that are not set in isSkipped.
func (r *Reader) FindFailureBound(isSkipped []bool, needsWholeTrace func(Event) bool) int64 {
	if r.Running() || r.findLanes() != nil {
		return math.MaxInt64
	}
	scan := failureScan{Reader: r, needsWholeTrace: needsWholeTrace}
	for id, l := range r.lanes {
		if id != namesLane && id != annotationLane && !scan.scanLane(l, isSkipped) {
			return math.MaxInt64
		}
	}
	if r.finish() != nil || scan.timedCount != scan.recordCount ||
		r.losses != (Losses{Retired: r.losses.Retired}) {
		return math.MaxInt64
	}
	for _, event := range r.queued {
		if !scan.addEvent(event) {
			return math.MaxInt64
		}
	}
	return max(scan.lastFailureTime, r.latestLossTime)
}

type failureScan struct {
	*Reader
	needsWholeTrace         func(Event) bool
	lastFailureTime         int64
	timedCount, recordCount uint64
}

// scanLane reports false if there is no bound.
func (s *failureScan) scanLane(l *lane, isSkipped []bool) bool {
	for {
		if l.readCallGroup(&s.group, isSkipped, math.MaxInt64) {
			continue
		} else if !l.readShortCall(s.Schema.Functions) {
			if hasEvent, err := s.advance(l); !hasEvent {
				return err == nil
			}
		}
		if l.event != nil {
			if !s.addEvent(l.event) {
				return false
			}
		} else if l.stamps.status != 0 {
			return false
		} else if !s.isRetired(l.stamps.call) {
			s.recordCount++
		}
	}
}

// addEvent reports false if there is no bound.
func (s *failureScan) addEvent(event Event) bool {
	if call, isCall := event.(*Call); isCall {
		if call.Unfinished {
			return false
		} else if call.Status != 0 {
			s.lastFailureTime = max(s.lastFailureTime, call.End)
		}
		if call.Timing == Timed {
			s.timedCount++
		}
	}
	return !s.needsWholeTrace(event)
}
