package trace

import (
	"iter"

	"cltap/trace/format"
)

// This file has the events that serve only to name a cause. Each stays valid.

// Fork says that the process was forked from one that had initialized a driver. It precedes the first call.
type Fork struct {
	// DeviceCount and ContextCount are how many of each the parent had been given.
	DeviceCount, ContextCount uint64
}

// SyncFailure says that the clFinish which CLTAP_SYNC adds to an enqueue failed. The program did not get that status.
type SyncFailure struct {
	Function    *Function // of the enqueue
	CallNumber  uint64
	StackNumber uint32
	Time        int64
	Kernel      Object // NULL for a command that is no kernel
	Status      int32
}

// CPUTime is the CPU time that a thread had used when its latest call ended.
type CPUTime struct {
	Thread         int
	Time, UsedTime int64
}

// HeldBytes is the size of the live memory objects and allocations. It precedes a call that ran out of resources.
type HeldBytes struct{ Bytes uint64 }

// ImageFormat is a cl_image_format, with the names of its two constants.
type ImageFormat struct{ Order, Type string }

// ImageFormats precedes a call that failed to create an image. It has the formats that the driver supports for an
// image of that type and access.
type ImageFormats struct {
	Call    ID
	Formats []ImageFormat
}

// KernelSignatures follows the call that created a program from source.
type KernelSignatures struct {
	Program Object
	// Lines has "name(parameters)" for each kernel, or only "name" if the preprocessor would have to resolve them.
	Lines string
}

func (*Fork) event()             {}
func (*SyncFailure) event()      {}
func (*CPUTime) event()          {}
func (*HeldBytes) event()        {}
func (*ImageFormats) event()     {}
func (*KernelSignatures) event() {}

// parseEvidence returns nil for an unknown extensionType, and for a record whose call the trace lacks.
func (n *names) parseEvidence(l *lane, extensionType uint64, data []byte) Event {
	firstNumber, rest := uvarint(data)
	switch extensionType {
	case format.ExtensionFork:
		contextCount, _ := uvarint(rest)
		return &Fork{DeviceCount: firstNumber, ContextCount: contextCount}
	case format.ExtensionSyncFailure:
		if l.depth >= len(l.stack) {
			return nil
		}
		code, second, _ := n.handle(rest)
		call := &l.stack[l.depth]
		return &SyncFailure{
			Function: call.Function, CallNumber: call.Number, StackNumber: call.StackNumber, Time: call.Start,
			Kernel: n.object(code, second), Status: -int32(firstNumber),
		}
	case format.ExtensionCPUTime:
		return &CPUTime{Thread: l.thread, Time: l.time, UsedTime: int64(firstNumber)}
	case format.ExtensionHeldBytes:
		return &HeldBytes{firstNumber}
	case format.ExtensionImageFormats:
		if l.depth == 0 {
			return nil
		}
		return &ImageFormats{l.stack[l.depth-1].ID, n.parseImageFormats(data)}
	case format.ExtensionKernelSignatures:
		code, second, lines := n.handle(data)
		return &KernelSignatures{n.object(code, second), string(lines)}
	}
	return nil
}

// parseImageFormats leaves out the formats that the schema has no names for.
func (n *names) parseImageFormats(data []byte) (formats []ImageFormat) {
	var orders, types map[uint64]*Constant
	for _, t := range n.Types {
		switch t.Name {
		case "cl_channel_order":
			orders = t.constants
		case "cl_channel_type":
			types = t.constants
		}
	}
	for len(data) > 0 {
		var order, channelType uint64
		order, data = uvarint(data)
		channelType, data = uvarint(data)
		if orders[order] != nil && types[channelType] != nil {
			formats = append(formats, ImageFormat{orders[order].Name, types[channelType].Name})
		}
	}
	return formats
}

// FindStack returns the stack with a number, or nil.
func (r *Reader) FindStack(number uint32) *Stack { return getNumbered(&r.names.stacks, uint64(number)) }

// AbandonedCalls yields the Unfinished calls that Next is still to return.
func (r *Reader) AbandonedCalls() iter.Seq[*Call] {
	return func(yield func(*Call) bool) {
		for _, event := range r.queued {
			if call, isCall := event.(*Call); isCall && call.Unfinished && !yield(call) {
				return
			}
		}
	}
}

// GetLatestTime returns the last time at which the process is known to have lived, once Next has returned io.EOF.
func (r *Reader) GetLatestTime() int64 { return r.latest }
