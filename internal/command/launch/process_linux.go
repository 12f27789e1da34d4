package launch

import (
	"errors"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"cltap/internal/sys/ldso"
	"cltap/trace"
)

// runProgram starts the program and waits for it. It sets Exit, state and executable of the outcome.
func (r *Run) runProgram() (*Outcome, error) {
	relay := newRelay()
	defer relay.stop()
	cmd, err := r.start(r.command)
	if errors.Is(err, unix.ENOEXEC) && !isELF(cmd.Path) {
		// A script without a #! line, which execvp and shells would run too.
		cmd, err = r.start(append([]string{"/bin/sh", cmd.Path}, r.command[1:]...))
	}
	if err != nil {
		return nil, newStartError(r.command[0], err)
	}
	state, err := relay.wait(cmd.Process)
	if err != nil {
		return nil, err
	}
	status := state.Sys().(syscall.WaitStatus)
	exit := trace.Exit{Status: status.ExitStatus()}
	if status.Signaled() {
		exit = trace.Exit{Status: 128 + int(status.Signal()), Signal: signalName(status.Signal())}
	}
	return &Outcome{Exit: exit, state: state, executable: cmd.Path}, nil
}

func (r *Run) start(command []string) (*exec.Cmd, error) {
	cmd := r.newCommand(command)
	return cmd, startWithInheritedMask(cmd)
}

func isELF(path string) bool {
	_, err := ldso.Open(path)
	return err == nil
}

func checkWritable(directory string) error { return unix.Access(directory, unix.W_OK|unix.X_OK) }
