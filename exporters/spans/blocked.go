package spans

import (
	"fmt"
	"time"

	"cltap/internal/analysis/explain"
	"cltap/trace"
)

// BlockedThreshold is how long a call must have been in progress for AddBlockedCall to report it.
const BlockedThreshold = 3 * time.Second

// AddBlockedCall takes a call that is known to be in progress at the time now. Once the call has lasted for
// BlockedThreshold, it gets one span that ends at now, whatever the sampler says. The call's own span follows when it
// returns.
//
// The ranges around the call have not ended either, so the span's parent is the thread's traceparent, or none.
func (c *Converter) AddBlockedCall(call *trace.Call, now time.Time) error {
	if now.UnixNano()-call.Start < int64(BlockedThreshold) {
		return c.err
	}
	l := c.findLane(call.Lane)
	if call.Index < l.nextBlockedIndex || c.budget != nil && !c.budget.takeBlockedCallToken() {
		return c.err
	}
	l.nextBlockedIndex = call.Index + 1

	mark := Mark{call.Lane, call.Index, BlockedPart}
	at := spanContext{Ref: Ref{digest(fmt.Sprint(c.process.ID, mark)), spanID(c.seed, mark)}}
	if parent := parseParent(call.Parent, ""); parent.IsValid() {
		at.Trace, at.parent, at.remote, at.flags = parent.TraceID(), parent.SpanID(), true, parent.TraceFlags()
	}
	p := c.findPlan(call.Function)
	s := c.begin("blocked in "+p.name, at, call.Start, now.UnixNano())
	c.decodeArguments(call.CloneInputs(), p)
	if call.Function.Role == trace.RoleLaunch {
		c.addKernelArguments(c.model.FindKernel(call))
	}
	s.addInt("thread.id", int64(call.Thread))
	s.addFlag("opencl.blocked", true)
	c.addCause(call, now.UnixNano())
	c.addStackTrace(call)
	if call.Range != nil {
		c.addRangeName(call.Range)
	}
	s.Links = append(s.Links, c.self)
	c.summary.needed = true
	c.emit(mark)
	return c.err
}

// addCause says why a call has not returned by the time now, if the trace shows that.
func (c *Converter) addCause(call *trace.Call, now int64) {
	if cause := explain.FindCause(c.model, call, now); cause != nil {
		c.span.addString("opencl.cause.code", cause.Code)
		c.span.addString("opencl.cause.evidence", cause.Evidence)
		c.span.addString("opencl.cause.fix", cause.Fix)
	}
}
