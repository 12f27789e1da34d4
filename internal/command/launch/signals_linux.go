package launch

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// passed lists the signals that go on to the program. Those that stop and continue a job reach
// it through its process group.
var passed = func() []syscall.Signal {
	list := []syscall.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGTERM,
		unix.SIGXCPU, unix.SIGVTALRM, unix.SIGIO, unix.SIGPWR,
	}
	for realTime := syscall.Signal(35); realTime <= 64; realTime++ { // Go keeps 34 for the C library.
		list = append(list, realTime)
	}
	return list
}()

func signalName(s syscall.Signal) string {
	if name := unix.SignalName(s); name != "" {
		return name
	}
	return fmt.Sprintf("SIG%d", int(s))
}

// A relay passes on the signals that were sent to cltap alone.
//
// The program shares cltap's process group, so it has already had any signal that a terminal or a
// killpg sent, and a second Ctrl-C often means "give up cleaning up". Nothing in a signal says how
// it was addressed. The relay therefore keeps a witness in the group, a shell that dies of any such
// signal, and asks what it died of.
type relay struct {
	signals   chan os.Signal
	witness   *exec.Cmd
	ask       io.WriteCloser
	answer    io.Reader
	witnessed map[os.Signal]bool // what witnesses have died of, and cltap has yet to come to
}

func newRelay() *relay {
	r := &relay{signals: make(chan os.Signal, 64), witnessed: map[os.Signal]bool{}}
	for _, s := range append([]syscall.Signal{unix.SIGPIPE, unix.SIGXFSZ}, passed...) {
		switch {
		case wasIgnored(s):
			signal.Ignore(s) // and so the program inherits that too
		case s == unix.SIGPIPE || s == unix.SIGXFSZ:
			// A closed stderr must not change how cltap ends.
			signal.Notify(make(chan os.Signal, 1), s)
		default:
			signal.Notify(r.signals, s)
		}
	}
	return r
}

func (r *relay) startWitness() {
	// The traps spare it a core dump.
	const script = `for s in 3 6 24; do trap "exit $s" $s; done; while read -r _; do echo; done`
	r.witness = exec.Command("/bin/sh", "-c", script)
	r.witness.Env = []string{}
	ask, err1 := r.witness.StdinPipe()
	answer, err2 := r.witness.StdoutPipe()
	if r.ask, r.answer = ask, answer; err1 != nil || err2 != nil || r.witness.Start() != nil || !r.witnessLives() {
		r.stopWitness()
	}
}

func (r *relay) witnessLives() bool {
	_, _ = io.WriteString(r.ask, "\n")
	n, _ := r.answer.Read(make([]byte, 1))
	return n == 1
}

func (r *relay) stopWitness() {
	if r.witness != nil && r.witness.Process != nil {
		_ = r.witness.Process.Kill()
		_ = r.witness.Wait()
	}
	r.witness = nil
}

// sentToGroup is asked once for each signal. The kernel signals the newest members of a group
// first, so the witness has its signal before cltap has.
func (r *relay) sentToGroup(s os.Signal) bool {
	if r.witness != nil && !r.witnessLives() {
		_ = r.witness.Wait()
		if status := r.witness.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
			r.witnessed[status.Signal()] = true
		} else {
			r.witnessed[syscall.Signal(status.ExitStatus())] = true
		}
		r.startWitness()
	}
	defer delete(r.witnessed, s)
	return r.witnessed[s]
}

// wait relays signals until the program has ended.
func (r *relay) wait(program *os.Process) (state *os.ProcessState, err error) {
	r.startWitness() // not earlier: a signal from before the program began must still be passed on
	ended := make(chan struct{})
	go func() {
		state, err = program.Wait()
		close(ended)
	}()
	for {
		select {
		case <-ended:
			return state, err
		case s := <-r.signals:
			if group, _ := unix.Getpgid(program.Pid); !r.sentToGroup(s) || group != unix.Getpgrp() {
				_ = program.Signal(s) // It may have just ended.
			}
		}
	}
}

func (r *relay) stop() {
	signal.Stop(r.signals)
	r.stopWitness()
}

// Mirror ends cltap by the signal that ended the program. It returns if there was none, or if the
// signal has no effect, as in a container's first process.
func (o *Outcome) Mirror() {
	status := o.state.Sys().(syscall.WaitStatus)
	if !status.Signaled() {
		return
	}
	s := status.Signal()
	runtime.LockOSThread()
	// The program's core dump is the one that matters.
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	// signal.Reset would leave Go's handler in place. A sigaction of zeros is the default action.
	var action [4]uint64
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(s), uintptr(unsafe.Pointer(&action)), 0, 8, 0, 0)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil)
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), s)
}
