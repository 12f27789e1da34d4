package page

import (
	"cltap/internal/analysis/model"
	"cltap/internal/container"
	"cltap/internal/text"
	"cltap/trace"
)

// flameLeaf totals the calls of one function from one stack, and for an enqueue those of one kernel or transfer.
// assets/flame.js builds the tree.
type flameLeaf struct {
	flameKey
	CallCount    uint64 `json:"calls"`
	FailureCount uint64 `json:"failures"`
	HostTime     int64  `json:"host"`
	DeviceTime   int64  `json:"device"`
	IsEstimated  bool   `json:"isEstimated,omitzero"` // DeviceTime includes commands that sampling skipped
}

type flameKey struct {
	Program   string `json:"program"` // processes of one name are summed
	StackID   int    `json:"stack"`
	Function  string `json:"function"`
	Role      string `json:"role"`
	Operation string `json:"operation,omitzero"`
	ProgramID string `json:"programID,omitzero"` // of a kernel
}

// otherOperations stands for the kernels and transfers of new leaves beyond limits.flameLeaves.
const otherOperations = "(other kernels and transfers)"

// flameBuilder collects the leaves of the flame graph from the events of each trace in turn.
type flameBuilder struct {
	limits      limits
	stacks      *stackTable
	leaves      []*flameLeaf
	leavesByKey map[flameKey]*flameLeaf

	// Of the current trace.
	program     string
	attribution model.Attribution[flameLeaf]
	// The leaf of the previous call with each stack number, or without a stack, of each function.
	recentByStack, recentByFunction []recentLeaf
}

type recentLeaf struct {
	function  *trace.Function
	operation *model.Operation
	leaf      *flameLeaf
}

func newFlameBuilder(stacks *stackTable, limits limits) *flameBuilder {
	return &flameBuilder{limits: limits, stacks: stacks, leavesByKey: map[flameKey]*flameLeaf{}}
}

func (b *flameBuilder) startTrace(m *model.Model) {
	b.program, b.attribution = text.Line(m.Reader.Process.Name), model.Attribution[flameLeaf]{}
	b.recentByStack, b.recentByFunction = nil, nil
	clear(b.stacks.idsByStack)
}

func (b *flameBuilder) finishTrace(m *model.Model) {
	for leaf, duration := range b.attribution.DivideEstimates(m) {
		leaf.DeviceTime += duration
		leaf.IsEstimated = true
	}
}

func (b *flameBuilder) addEvent(m *model.Model, event trace.Event) {
	switch event := event.(type) {
	case *trace.Call:
		b.addCall(event, m.Effects.Command)
	case *model.Command:
		switch leaf := b.attribution.AddOutcome(event); {
		case leaf == nil:
		case event.Outcome == model.Measured:
			leaf.DeviceTime += event.End - event.Start
		case event.Outcome == model.Failed, event.Outcome == model.Cancelled:
			leaf.FailureCount++
		}
	}
}

// addCall takes a call and what it enqueued, which may be nil.
func (b *flameBuilder) addCall(call *trace.Call, command *model.Command) {
	var operation *model.Operation
	if command != nil && command.Shape != nil {
		operation = command.Shape.Operation
	}
	stack, recent := call.GetStack(), container.GrowTo(&b.recentByFunction, call.Function.Index)
	if stack != nil {
		recent = container.GrowTo(&b.recentByStack, int(stack.Number))
	}
	if recent.function != call.Function || recent.operation != operation {
		*recent = recentLeaf{call.Function, operation, b.findLeaf(stack, call.Function, operation)}
	}
	recent.leaf.CallCount++
	recent.leaf.FailureCount += getFlag(call.Status != 0, 1)
	recent.leaf.HostTime += call.End - call.Start
	if command != nil {
		b.attribution.AddEnqueue(command, call, recent.leaf)
	}
}

func (b *flameBuilder) findLeaf(stack *trace.Stack, function *trace.Function, operation *model.Operation) *flameLeaf {
	key := flameKey{
		Program: b.program, StackID: b.stacks.findID(stack), Function: text.Line(function.Name), Role: string(function.Role),
	}
	if operation != nil {
		key.Operation, key.ProgramID = text.Truncate(text.Line(operation.Name), b.limits.label), operation.ProgramID
		if b.leavesByKey[key] == nil && len(b.leaves) >= b.limits.flameLeaves {
			key.Operation, key.ProgramID = otherOperations, ""
		}
	}
	if b.leavesByKey[key] == nil {
		b.leavesByKey[key] = &flameLeaf{flameKey: key}
		b.leaves = append(b.leaves, b.leavesByKey[key])
	}
	return b.leavesByKey[key]
}
