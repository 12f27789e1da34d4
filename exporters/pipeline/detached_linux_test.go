package pipeline

import (
	"crypto/rand"
	"net"
	"os"
	"testing"
)

func TestJobReachesASupervisorBehindAFreeName(t *testing.T) {
	digest := []byte(rand.Text())
	listener, err := net.ListenUnix(socketNetwork, getSocketAddress(digest, socketNameCount-1))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	s := &supervisor{listener: listener, registrations: make(chan registration)}
	go s.acceptRegistrations(digest)
	go func() {
		if r := <-s.registrations; s.confirmRegistration(r) {
			r.job.close()
		}
	}()

	lock, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	j := &job{Path: "trace.cltap", PID: os.Getpid(), lockDescriptor: int(lock.Fd()), stderrDescriptor: noDescriptor}
	if ownListener, isHandedOver := handOverOrListen(j, digest); !isHandedOver {
		t.Error("the job was not handed over, so a second supervisor would start")
		if ownListener != nil {
			ownListener.Close()
		}
	}
}
