//go:build linux

// Package probe loads drivers and loaders in a child process, so that a crash, a hang or an exit
// is a result like any other. The child is the running executable: importing this package is all
// that a program needs to serve as one.
package probe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/sandbox"
	"cltap/internal/config"
	"cltap/internal/opencl/icd"
)

// Request says what a child loads: a loader, or else drivers by the rules of one.
type Request struct {
	Directory string   // the working directory; the parent's if empty
	Preload   []string // opened first, as libraries that a program has already loaded
	Global    []string // like Preload, but their symbols interpose those of later libraries
	Loader    string
	Drivers   []string
	Rules     icd.Loader
}

// progress is what the child writes before each step that may kill it.
type progress struct {
	Step   string
	Result diagnosis.ProbeResult
}

const (
	childName = "cltap-probe"
	lastStep  = "exit"
)

// Run serves a request in a child with the given environment. The error is
// for a child that could not be started.
func Run(request Request, env []string, timeout time.Duration) (diagnosis.ProbeResult, error) {
	fd, err := unix.MemfdCreate(childName, unix.MFD_CLOEXEC)
	if err != nil {
		return diagnosis.ProbeResult{}, fmt.Errorf("start a probe: %w", err)
	}
	replies := os.NewFile(uintptr(fd), childName)
	defer replies.Close()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()

	var output tailBuffer
	child := exec.CommandContext(ctx, sandbox.GetExecutable())
	child.Args = append([]string{childName}, request.formatArguments()...)
	child.Env = config.ReplaceForeignHome(env)
	child.Stdout, child.Stderr, child.ExtraFiles = &output, &output, []*os.File{replies}
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	child.Cancel = func() error { return syscall.Kill(-child.Process.Pid, syscall.SIGKILL) }
	child.WaitDelay = 200 * time.Millisecond // a driver may leave a daemon holding the pipe
	if err := sandbox.RunSelf(child); child.ProcessState == nil {
		return diagnosis.ProbeResult{}, fmt.Errorf("start a probe: %w", err)
	}

	last := progress{Step: "start-up"}
	for decoder := json.NewDecoder(io.NewSectionReader(replies, 0, 1<<30)); ; {
		var next progress
		if decoder.Decode(&next) != nil {
			break
		}
		last = next
	}
	result := last.Result
	result.Output = strings.TrimSpace(string(output))
	switch status := child.ProcessState.Sys().(syscall.WaitStatus); {
	case status.Signaled() && errors.Is(ctx.Err(), context.DeadlineExceeded):
		result.Termination = &diagnosis.Termination{Kind: diagnosis.Hang, Detail: timeout.String(), Step: last.Step}
	case status.Signaled():
		result.Termination = &diagnosis.Termination{Kind: diagnosis.Crash, Detail: unix.SignalName(status.Signal()), Step: last.Step}
	case status.ExitStatus() != 0 || last.Step != lastStep:
		result.Termination = &diagnosis.Termination{Kind: diagnosis.Exit, Detail: fmt.Sprint("status ", status.ExitStatus()), Step: last.Step}
	}
	return result, nil
}

// formatArguments passes paths as they are, since JSON would change those that are not UTF-8.
func (r Request) formatArguments() []string {
	args := []string{"rules=" + string(r.Rules.Kind), "loader=" + r.Loader, fmt.Sprint("assume=", r.Rules.AssumeICD)}
	args = append(args, fmt.Sprint("icd2=", r.Rules.ICD2), fmt.Sprint("unloadable=", r.Rules.ChecksUnloadable))
	args = append(args, "directory="+r.Directory)
	for _, library := range r.Global {
		args = append(args, "global="+library)
	}
	for _, library := range r.Preload {
		args = append(args, "preload="+library)
	}
	for _, library := range r.Drivers {
		args = append(args, "driver="+library)
	}
	return args
}

func parseRequest(args []string) (r Request) {
	for _, arg := range args {
		switch key, value, _ := strings.Cut(arg, "="); key {
		case "rules":
			r.Rules.Kind = icd.Kind(value)
		case "assume":
			r.Rules.AssumeICD = value == "true"
		case "icd2":
			r.Rules.ICD2 = value == "true"
		case "unloadable":
			r.Rules.ChecksUnloadable = value == "true"
		case "loader":
			r.Loader = value
		case "directory":
			r.Directory = value
		case "global":
			r.Global = append(r.Global, value)
		case "preload":
			r.Preload = append(r.Preload, value)
		case "driver":
			r.Drivers = append(r.Drivers, value)
		}
	}
	return r
}

// tailBuffer keeps the end of what is written to it.
type tailBuffer []byte

func (t *tailBuffer) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-2048):]
	return len(p), nil
}
