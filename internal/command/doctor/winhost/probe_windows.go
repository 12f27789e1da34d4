package winhost

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/winanalysis"
	"cltap/trace"
)

const (
	childName       = "cltap-probe"
	lastStep        = "exit"
	maxChildCount   = 8
	maxOutputLength = 2048
)

// progressRecord is what the child writes before each step that may end it.
type progressRecord struct {
	Step   string
	Result winanalysis.Result
}

// Host is the winanalysis.Host of this machine.
type Host struct {
	env           []string
	timeout       time.Duration
	listInstalled func() []string
	childSlots    chan struct{}

	mutex sync.Mutex
	err   error
}

// NewHost returns a host whose probes have the environment env, and count as hanging after timeout.
func NewHost(env []string, timeout time.Duration) *Host {
	return &Host{env: env, timeout: timeout, listInstalled: sync.OnceValue(listInstalledDLLs), childSlots: make(chan struct{}, maxChildCount)}
}

// GetError returns why a probe could not be started, or nil. The results of such a host are incomplete.
func (h *Host) GetError() error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.err
}

// Probe serves a request in a child process.
func (h *Host) Probe(request winanalysis.Request) winanalysis.Result {
	h.childSlots <- struct{}{}
	defer func() { <-h.childSlots }()
	result, err := h.runChild(request)
	if err != nil {
		h.mutex.Lock()
		defer h.mutex.Unlock()
		h.err = fmt.Errorf("cannot start a probe: %w", err)
	}
	return result
}

// newJob returns a job that terminates its processes when it is closed, as it is when cltap exits.
func newJob() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | windows.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
	if _, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return 0, errors.Join(err, windows.CloseHandle(job))
	}
	return job, nil
}

func (h *Host) runChild(request winanalysis.Request) (result winanalysis.Result, err error) {
	executable, err := os.Executable()
	if err != nil {
		return result, err
	}
	encodedRequest, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	progressFile, err := os.CreateTemp("", childName)
	if err != nil {
		return result, err
	}
	defer os.Remove(progressFile.Name())
	defer progressFile.Close()
	job, err := newJob()
	if err != nil {
		return result, err
	}
	defer windows.CloseHandle(job) //nolint:errcheck // the handle is valid

	ctx, cancel := context.WithTimeout(context.Background(), h.timeout)
	defer cancel()
	var output outputTail
	child := exec.CommandContext(ctx, executable)
	child.Args, child.Env = []string{childName, progressFile.Name()}, slices.Clone(h.env)
	for name, value := range request.Variables {
		child.Env = append(child.Env, name+"="+value)
	}
	child.Stdin, child.Stdout, child.Stderr = bytes.NewReader(encodedRequest), &output, &output
	child.WaitDelay = 200 * time.Millisecond // A driver's helper process may hold the pipe.
	if err := child.Start(); err != nil {
		return result, err
	}
	// Outside the job, the timeout still terminates the child itself.
	_ = child.Process.WithHandle(func(handle uintptr) { _ = windows.AssignProcessToJobObject(job, windows.Handle(handle)) })
	if err := child.Wait(); child.ProcessState == nil {
		return result, err
	}

	last := progressRecord{Step: "start-up"}
	for decoder := json.NewDecoder(progressFile); ; {
		var next progressRecord
		if decoder.Decode(&next) != nil {
			break
		}
		last = next
	}
	result = last.Result
	result.Output = strings.TrimSpace(string(output))
	switch exit := trace.MakeWindowsExit(uint32(child.ProcessState.ExitCode())); {
	case exit.Status != 0 && ctx.Err() != nil:
		result.Termination = &diagnosis.Termination{Kind: diagnosis.Hang, Detail: h.timeout.String(), Step: last.Step}
	case exit.Signal != "":
		result.Termination = &diagnosis.Termination{Kind: diagnosis.Crash, Detail: exit.Signal, Step: last.Step}
	case exit.Status != 0 || last.Step != lastStep:
		result.Termination = &diagnosis.Termination{Kind: diagnosis.Exit, Detail: fmt.Sprint("status ", exit.Status), Step: last.Step}
	}
	return result, nil
}

// outputTail keeps the last maxOutputLength bytes that are written to it.
type outputTail []byte

func (t *outputTail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = (*t)[max(0, len(*t)-maxOutputLength):]
	return len(data), nil
}
