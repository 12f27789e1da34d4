package pipeline

import (
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func createSocketPair(t *testing.T) (sockets [2]*net.UnixConn) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	for index := 0; err == nil && index < len(pair); index++ {
		if sockets[index], err = adoptSocket(os.NewFile(uintptr(pair[index]), "socket")); err == nil {
			t.Cleanup(func() { sockets[index].Close() })
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return sockets
}

func TestJobKeepsAPathThatIsNotUTF8(t *testing.T) {
	sockets := createSocketPair(t)
	sent := &job{Path: "/traces/\xff\n.cltap", PID: 7, lockDescriptor: unix.Stdin, stderrDescriptor: noDescriptor}
	if err := sendMessage(sockets[0], message{Kind: exportRequest, Job: sent}); err != nil {
		t.Fatal(err)
	}
	received, err := receiveMessage(sockets[1])
	if err != nil {
		t.Fatal(err)
	}
	defer received.Job.close()
	if j := received.Job; j.Path != sent.Path || j.PID != sent.PID || j.stderrDescriptor != noDescriptor {
		t.Errorf("received %+v, expected %+v", j, sent)
	}
}

func FuzzReceiveMessage(f *testing.F) {
	f.Add([]byte(`{"kind":"export","job":{"pid":1}}`))
	f.Add([]byte(`{"kind":"ended","job_id":3}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		sockets := createSocketPair(t)
		if _, err := sockets[0].Write(data); err != nil || len(data) == 0 {
			return
		}
		if received, _ := receiveMessage(sockets[1]); received.Job != nil {
			t.Errorf("%q gave a job, although no descriptor was sent", data)
		}
	})
}

func TestSettingsDigest(t *testing.T) {
	baseline := string(computeSettingsDigest())
	for name, isShared := range map[string]bool{
		"OTEL_SERVICE_NAME": true, "OTEL_RESOURCE_ATTRIBUTES": true, "TRACEPARENT": true, "CLTAP_DIR": true,
		"OTEL_EXPORTER_OTLP_HEADERS": false, "OTEL_TRACES_SAMPLER": false, "https_proxy": false,
		"CLTAP_EXPORT_VALUES": false, "CLTAP_SPAN_RATE": false,
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, "1")
			if (string(computeSettingsDigest()) == baseline) != isShared {
				t.Errorf("processes that differ in it share an exporter: %v, expected %v", !isShared, isShared)
			}
		})
	}
}
