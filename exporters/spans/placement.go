package spans

import (
	"fmt"
	"time"

	oteltrace "go.opentelemetry.io/otel/trace"

	"cltap/trace"
)

const (
	// A detail trace ends at the first synchronisation point after targetSize spans, and at
	// fullSize wherever that falls. The capacity up to 5,000 is for the root and unfinished calls.
	targetSize = 2000
	fullSize   = 4000
	// maxAge ends the detail trace of a quiet thread, whose root would else be held back for ever.
	// A follower ends it by the clock, closeDelay later, when no event can still fall into it.
	maxAge     = int64(30 * time.Second)
	closeDelay = int64(5 * time.Second)
	// maxLaneSpansPerTrace is how many spans one lane may put into one trace of the application's, and
	// maxProcessSpansPerTrace how many all lanes may. Which calls exceed the second does depend on the
	// order across lanes. It takes more than four busy threads under one parent to reach it.
	maxLaneSpansPerTrace    = 1000
	maxProcessSpansPerTrace = 4000
	// maxDepth is how many nested ranges a call is shown under.
	maxDepth = 256
)

// detail is a detail trace, or the start-up trace.
type detail struct {
	Ref                 // of its root
	mark          Mark  // of its root
	opened        int64 // when its first event ended
	start, end    int64
	size          int
	calls, errors int
	openRanges    int
	isAtBoundary  bool // it is large enough and its last call waited for the device
	sampled       bool
	kept          bool // the sampler has kept some span of it
	needed        bool // its root is to be sent
	isCounted     bool // its root is in the budget's unsentCount
	closed        bool
}

// spanContext is where a span goes.
type spanContext struct {
	Ref
	parent          oteltrace.SpanID
	remote          bool
	sampled         bool
	flags           oteltrace.TraceFlags // of the application's trace
	detail          *detail              // nil in a trace of the application's
	outer           *rangeState          // the parent, if that is a range
	displacedParent Ref                  // the span that it belongs under, if that is in another trace
}

// rangeState is a range that has its span context, and whose own span comes after its children.
type rangeState struct {
	spanContext
	name      string
	header    string // the traceparent under which it began
	needed    bool   // a failure inside it was kept, or the budget has selected it
	mark      Mark
	outermost *rangeState  // among the ranges above it in its trace, or itself
	depth     int          // see getDepth
	ended     *trace.Range // nil while it is open
}

// getDepth returns how many ancestors of a span are ranges or the root of a detail trace.
func (s *spanContext) getDepth() int {
	switch {
	case s.outer != nil:
		return s.outer.depth + 1
	case s.detail != nil:
		return 1
	}
	return 0
}

// countInDetail counts a span in its detail trace, if it has one.
func (s *spanContext) countInDetail(isKept, isFailed bool) {
	if d := s.detail; d != nil {
		d.kept = d.kept || isKept
		if isFailed && !d.closed {
			d.errors++
		}
	}
}

// lane is the state by which one lane is cut.
type lane struct {
	detail     *detail
	ranges     map[uint64]*rangeState
	spanCounts recent[oteltrace.TraceID, int]
	// The thread's last traceparent, parsed.
	header        string
	parent        oteltrace.SpanContext
	parentSampled bool

	nextBlockedIndex uint64 // no call before it is reported as blocked
	// The budget's current request.
	request           *request
	requestKey        requestKey
	isRequestInDetail bool
}

// member is what assignContext needs to know of a call or a range.
type member struct {
	trace.ID
	header     string
	outer      *trace.Range
	size       int // in spans
	start, at  int64
	unfinished bool
}

func (c *Converter) findLane(number uint32) *lane {
	if c.lastLane != nil && c.lastLaneNumber == number {
		return c.lastLane
	}
	l := c.lanes[number]
	if l == nil {
		l = &lane{ranges: map[uint64]*rangeState{}, spanCounts: recent[oteltrace.TraceID, int]{size: 256}}
		c.lanes[number] = l
	}
	c.lastLane, c.lastLaneNumber = l, number
	return l
}

// assignContext finds a member's trace and parent, and first those of the ranges around it.
func (c *Converter) assignContext(l *lane, m member, depth int) spanContext {
	var outer *rangeState
	if m.outer != nil && depth < maxDepth {
		outer = c.assignRangeContext(l, m.outer, m.at, m.unfinished, depth+1)
	}
	if m.header != l.header {
		l.header, l.parent = m.header, parseParent(m.header, "")
		l.parentSampled = l.parent.IsValid() && c.sample(l.parent, l.parent.TraceID())
	}
	s := spanContext{Ref: Ref{Span: spanID(c.seed, Mark{m.Lane, m.Index, Own})}}
	switch {
	case outer != nil && (outer.header == m.header || !l.parent.IsValid()):
		s.displacedParent = outer.Ref
		if outer.detail == nil && c.reserveSpans(l, outer.Trace, m.size) ||
			outer.detail != nil && outer.detail == c.findDetail(l, m) {
			s.Trace, s.parent, s.sampled = outer.Trace, outer.Span, outer.sampled
			s.flags, s.detail, s.outer, s.displacedParent = outer.flags, outer.detail, outer, Ref{}
		}
	case l.parent.IsValid():
		s.displacedParent = getRef(l.parent)
		if c.reserveSpans(l, s.displacedParent.Trace, m.size) {
			s.Trace, s.parent, s.displacedParent = s.displacedParent.Trace, s.displacedParent.Span, Ref{}
			s.sampled, s.remote, s.flags = l.parentSampled, true, l.parent.TraceFlags()
		}
	}
	if !s.parent.IsValid() {
		d := c.findDetail(l, m)
		s.Trace, s.parent, s.sampled, s.detail = d.Trace, d.Span, d.sampled, d
		if l.parent.IsValid() {
			s.sampled = l.parentSampled
		}
	}
	if d := s.detail; d != nil {
		d.size += m.size
		if !d.closed {
			d.start, d.end = min(d.start, m.start), max(d.end, m.at)
		}
	}
	return s
}

