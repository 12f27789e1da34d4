//go:build linux

package watch

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"cltap/internal/command/doctor/sandbox"
)

// Process is a process that used OpenCL, or that may have failed to load it. Paths are in its own file system.
type Process struct {
	PID    int
	Status syscall.WaitStatus

	// These describe the process at its first OpenCL call, or at its exit if it made none.
	Executable string
	Directory  string
	Env        []string
	Libraries  []string
	RootID     string              // a key of Result.Roots; empty for the doctor's own root
	Credential *syscall.Credential // nil for the doctor's own user

	OpenedNames     []string // the arguments of dlopen
	CalledLibraries []string // the libraries whose watched functions were called, outermost first
	Calls           []Call   // without repetitions
	StackLibraries  []string // the modules on the stack of a call that did not return, innermost first
	IsReentered     bool     // clGetPlatformIDs was called during another call to the same library
	HasTimedOut     bool     // the doctor killed it because a call did not return

	hasOpenCL bool
}

func readStatusField(m memory, name string) (values []uint32) {
	status, _ := os.ReadFile(m.procDirectory + "/status")
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	for field := range strings.FieldsSeq(line) {
		value, _ := strconv.ParseUint(field, 10, 32)
		values = append(values, uint32(value))
	}
	return values
}

func (w *watcher) getProcess(m memory) *Process {
	pid := int(cmp.Or(readStatusField(m, "Tgid")...))
	if w.processes[pid] == nil {
		w.processes[pid] = &Process{PID: pid}
	}
	return w.processes[pid]
}

// captureSetting records, once, all that decides what the process's loader finds.
func (w *watcher) captureSetting(m memory, process *Process) {
	if process.Executable != "" {
		return
	}
	process.Executable, process.Directory = m.readLink("exe"), cmp.Or(m.readLink("cwd"), "/")
	modules := m.listModules()
	process.Env = m.readEnvironment(modules, process.Executable)
	for _, module := range modules {
		if module.path != process.Executable {
			process.Libraries = appendUnique(process.Libraries, module.path)
		}
	}
	if id := sandbox.GetRootID(m.procDirectory); id != sandbox.GetRootID("/proc/self") {
		process.RootID = id
		if w.result.Roots[id] == nil {
			w.result.Roots[id], _ = sandbox.OpenRoot(m.procDirectory) // nil for a process that is not dumpable
		}
	}
	const effective = 1
	uids, gids := readStatusField(m, "Uid"), readStatusField(m, "Gid")
	if os.Geteuid() == 0 && len(uids) > effective && len(gids) > effective && uids[effective] != 0 {
		process.Credential = &syscall.Credential{Uid: uids[effective], Gid: gids[effective], Groups: readStatusField(m, "Groups")}
	}
}

// mayNeedOpenCL reports whether a process used an OpenCL library, or may have failed to load one.
func (p *Process) mayNeedOpenCL() bool {
	const linkerFailure = 127
	return p.hasOpenCL || p.CalledLibraries != nil || p.Status.ExitStatus() == linkerFailure ||
		slices.ContainsFunc(p.OpenedNames, func(name string) bool {
			return p.Status != 0 || strings.HasPrefix(filepath.Base(name), "libOpenCL")
		})
}
