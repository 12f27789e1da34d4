package model

import "cltap/trace"

// RangeLaunches counts the launches of each kernel in each open range of one trace, those of its inner ranges included.
type RangeLaunches map[trace.ID]map[*Operation]uint64

func (r RangeLaunches) add(openRange *trace.Range, kernel *Operation, count uint64) {
	if r[openRange.ID] == nil {
		r[openRange.ID] = map[*Operation]uint64{}
	}
	r[openRange.ID][kernel] += count
}

// AddCommand takes a call and what it enqueued, which may be nil.
func (r RangeLaunches) AddCommand(call *trace.Call, command *Command) {
	if call.Range != nil && command != nil && command.Shape != nil && command.Shape.IsKernel() {
		r.add(call.Range, command.Shape.Operation, 1)
	}
}

// CloseRange returns the counts of a range that has ended, and adds them to its outer range.
func (r RangeLaunches) CloseRange(closed *trace.Range) map[*Operation]uint64 {
	counts := r[closed.ID]
	delete(r, closed.ID)
	if closed.Outer != nil {
		for kernel, count := range counts {
			r.add(closed.Outer, kernel, count)
		}
	}
	return counts
}
