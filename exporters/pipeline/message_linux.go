package pipeline

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

const (
	socketNetwork  = "unixpacket"
	maxMessageSize = 32 << 10
	noDescriptor   = -1
)

// job is the background export of one trace.
type job struct {
	Path    string `json:"-"`
	PID     int    `json:"pid"`
	IsOfRun bool   `json:"is_of_run"` // cltap run started the process, so there is no budget
	// ResumeTime is when the job's previous worker died, or 0, and ResumeReason is how.
	ResumeTime   int64  `json:"resume_time"`
	ResumeReason string `json:"resume_reason"`

	lockDescriptor   int // holds the lock that tells the library that its exporter is alive
	stderrDescriptor int // the traced process's, or noDescriptor once it is released
}

func (j *job) closeStderr() {
	if j.stderrDescriptor != noDescriptor {
		unix.Close(j.stderrDescriptor)
		j.stderrDescriptor = noDescriptor
	}
}

func (j *job) close() {
	j.closeStderr()
	unix.Close(j.lockDescriptor)
}

type messageKind string

const (
	exportRequest  messageKind = "export"   // to a supervisor or a worker; it has a Job
	exportAccepted messageKind = "accepted" // from a supervisor
	exportRefused  messageKind = "refused"
	stderrReleased messageKind = "stderr_released" // from a worker
	exportEnded    messageKind = "ended"
)

// message is one packet between the processes of a background export.
type message struct {
	Kind           messageKind `json:"kind"`
	JobID          uint64      `json:"job_id"`
	Job            *job        `json:"job,omitempty"`
	Path           []byte      `json:"path,omitempty"` // Job.Path, which need not be UTF-8
	SettingsDigest []byte      `json:"settings_digest,omitempty"`
}

// sendMessage also sends copies of the descriptors of the message's job.
func sendMessage(socket *net.UnixConn, m message) error {
	var rights []byte
	if j := m.Job; j != nil {
		m.Path, rights = []byte(j.Path), unix.UnixRights(j.lockDescriptor)
		if j.stderrDescriptor != noDescriptor {
			rights = unix.UnixRights(j.lockDescriptor, j.stderrDescriptor)
		}
	}
	data, err := json.Marshal(m)
	if err == nil {
		_, _, err = socket.WriteMsgUnix(data, rights, nil)
	}
	return err
}

// receiveMessage returns a message whose Job, if it has one, the caller must close.
func receiveMessage(socket *net.UnixConn) (m message, err error) {
	const descriptorSize = 4
	data, control := make([]byte, maxMessageSize), make([]byte, unix.CmsgSpace(2*descriptorSize))
	dataSize, controlSize, _, _, err := socket.ReadMsgUnix(data, control)
	if err != nil {
		return m, err
	} else if dataSize == 0 {
		return m, io.EOF
	}
	var descriptors []int
	if headers, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(headers) > 0 {
		descriptors, _ = unix.ParseUnixRights(&headers[0])
	}
	err = json.Unmarshal(data[:dataSize], &m)
	if err == nil && (m.Job != nil) != (len(descriptors) > 0) {
		err = errors.New("a job arrived without its descriptors")
	}
	if err != nil {
		for _, descriptor := range descriptors {
			unix.Close(descriptor)
		}
		return message{}, err
	}
	if j := m.Job; j != nil {
		descriptors = append(descriptors, noDescriptor)
		j.Path, j.lockDescriptor, j.stderrDescriptor = string(m.Path), descriptors[0], descriptors[1]
	}
	return m, nil
}

func isPeerSameUser(socket *net.UnixConn) (isSame bool) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(descriptor uintptr) {
		peer, err := unix.GetsockoptUcred(int(descriptor), unix.SOL_SOCKET, unix.SO_PEERCRED)
		isSame = err == nil && int(peer.Uid) == os.Geteuid()
	})
	return isSame
}

// adoptSocket closes file, and returns a copy of it.
func adoptSocket(file *os.File) (*net.UnixConn, error) {
	defer file.Close()
	connection, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	socket, isUnix := connection.(*net.UnixConn)
	if !isUnix {
		connection.Close()
		return nil, errors.New(file.Name() + " is not a Unix socket")
	}
	return socket, nil
}
