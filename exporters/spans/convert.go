package spans

import (
	"cmp"
	"context"
	"encoding/binary"
	"strings"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	oteltrace "go.opentelemetry.io/otel/trace"

	"cltap/exporters/redact"
	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/model"
	"cltap/trace"
)

const (
	defaultTextLimit = 8192 // characters in an attribute
	nameLimit        = 512  // characters in a name or a status message
	maxLinks         = 128
	// maxCauseCount bounds the unfinished calls whose cause is sought, which takes a walk over the pending commands.
	maxCauseCount = 64
)

// Options adjust a conversion. The zero value keeps every span.
type Options struct {
	// Sampler decides for each trace. Failures, and the spans above them, are kept regardless.
	Sampler sdktrace.Sampler
	// TextLimit is the most characters in an attribute.
	TextLimit int
	// ExportState holds the spans to leave out, and takes in those that are written.
	ExportState *ExportState
	// Delivered holds more spans to leave out: those that an export under a budget has delivered. It may be nil.
	Delivered *DeliveredSet
	// SpanRate is the budget, in spans per second of trace time after the first InitialSpanCount. 0 is no budget.
	// With a budget, ExportState is not used.
	SpanRate int
	// KeepsValues leaves the program's data in the spans.
	KeepsValues bool
}

// Counts says what became of a trace's calls, ranges and commands.
type Counts struct {
	Repeated   uint64 // an earlier export has delivered them
	SampledOut uint64
}

// Converter makes the spans of one trace file.
type Converter struct {
	Counts

	model       *model.Model
	process     trace.Process
	sampler     sdktrace.Sampler
	exportState *ExportState
	delivered   *DeliveredSet
	budget      *budget // or nil
	write       func(*Span) error
	err         error // the first from write

	seed       uint64
	parent     oteltrace.SpanContext // TRACEPARENT
	traceState string                // of parent
	self       Ref                   // the process's span
	summary    summary
	startUp    *detail
	lanes      map[uint32]*lane
	spanCounts recent[oteltrace.TraceID, int]

	lastLane       *lane // saves a map lookup for most calls
	lastLaneNumber uint32

	explainer  explain.Explainer
	causeCount int
	filter     *redact.Filter
	plans      []*plan
	stacks     []*stackAttributes // by stack number
	span       Span
	args       []trace.Value
	objects    []trace.Object
	numbers    []uint64
	namedRange *trace.Range
	rangeName  []byte // of namedRange, as an attribute
}

// pendingCommand is a command whose call has been seen.
type pendingCommand struct {
	call       spanContext
	links      dependencies
	isCallKept bool

	// These are for the budget.
	candidate *candidate // of its call, if that was held
	heldSpan  *Span      // its own, if it has ended and its call has not been sent
	isSampled bool
}

// dependencies are the spans that a call or its command waits for.
type dependencies struct {
	spans        []Ref
	droppedCount int // beyond maxLinks
}

func (s *Span) addDependencies(links dependencies) {
	if s.DroppedLinks = links.droppedCount; len(links.spans) > 0 {
		s.Links = append(s.Links, links.spans...)
	}
}

// NewConverter returns a converter that calls write with each span. Nothing of m has been read yet.
func NewConverter(m *model.Model, options Options, write func(*Span) error) *Converter {
	m.TrackArguments()
	process := m.Reader.Process
	seed := digest(process.ID)
	c := &Converter{
		process:     process,
		model:       m,
		explainer:   explain.Explainer{Model: m},
		filter:      redact.NewFilter(m, options.KeepsValues),
		sampler:     options.Sampler,
		exportState: cmp.Or(options.ExportState, new(ExportState)),
		delivered:   options.Delivered,
		write:       write,
		seed:        binary.BigEndian.Uint64(seed[:]),
		parent:      parseParent(process.TraceParent, process.TraceState),
		summary:     summary{end: process.Start, loads: map[string]int{}},
		lanes:       map[uint32]*lane{},
		spanCounts:  recent[oteltrace.TraceID, int]{size: 1 << 14},
		span:        Span{textLimit: cmp.Or(options.TextLimit, defaultTextLimit)},
	}
	c.traceState = c.parent.TraceState().String()
	if options.SpanRate > 0 {
		c.budget = newBudget(c, options.SpanRate)
	}
	c.self = Ref{c.processTrace(), spanID(c.seed, processMark)}
	return c
}

