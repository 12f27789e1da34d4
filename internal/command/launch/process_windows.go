package launch

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"cltap/trace"
)

// interruptGracePeriod is how long after the program's end cltap still ignores Ctrl-C. The console delivers one
// Ctrl-C to each process in turn, so cltap's may arrive when the program has exited already.
const interruptGracePeriod = 2 * time.Second

// runProgram starts the program and waits for it. It sets Exit, state and executable of the outcome.
func (r *Run) runProgram() (*Outcome, error) {
	// The console sends Ctrl-C to the program too, and the program decides whether that ends it.
	terminations := make(chan os.Signal, 1)
	NotifyTermination(terminations)
	defer func() { time.AfterFunc(interruptGracePeriod, func() { signal.Stop(terminations) }) }()

	cmd := r.newCommand(r.command)
	ownCommandLine := windows.UTF16PtrToString(windows.GetCommandLine())
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: findCommandLine(ownCommandLine, r.command)}
	restoreErrorMode()
	if err := cmd.Start(); err != nil {
		return nil, newStartError(r.command[0], err)
	}
	if err := cmd.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return nil, err
	}
	programCPUTime += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	exit := trace.MakeWindowsExit(uint32(cmd.ProcessState.ExitCode()))
	if exit.GetKind() == trace.ExitRequested { // A late arrival would interrupt the rest of the export.
		select {
		case <-terminations:
		case <-time.After(interruptGracePeriod):
		}
	}
	return &Outcome{Exit: exit, state: cmd.ProcessState, executable: cmd.Path}, nil
}

// findCommandLine returns the end of cltap's own command line that holds the command, or "" if none does. Each program
// parses its command line itself, so quoting the arguments anew would change them for some, such as cmd.exe.
func findCommandLine(ownCommandLine string, command []string) string {
	for index := 1; index < len(ownCommandLine); index++ {
		if previous := ownCommandLine[index-1]; previous != ' ' && previous != '\t' {
			continue
		}
		arguments, err := windows.DecomposeCommandLine(ownCommandLine[index:])
		if err == nil && slices.Equal(arguments, command) {
			return ownCommandLine[index:]
		}
	}
	return ""
}

// restoreErrorMode undoes the change that Go's runtime makes to the error mode, which the program would inherit.
// The original mode is that of cltap's parent, or the default one if the parent cannot be queried.
func restoreErrorMode() {
	windows.SetErrorMode(0)
	parent, err := windows.OpenProcess(windows.PROCESS_QUERY_INFORMATION, false, uint32(os.Getppid()))
	if err != nil {
		return
	}
	defer windows.CloseHandle(parent)
	var mode uint32
	const class, size = windows.ProcessDefaultHardErrorMode, uint32(unsafe.Sizeof(mode))
	if windows.NtQueryInformationProcess(parent, class, unsafe.Pointer(&mode), size, nil) == nil {
		_ = windows.NtSetInformationProcess(windows.CurrentProcess(), class, unsafe.Pointer(&mode), size)
	}
}

// checkWritable creates a file, since only that takes every access rule into account.
func checkWritable(directory string) error {
	file, err := os.CreateTemp(directory, ".cltap-")
	if err != nil {
		return errors.Unwrap(err)
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

// Mirror does nothing: on Windows, the exit code alone says how a process ended.
func (*Outcome) Mirror() {}

// NotifyTermination relays Ctrl-C and Ctrl-Break, and the closing of the console.
func NotifyTermination(channel chan<- os.Signal) {
	signal.Notify(channel, os.Interrupt, syscall.SIGTERM)
}
