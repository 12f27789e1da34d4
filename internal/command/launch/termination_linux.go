package launch

import (
	"os"
	"os/signal"
	"syscall"
)

// NotifyTermination relays the signals that ask a job to end, except those that cltap inherited as ignored.
func NotifyTermination(channel chan<- os.Signal) {
	for _, s := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM} {
		if !wasIgnored(s) {
			signal.Notify(channel, s)
		}
	}
}