// Add takes the model's next event.
func (c *Converter) Add(event trace.Event) error {
	switch e := event.(type) {
	case *trace.Call:
		c.addCall(e)
	case *model.Command:
		c.addCommand(e)
	case *trace.Range:
		c.addRange(e)
	case *trace.Note:
		c.addNote(e)
	}
	return c.err
}

func (c *Converter) addCall(call *trace.Call) {
	if c.budget != nil {
		c.budget.advance(call.End)
	}
	enqueued := c.model.Effects.Command
	timed, failed := call.Timing == trace.Timed && enqueued != nil, call.Status != 0 || call.Unfinished
	m := member{call.ID, call.Parent, call.Range, 1, call.Start, call.End, call.Unfinished}
	if timed {
		m.size++
	}
	l := c.findLane(call.Lane)
	mark, command := Mark{call.Lane, call.Index, Own}, Mark{call.Lane, call.Index, CommandPart}
	if call.Unfinished && l.detail != nil && !l.detail.kept && c.budget == nil {
		c.requireRoot(l.detail) // the sampler had dropped it, and placing the call closes it
	}
	at := c.assignContext(l, m, 0)
	if d := at.detail; d != nil && !d.closed {
		d.calls++
		d.isAtBoundary = d.size >= targetSize && call.Blocking()
	}
	c.summary.count(call)

	p := c.findPlan(call.Function)
	links := c.findDependencies(call, p)
	completes := at.Ref
	var pending *pendingCommand
	if timed {
		completes.Span = spanID(c.seed, command)
		pending = &pendingCommand{call: at, links: links, isCallKept: c.budget == nil && (at.sampled || failed)}
		enqueued.UserData, links = pending, dependencies{}
	}
	c.trackEvent(call, p, completes)
	if c.budget != nil {
		c.budget.addCall(call, at, links, pending)
		return
	}

	status := c.exportState.markWritten(mark)
	if status == statusNew && timed {
		c.exportState.AddPending(command)
	}
	if c.keep(&at, status, failed) {
		c.describeCall(call, c.model.FindLaunch(call), at, links)
		c.emit(mark)
	}
}

// keep decides whether a span is written, and makes sure that the spans above it will be.
func (c *Converter) keep(at *spanContext, status deliveryStatus, failed bool) bool {
	if failed {
		for r := at.outer; r != nil; r = r.outer {
			r.needed = true
		}
	}
	kept := at.sampled || failed
	c.summary.needed = c.summary.needed || kept
	at.countInDetail(kept, failed)
	switch {
	case status == statusWritten:
		c.Repeated++
	case !kept:
		c.SampledOut++
	case status == statusNew:
		c.requireRoot(at.detail)
	}
	return status != statusWritten && kept
}

func (c *Converter) requireRoot(d *detail) {
	if d != nil && !d.needed && !d.closed {
		d.needed = true
		c.exportState.AddPending(d.mark)
	}
}

func (c *Converter) begin(name string, at spanContext, start, end int64) *Span {
	s := &c.span
	s.reset(name, at.Ref, start, end)
	s.Parent, s.RemoteParent, s.TraceFlags = at.parent, at.remote, at.flags.WithSampled(true)
	if at.displacedParent.Span.IsValid() {
		s.Links = append(s.Links, at.displacedParent)
	}
	return s
}

