package page

import (
	"encoding/binary"

	"cltap/internal/analysis/model"
	"cltap/internal/analysis/symbolize"
	"cltap/internal/text"
	"cltap/trace"
)

// stackTable holds each distinct frame and stack of a page once. Other data refer to a stack by its index plus 1.
type stackTable struct {
	Frames []pageFrame `json:"frames"`
	Stacks []pageStack `json:"stacks"`

	maxStackCount int
	frameIndexes  map[pageFrame]int
	idsByContent  map[string]int
	idsByStack    map[*trace.Stack]int // of the current trace
	isFull        bool                 // a stack has been left out
}

// pageFrame is a symbolize.Frame whose strings are escaped.
type pageFrame struct {
	Function     string `json:"function,omitzero"`
	Location     string `json:"location"`
	FullLocation string `json:"fullLocation"`
	Note         string `json:"note,omitzero"`
	IsInlined    bool   `json:"isInlined,omitzero"`
	IsRuntime    bool   `json:"isRuntime,omitzero"`
}

type pageStack struct {
	Frames        []int `json:"frames"` // indexes, innermost first
	CallSiteIndex int   `json:"callSiteIndex"`
	IsTruncated   bool  `json:"isTruncated,omitzero"`
}

func newStackTable(maxStackCount int) *stackTable {
	return &stackTable{
		maxStackCount: maxStackCount,
		frameIndexes:  map[pageFrame]int{}, idsByContent: map[string]int{}, idsByStack: map[*trace.Stack]int{},
	}
}

// findID returns 0 for a nil or empty stack, and for a new one once the table is full.
func (t *stackTable) findID(stack *trace.Stack) int {
	if stack == nil {
		return 0
	}
	id, isKnown := t.idsByStack[stack]
	if !isKnown {
		if len(t.Stacks) >= t.maxStackCount {
			t.isFull = true
			return 0
		}
		id = t.addStack(symbolize.ResolveStack(stack))
		t.idsByStack[stack] = id
	}
	return id
}

func (t *stackTable) addStack(resolved *symbolize.Stack) int {
	if resolved == nil {
		return 0
	}
	stack := pageStack{CallSiteIndex: resolved.CallSiteIndex, IsTruncated: resolved.IsTruncated}
	content := binary.AppendUvarint(nil, getFlag(stack.IsTruncated, 1))
	for _, frame := range resolved.Frames {
		index := t.findFrameIndex(frame)
		stack.Frames, content = append(stack.Frames, index), binary.AppendUvarint(content, uint64(index))
	}
	if t.idsByContent[string(content)] == 0 {
		t.Stacks = append(t.Stacks, stack)
		t.idsByContent[string(content)] = len(t.Stacks)
	}
	return t.idsByContent[string(content)]
}

func (t *stackTable) findFrameIndex(source symbolize.Frame) int {
	const maxTextLength = 1 << 10
	clean := func(s string) string { return text.Truncate(text.Line(s), maxTextLength) }
	frame := pageFrame{
		Function: clean(source.Function), Location: clean(source.FormatLocation()),
		FullLocation: clean(source.FormatFullLocation()), Note: clean(source.Note),
		IsInlined: source.IsInlined, IsRuntime: source.IsRuntime(),
	}
	index, isKnown := t.frameIndexes[frame]
	if !isKnown {
		index = len(t.Frames)
		t.frameIndexes[frame] = index
		t.Frames = append(t.Frames, frame)
	}
	return index
}

// getStack returns the stack of a call, or of the call that enqueued a command, or nil.
func getStack(event trace.Event) *trace.Stack {
	switch event := event.(type) {
	case *trace.Call:
		return event.GetStack()
	case *model.Command:
		return event.Call.GetStack()
	}
	return nil
}
