//go:build linux

// Package watch runs a command under ptrace and records how each of its processes discovers
// OpenCL: its libraries, environment and mount namespace, and the results of its calls. Nothing is
// loaded into the command and its environment is not changed, so this also works inside a sandbox.
package watch

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cltap/internal/command/doctor/sandbox"
)

// ErrForbidden means that the system does not allow ptrace. The command has not run.
var ErrForbidden = errors.New("ptrace is not permitted")

// Result is what a command did.
type Result struct {
	Status    syscall.WaitStatus
	Processes []*Process
	Roots     map[string]*sandbox.Root // by Process.RootID
}

// Close releases the mount namespaces.
func (r *Result) Close() {
	for _, root := range r.Roots {
		if root != nil {
			root.Close()
		}
	}
}

type watcher struct {
	rootPID     int
	timeout     time.Duration
	threads     map[int]bool
	processes   map[int]*Process
	activeCalls map[int]*activeCall // the outermost call of each thread
	points      *breakpoints
	hasFinished bool // the root process has ended
	result      *Result
}

// Run runs a command whose standard streams are files. It kills a process in which
// clGetPlatformIDs or clGetDeviceIDs does not return within timeout.
func Run(command *exec.Cmd, timeout time.Duration) (*Result, error) {
	w := &watcher{
		timeout: timeout, threads: map[int]bool{}, processes: map[int]*Process{}, activeCalls: map[int]*activeCall{},
		points: &breakpoints{byAddress: map[uint64]*breakpoint{}, stepping: map[int]uint64{}, offsets: map[string]map[string]uint64{}},
		result: &Result{Roots: map[string]*sandbox.Root{}},
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // only the thread that started a process may make ptrace requests to it
		done <- w.traceCommand(command)
	}()
	if err := <-done; err != nil {
		w.result.Close()
		return nil, err
	}
	return w.result, nil
}

func (w *watcher) traceCommand(command *exec.Cmd) error {
	command.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	if err := command.Start(); errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
		return ErrForbidden
	} else if err != nil {
		return err
	}
	defer command.Process.Release() //nolint:errcheck // it only closes a descriptor
	w.rootPID = command.Process.Pid
	for {
		var status unix.WaitStatus
		threadID, err := unix.Wait4(-1, &status, unix.WALL|unix.WNOTHREAD, nil)
		switch {
		case errors.Is(err, unix.ECHILD) && w.hasFinished:
			return nil
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return fmt.Errorf("wait for %s: %w", command.Path, err)
		case status.Stopped():
			w.handleStop(threadID, status)
		default:
			w.removeThread(threadID)
			w.finishProcess(threadID, syscall.WaitStatus(status))
		}
	}
}

func (w *watcher) removeThread(threadID int) {
	w.endCall(threadID)
	delete(w.threads, threadID)
	delete(w.points.stepping, threadID)
}

// keepProcess adds a process to the result if its setting was captured.
func (w *watcher) keepProcess(pid int, status syscall.WaitStatus) {
	if process := w.processes[pid]; process != nil && process.Executable != "" {
		process.Status = status
		w.result.Processes = append(w.result.Processes, process)
	}
	delete(w.processes, pid)
}

// finishProcess handles the end of a process. After the root's, it stops the remaining threads,
// such as a daemon's, so that they can be detached.
func (w *watcher) finishProcess(pid int, status syscall.WaitStatus) {
	w.keepProcess(pid, status)
	if pid != w.rootPID {
		return
	}
	w.result.Status, w.hasFinished, w.points.isDisabled = status, true, true
	for threadID := range w.threads {
		w.endCall(threadID)
		w.points.removeAll(threadID)
		_, _, _ = unix.Syscall(unix.SYS_TKILL, uintptr(threadID), uintptr(unix.SIGSTOP), 0)
	}
}

