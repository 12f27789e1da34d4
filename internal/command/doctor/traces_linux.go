package doctor

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"cltap/internal/analysis/model"
	"cltap/internal/command/doctor/causes"
	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/discovery"
	"cltap/internal/command/doctor/watch"
	"cltap/internal/command/launch"
	"cltap/internal/config"
	"cltap/trace"
)

// maxEventCount bounds the reading that Diagnose adds to every run. Programs select a platform first.
const maxEventCount = 100_000

// tracedProcess is a watch.Process as far as a trace shows it.
type tracedProcess struct {
	watch.Process
	hasSucceeded bool // in one of the program's own calls
}

// readProcesses reads the start of each trace. A damaged trace gives what it can.
func readProcesses(paths, env []string, status syscall.WaitStatus) (processes []*tracedProcess) {
	for _, path := range paths {
		_ = model.ReadFile(path, nil, func(m *model.Model) {
			process := &tracedProcess{Process: watch.Process{PID: m.Reader.Process.PID, Executable: m.Reader.Process.Executable, Env: env, Status: status}}
			eventCount := 0
			for event := range m.Events() {
				process.addEvent(event)
				if eventCount++; eventCount == maxEventCount {
					break
				}
			}
			processes = append(processes, process)
		})
	}
	return processes
}

func (p *tracedProcess) addEvent(event trace.Event) {
	if note, ok := event.(*trace.Note); ok && note.Attach != nil && note.Attach.Loader != "" && p.CalledLibraries == nil {
		p.CalledLibraries = []string{note.Attach.Loader}
	}
	call, ok := event.(*trace.Call)
	switch {
	case !ok || call.Discovery:
	case call.Unfinished:
		if converted := convertCall(call); p.Status.Signaled() && (converted.Function == watch.GetPlatformIDs || converted.Platform != 0) {
			p.Calls = append(p.Calls, converted)
		}
	case call.Status == 0:
		p.hasSucceeded = true
	case call.Status == diagnosis.StatusPlatformNotFound || call.Status == watch.InvalidPlatform:
		if !slices.ContainsFunc(p.Calls, func(other watch.Call) bool { return other.Function == call.Function.Name }) {
			p.Calls = append(p.Calls, convertCall(call))
		}
	}
}

func formatCall(call *trace.Call) string {
	var arguments []string
	for index, value := range call.Args(nil) {
		if name := call.Function.Params[index].Name; value.Form() != trace.Absent && name != "result" {
			arguments = append(arguments, name+"="+value.String())
		}
	}
	text := call.Function.Name + "(" + strings.Join(arguments, ", ") + ")"
	if call.Unfinished {
		return text + " did not return"
	}
	return text + " = " + call.StatusName()
}

func convertCall(call *trace.Call) watch.Call {
	converted := watch.Call{Function: call.Function.Name, Status: call.Status, HasReturned: !call.Unfinished, Text: formatCall(call)}
	platform := call.Arg("platform")
	if converted.UsesProperties = platform.Form() == trace.Absent; converted.UsesProperties {
		platform = call.Arg("properties").Field("CL_CONTEXT_PLATFORM")
	}
	converted.HasNoPlatform = platform.Form() == trace.Absent
	if object := platform.Object(); object.Kind == "" {
		converted.Platform = object.Number
	} else {
		converted.IsValidPlatform = true
	}
	return converted
}

// newUntracedProcess describes a program that left no trace. Its loader is predicted from its executable.
func newUntracedProcess(program string, env []string, status syscall.WaitStatus) *watch.Process {
	path, _ := exec.LookPath(program)
	path, _ = filepath.Abs(cmp.Or(path, program))
	realPath, _ := filepath.EvalSymlinks(path) // as $ORIGIN takes it
	return &watch.Process{Executable: cmp.Or(realPath, path), Env: env, Status: status}
}

// runTraced takes the place of watch.Run where ptrace is forbidden.
func runTraced(options Options, traceDirectory string) (*watch.Result, error) {
	run, err := launch.Prepare(options.Command, launch.Environ(options.Env).With(config.EnvDir, traceDirectory))
	if err != nil {
		return nil, err
	}
	defer run.Close()
	command := newCommand(options, run.Env)
	if err := command.Run(); command.ProcessState == nil {
		return nil, err
	}
	result := &watch.Result{Status: command.ProcessState.Sys().(syscall.WaitStatus)}
	paths, _ := trace.Find(traceDirectory) // a program without a platform may leave none
	for _, process := range readProcesses(paths, options.Env, result.Status) {
		result.Processes = append(result.Processes, &process.Process)
	}
	if result.Processes == nil {
		result.Processes = append(result.Processes, newUntracedProcess(options.Command[0], options.Env, result.Status))
	}
	return result, nil
}

// Diagnose returns the cause for a finished run that got -1001 or CL_INVALID_PLATFORM, or that has
// no successful call because its loader has no platform. For any other run it returns nil. env is
// the user's environment, without what cltap added.
func Diagnose(program string, env, tracePaths []string, exit trace.Exit) (*trace.Diagnosis, error) {
	status := syscall.WaitStatus(unix.SignalNum(exit.Signal))
	processes := readProcesses(tracePaths, env, status)
	process, hasFailed := newUntracedProcess(program, env, status), false
	if index := slices.IndexFunc(processes, func(p *tracedProcess) bool { return p.Calls != nil }); index >= 0 {
		process, hasFailed = &processes[index].Process, true
	} else if slices.ContainsFunc(processes, func(p *tracedProcess) bool { return p.hasSucceeded }) {
		return nil, nil
	} else if processes != nil {
		process = &processes[0].Process
	}
	return runSession(Options{}, func(session *discovery.Session) (*trace.Diagnosis, error) {
		directory, _ := os.Getwd()
		setting := discovery.Setting{Env: discovery.ParseEnvironment(env), WorkingDirectory: directory, Executable: process.Executable}
		inspection := session.NewInspection(append(discovery.FindSettings("/", setting, process.CalledLibraries, nil), setting)[0])
		if !hasFailed && inspection.Loader != nil {
			if result := inspection.Query(discovery.Change{}); result.Termination == nil && len(result.Platforms) > 0 {
				return nil, nil
			}
		}
		inspection.Observe()
		analysis := causes.Analyze(inspection, nil)
		findings := analysis.ExplainOutcome(newOutcome(process, session.Timeout))
		if hasFailed && inspection.Result.HasDevices() {
			// Discovery works, so the faults of other drivers are not what the program met.
			unrelated := discovery.Filter(analysis.ListFindings(), func(f *diagnosis.Finding) bool { return f.Code != diagnosis.VariableMisused })
			findings = slices.DeleteFunc(findings, func(f *diagnosis.Finding) bool {
				return slices.ContainsFunc(unrelated, func(other *diagnosis.Finding) bool { return other.Cause == f.Cause })
			})
		}
		report := newReport(findings, inspection.Machine)
		report.Program = []*Process{{PID: process.PID, Executable: process.Executable, Signal: exit.Signal, View: inspection.View}}
		return report.Summarize()
	})
}
