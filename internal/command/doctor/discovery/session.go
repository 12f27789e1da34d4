//go:build linux

// Package discovery observes how a process finds its OpenCL platforms: which loader it gets, what
// that loader reads, and what each driver and the real loader report in a child process. It draws
// no conclusions.
package discovery

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/probe"
	"cltap/internal/config"
	"cltap/internal/opencl/icd"
)

const maxConcurrentProbes = 16

// Session holds what the inspections of one file system share.
type Session struct {
	Root    string
	Timeout time.Duration

	temporaryDirectory string
	directoryCount     atomic.Int64
	firstError         atomic.Pointer[error] // that prevented a check
	probeSemaphore     chan struct{}
}

// NewSession returns a session for the machine whose files are below root. The caller must close it.
func NewSession(root string, timeout time.Duration) (_ *Session, err error) {
	s := &Session{Timeout: timeout, probeSemaphore: make(chan struct{}, maxConcurrentProbes)}
	if s.Root, err = filepath.Abs(root); err == nil {
		_, err = os.ReadDir(s.Root)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the system root: %w", err)
	}
	// A sandbox may have no writable /tmp.
	var failures []error
	for _, parent := range []string{os.TempDir(), "/dev/shm", "/var/tmp"} {
		if s.temporaryDirectory, err = os.MkdirTemp(parent, "cltap-doctor-"); err == nil {
			return s, nil
		}
		failures = append(failures, err)
	}
	return nil, fmt.Errorf("cannot create a temporary directory; set TMPDIR: %w", errors.Join(failures...))
}

// Close removes the temporary files, and returns the first error that prevented a check.
func (s *Session) Close() error {
	os.RemoveAll(s.temporaryDirectory)
	if err := s.firstError.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Session) recordError(err error) {
	if err != nil {
		s.firstError.CompareAndSwap(nil, &err)
	}
}

// GetSystemDirectory returns the directory in which drivers register themselves.
func (s *Session) GetSystemDirectory() string { return filepath.Join(s.Root, icd.SystemDir) }

// CreateDirectory returns an empty directory that Close removes.
func (s *Session) CreateDirectory() string {
	directory := filepath.Join(s.temporaryDirectory, fmt.Sprint(s.directoryCount.Add(1)))
	s.recordError(os.Mkdir(directory, 0o700))
	return directory
}

// runProbe runs a probe. An installed layer.icd takes part as in any program, but its trace is discarded.
func (s *Session) runProbe(request probe.Request, env Environment) diagnosis.ProbeResult {
	s.probeSemaphore <- struct{}{}
	defer func() { <-s.probeSemaphore }()
	env = env.With(config.EnvDir, filepath.Join(s.temporaryDirectory, "probes")).With("OTEL_SDK_DISABLED", "true")
	result, err := probe.Run(request, env.ToList(), s.Timeout)
	s.recordError(err)
	return result
}

// MapConcurrently calls convert for all items at once, and returns the results in order.
func MapConcurrently[T, U any](items []T, convert func(T) U) []U {
	results := make([]U, len(items))
	var group sync.WaitGroup
	for index, item := range items {
		group.Go(func() { results[index] = convert(item) })
	}
	group.Wait()
	return results
}

// Map returns the result of convert for each item.
func Map[T, U any](items []T, convert func(T) U) (results []U) {
	for _, item := range items {
		results = append(results, convert(item))
	}
	return results
}

// Filter returns a new slice of the items for which keep is true.
func Filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