// describeCall takes a nil launch for a call that launches no kernel.
func (c *Converter) describeCall(call *trace.Call, launch *model.Launch, at spanContext, links dependencies) {
	p := c.findPlan(call.Function)
	s := c.begin(p.name, at, call.Start, call.End)
	s.Mark = Mark{call.Lane, call.Index, Own}
	s.addDependencies(links)
	c.addArguments(call, p)
	c.addKernelArguments(launch)
	s.addInt("thread.id", int64(call.Thread))
	if call.Bytes > 0 {
		s.addInt("opencl.bytes", int64(call.Bytes))
	}
	s.addFlag("opencl.discovery", call.Discovery)
	s.addFlag("opencl.command.skipped", call.Timing == trace.Skipped)
	if call.Range != nil && at.outer == nil {
		c.addRangeName(call.Range)
	}
	switch {
	case call.Unfinished:
		s.addFlag("opencl.unfinished", true)
		s.fail("unfinished", "the call had not returned when the trace ended")
		s.addString("opencl.error.explanation", c.filter.FilterExplanation(call, c.explainer.Misuse(call)))
		if c.causeCount++; c.causeCount <= maxCauseCount {
			c.addCause(call, call.End)
		}
	case call.Status != 0:
		explanation := c.filter.FilterExplanation(call, c.explainer.Explain(call))
		sentence, _, _ := strings.Cut(explanation, "\n")
		s.fail(call.StatusName(), sentence)
		s.addInt("opencl.status", int64(call.Status))
		s.addString("opencl.error.explanation", explanation)
	}
	if s.Failed {
		c.addStackTrace(call)
	}
}

// addRangeName cuts the name once for all the consecutive calls in a range.
func (c *Converter) addRangeName(r *trace.Range) {
	if c.namedRange != r {
		c.namedRange, c.rangeName = r, []byte(Clean(r.Name, c.span.textLimit))
	}
	if len(c.rangeName) > 0 {
		c.span.Attributes = append(c.span.Attributes, Attribute{Key: "opencl.range", Kind: Text, Text: c.rangeName})
	}
}

// findDependencies returns the spans that the call waits for.
func (c *Converter) findDependencies(call *trace.Call, p *plan) (links dependencies) {
	if p.waitList < 0 {
		return links
	}
	c.objects = call.ArgAt(p.waitList).Objects(c.objects[:0])
	for _, event := range c.objects[:min(len(c.objects), maxLinks)] {
		if ref, ok := c.findCompletingSpan(event.Key()); ok {
			links.spans = append(links.spans, ref)
		}
	}
	links.droppedCount = max(0, len(c.objects)-maxLinks)
	return links
}

// trackEvent attaches to the event that a call created the span that completes it.
func (c *Converter) trackEvent(call *trace.Call, p *plan, completes Ref) {
	if p.event < 0 || call.Status != 0 {
		return
	}
	if event := c.model.FindEvent(call.KeyAt(p.event)); event != nil {
		event.UserData = completes
	}
}

func (c *Converter) findCompletingSpan(key trace.Key) (ref Ref, isKnown bool) {
	if event := c.model.FindEvent(key); event != nil {
		ref, isKnown = event.UserData.(Ref)
	}
	return ref, isKnown
}

func (c *Converter) addCommand(command *model.Command) {
	call := command.Call
	pending, ok := command.UserData.(*pendingCommand)
	if !ok { // it was not timed, and so has no span
		return
	}
	c.summary.end = max(c.summary.end, command.End)
	if c.budget != nil {
		c.budget.addCommand(command, pending)
		return
	}
	mark, failed := Mark{call.Lane, call.Index, CommandPart}, command.Status < 0
	// A root's count of errors is of its own lane's events, which a command need not be among.
	at := pending.call
	at.sampled = at.sampled || failed
	status := statusWritten
	if c.exportState.isPending(mark) {
		status = statusPending
	}
	kept := c.keep(&at, status, false)
	if kept && !pending.isCallKept {
		c.requireRoot(at.detail)
		for r := at.outer; r != nil; r = r.outer {
			r.needed = true
		}
		c.SampledOut -= min(c.SampledOut, 1)
		c.describeCall(call, command.Launch, at, dependencies{})
		c.emit(Mark{call.Lane, call.Index, Own})
	}
	c.exportState.markWritten(mark)
	if kept {
		c.describeCommand(command, pending)
		c.emit(mark)
	}
}

