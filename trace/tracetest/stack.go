package tracetest

import (
	"encoding/hex"

	"cltap/trace"
	"cltap/trace/format"
)

// AddStack defines a stack and its modules, and returns the number for Call.StackNumber.
func (w *Writer) AddStack(stack trace.Stack) uint32 {
	head := uint64(len(stack.Native)) << 1
	if stack.IsTruncated {
		head |= 1
	}
	payload := appendNumbers(nil, format.ExtensionStack, head)
	for _, frame := range stack.Native {
		payload = appendNumbers(payload, w.findModule(frame.Module), frame.Address)
	}
	for _, frame := range stack.Python {
		payload = appendNumbers(payload, w.findLabel(frame.File), w.findLabel(frame.Function), uint64(frame.Line))
	}
	w.names.appendRecord(format.OpExtension, w.Now, payload)
	w.stackCount++
	return w.stackCount
}

// AddCallSite defines a stack whose call site is file:line in function, and returns the number for Call.StackNumber.
// Its only frame is a Python frame, which needs no binary.
func (w *Writer) AddCallSite(function, file string, line int) uint32 {
	return w.AddStack(trace.Stack{Python: []trace.PythonFrame{{File: file, Function: function, Line: line}}})
}

func (w *Writer) findModule(module *trace.Module) uint64 {
	if module == nil {
		return 0
	}
	number, isKnown := w.modules[*module]
	if !isKnown {
		buildID, err := hex.DecodeString(module.BuildID)
		if err != nil {
			panic(err)
		}
		number = uint64(len(w.modules) + 1)
		w.modules[*module] = number
		payload := appendNumbers(nil, format.ExtensionModule, uint64(module.FileSize), uint64(module.ModificationTime),
			uint64(len(buildID)))
		w.names.appendRecord(format.OpExtension, w.Now, append(append(payload, buildID...), module.Path...))
	}
	return number
}
