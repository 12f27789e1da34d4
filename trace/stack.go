package trace

import (
	"encoding/hex"
	"sync/atomic"
)

// Module is an executable or a shared library that a Stack leads through.
type Module struct {
	Path    string
	BuildID string // in hex, or "" if the module has none
	// The file's size and modification time while the process ran, or 0 if the file was gone.
	FileSize, ModificationTime int64
}

// NativeFrame is a frame of machine code.
type NativeFrame struct {
	Module *Module // nil for code outside every module, as from a JIT compiler
	// Address lies inside the frame's current instruction. It is a virtual address of the module's file, or without
	// a module an address of the process.
	Address uint64
}

// PythonFrame is a frame of the CPython interpreter.
type PythonFrame struct {
	File, Function string
	Line           int
}

// Stack says where a call came from. Frames are listed innermost first. It stays valid.
type Stack struct {
	Number uint32 // counts the stacks of one trace from 1
	// Native starts in the caller of the library, which is usually the ICD loader.
	Native []NativeFrame
	// Python has the frames that the interpreter's own frames in Native were running.
	Python []PythonFrame
	// IsTruncated marks a stack whose outermost frames are missing.
	IsTruncated bool
}

// GetStack returns nil if the call has no stack.
func (c *Call) GetStack() *Stack {
	return getNumbered(&c.names.stacks, uint64(c.StackNumber))
}

// getNumbered returns the element with a number, counted from 1, or nil.
func getNumbered[T any](table *atomic.Pointer[[]*T], number uint64) *T {
	if elements := *table.Load(); number-1 < uint64(len(elements)) {
		return elements[number-1]
	}
	return nil
}

func appendNumbered[T any](table *atomic.Pointer[[]*T], element *T) {
	elements := append(*table.Load(), element)
	table.Store(&elements)
}

func (n *names) addModule(data []byte) {
	fileSize, data := uvarint(data)
	modificationTime, data := uvarint(data)
	buildIDSize, data := uvarint(data)
	buildIDSize = min(buildIDSize, uint64(len(data)))
	appendNumbered(&n.modules, &Module{
		Path: string(data[buildIDSize:]), BuildID: hex.EncodeToString(data[:buildIDSize]),
		FileSize: int64(fileSize), ModificationTime: int64(modificationTime),
	})
}

func (n *names) addStack(data []byte) {
	head, data := uvarint(data)
	stack := &Stack{Number: uint32(len(*n.stacks.Load()) + 1), IsTruncated: head&1 != 0}
	for nativeCount := head >> 1; nativeCount > 0 && len(data) > 0; nativeCount-- {
		var moduleNumber, address uint64
		moduleNumber, data = uvarint(data)
		address, data = uvarint(data)
		stack.Native = append(stack.Native, NativeFrame{getNumbered(&n.modules, moduleNumber), address})
	}
	for len(data) > 0 {
		var fileLabel, functionLabel, line uint64
		fileLabel, data = uvarint(data)
		functionLabel, data = uvarint(data)
		line, data = uvarint(data)
		stack.Python = append(stack.Python, PythonFrame{n.getLabel(fileLabel), n.getLabel(functionLabel), int(line)})
	}
	appendNumbered(&n.stacks, stack)
}

func (n *names) getLabel(number uint64) string {
	if labels := *n.labels.Load(); number < uint64(len(labels)) {
		return labels[number].text
	}
	return ""
}
