// Package launch runs a program under the library, and stands in for it: signals sent to cltap
// reach the program, and cltap ends as the program did.
package launch

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"cltap/internal/config"
	"cltap/internal/tracedir"
	"cltap/trace"
)

// Run is one program's run, with all the processes that it starts.
type Run struct {
	ID       string // trace.Process.Run
	Dir      string // where its traces go
	Env      Environ
	Settings config.Settings
	Warnings []string
	Stdout   *os.File // the program's; cltap's own by default

	command    []string
	attachment attachment
	folder     *os.File // a run folder of our own making, locked against pruning
	earlier    []string // the traces that Dir held before, sorted
}

// Prepare makes the folder and the environment for a command. The settings come from env.
func Prepare(command []string, env Environ) (_ *Run, err error) {
	id := make([]byte, 16)
	rand.Read(id)
	r := &Run{ID: hex.EncodeToString(id), Stdout: os.Stdout, command: command}
	if r.Settings, err = config.Load(env.Get); err != nil {
		return nil, err
	}
	library, err := config.Library()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.Close()
		}
	}()
	if err := r.makeDir(); err != nil {
		return nil, fmt.Errorf("no folder for traces: %w", err)
	}
	r.Env = env.With(config.EnvDir, r.Dir).With(config.EnvRun, r.ID)
	if err := r.attach(library, r.Settings.Mode); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Run) makeDir() (err error) {
	if !r.Settings.DefaultDir {
		r.Dir = r.Settings.Dir
		if err := os.MkdirAll(r.Dir, 0o700); err != nil {
			return err
		}
		if err := checkWritable(r.Dir); err != nil {
			return &fs.PathError{Op: "write to", Path: r.Dir, Err: err}
		}
		r.earlier, _ = trace.Find(r.Dir)
		slices.Sort(r.earlier)
		return nil
	}
	if err = errors.New(config.HomeVariable + " is not set"); r.Settings.Dir != "" {
		r.pruneDirectory()
		r.folder, err = tracedir.NewRun(r.Settings.Dir)
	}
	if err != nil {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%v; traces go to %s", err, os.TempDir()))
		if r.folder, err = tracedir.NewRun(os.TempDir()); err != nil {
			return err
		}
	}
	r.Dir = r.folder.Name()
	return nil
}

func (r *Run) pruneDirectory() {
	removals, err := tracedir.PruneDirectory(r.Settings.Dir, r.Settings.FolderLimit)
	for _, removal := range removals {
		r.Warnings = append(r.Warnings, removal.String())
	}
	if err != nil {
		r.Warnings = append(r.Warnings, fmt.Sprintf("cannot prune %s: %v", r.Settings.Dir, err))
	}
}

// Close removes what the run made and no longer needs.
func (r *Run) Close() {
	r.detach()
	if r.folder != nil {
		r.folder.Close()
		os.Remove(r.Dir) // only if it is empty
	}
}

// StartError says why a program could not be started.
type StartError struct {
	Status int // as a shell has it: 127 for a program that is not there, or else 126
	cause  error
}

func (e *StartError) Error() string { return e.cause.Error() }

// newStartError describes an error of exec.Cmd.Start.
func newStartError(program string, err error) *StartError {
	failure := &StartError{Status: 126, cause: fmt.Errorf("cannot run %s: %w", program, errors.Unwrap(err))}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		failure.Status = 127
	}
	return failure
}

// Outcome is how the program ended, and what its run has left.
type Outcome struct {
	Exit   trace.Exit
	Traces []string // oldest first
	Called bool     // they hold a call of the program's own

	state      *os.ProcessState
	executable string
	process    trace.Process
	own        string // the trace of the program's own process, or ""
}

// Execute runs the program on cltap's own standard streams, and waits for it. The error is a
// *StartError unless the program has been started.
func (r *Run) Execute() (*Outcome, error) {
	started := time.Now()
	o, err := r.runProgram()
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	o.process = trace.Process{
		PID: o.state.Pid(), ParentPID: os.Getpid(), Name: filepath.Base(r.command[0]), Executable: o.executable,
		Host: host, Start: started.UnixNano(), Version: config.Version, Run: r.ID,
		TraceParent: r.Env.Get("TRACEPARENT"), TraceState: r.Env.Get("TRACESTATE"),
		Service: r.Env.Get("OTEL_SERVICE_NAME"), Resource: r.Env.Get("OTEL_RESOURCE_ATTRIBUTES"),
	}
	r.collect(o)
	return o, nil
}

// newCommand returns a command with the run's environment and standard streams.
func (r *Run) newCommand(command []string) *exec.Cmd {
	cmd := exec.Command(command[0], command[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // The user's PATH decides, as in a shell.
	}
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = r.Env, os.Stdin, r.Stdout, os.Stderr
	return cmd
}

// collect finds the traces of this run, in a folder that may hold others.
func (r *Run) collect(o *Outcome) {
	paths, _ := trace.Find(r.Dir)
	for _, path := range paths {
		if _, old := slices.BinarySearch(r.earlier, path); old {
			continue
		}
		reader, err := trace.Open(path)
		if err != nil {
			r.Warnings = append(r.Warnings, err.Error())
			continue
		}
		if p := reader.Process; p.Run == r.ID {
			o.Traces = append(o.Traces, path)
			o.Called = o.Called || hasCall(reader)
			// After an exec, the last trace of a process is the one that it ended in.
			if p.PID == o.process.PID && p.Host == o.process.Host && !reader.Running() {
				o.own = path
			}
		}
		reader.Close()
	}
}

func hasCall(reader *trace.Reader) bool {
	for event := range reader.Events() {
		if call, isCall := event.(*trace.Call); isCall && !call.Discovery {
			return true
		}
	}
	return false
}

// Annotate records how the program ended, and the diagnosis if there is one. A run that left no
// trace gets one for the sake of the diagnosis.
func (r *Run) Annotate(o *Outcome, diagnosis *trace.Diagnosis) (err error) {
	now := time.Now().UnixNano()
	var notes []trace.Note
	if diagnosis != nil {
		notes = append(notes, trace.Note{Time: now, Diagnosis: diagnosis})
		if o.own == "" {
			if o.own, err = trace.Create(r.Dir, o.process); err != nil {
				return err
			}
			o.Traces = append(o.Traces, o.own)
		}
	}
	if o.own == "" {
		return nil
	}
	return trace.Annotate(o.own, append(notes, trace.Note{Time: now, Exit: &o.Exit})...)
}

// RecordResult adds the usage and the command's exit to one trace whose process has ended, if there is one.
func (o *Outcome) RecordResult(usage trace.RunResult) error {
	usage.Exit = o.Exit
	for _, path := range o.Traces {
		if info, err := trace.ReadInfo(path); err == nil && !info.IsRunning && isOwnFile(path) {
			return trace.AppendRunResult(path, usage)
		}
	}
	return nil
}

// WhyNothing gives the likeliest reason that a run left no trace.
func (r *Run) WhyNothing() string {
	switch {
	case r.Settings.Disabled:
		return config.EnvDisable + " is set"
	case !r.Settings.Traces(r.command[0]):
		return config.EnvPrograms + " leaves this program out"
	}
	return r.explainMissingTrace()
}

// Where says where the traces are.
func (r *Run) Where(o *Outcome) string {
	if len(o.Traces) == 1 {
		return "the trace is " + o.Traces[0]
	}
	return fmt.Sprintf("%d traces are in %s", len(o.Traces), r.Dir)
}
