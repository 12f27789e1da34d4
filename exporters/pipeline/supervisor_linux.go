package pipeline

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cltap/internal/text"
	"cltap/trace"
)

const (
	// The supervisor gives up when maxFailureCount workers in a row have each lived for less than minWorkerLifetime.
	maxFailureCount         = 4
	minWorkerLifetime       = time.Minute
	acceptRetryDelay        = 100 * time.Millisecond
	registrationGracePeriod = 5 * time.Second
	// descriptorsPerJob covers the lock, stderr, the readers, the checkpoints and the connections.
	descriptorsPerJob = 12
)

// registration is a job that awaits the supervisor's confirmation.
type registration struct {
	socket *net.UnixConn
	job    *job
}

type supervisor struct {
	jobs                 map[uint64]*job
	nextJobID            uint64
	listener             *net.UnixListener // or nil
	registrations        chan registration
	terminations         chan os.Signal
	registrationDeadline time.Time // see awaitsRegistration
}

// supervise returns when its jobs, and those that arrive through listener, have ended. listener may be nil.
func supervise(jobs []*job, listener *net.UnixListener, settingsDigest []byte) error {
	s := &supervisor{
		jobs: map[uint64]*job{}, listener: listener,
		registrations: make(chan registration), terminations: make(chan os.Signal, 1),
	}
	for _, j := range jobs {
		s.addJob(j)
	}
	if err := releaseStandardStreams(); err != nil {
		return err
	}
	signal.Notify(s.terminations, syscall.SIGTERM, syscall.SIGINT)
	if listener != nil {
		go s.acceptRegistrations(settingsDigest)
	}
	for failureCount := 1; ; failureCount++ {
		startTime := time.Now()
		err := s.runWorker()
		if len(s.jobs) == 0 {
			return nil
		}
		if time.Since(startTime) >= minWorkerLifetime {
			failureCount = 1
		}
		if failureCount == maxFailureCount {
			s.abandonJobs(err)
			return err
		}
		for _, j := range s.jobs {
			j.ResumeTime, j.ResumeReason = time.Now().UnixNano(), err.Error()
		}
	}
}

// releaseStandardStreams leaves the first process's lock and stderr to its job.
func releaseStandardStreams() error {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(null)
	return errors.Join(unix.Dup3(null, unix.Stdin, 0), unix.Dup3(null, unix.Stderr, 0))
}

func (s *supervisor) addJob(j *job) (id uint64) {
	s.nextJobID++
	s.jobs[s.nextJobID] = j
	return s.nextJobID
}

func (s *supervisor) stopListening() {
	if s.listener != nil {
		s.listener.Close()
	}
}

func (s *supervisor) acceptRegistrations(settingsDigest []byte) {
	for {
		socket, err := s.listener.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(acceptRetryDelay)
		case !isPeerSameUser(socket):
			socket.Close()
		default:
			go s.readRegistration(socket, settingsDigest)
		}
	}
}

func (s *supervisor) readRegistration(socket *net.UnixConn, settingsDigest []byte) {
	_ = socket.SetReadDeadline(time.Now().Add(handOverTimeout))
	request, err := receiveMessage(socket)
	if err != nil || request.Job == nil {
		socket.Close()
		return
	}
	if !bytes.Equal(request.SettingsDigest, settingsDigest) {
		_ = sendMessage(socket, message{Kind: exportRefused}) // Either way, the peer looks elsewhere.
		request.Job.close()
		socket.Close()
		return
	}
	s.registrations <- registration{socket, request.Job}
}

// confirmRegistration refuses a job for which the worker might lack descriptors. Its process then looks elsewhere.
func (s *supervisor) confirmRegistration(r registration) (isConfirmed bool) {
	defer r.socket.Close()
	var limit unix.Rlimit
	response := message{Kind: exportAccepted}
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil && uint64(len(s.jobs)+2)*descriptorsPerJob > limit.Cur {
		response.Kind = exportRefused
	}
	if sendMessage(r.socket, response) != nil || response.Kind == exportRefused {
		r.job.close()
		return false
	}
	return true
}

func startWorker() (*exec.Cmd, *net.UnixConn, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	workerEnd := os.NewFile(uintptr(pair[1]), "the worker's socket")
	defer workerEnd.Close()
	socket, err := adoptSocket(os.NewFile(uintptr(pair[0]), "the supervisor's socket"))
	if err != nil {
		return nil, nil, err
	}
	worker := exec.Command(executable, "export", "--detached", workerArgument)
	worker.Stdin = workerEnd
	if err := worker.Start(); err != nil {
		socket.Close()
		return nil, nil, err
	}
	return worker, socket, nil
}

// runWorker starts a worker, and returns when it has exited. It returns an error if that leaves any job.
func (s *supervisor) runWorker() error {
	worker, socket, err := startWorker()
	if err != nil {
		return err
	}
	reports := make(chan message)
	go func() {
		defer close(reports)
		for report, err := receiveMessage(socket); err == nil; report, err = receiveMessage(socket) {
			reports <- report
		}
	}()
	assignJob := func(id uint64) {
		if sendMessage(socket, message{Kind: exportRequest, JobID: id, Job: s.jobs[id]}) != nil {
			_ = worker.Process.Kill() // The next worker gets the job.
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.jobs)) {
		assignJob(id)
	}
	for isWorkerAlive := true; isWorkerAlive && (len(s.jobs) > 0 || s.awaitsRegistration()); {
		var poll <-chan time.Time
		if len(s.jobs) == 0 {
			poll = time.After(minPollInterval)
		}
		select {
		case <-poll:
		case r := <-s.registrations:
			if s.confirmRegistration(r) {
				assignJob(s.addJob(r.job))
			}
		case report, isOpen := <-reports:
			isWorkerAlive = isOpen
			s.applyReport(report)
		case <-s.terminations:
			s.stopListening()
			_ = worker.Process.Signal(syscall.SIGTERM)
		}
	}
	if len(s.jobs) == 0 {
		s.stopListening()
	}
	socket.Close()
	if err := worker.Wait(); err != nil || len(s.jobs) == 0 {
		return err
	}
	return errors.New("it exited early")
}

func (s *supervisor) applyReport(report message) {
	switch j := s.jobs[report.JobID]; {
	case j == nil:
	case report.Kind == stderrReleased:
		j.closeStderr()
	case report.Kind == exportEnded:
		j.close()
		delete(s.jobs, report.JobID)
		if j.PID == 1 && s.listener != nil {
			s.registrationDeadline = time.Now().Add(registrationGracePeriod)
		}
	}
}

// awaitsRegistration reports whether the exit of a container's process 1, which waits for the supervisor, would kill
// a process that is about to hand a trace over. Such a process still has its trace as stdin.
func (s *supervisor) awaitsRegistration() bool {
	if time.Now().After(s.registrationDeadline) {
		return false
	}
	links, _ := filepath.Glob("/proc/[0-9]*/fd/0")
	return slices.ContainsFunc(links, func(link string) bool {
		target, _ := os.Readlink(link)
		return filepath.Ext(target) == trace.Extension
	})
}

func (s *supervisor) abandonJobs(cause error) {
	s.stopListening()
	var limiter logLimiter
	for _, j := range s.jobs {
		markUndelivered(j.Path)
		fmt.Fprintf(limiter.openLog(j), "cltap: export has stopped, because the exporter keeps failing (%s). %s\n",
			text.Line(cause.Error()), text.Line(suggestExport(j.Path)))
	}
}
