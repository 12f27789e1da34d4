package buildlib

import (
	"embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A patch changes one place in the standard library, so that the Go runtime leaves the process that
// loaded it alone. The patched files are made from the toolchain's own at each build.
type patch struct {
	file     string // under GOROOT/src
	old, new string // old must occur exactly once
}

// prepend puts statements at the start of a function, given its whole signature.
func prepend(file, signature, statements string) patch {
	head := "\n" + signature + " {"
	return patch{file, head, head + " " + statements + ";"}
}

// addedSources holds runtime.go.txt and one runtime_GOOS.go.txt for each operating system, for package runtime.
//
//go:embed runtime*.go.txt
var addedSources embed.FS

// patchesBySystem is keyed by GOOS.
var patchesBySystem = map[string][]patch{
	"linux": slices.Concat(
		environmentPatches, threadPatches, startUpPatches, limitPatches, signalPatches, memoryPatches, descriptorPatches),
	"windows": slices.Concat(environmentPatches, threadPatches, startUpPatches, windowsPatches),
}

// environmentPatches keep the host's environment from the runtime.
var environmentPatches = []patch{
	prepend("runtime/runtime1.go", "func args(c int32, v **byte)", "c, v = getGuestArguments()"),
}

// limitPatches leave the host's resource limits as they are.
var limitPatches = []patch{
	prepend("syscall/rlimit.go", "func init()", "return"),
}

// signalPatches leave the host's handlers, signal stacks and masks as they are.
var signalPatches = []patch{
	prepend("runtime/signal_unix.go", "func initsig(preinit bool)", "return"),
	prepend("runtime/signal_unix.go", "func minitSignalStack()", "return"),
	prepend("runtime/signal_unix.go", "func unminitSignals()", "return"),
	prepend("runtime/signal_unix.go", "func blockableSig(sig uint32) bool", "return true"),
	// A host's handler can therefore run on the goroutine stack of a thread that has called into
	// Go. It needs the space there; pages that it does not touch cost nothing.
	{"runtime/proc.go", "gp := malg(4096)", "gp := malg(512 << 10)"},
}

// threadPatches have the runtime start no thread, so that it works under any limit on threads and survives fork.
// It is initialized on the host's thread, and from then on only runs callbacks, which the host serializes.
var threadPatches = []patch{
	{"runtime/proc.go", `const haveSysmon = GOARCH != "wasm"`, "const haveSysmon = false"},
	prepend("runtime/proc.go", "func startTemplateThread()", "return"),
	prepend("runtime/mgc.go", "func gcenable()", "return"),
	{"runtime/proc.go", "\t\tcgocall(_cgo_notify_runtime_init_done, nil)\n", ""},
	{"runtime/proc.go", "\tneedUnlock = false\n\tunlockOSThread()\n", "\treturnToHost()\n"},
	// No monitor thread takes the P from a thread that has left Go, so the next callback does.
	prepend("runtime/proc.go", "func exitsyscallTryGetP(oldp *p) *p", "oldp = allp[0]"),
	// One M serves every callback.
	{"runtime/proc.go", "mp.needextram = last", "_ = last"},
}

// memoryPatches shrink the heap's range of addresses from 48 bits to 40. The runtime's tables for the whole range
// would reserve 1.2 GiB, which counts against ulimit -v, and make 32 MiB resident under mlockall.
var memoryPatches = []patch{
	{"runtime/malloc.go", "\n\theapAddrBits = ", "\n\theapAddrBits = 40\n\t_ = "},
	{"runtime/malloc.go", "\n\tlogHeapArenaBytes = ", "\n\tlogHeapArenaBytes = 22\n\t_ = "},
	{"runtime/malloc.go", "\n\tarenaBaseOffset = ", "\n\t_ = "},
	{"runtime/malloc.go", "arenaBaseOffsetUintptr = uintptr(arenaBaseOffset)", ""},
	{"runtime/malloc.go", "\n\trandomizeHeapBase = ", "\n\trandomizeHeapBase = false && "}, // The kernel does that.
	prepend("runtime/malloc.go", "func mallocinit()", "reserveGuestHeap()"),
	// Stacks this large bypass the pools, which touch every page that they hold.
	{"runtime/stack.go", "stackMin = 2048", "stackMin = 64 << 10"},
}

// descriptorPatches leave no descriptor open: no cgroup file, and no poller, which package os would start for any
// file that it opens and for a standard stream in non-blocking mode.
var descriptorPatches = []patch{
	prepend("runtime/cgroup_linux.go", "func defaultGOMAXPROCSInit()", "return"),
	prepend("internal/poll/fd_poll_runtime.go", "func (pd *pollDesc) init(fd *FD) error", "return syscall.EPERM"),
}

// startUpPatches leave out what costs more time than the little Go code in the library could gain from it.
var startUpPatches = []patch{
	// CPUID traps in a virtual machine. Without it, the runtime uses the instructions that every processor has.
	prepend("internal/cpu/cpu.go", "func Initialize(env string)", "return"),
}

// windowsPatches leave the process and the thread as they are.
var windowsPatches = []patch{
	// The constructor starts no thread. shim/go_startup_windows.c starts the runtime, on the host's thread.
	{
		"runtime/rt0_windows_amd64.s", "JMP\t_rt0_amd64_lib(SB)",
		"LEAQ runtime·rt0_go(SB), AX; MOVQ AX, cltap_runtime_main(SB); RET",
	},
	// With an index of 64, the runtime keeps its state in the TEB's ArbitraryUserPointer and takes no TLS slot.
	// The library saves that field before it enters Go, and restores it afterwards.
	{"runtime/sys_windows_amd64.s", "MOVQ\truntime·_TlsAlloc(SB), AX\n\tCALL\tAX", "MOVQ $64, AX"},
	// The rest of osinit loads DLLs, adds exception handlers, and changes the error mode, the timer resolution,
	// the long-path flag and priority boosts.
	prepend("runtime/os_windows.go", "func osinit()", "initGuestSystem(); return"),
	prepend("runtime/os_windows.go", "func readRandom(r []byte) int", "return 0"),
	// The original also adds a console control handler and a power notification.
	prepend("runtime/os_windows.go", "func goenvs()", "goenvs_unix(); return"),
	// The original opens handles, and ends the process if the thread's stack is larger than 64 MiB.
	prepend("runtime/os_windows.go", "func minit()", "return"),
	// golang.org/x/sys/windows imports package net, which would load and start Winsock.
	prepend("net/fd_windows.go", "func init()", "return"),
	// Package os would query the standard handles, which waits while another thread reads from one.
	prepend("syscall/syscall_windows.go", "func getStdHandle(h int) (fd Handle)", "return InvalidHandle"),
}

// writeOverlay puts the patched files in dir, and returns the file to give to go build -overlay.
func writeOverlay(goos, goroot, dir string) (string, error) {
	sources := map[string]string{}
	for _, suffix := range []string{"", "_" + goos} {
		source, err := addedSources.ReadFile("runtime" + suffix + ".go.txt")
		if err != nil {
			return "", err
		}
		sources["runtime/cltap_guest"+suffix+".go"] = string(source)
	}
	for _, p := range patchesBySystem[goos] {
		if _, seen := sources[p.file]; !seen {
			source, err := os.ReadFile(filepath.Join(goroot, "src", p.file))
			if err != nil {
				return "", err
			}
			sources[p.file] = string(source)
		}
		if n := strings.Count(sources[p.file], p.old); n != 1 {
			return "", fmt.Errorf("%s holds %q %d times, not once", p.file, strings.TrimSpace(p.old), n)
		}
		sources[p.file] = strings.Replace(sources[p.file], p.old, p.new, 1)
	}
	replace := map[string]string{}
	for file, source := range sources {
		patched := filepath.Join(dir, strings.ReplaceAll(file, "/", "-"))
		if err := os.WriteFile(patched, []byte(source), 0o644); err != nil {
			return "", err
		}
		replace[filepath.Join(goroot, "src", file)] = patched
	}
	index, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		return "", err
	}
	overlay := filepath.Join(dir, "overlay.json")
	return overlay, os.WriteFile(overlay, index, 0o644)
}
