//go:build linux

// Package capture saves kernel launches of a running program, as directories that package manifest describes.
//
// The instrumentation in the program only selects launches and holds their memory still: see instrument/capture.h. It
// connects to this package for each one, and makes the driver calls that this package requests. Data passes through a
// shared window of fixed size, and only this process writes files.
package capture

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"cltap/internal/analysis/check"
	"cltap/internal/command/capture/manifest"
)

// Options says what to capture.
type Options struct {
	Patterns  []string // of kernel names
	Directory string
	// FirstNumber is the first launch to consider, among those of matching kernels in all processes, from 1.
	FirstNumber uint64
	Count       uint64
	// With either of these, only launches that fail, or have a finding with one of the codes, are kept.
	KeepsFailures bool
	FindingCodes  []check.Code
	MaxSize       int64 // of one capture in bytes, or 0 for no limit
	// RefusesBinaries makes clCreateProgramWithBinary fail, unless the run has built the binary.
	RefusesBinaries bool
}

func (o *Options) isConditional() bool { return o.KeepsFailures || len(o.FindingCodes) > 0 }

// Session serves the processes of one run.
type Session struct {
	options          Options
	sessionDirectory string // has the socket and the control file
	hasMadeDirectory bool
	control          *control
	controlMapping   []byte
	listener         *net.UnixListener
	handlers         sync.WaitGroup
	programs         *programTable
	signatures       sync.Map // []parameter by signatureKey
	listTraces       func() []string

	connectionsMutex sync.Mutex
	connections      map[*net.UnixConn]bool // nil once the session has stopped

	selectionMutex sync.Mutex
	selection
}

