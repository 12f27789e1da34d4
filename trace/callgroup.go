package trace

import "cltap/trace/format"

// maxGroupLength keeps a group in the processor's first cache.
const maxGroupLength = 1024

// CallGroup is an Event that stands for consecutive successful calls of one thread, none of them Timed. It costs a
// fraction of what their Calls would. See Reader.GroupCalls.
type CallGroup struct {
	Lane   uint32
	Thread int
	// Range is the innermost open range of the thread, or nil.
	Range *Range
	Calls []GroupedCall
	// LastNumber and End are those of the last call.
	LastNumber uint64
	End        int64
}

// GroupedCall is what a CallGroup keeps of a call.
type GroupedCall struct {
	FunctionIndex int32
	Duration      int32
}

func (*CallGroup) event() {}

// GroupCalls allows Next to return a *CallGroup, which is valid until the next call of Next, in place of calls of the
// functions whose Index is set in isGrouped. The caller may change the elements at any time.
func (r *Reader) GroupCalls(isGrouped []bool) { r.isGrouped = isGrouped }

// isAtCallOf is a quick test of whether the next record can be the entry of such a call.
func (l *lane) isAtCallOf(isGrouped []bool) bool {
	if l.position >= len(l.buffer) {
		return false
	}
	index := int(l.buffer[l.position]) - int(format.OpEnter)
	return index >= 0 && index < len(isGrouped) && isGrouped[index]
}

// readCallGroup moves past such calls as long as they end by endTime, and reports whether there were any. It is
// readShortCall without a Call.
func (l *lane) readCallGroup(group *CallGroup, isGrouped []bool, endTime int64) bool {
	b, time, calls := l.buffer[l.position:], l.time, group.Calls[:0]
	for len(calls) < maxGroupLength {
		op, entryEnd, elapsed, _ := parseShortRecordHead(b)
		index := op - int(format.OpEnter)
		if index < 0 || index >= len(isGrouped) || !isGrouped[index] || entryEnd > len(b) {
			break
		}
		rest := b[entryEnd:]
		op, exitEnd, duration, exitStart := parseShortRecordHead(rest)
		if op != int(format.OpExit) || exitEnd > len(rest) || time+elapsed+duration > endTime {
			break
		}
		exit := rest[exitStart:exitEnd]
		if len(exit) > 0 && (len(exit) < 2 || exit[0] != 0 || exit[1]%format.FreedBit == format.Timed) {
			break
		}
		b, time = rest[exitEnd:], time+elapsed+duration
		calls = append(calls, GroupedCall{int32(index), int32(duration)})
	}
	if len(calls) == 0 || l.parts != nil || l.headless || l.discovery || l.excessDepth > 0 {
		return false
	}
	l.position, l.time, l.calls = len(l.buffer)-len(b), time, l.calls+uint64(len(calls))
	group.Lane, group.Thread, group.Range, group.Calls, group.End = l.id, l.thread, l.inner, calls, time
	return true
}