// assignRangeContext assigns a range its context when the first event in it ends, or else when it ends itself.
func (c *Converter) assignRangeContext(l *lane, r *trace.Range, at int64, unfinished bool, depth int) *rangeState {
	open := l.ranges[r.Index]
	if open == nil {
		s := c.assignContext(l, member{r.ID, r.Parent, r.Outer, 1, r.Start, at, unfinished}, depth)
		open = &rangeState{spanContext: s, name: Clean(r.Name, nameLimit), header: r.Parent}
		open.mark, open.outermost, open.depth = Mark{r.Lane, r.Index, Own}, open, s.getDepth()
		if s.outer != nil {
			open.outermost = s.outer.outermost
		}
		if s.detail != nil {
			s.detail.openRanges++
		}
		l.ranges[r.Index] = open
	}
	return open
}

// reserveSpans takes capacity in a trace of the application's.
func (c *Converter) reserveSpans(l *lane, id oteltrace.TraceID, size int) bool {
	laneCount, _ := l.spanCounts.get(id)
	processCount, _ := c.spanCounts.get(id)
	fits := laneCount+size <= maxLaneSpansPerTrace && processCount+size <= maxProcessSpansPerTrace
	if fits {
		laneCount, processCount = laneCount+size, processCount+size
	}
	l.spanCounts.put(id, laneCount)
	c.spanCounts.put(id, processCount)
	return fits
}

// findDetail returns the lane's detail trace, after starting a new one if it is time to.
func (c *Converter) findDetail(l *lane, m member) *detail {
	if d := l.detail; d != nil {
		if m.unfinished && d.size < fullSize+2*maxDepth {
			// A follower may have closed it by the clock already. Do the same, to get the same.
			c.closeDetail(d)
			return d
		}
		if !d.closed && d.size+m.size <= fullSize && m.at-d.opened <= maxAge && (!d.isAtBoundary || d.openRanges > 0) {
			return d
		}
		c.closeDetail(d)
	}
	l.detail = c.newDetail(Mark{m.Lane, m.Index, RootPart}, m.start, m.at)
	return l.detail
}

func (c *Converter) newDetail(mark Mark, start, end int64) *detail {
	id := digest(fmt.Sprint(c.process.ID, mark.Lane, mark.Index))
	// Its root has no parent, but its calls are part of what TRACEPARENT names, so ParentBased follows that.
	sampled := c.sample(c.parent, id)
	return &detail{
		Ref: Ref{id, spanID(c.seed, mark)}, mark: mark, opened: end, start: start, end: end, sampled: sampled,
	}
}

// closeDetail writes the root of a detail trace.
func (c *Converter) closeDetail(d *detail) {
	if d == nil || d.closed {
		return
	}
	d.closed = true
	if c.budget != nil {
		c.budget.addRoot(d)
		return
	}
	if d.sampled || d.errors > 0 {
		c.summary.link(d)
	}
	if c.exportState.markWritten(d.mark) != statusWritten {
		c.emitRoot(d)
	}
}

func (c *Converter) emitRoot(d *detail) {
	s := &c.span
	if d == c.startUp {
		s.reset("OpenCL start-up", d.Ref, d.start, d.end)
	} else {
		s.reset("OpenCL calls", d.Ref, d.start, d.end)
		s.addInt("opencl.calls", int64(d.calls))
	}
	s.addInt("opencl.errors", int64(d.errors))
	s.Links = append(s.Links, c.self)
	c.emit(d.mark)
}

// Idle closes the budget's window if it has ended, and the detail traces that are too old to take another event.
// All events up to now must have been added.
func (c *Converter) Idle(now time.Time) error {
	if c.budget != nil {
		c.budget.advance(now.UnixNano())
	}
	for _, l := range c.lanes {
		c.closeExpiredDetail(l.detail, now)
	}
	c.closeExpiredDetail(c.startUp, now)
	return c.err
}

func (c *Converter) closeExpiredDetail(d *detail, now time.Time) {
	if d != nil && now.UnixNano()-d.opened > maxAge+closeDelay {
		c.closeDetail(d)
	}
}