// handleStop handles a thread's stop and resumes the thread. A request to the thread fails only if
// it has been killed, which the next wait shows.
func (w *watcher) handleStop(threadID int, status unix.WaitStatus) {
	event, signal, wasStepping := int(status>>16), status.StopSignal(), w.finishStep(threadID)
	var deliveredSignal syscall.Signal
	switch {
	case event == unix.PTRACE_EVENT_EXIT:
		w.handleExit(threadID)
	case event == unix.PTRACE_EVENT_EXEC:
		formerID, _ := unix.PtraceGetEventMsg(threadID) // a thread that calls exec takes the leader's id
		w.removeThread(int(formerID))
		w.keepProcess(threadID, 0)
		w.threads[threadID] = true
		w.setLinkerBreakpoint(threadID)
	case w.hasFinished && signal == unix.SIGSTOP:
		w.points.removeAll(threadID)
		w.removeThread(threadID)
		w.keepProcess(threadID, 0)
		_ = unix.PtraceDetach(threadID)
		return
	case !w.threads[threadID]:
		w.threads[threadID] = true
		_ = unix.PtraceSetOptions(threadID, unix.PTRACE_O_TRACEFORK|unix.PTRACE_O_TRACEVFORK|unix.PTRACE_O_TRACECLONE|
			unix.PTRACE_O_TRACEEXEC|unix.PTRACE_O_TRACEEXIT)
		if threadID == w.rootPID {
			w.setLinkerBreakpoint(threadID)
		}
	case event != 0, signal == unix.SIGTRAP && wasStepping:
	case signal == unix.SIGTRAP && w.handleBreakpoint(threadID):
		return
	case signal == unix.SIGSTOP && w.handleTimeout(threadID):
	default:
		deliveredSignal = signal
	}
	_ = unix.PtraceCont(threadID, int(deliveredSignal))
}

func (w *watcher) setLinkerBreakpoint(threadID int) {
	m := openMemory(threadID)
	defer m.Close()
	w.points.setInModules(m)
}

// handleExit reads a thread that is stopped at its exit, while its memory still exists.
func (w *watcher) handleExit(threadID int) {
	m := openMemory(threadID)
	defer m.Close()
	w.recordUnfinishedCall(m, threadID)
	if process := w.getProcess(m); process.PID == threadID {
		status, _ := unix.PtraceGetEventMsg(threadID)
		if process.Status = syscall.WaitStatus(status); process.mayNeedOpenCL() {
			w.captureSetting(m, process)
		}
	}
}

// handleBreakpoint reports whether a SIGTRAP was a breakpoint's. The thread is then running.
func (w *watcher) handleBreakpoint(threadID int) bool {
	var registers unix.PtraceRegs
	if unix.PtraceGetRegs(threadID, &registers) != nil {
		return false
	}
	address := registers.PC() - trapAdvance
	point := w.points.byAddress[address]
	if point == nil {
		return false
	}
	m := openMemory(threadID)
	defer m.Close()
	switch point.function {
	case linkerHook:
		if w.points.setInModules(m) {
			w.getProcess(m).hasOpenCL = true
		}
	case dlopen:
		if name := m.readString(getArguments(&registers)[0]); name != "" && w.activeCalls[threadID] == nil {
			process := w.getProcess(m)
			process.OpenedNames = appendUnique(process.OpenedNames, name)
		}
	case "":
		w.returnFromCall(m, threadID, address, &registers)
	default:
		w.enterCall(m, threadID, point, &registers)
	}
	w.points.stepOver(m, threadID, &registers, address)
	return true
}

// finishStep rearms the breakpoint that a thread was stepping over, and reports whether there is one.
func (w *watcher) finishStep(threadID int) bool {
	address, wasStepping := w.points.stepping[threadID]
	if !wasStepping {
		return false
	}
	delete(w.points.stepping, threadID)
	point := w.points.byAddress[address]
	isNeeded := point.function != "" && point.hitCount < maxHits
	for _, call := range w.activeCalls {
		isNeeded = isNeeded || call.returnAddress == address
	}
	if isNeeded {
		m := openMemory(threadID)
		defer m.Close()
		w.points.arm(m, address)
	}
	return true
}
