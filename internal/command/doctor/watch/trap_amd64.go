//go:build linux

package watch

import "golang.org/x/sys/unix"

const (
	trap        = "\xcc" // int3
	trapAdvance = 1      // the offset of the program counter from the trap at a stop
)

func getArguments(r *unix.PtraceRegs) [6]uint64 {
	return [6]uint64{r.Rdi, r.Rsi, r.Rdx, r.Rcx, r.R8, r.R9}
}

func getReturnValue(r *unix.PtraceRegs) uint64 { return r.Rax }

func getStackPointer(r *unix.PtraceRegs) uint64 { return r.Rsp }

// getReturnAddress is valid at a function's first instruction.
func getReturnAddress(r *unix.PtraceRegs, m memory) uint64 { return m.readPointer(r.Rsp) }
