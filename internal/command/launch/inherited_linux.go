package launch

/*
#include <signal.h>
#include <stdint.h>

uint64_t inherited_ignored, inherited_blocked; // bit 0 is signal 1

// The Go runtime replaces both as it starts, and os/signal remembers only SIGHUP and SIGINT.
__attribute__((constructor)) static void remember_signals(void) {
	sigset_t mask;
	struct sigaction action;
	sigprocmask(SIG_BLOCK, 0, &mask);
	for (int s = 1; s <= 64; s++) {
		if (sigaction(s, 0, &action)) continue;
		inherited_ignored |= (uint64_t)(action.sa_handler == SIG_IGN) << (s - 1);
		inherited_blocked |= (uint64_t)sigismember(&mask, s) << (s - 1);
	}
}
*/
import "C"

import (
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// wasIgnored reports whether cltap was started with a signal ignored, as under nohup.
func wasIgnored(s syscall.Signal) bool { return uint64(C.inherited_ignored)>>(s-1)&1 != 0 }

// startWithInheritedMask starts a program with the signals blocked that cltap was started with.
func startWithInheritedMask(cmd *exec.Cmd) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var inherited, own unix.Sigset_t
	inherited.Val[0] = uint64(C.inherited_blocked)
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &inherited, &own); err != nil {
		return err
	}
	defer unix.PthreadSigmask(unix.SIG_SETMASK, &own, nil) //nolint:errcheck // it has just worked
	return cmd.Start()
}
