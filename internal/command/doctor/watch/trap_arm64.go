//go:build linux

package watch

import "golang.org/x/sys/unix"

const (
	trap        = "\x00\x00\x20\xd4" // brk #0
	trapAdvance = 0                  // the offset of the program counter from the trap at a stop
)

func getArguments(r *unix.PtraceRegs) [6]uint64 { return [6]uint64(r.Regs[:6]) }

func getReturnValue(r *unix.PtraceRegs) uint64 { return r.Regs[0] }

func getStackPointer(r *unix.PtraceRegs) uint64 { return r.Sp }

// getReturnAddress is valid at a function's first instruction.
func getReturnAddress(r *unix.PtraceRegs, _ memory) uint64 { return r.Regs[30] }