// Start creates the output directory, and waits for processes that have GetDirectory in config.EnvCaptureSession.
func Start(options Options) (*Session, error) {
	s := &Session{options: options, programs: newProgramTable(), connections: map[*net.UnixConn]bool{}}
	for _, step := range []func() error{s.makeOutputDirectory, s.makeSessionDirectory, s.createControlFile, s.listen} {
		if err := step(); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// GetDirectory returns the directory through which processes find the session.
func (s *Session) GetDirectory() string { return s.sessionDirectory }

// Serve accepts connections until Finish or Close. listTraces returns the run's traces so far.
func (s *Session) Serve(listTraces func() []string) {
	s.listTraces = listTraces
	s.handlers.Go(func() {
		for {
			connection, err := s.listener.AcceptUnix()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err == nil {
				s.handlers.Go(func() { s.serveConnection(connection) })
			}
		}
	})
}

func (s *Session) makeOutputDirectory() error {
	entries, err := os.ReadDir(s.options.Directory)
	switch {
	case errors.Is(err, os.ErrNotExist):
		s.hasMadeDirectory = true
		return errors.Join(os.MkdirAll(filepath.Dir(filepath.Clean(s.options.Directory)), 0o777), os.Mkdir(s.options.Directory, 0o700))
	case err != nil:
		return err
	case len(entries) > 0:
		return fmt.Errorf("the output directory %s is not empty", s.options.Directory)
	}
	if err := unix.Access(s.options.Directory, unix.W_OK); err != nil {
		return fmt.Errorf("cannot write in %s: %w", s.options.Directory, err)
	}
	return nil
}

func (s *Session) makeSessionDirectory() (err error) {
	const maxParentLength = 64 // The path of a socket has at most 107 bytes.
	parent := os.TempDir()
	if len(parent) > maxParentLength || !filepath.IsAbs(parent) {
		parent = "/tmp"
	}
	s.sessionDirectory, err = os.MkdirTemp(parent, "cltap-capture-")
	return err
}

func (s *Session) createControlFile() error {
	patterns := strings.Join(s.options.Patterns, "\x00")
	if len(patterns)+2 > patternsSize {
		return fmt.Errorf("the patterns of --kernel have %d bytes, expected at most %d", len(patterns), patternsSize-2)
	}
	path, size := filepath.Join(s.sessionDirectory, "control"), int(unsafe.Sizeof(control{}))
	if err := os.WriteFile(path, make([]byte, size), 0o600); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if s.controlMapping, err = unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return fmt.Errorf("cannot map %s: %w", path, err)
	}
	s.control = (*control)(unsafe.Pointer(unsafe.SliceData(s.controlMapping)))
	s.control.firstLaunchNumber, s.control.lastLaunchNumber = s.options.FirstNumber, math.MaxUint64
	if !s.options.isConditional() {
		s.control.lastLaunchNumber = s.options.FirstNumber + min(s.options.Count-1, math.MaxUint64-s.options.FirstNumber)
	}
	copy(s.control.patterns[:], patterns)
	return nil
}

func (s *Session) listen() (err error) {
	s.listener, err = net.ListenUnix("unixpacket", &net.UnixAddr{Name: filepath.Join(s.sessionDirectory, "socket")})
	return err
}

// stopReports makes the processes report no further launch or program.
func (s *Session) stopReports() { atomic.StoreUint64(&s.control.lastLaunchNumber, 0) }

// trackConnection reports false if the session has stopped.
func (s *Session) trackConnection(connection *net.UnixConn, isOpen bool) bool {
	s.connectionsMutex.Lock()
	defer s.connectionsMutex.Unlock()
	if isOpen && s.connections != nil {
		s.connections[connection] = true
	} else {
		delete(s.connections, connection)
	}
	return s.connections != nil
}

func (s *Session) serveConnection(connection *net.UnixConn) {
	defer connection.Close()
	if !s.trackConnection(connection, true) {
		return
	}
	defer s.trackConnection(connection, false)
	a, err := newAgent(connection)
	if err != nil {
		return
	}
	defer a.close()
	event, err := a.receiveEvent()
	if err != nil {
		return
	}
	if event.Code != eventLaunch {
		a.reply(s.programs.applyEvent(a, event, s.options.RefusesBinaries))
		return
	}
	l, err := s.describeLaunch(a, decodeLaunchEvent(event.Values))
	if err == nil {
		l.directory = s.chooseDirectory(l)
		if err = l.save(); err != nil {
			err = errors.Join(err, s.removeLaunch(l))
		}
	}
	l.agent, l.regions, l.files = nil, nil, nil
	s.addLaunch(l, err)
	a.reply(false)
}

func (s *Session) chooseDirectory(l *launch) string {
	if s.options.Count == 1 && !s.options.isConditional() {
		return s.options.Directory
	}
	return filepath.Join(s.options.Directory, fmt.Sprintf("%d-%s", l.manifest.Origin.LaunchNumber, makeFileName(l.manifest.Kernel)))
}

// removeLaunch removes only what the launch may have written, since the program may write to the output directory too.
func (s *Session) removeLaunch(l *launch) (err error) {
	if l.directory != s.options.Directory {
		return os.RemoveAll(l.directory)
	}
	names := []string{manifest.FileName, manifest.FileName + ".tmp"}
	for name := range l.files {
		topName, _, _ := strings.Cut(name, "/")
		names = append(names, topName)
	}
	for _, r := range l.regions {
		names = append(names, l.makeArrayName(r, "input"), l.makeArrayName(r, "output"))
	}
	for _, name := range names {
		err = cmp.Or(err, os.RemoveAll(filepath.Join(l.directory, name)))
	}
	return err
}

// disconnect lets processes that outlive the command continue without the session.
func (s *Session) disconnect() {
	if s.listener == nil {
		return
	}
	s.stopReports()
	s.listener.Close()
	s.connectionsMutex.Lock()
	for connection := range s.connections {
		connection.Close()
	}
	s.connections = nil
	s.connectionsMutex.Unlock()
	s.handlers.Wait()
}

// Close removes the session's files, and the output directory if the session created it and it is empty.
func (s *Session) Close() {
	s.disconnect()
	if s.controlMapping != nil {
		_ = unix.Munmap(s.controlMapping)
	}
	_ = os.RemoveAll(s.sessionDirectory)
	if s.hasMadeDirectory {
		_ = os.Remove(s.options.Directory)
	}
}
