package pipeline

// The library starts `cltap export --detached TRACE` for each traced process. That process hands its trace to the
// supervisor of the same user and export settings, and exits. If there is no such supervisor, it becomes one.
//
//	library -> detached cltap --(abstract socket)--> supervisor --(socket pair)--> worker
//
// The worker does the exports. The supervisor keeps the list of them, and restarts a worker that dies. A worker whose
// supervisor has died completes its exports. Both hold the lock by which the library knows that either is alive.
//
// Invariants:
//   - A trace has been handed over only once the supervisor has confirmed it, and a supervisor exits only when it has
//     no confirmed trace left. A process without a confirmation tries again.
//   - Nothing of the settings is written to a file, and only one byte of their digest is in the socket's name.

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cltap/internal/config"
	"cltap/trace"
)

const (
	// workerArgument takes the place of the traces in the worker's command line.
	workerArgument = "-"
	// socketNameCount is how many names are tried, as other settings or another user may have taken one.
	socketNameCount = 8
	// handOverAttemptCount is for each name. An attempt fails if it races with a supervisor's start or exit.
	handOverAttemptCount = 20
	handOverRetryDelay   = 10 * time.Millisecond
	handOverTimeout      = 10 * time.Second
)

// errOtherSupervisor says that a socket belongs to another user, or to other settings.
var errOtherSupervisor = errors.New("the socket belongs to another exporter")

// processVariables differ between the processes that share an exporter. Each trace records its own values.
var processVariables = []string{"OTEL_SERVICE_NAME", "OTEL_RESOURCE_ATTRIBUTES"}

// Detached exports traces in the background, to wherever the OTEL_* variables say. It is silent unless something goes
// wrong. The library passes one trace. cltap run passes those of the processes that outlive it.
func Detached(paths []string) error {
	signal.Ignore(syscall.SIGPIPE, syscall.SIGHUP)
	if paths[0] == workerArgument {
		return runWorker()
	}
	closeInherited()
	jobs, err := createJobs(paths)
	if err != nil {
		return err
	}
	if err := makeFileVariablesAbsolute(); err != nil {
		return err
	}
	_ = os.Chdir("/") // only so as not to keep the program's directory busy
	var listener *net.UnixListener
	digest := computeSettingsDigest()
	if first := jobs[0]; !first.IsOfRun {
		for _, name := range processVariables {
			os.Unsetenv(name)
		}
		var isHandedOver bool
		if listener, isHandedOver = handOverOrListen(first, digest); isHandedOver {
			return nil
		}
	}
	return supervise(jobs, listener, digest)
}

func getDetachedAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// closeInherited closes the program's descriptors. Go's own are all close-on-exec.
func closeInherited() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
}

// createJobs gives each job a copy of stdin, which holds the library's lock, and one of stderr.
func createJobs(paths []string) (jobs []*job, err error) {
	for _, path := range paths {
		j := new(job)
		if j.Path, err = filepath.Abs(path); err != nil {
			return nil, err
		}
		r, err := trace.Open(path)
		if err != nil {
			return nil, err
		}
		j.PID, j.IsOfRun = r.Process.PID, r.Process.Run != ""
		r.Close()
		if j.lockDescriptor, err = unix.FcntlInt(uintptr(unix.Stdin), unix.F_DUPFD_CLOEXEC, 0); err != nil {
			return nil, err
		}
		if j.stderrDescriptor, err = unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, 0); err != nil {
			return nil, err
		}
		jobs = append(jobs, j)
	}
	return jobs, nil
}

// makeFileVariablesAbsolute keeps the paths of certificates and keys valid in another working directory.
func makeFileVariablesAbsolute() error {
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		isTLSFile := strings.HasPrefix(name, "OTEL_EXPORTER_OTLP_") &&
			(strings.HasSuffix(name, "_CERTIFICATE") || strings.HasSuffix(name, "_CLIENT_KEY"))
		if value = strings.TrimSpace(value); value == "" || !isTLSFile && name != "SSL_CERT_FILE" {
			continue
		}
		path, err := filepath.Abs(value)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		os.Setenv(name, path)
	}
	return nil
}

func isExportVariable(name string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return slices.ContainsFunc([]string{"OTEL_", "GRPC_", "SSL_CERT_"}, hasPrefix) && !slices.Contains(processVariables, name) ||
		slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}, strings.ToUpper(name))
}

// computeSettingsDigest returns what processes must have in common to share an exporter. That includes the control
// group, because a service manager or a batch system kills all of one when its service or job ends.
func computeSettingsDigest() []byte {
	digest := sha256.New()
	for _, pair := range slices.Sorted(slices.Values(os.Environ())) {
		if name, value, _ := strings.Cut(pair, "="); value != "" && isExportVariable(name) {
			fmt.Fprintf(digest, "%q\n", pair)
		}
	}
	settings, _ := config.Load(os.Getenv) // The library has reported any bad value.
	groups, _ := os.Getgroups()
	controlGroup, _ := os.ReadFile("/proc/self/cgroup")
	fmt.Fprintln(digest, settings.ExportValues, settings.SpanRate, os.Geteuid(), os.Getegid(), groups, string(controlGroup))
	for _, path := range []string{"/", "/proc/self/exe", "/proc/self/ns/mnt", "/proc/self/ns/pid", "/proc/self/ns/user"} {
		var status unix.Stat_t
		_ = unix.Stat(path, &status)
		fmt.Fprintln(digest, status.Dev, status.Ino)
	}
	return digest.Sum(nil)
}

func getSocketAddress(digest []byte, index int) *net.UnixAddr {
	return &net.UnixAddr{Net: socketNetwork, Name: fmt.Sprintf("@cltap-%d-%02x-%d", os.Geteuid(), digest[0], index)}
}

// handOverOrListen gives a job to a supervisor, or else returns the listener for a new one. That is nil if no name
// could be used, and the new supervisor then serves this job alone.
func handOverOrListen(j *job, digest []byte) (listener *net.UnixListener, isHandedOver bool) {
	// The supervisor may have a later name than the first free one, whose holder has exited since.
	for index := 1; index < socketNameCount && j.PID != 1; index++ {
		if handOver(getSocketAddress(digest, index), j, digest) == nil {
			return nil, true
		}
	}
	for index := range socketNameCount {
		address := getSocketAddress(digest, index)
		for range handOverAttemptCount {
			listener, err := net.ListenUnix(socketNetwork, address)
			if err == nil {
				return listener, false
			} else if !errors.Is(err, unix.EADDRINUSE) {
				return nil, false
			} else if j.PID == 1 { // Its exit waits for the exporter that it started.
				break
			}
			if err = handOver(address, j, digest); err == nil {
				return nil, true
			} else if errors.Is(err, errOtherSupervisor) || errors.Is(err, os.ErrDeadlineExceeded) {
				break
			}
			time.Sleep(handOverRetryDelay)
		}
	}
	return nil, false
}

func handOver(address *net.UnixAddr, j *job, digest []byte) error {
	socket, err := net.DialUnix(socketNetwork, nil, address)
	if err != nil {
		return err
	}
	defer socket.Close()
	if !isPeerSameUser(socket) {
		return errOtherSupervisor
	}
	_ = socket.SetDeadline(time.Now().Add(handOverTimeout))
	if err := sendMessage(socket, message{Kind: exportRequest, Job: j, SettingsDigest: digest}); err != nil {
		return err
	}
	response, err := receiveMessage(socket)
	if err == nil && response.Kind != exportAccepted {
		return errOtherSupervisor
	}
	return err
}
