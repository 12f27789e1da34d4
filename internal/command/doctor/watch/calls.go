//go:build linux

package watch

import (
	"encoding/binary"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// The functions that discover platforms and devices, or that take a platform.
const (
	GetPlatformIDs        = "clGetPlatformIDs"
	GetDeviceIDs          = "clGetDeviceIDs"
	createContext         = "clCreateContext"
	createContextFromType = "clCreateContextFromType"
)

var watchedFunctions = []string{
	GetPlatformIDs, GetDeviceIDs, "clGetPlatformInfo", "clUnloadPlatformCompiler", createContext, createContextFromType,
}

// InvalidPlatform is CL_INVALID_PLATFORM.
const InvalidPlatform = -32

// Call is a call that the program made to a watched function.
type Call struct {
	Function    string
	Status      int32
	HasReturned bool
	Text        string // the call with its arguments, if it comes from a trace

	UsesProperties  bool   // the platform is CL_CONTEXT_PLATFORM in a property list
	HasNoPlatform   bool   // that list has no CL_CONTEXT_PLATFORM
	Platform        uint64 // the value passed, if it is not a platform
	IsValidPlatform bool
}

// activeCall is a Call that has not returned yet.
type activeCall struct {
	Call
	returnAddress, stackPointer uint64
	statusAddress               uint64 // errcode_ret
	timer                       *time.Timer
	deadline                    time.Time
}

func readCall(m memory, function string, registers *unix.PtraceRegs) *activeCall {
	arguments := getArguments(registers)
	call := &activeCall{
		Call: Call{Function: function}, returnAddress: getReturnAddress(registers, m), stackPointer: getStackPointer(registers),
	}
	switch function {
	case GetPlatformIDs:
		return call
	case createContext:
		call.readProperties(m, arguments[0])
		call.statusAddress = arguments[5]
	case createContextFromType:
		call.readProperties(m, arguments[0])
		call.statusAddress = arguments[4]
	default:
		call.Platform = arguments[0]
	}
	if dispatchTable := m.readPointer(call.Platform); m.readBytes(dispatchTable, 1) != "" {
		call.Platform, call.IsValidPlatform = 0, true
	}
	return call
}

func (c *activeCall) readProperties(m memory, address uint64) {
	const contextPlatform, maxSize = 0x1084, 1024
	c.UsesProperties, c.HasNoPlatform = true, true
	for item := address; m.readPointer(item) != 0 && item < address+maxSize; item += 16 {
		if m.readPointer(item) == contextPlatform {
			c.Platform, c.HasNoPlatform = m.readPointer(item+8), false
		}
	}
}

func (c *activeCall) readStatus(m memory, result uint64) {
	c.HasReturned = true
	switch {
	case !c.UsesProperties:
		c.Status = int32(result)
	case result != 0:
	case c.statusAddress != 0:
		c.Status = int32(m.readPointer(c.statusAddress))
	case !c.IsValidPlatform && c.Platform != 0:
		c.Status = InvalidPlatform
	}
}

// readStack returns the program counter and the stack words of a stopped thread that lie below the
// caller's frame. It returns nil if the call has returned: a thread can pass a return address while
// another thread is stepping over its breakpoint.
func (c *activeCall) readStack(m memory, threadID int) []uint64 {
	const maxSize = 8 << 20
	var registers unix.PtraceRegs
	if unix.PtraceGetRegs(threadID, &registers) != nil {
		return nil
	}
	top, end := getStackPointer(&registers)&^7, c.stackPointer+8
	if top >= end || end-top > maxSize {
		// A signal handler is on an alternate stack, or the stack has overflowed.
		top = end - 4096
	}
	words := []uint64{registers.PC(), getReturnAddress(&registers, m)}
	for word := range slices.Chunk([]byte(m.readBytes(top, int(end-top))), 8) {
		if len(word) == 8 {
			words = append(words, binary.NativeEndian.Uint64(word))
		}
	}
	if !slices.Contains(words, c.returnAddress) {
		return nil
	}
	return words
}

func (w *watcher) enterCall(m memory, threadID int, point *breakpoint, registers *unix.PtraceRegs) {
	process := w.getProcess(m)
	process.CalledLibraries = appendUnique(process.CalledLibraries, point.library)
	if outer := w.activeCalls[threadID]; outer != nil {
		if outer.stackPointer > getStackPointer(registers) && outer.readStack(m, threadID) != nil {
			process.IsReentered = process.IsReentered || point.function == GetPlatformIDs && point.library == process.CalledLibraries[0]
			return
		}
		w.endCall(threadID)
	}
	point.hitCount++
	w.captureSetting(m, process)
	call := readCall(m, point.function, registers)
	w.activeCalls[threadID] = call
	w.points.set(m, call.returnAddress, breakpoint{})
	if point.function == GetPlatformIDs || point.function == GetDeviceIDs {
		pid := process.PID
		call.deadline = time.Now().Add(w.timeout)
		call.timer = time.AfterFunc(w.timeout, func() { _ = unix.Tgkill(pid, threadID, unix.SIGSTOP) })
	}
}

func (w *watcher) returnFromCall(m memory, threadID int, address uint64, registers *unix.PtraceRegs) {
	call := w.activeCalls[threadID]
	if call == nil || call.returnAddress != address || getStackPointer(registers) < call.stackPointer {
		return
	}
	call.readStatus(m, getReturnValue(registers))
	process := w.getProcess(m)
	process.Calls = appendUnique(process.Calls, call.Call)
	w.endCall(threadID)
}

func (w *watcher) endCall(threadID int) {
	if call := w.activeCalls[threadID]; call != nil && call.timer != nil {
		call.timer.Stop()
	}
	delete(w.activeCalls, threadID)
}

// recordUnfinishedCall records the call that a stopped thread is in, and reports whether there is one.
func (w *watcher) recordUnfinishedCall(m memory, threadID int) bool {
	call := w.activeCalls[threadID]
	if call == nil {
		return false
	}
	defer w.endCall(threadID)
	stack := call.readStack(m, threadID)
	if stack == nil {
		return false
	}
	process, modules := w.getProcess(m), m.listModules()
	process.Calls = appendUnique(process.Calls, call.Call)
	for _, word := range stack {
		if path := findModule(modules, word); path != "" {
			process.StackLibraries = appendUnique(process.StackLibraries, path)
		}
	}
	return true
}

// handleTimeout kills a process whose thread is stopped in a call that has passed its deadline. It
// reports whether the stop was the timer's.
func (w *watcher) handleTimeout(threadID int) bool {
	call := w.activeCalls[threadID]
	if call == nil || call.timer == nil || time.Now().Before(call.deadline) {
		return false
	}
	m := openMemory(threadID)
	defer m.Close()
	if w.recordUnfinishedCall(m, threadID) {
		process := w.getProcess(m)
		process.HasTimedOut = true
		_ = unix.Kill(process.PID, unix.SIGKILL)
	}
	return true
}

func appendUnique[T comparable](items []T, item T) []T {
	if slices.Contains(items, item) {
		return items
	}
	return append(items, item)
}
