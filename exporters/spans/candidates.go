package spans

// This file offers each event to the budget. A span is built only if it becomes a candidate.

import (
	"cltap/internal/analysis/model"
	"cltap/internal/analysis/symbolize"
	"cltap/trace"
)

// addCall takes a call, its context and its links. command is nil unless the call is timed.
func (b *budget) addCall(call *trace.Call, at spanContext, links dependencies, command *pendingCommand) {
	converter, mark := b.converter, Mark{call.Lane, call.Index, Own}
	isFailed := call.Status != 0 || call.Unfinished
	isSampled := at.sampled || isFailed
	at.countInDetail(isSampled, isFailed)
	b.countEnded(isSampled)
	spanCount := 1
	if command != nil {
		spanCount++
		b.pendingCommandCost += at.getDepth() + 1
	}
	if !isSampled {
		return
	}
	var failure *distinctError
	if call.Status != 0 {
		var programID string
		if program := converter.model.Effects.Program; program != nil {
			programID = program.GetID()
		}
		key := errorKey{
			function: call.Function.Name, commandName: call.CommandName(), status: call.Status,
			callSite: symbolize.FindCallSite(call.GetStack()),
		}
		failure = b.findError(key, converter.explainer.Explain(call), programID)
	}
	isUnlimited := !b.isLimiting() || converter.delivered.Contains(mark)
	isDistinct := call.Unfinished || failure != nil && b.isDue(failure)
	isSlow := !isFailed && b.slowCalls.accepts(call.End-call.Start)
	r := b.joinRequest(call.Lane, at, nil, spanCount, call.End, failure)
	if r != nil && at.detail != nil && at.outer == nil && call.Blocking() {
		r.isEnded = true
	}
	isRecorded := r != nil && !r.isDropped
	if !isUnlimited && !isDistinct {
		failure.countRepeat()
	}
	if !isUnlimited && !isDistinct && !isSlow && !isRecorded {
		return
	}
	converter.describeCall(call, converter.model.FindLaunch(call), at, links)
	if isDistinct || isUnlimited {
		b.markReported(failure, &converter.span)
	}
	if isUnlimited {
		b.sendUnlimited(&candidate{span: &converter.span, context: at, command: command, isSampled: true})
		return
	}
	c := &candidate{span: converter.span.clone(), context: at, command: command, isSampled: true}
	if command != nil {
		command.candidate = c
	}
	if isDistinct {
		b.holdError(c)
	}
	if isSlow {
		b.slowCalls.insert(call.End-call.Start, c)
	}
	if isRecorded {
		b.requests.hold(r, c)
	}
}

func (b *budget) addCommand(command *model.Command, pending *pendingCommand) {
	converter, call, at := b.converter, command.Call, pending.call
	isFailed := command.Status < 0
	pending.isSampled = at.sampled || isFailed
	at.countInDetail(pending.isSampled, false)
	b.countEnded(pending.isSampled)
	b.pendingCommandCost -= at.getDepth() + 1
	var failure *distinctError
	if isFailed {
		failure = b.findError(errorKey{commandName: command.Name, status: command.Status}, "", command.GetProgramID())
	}
	if pending.isCallKept {
		converter.describeCommand(command, pending)
		b.markReported(failure, &converter.span)
		b.countSent(pending.isSampled)
		converter.emitSpan(&converter.span)
		return
	}
	c := pending.candidate
	if c != nil && c.request != nil {
		b.admitError(c.request, failure)
	}
	isDistinct := isFailed && b.isDue(failure)
	isSlow := at.sampled && command.Outcome == model.Measured && b.slowCommands.accepts(command.End-command.Start)
	if !isDistinct {
		failure.countRepeat()
	}
	if c == nil && !isDistinct && !isSlow {
		return
	}
	if c == nil {
		converter.describeCall(call, command.Launch, at, dependencies{})
		c = &candidate{span: converter.span.clone(), context: at, command: pending, isSampled: at.sampled}
	}
	converter.describeCommand(command, pending)
	if isDistinct {
		b.markReported(failure, &converter.span)
	}
	pending.heldSpan = converter.span.clone()
	switch {
	case !b.isLimiting(): // the sampler had dropped its call
		b.sendUnlimited(c)
	case isDistinct:
		b.holdError(c)
	case isSlow:
		b.slowCommands.insert(command.End-command.Start, c)
	}
}

func (b *budget) addRange(state *rangeState) {
	state.countInDetail(state.sampled, false)
	b.countEnded(state.sampled)
	b.sendRangeIfSelected(state)
	if !state.sampled {
		return
	}
	r := b.joinRequest(state.mark.Lane, state.spanContext, state, 1, state.ended.End, nil)
	if r != nil && state.detail != nil && state.outer == nil {
		r.isEnded = true
	}
	switch {
	case !b.isLimiting() || b.converter.delivered.Contains(state.mark):
		b.sendUnlimited(&candidate{context: state.spanContext, rangeState: state})
	case r != nil && !r.isDropped:
		b.requests.hold(r, &candidate{context: state.spanContext, rangeState: state})
	}
}

func (b *budget) addRoot(d *detail) {
	if d.isCounted = d.kept; d.isCounted {
		b.unsentCount++
	}
	b.sendRootIfSelected(d)
}

func (b *budget) holdError(c *candidate) {
	if len(b.heldErrors) < max(maxHeldErrorCount, b.allowance) {
		b.heldErrors = append(b.heldErrors, c)
	}
}
