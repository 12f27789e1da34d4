// Package pprof writes traces as a profile for go tool pprof. A stack is a process, its open
// ranges, the call's stack, an OpenCL function and, for a call that enqueues, the kernel or transfer.
package pprof

import (
	"cmp"
	"errors"
	"io"
	"math"

	"github.com/google/pprof/profile"

	"cltap/internal/analysis/model"
	"cltap/internal/container"
	"cltap/internal/text"
	"cltap/trace"
)

// The values of a sample.
const (
	callCountIndex = iota
	failureCountIndex
	hostTimeIndex
	deviceTimeIndex
	movedBytesIndex
	allocatedBytesIndex
	valueCount
)

// frame is a node of the tree of stacks.
type frame struct {
	name      string
	parent    *frame
	children  map[string]*frame
	values    [valueCount]int64
	programID string // of a kernel

	// A frame with a stack stands for all of that stack's frames, and has no name.
	stack             *callStack
	childrenByStack   map[*callStack]*frame
	lastFunctionFrame *frame

	lastOperation      *model.Operation
	lastOperationFrame *frame
}

type builder struct {
	frames           []*frame // in the order in which they were made
	root             frame
	ranges           model.RangeTree
	framesByFunction []*frame // of the current trace
	framesByRange    []*frame // likewise
	framesByStack    []*frame // likewise, by stack number: the frame of the stack's previous call
	start, end       int64
	locations        *locationTable
}

// Write writes one profile of all the files to w. The notices say what the traces lack.
func Write(w io.Writer, files []string, window *model.Window, progress model.Progress) (notices []string, err error) {
	b := &builder{start: math.MaxInt64, locations: newLocationTable(newProfile())}
	notices, err = model.ReadFiles(files, progress, func(m *model.Model) error {
		m.Restrict(window)
		return b.addProcess(m)
	})
	if window != nil {
		b.start = max(b.start, window.Start)
	}
	b.labelKernels()
	notices = append(notices, b.locations.notes...)
	return notices, errors.Join(err, b.buildProfile(notices).Write(w))
}

func (b *builder) findChildFrame(parent *frame, name string) *frame {
	found := parent.children[name]
	if found == nil {
		if parent.children == nil {
			parent.children = map[string]*frame{}
		}
		found = &frame{name: name, parent: parent}
		parent.children[name] = found
		b.frames = append(b.frames, found)
	}
	return found
}

// findStackFrame returns the frame of a call's stack, or parent if it has none.
func (b *builder) findStackFrame(parent *frame, stack *trace.Stack) *frame {
	if stack == nil {
		return parent
	}
	cached := container.GrowTo(&b.framesByStack, int(stack.Number))
	if *cached != nil && (*cached).parent == parent {
		return *cached
	}
	var key *callStack
	if *cached != nil {
		key = (*cached).stack
	} else {
		key = b.locations.findStack(stack)
	}
	if parent.childrenByStack[key] == nil {
		if parent.childrenByStack == nil {
			parent.childrenByStack = map[*callStack]*frame{}
		}
		parent.childrenByStack[key] = &frame{parent: parent, stack: key}
	}
	*cached = parent.childrenByStack[key]
	return *cached
}

// findFunctionFrame is findChildFrame, with a cache for the previous call of the function, or from the stack.
func (b *builder) findFunctionFrame(parent *frame, function *trace.Function) *frame {
	cached := container.GrowTo(&b.framesByFunction, function.Index)
	if parent.stack != nil {
		cached = &parent.lastFunctionFrame
	}
	if *cached == nil || (*cached).parent != parent || (*cached).name != function.Name {
		*cached = b.findChildFrame(parent, function.Name)
	}
	return *cached
}

// findOperationFrame returns the frame of a kernel or a transfer, under that of the function that enqueues it.
func (b *builder) findOperationFrame(parent *frame, operation *model.Operation) *frame {
	if parent.lastOperation != operation {
		parent.lastOperation = operation
		parent.lastOperationFrame = b.findChildFrame(parent, model.FormatLabel(operation.Name, operation.ProgramID))
		parent.lastOperationFrame.name, parent.lastOperationFrame.programID = operation.Name, operation.ProgramID
	}
	return parent.lastOperationFrame
}

// labelKernels adds the program's id to the name of each kernel that shares its name with another.
func (b *builder) labelKernels() {
	programByName, isShared := map[string]string{}, map[string]bool{}
	for _, f := range b.frames {
		if f.programID != "" {
			isShared[f.name] = isShared[f.name] || cmp.Or(programByName[f.name], f.programID) != f.programID
			programByName[f.name] = f.programID
		}
	}
	for _, f := range b.frames {
		if isShared[f.name] {
			f.name = model.FormatLabel(f.name, f.programID)
		}
	}
}

