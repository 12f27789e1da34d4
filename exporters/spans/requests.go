package spans

// A request is what the budget samples whole: the spans in one trace of the application's, or else those in one
// outermost range, or else a thread's calls up to one that blocks.

import (
	"slices"
	"time"

	oteltrace "go.opentelemetry.io/otel/trace"
)

const (
	// maxRequestSize is the number of spans at which a request is too large to be sampled.
	maxRequestSize = maxLaneSpansPerTrace
	// Nothing marks the end of a trace of the application's. It is taken to be complete after requestIdleTime without
	// an event, or at maxRequestAge. If it is selected, any later spans have priority.
	requestIdleTime = int64(time.Second)
	maxRequestAge   = int64(5 * time.Second)
	// maxTrackedTraceCount is how many traces of the application's are recognized when a thread returns to one.
	maxTrackedTraceCount = 4096
)

type requestKey struct {
	trace     oteltrace.TraceID
	outermost *rangeState // in a detail trace
}

type request struct {
	members             []*candidate
	spanCount           int
	firstTime, lastTime int64 // of the members
	isEnded             bool
	isSelected          bool // its earlier spans were sent
	isDropped           bool
	hasError            bool
}

func (r *request) isComplete(now int64) bool {
	return r.isEnded || now-r.lastTime >= requestIdleTime || now-r.firstTime >= maxRequestAge
}

// getPriority returns a lower number for a request that is sent earlier.
func (r *request) getPriority() int {
	switch {
	case r.isSelected:
		return 0
	case r.hasError:
		return 1
	}
	return 2
}

type requestTable struct {
	byTrace       recent[oteltrace.TraceID, *request]
	held          []*request // those with members, oldest first
	oversized     *request   // it costs more than one window had left, so tokens are saved for it
	recordedCount int        // spans that were recorded in this window
	heldCount     int        // members of all requests
	maxHeldCount  int
}

func newRequestTable(allowance int) requestTable {
	return requestTable{
		byTrace:      recent[oteltrace.TraceID, *request]{size: maxTrackedTraceCount},
		maxHeldCount: 4 * max(allowance, maxRequestSize),
	}
}

// joinRequest counts the spans of a call, or of the range ownRange, in their request, and returns that. It returns nil
// for an error that the sampler dropped the request of.
func (b *budget) joinRequest(lane uint32, at spanContext, ownRange *rangeState, spanCount int, now int64,
	failure *distinctError) *request {
	if !at.sampled {
		return nil
	}
	key := requestKey{trace: at.Trace}
	if at.detail != nil && at.outer != nil {
		key.outermost = at.outer.outermost
	} else if at.detail != nil {
		key.outermost = ownRange
	}
	l := b.converter.findLane(lane)
	r := l.request
	isUnmarked := at.detail != nil && key.outermost == nil
	if r == nil || r.isEnded || key != l.requestKey || isUnmarked && r.isDropped && now-r.lastTime >= requestIdleTime {
		if r != nil && l.isRequestInDetail {
			r.isEnded = true
		}
		r = b.findRequest(key, at.detail != nil)
		l.request, l.requestKey, l.isRequestInDetail = r, key, at.detail != nil
	}
	if len(r.members) == 0 {
		r.firstTime = now
	}
	r.lastTime = now
	if b.isLimiting() && !r.isDropped {
		r.spanCount += spanCount
		b.requests.recordedCount += spanCount
		if r.spanCount >= maxRequestSize || b.requests.heldCount >= b.requests.maxHeldCount {
			b.requests.drop(r)
		}
	}
	b.admitError(r, failure)
	return r
}

// findRequest returns the request that a lane enters. A new one is recorded only if there may be tokens for it.
func (b *budget) findRequest(key requestKey, isInDetail bool) *request {
	table := &b.requests
	var r *request
	if !isInDetail {
		r, _ = table.byTrace.get(key.trace)
	}
	if r == nil {
		r = &request{
			isSelected: !b.isLimiting(),
			isDropped:  table.recordedCount >= b.allowance || table.oversized != nil,
		}
	}
	if !isInDetail {
		table.byTrace.put(key.trace, r)
	}
	return r
}

func (t *requestTable) hold(r *request, c *candidate) {
	if len(r.members) == 0 {
		t.held = append(t.held, r)
	}
	c.request, r.members = r, append(r.members, c)
	t.heldCount++
}

// release forgets the members of a request.
func (t *requestTable) release(r *request) {
	t.heldCount -= len(r.members)
	r.members, r.spanCount = nil, 0
	if t.oversized == r {
		t.oversized = nil
	}
}

func (t *requestTable) drop(r *request) {
	t.release(r)
	r.isDropped = true
}

func (t *requestTable) dropAll() {
	for _, r := range t.held {
		t.drop(r)
	}
	t.held = nil
}

// sendRequests spends the window's remaining tokens on complete requests, and drops the other complete ones.
func (b *budget) sendRequests(isLast bool) {
	table := &b.requests
	slices.SortStableFunc(table.held, func(x, y *request) int { return x.getPriority() - y.getPriority() })
	hasTokens, hasSent := len(b.heldErrors) == 0, false
	for _, r := range table.held {
		if len(r.members) == 0 || !isLast && !r.isComplete(b.windowEnd) {
			continue
		}
		isEligible := hasTokens && (table.oversized == nil || table.oversized == r || r.isSelected)
		switch {
		case isEligible && b.trySend(b.tokens, r.members...):
			table.release(r)
			r.isSelected, hasSent = true, true
		case table.oversized == r:
		case isEligible && table.oversized == nil && (!hasSent || r.isSelected):
			table.oversized = r
		default:
			table.drop(r)
		}
	}
	table.held = slices.DeleteFunc(table.held, func(r *request) bool { return len(r.members) == 0 })
	table.recordedCount = 0
}