func (c *Converter) describeCommand(command *model.Command, pending *pendingCommand) {
	call, at := command.Call, pending.call
	mark := Mark{call.Lane, call.Index, CommandPart}
	at = spanContext{Ref: Ref{at.Trace, spanID(c.seed, mark)}, parent: at.Span, flags: at.flags}
	s := c.begin(Clean(command.Name, nameLimit), at, command.Start, command.End)
	s.Mark = mark
	s.addDependencies(pending.links)
	s.addString("opencl.command.function", call.Function.Name)
	s.addAppended("opencl.command_queue", command.Queue.Append(s.text))
	s.addString("opencl.device.name", command.Queue.Label)
	s.addString("opencl.kernel.program", c.filter.GetProgramID(command.Shape))
	c.addKernelArguments(command.Launch)
	c.addCallSite(call)
	if command.Outcome == model.Measured {
		s.addInt("opencl.command.queued_ns", command.Start-command.Queued)
		s.addInt("opencl.command.submitted_ns", command.Start-command.Submitted)
	}
	s.addFlag("opencl.command.untimed", command.Outcome == model.Untimed)
	s.addFlag("opencl.command.cancelled", command.Outcome == model.Cancelled)
	if call.Bytes > 0 {
		s.addInt("opencl.bytes", int64(call.Bytes))
	}
	s.addFlag("opencl.unfinished", command.Unfinished)
	if command.Status < 0 {
		s.fail(command.StatusName, "the command "+explain.DescribeFailure(command))
		s.addInt("opencl.status", int64(command.Status))
		c.addStackTrace(call)
	}
}

func (c *Converter) addRange(r *trace.Range) {
	if c.budget != nil {
		c.budget.advance(r.End)
	}
	l := c.findLane(r.Lane)
	open := c.assignRangeContext(l, r, r.End, r.Unfinished, 0)
	delete(l.ranges, r.Index)
	if d := open.detail; d != nil {
		d.openRanges--
		d.isAtBoundary = d.size >= targetSize
		if !d.closed && !r.Unfinished && r.End-d.opened <= maxAge {
			d.end = max(d.end, r.End)
		}
	}
	c.summary.end = max(c.summary.end, r.End)
	open.ended = r
	if c.budget != nil {
		c.budget.addRange(open)
		return
	}
	open.sampled = open.sampled || open.needed
	if c.keep(&open.spanContext, c.exportState.markWritten(open.mark), false) {
		c.emitRange(open)
	}
}

func (c *Converter) emitRange(state *rangeState) {
	r := state.ended
	s := c.begin(cmp.Or(state.name, "range"), state.spanContext, r.Start, r.End)
	s.addInt("thread.id", int64(r.Thread))
	s.addString("opencl.range", r.Name)
	s.addFlag("opencl.unfinished", r.Unfinished)
	c.emit(state.mark)
}

// emit writes the converter's own span.
func (c *Converter) emit(mark Mark) {
	c.span.Mark = mark
	c.emitSpan(&c.span)
}

func (c *Converter) emitSpan(span *Span) {
	if c.delivered.Contains(span.Mark) {
		c.Repeated++
		return
	}
	if span.Trace == c.parent.TraceID() {
		span.TraceFlags |= c.parent.TraceFlags()
		span.TraceState = c.traceState
	}
	if c.err == nil {
		c.err = c.write(span)
	}
}

func (c *Converter) sample(parent oteltrace.SpanContext, id oteltrace.TraceID) bool {
	return c.sampler == nil || c.sampler.ShouldSample(sdktrace.SamplingParameters{
		ParentContext: oteltrace.ContextWithRemoteSpanContext(context.Background(), parent),
		TraceID:       id,
	}).Decision == sdktrace.RecordAndSample
}