// findRangeFrame returns the frame of a range's node, or processFrame for nil.
func (b *builder) findRangeFrame(node *model.RangeNode, processFrame *frame) *frame {
	if node == nil {
		return processFrame
	}
	if *container.GrowTo(&b.framesByRange, node.Index) == nil {
		b.framesByRange[node.Index] = b.findChildFrame(b.findRangeFrame(node.Outer, processFrame), node.Name)
	}
	return b.framesByRange[node.Index]
}

func (b *builder) addProcess(m *model.Model) error {
	b.start = min(b.start, m.Reader.Process.Start)
	processFrame := b.findChildFrame(&b.root, m.Reader.Process.Name)
	b.framesByFunction, b.framesByRange, b.framesByStack = nil, nil, nil
	b.ranges.StartTrace()
	var attribution model.Attribution[frame]
	for event := range m.Events() {
		switch event := event.(type) {
		case *trace.Call:
			parent, command := processFrame, m.Effects.Command
			if event.Range != nil {
				parent = b.findRangeFrame(b.ranges.FindNode(event.Range), processFrame)
			}
			leaf := b.addCall(parent, event, command)
			if command != nil {
				attribution.AddEnqueue(command, event, leaf)
			} else {
				m.GroupCalls(event.Function)
			}
		case *trace.CallGroup:
			parent := b.findRangeFrame(b.ranges.FindNode(event.Range), processFrame)
			b.addCallGroup(parent, event, m.Reader.Schema.Functions)
		case *model.Command:
			b.end = max(b.end, event.End)
			if leaf := attribution.AddOutcome(event); leaf != nil {
				leaf.addOutcome(event)
			}
		case *trace.Range:
			b.ranges.CloseRange(event)
		}
	}
	for leaf, duration := range attribution.DivideEstimates(m) {
		leaf.values[deviceTimeIndex] += duration
	}
	return nil
}

func (f *frame) addOutcome(command *model.Command) {
	switch command.Outcome {
	case model.Measured:
		f.values[deviceTimeIndex] += command.End - command.Start
	case model.Failed, model.Cancelled:
		f.values[failureCountIndex]++
	}
}

func (b *builder) addCall(parent *frame, call *trace.Call, command *model.Command) *frame {
	b.end = max(b.end, call.End)
	parent = b.findStackFrame(parent, call.GetStack())
	if call.Discovery {
		parent = b.findChildFrame(parent, "(loader)")
	}
	current := b.findFunctionFrame(parent, call.Function)
	if command != nil && command.Shape != nil {
		current = b.findOperationFrame(current, command.Shape.Operation)
	} else if call.Function.Enqueues() {
		current = b.findChildFrame(current, text.Truncate(call.CommandName(), model.MaxNameLength))
	}
	current.values[callCountIndex]++
	current.values[hostTimeIndex] += call.End - call.Start
	switch {
	case call.Status != 0:
		current.values[failureCountIndex]++
	case call.Function.Enqueues():
		current.values[movedBytesIndex] += int64(call.Bytes)
	default:
		current.values[allocatedBytesIndex] += int64(call.Bytes)
	}
	return current
}

func (b *builder) addCallGroup(parent *frame, group *trace.CallGroup, functions []*trace.Function) {
	b.end = max(b.end, group.End)
	var current *frame
	for index, call := range group.Calls {
		if index == 0 || call.FunctionIndex != group.Calls[index-1].FunctionIndex {
			current = b.findFunctionFrame(parent, functions[call.FunctionIndex])
		}
		current.values[callCountIndex]++
		current.values[hostTimeIndex] += int64(call.Duration)
	}
}

func newProfile() *profile.Profile {
	return &profile.Profile{
		SampleType: []*profile.ValueType{
			callCountIndex:      {Type: "calls", Unit: "count"},
			failureCountIndex:   {Type: "failures", Unit: "count"},
			hostTimeIndex:       {Type: "host", Unit: "nanoseconds"},
			deviceTimeIndex:     {Type: "device", Unit: "nanoseconds"},
			movedBytesIndex:     {Type: "moved", Unit: "bytes"},
			allocatedBytesIndex: {Type: "allocated", Unit: "bytes"},
		},
		DefaultSampleType: "host",
	}
}

func (b *builder) buildProfile(notices []string) *profile.Profile {
	p := b.locations.profile
	if b.end > b.start {
		p.TimeNanos, p.DurationNanos = b.start, b.end-b.start
	}
	for _, notice := range notices {
		p.Comments = append(p.Comments, text.Line(notice))
	}
	for _, leaf := range b.frames {
		if leaf.values[callCountIndex] == 0 {
			continue
		}
		sample := &profile.Sample{Value: leaf.values[:]}
		for current := leaf; current.parent != nil; current = current.parent {
			if current.stack != nil {
				sample.Location = append(sample.Location, current.stack.locations...)
			} else {
				sample.Location = append(sample.Location, b.locations.findNamedLocation(current.name))
			}
		}
		p.Sample = append(p.Sample, sample)
	}
	return p
}
