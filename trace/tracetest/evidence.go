package tracetest

import (
	"cltap/trace"
	"cltap/trace/format"
)

func (t *Thread) addExtension(extensionType uint64, numbers ...uint64) {
	t.lane.appendRecord(format.OpExtension, t.Now, appendNumbers(appendNumbers(nil, extensionType), numbers...))
}

// RegisterCallback calls clSetEventCallback.
func (t *Thread) RegisterCallback(event trace.Object) trace.ID {
	return t.AddCall(Call{Function: "clSetEventCallback", Args: Args{"event": event}})
}

// EnterCallback writes the entry of the callback that a call of clSetEventCallback has registered.
func (t *Thread) EnterCallback(registration trace.ID) {
	t.addExtension(format.ExtensionCallbackEntry, uint64(registration.Lane), registration.Index,
		uint64(t.functions["clSetEventCallback"]))
}

// LeaveCallback writes the exit of that callback, whose entry was duration before now.
func (t *Thread) LeaveCallback(registration trace.ID, duration int64) {
	t.addExtension(format.ExtensionCallbackExit, uint64(registration.Lane), registration.Index,
		uint64(t.functions["clSetEventCallback"]), uint64(duration))
}

// AddCPUTime writes the CPU time that the thread has used.
func (t *Thread) AddCPUTime(usedTime int64) {
	t.addExtension(format.ExtensionCPUTime, uint64(usedTime))
}
