//go:build linux

package watch

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"cltap/internal/sys/ldso"
)

const (
	// The dynamic linker calls linkerHook whenever it has mapped or unmapped a library.
	linkerHook = "_dl_debug_state"
	dlopen     = "dlopen"
	// A breakpoint on an OpenCL function is removed after maxHits calls, so that it does not slow a loop.
	maxHits = 100
)

type breakpoint struct {
	function string // empty at a return address
	library  string
	code     string // the bytes that the trap replaces
	hitCount int
}

// breakpoints serves all processes: a forked process has its parent's, at the same addresses.
type breakpoints struct {
	byAddress  map[uint64]*breakpoint
	stepping   map[int]uint64               // threads that are executing the instruction under a breakpoint
	offsets    map[string]map[string]uint64 // of the watched functions, by module.fileID
	isDisabled bool
}

// getOffsets identifies an OpenCL library by its exports, since its file may have any name.
func (b *breakpoints) getOffsets(m memory, module module) map[string]uint64 {
	offsets, isCached := b.offsets[module.fileID]
	if isCached {
		return offsets
	}
	if hasNamePrefix(module, "ld-", "libc.so", "libc-2", "libdl.so", "libdl-2") {
		offsets = m.readOffsets(module, linkerHook, dlopen)
	} else if ldso.Exports(m.getHostPath(module), GetPlatformIDs) {
		offsets = m.readOffsets(module, watchedFunctions...)
	}
	b.offsets[module.fileID] = offsets
	return offsets
}

// setInModules sets a breakpoint on each watched function, and reports whether any is an OpenCL function.
func (b *breakpoints) setInModules(m memory) (hasOpenCL bool) {
	executable := m.readLink("exe")
	for _, module := range m.listModules() {
		if module.path == executable && !hasNamePrefix(module, "ld-") {
			continue
		}
		for function, offset := range b.getOffsets(m, module) {
			b.set(m, module.base+offset, breakpoint{function: function, library: module.path})
			hasOpenCL = hasOpenCL || function == GetPlatformIDs
		}
	}
	return hasOpenCL
}

func (b *breakpoints) set(m memory, address uint64, point breakpoint) {
	point.code = m.readBytes(address, len(trap))
	if point.code == trap || !b.arm(m, address) {
		return
	}
	if existing := b.byAddress[address]; existing == nil || existing.code != point.code {
		b.byAddress[address] = &point
	}
}

// arm writes a trap, unless a thread is about to execute the original instruction at address.
func (b *breakpoints) arm(m memory, address uint64) bool {
	return !b.isDisabled && !slices.Contains(slices.Collect(maps.Values(b.stepping)), address) && m.writeBytes(address, trap)
}

// stepOver restores the instruction at address and makes a thread execute it.
func (b *breakpoints) stepOver(m memory, threadID int, registers *unix.PtraceRegs, address uint64) {
	m.writeBytes(address, b.byAddress[address].code)
	registers.SetPC(address)
	b.stepping[threadID] = address
	_ = unix.PtraceSetRegs(threadID, registers)
	_ = unix.PtraceSingleStep(threadID)
}

// removeAll takes the breakpoints out of a process that outlives the command.
func (b *breakpoints) removeAll(threadID int) {
	m := openMemory(threadID)
	defer m.Close()
	for address, point := range b.byAddress {
		if m.readBytes(address, len(trap)) == trap {
			m.writeBytes(address, point.code)
		}
	}
}
