package doctor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cltap/internal/command/doctor/causes"
	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/discovery"
	"cltap/internal/command/doctor/watch"
	"cltap/internal/sys/ldso"
)

// Process is a process of the examined program, with one of the loaders that it used.
type Process struct {
	PID        int    `json:"pid,omitempty"`
	Executable string `json:"executable"`
	Signal     string `json:"signal,omitempty"` // that killed it
	// HasOtherRoot is true if the paths are in another mount namespace or below another root directory.
	HasOtherRoot bool `json:"own_namespace,omitempty"`
	*discovery.View
}

// programResult is the result for any number of processes.
type programResult struct {
	Processes []*Process
	Findings  []*diagnosis.Finding
}

func newCommand(options Options, env []string) *exec.Cmd {
	command := exec.Command(options.Command[0], options.Command[1:]...)
	command.Env, command.Stdin, command.Stdout, command.Stderr = env, os.Stdin, options.Stdout, options.Stderr
	return command
}

// examineCommand runs options.Command, and diagnoses each setting in which its processes used OpenCL.
func examineCommand(session *discovery.Session, options Options) (*diagnosis.Report, error) {
	watched, err := watch.Run(newCommand(options, options.Env), session.Timeout)
	if errors.Is(err, watch.ErrForbidden) {
		watched, err = runTraced(options, session.CreateDirectory())
	}
	if err != nil {
		return nil, err
	}
	defer watched.Close()
	system := inspectSystem(session, options)
	host := causes.Host{Env: system.Env, Drivers: system.ListWorkingDrivers(), Machine: system.Machine, Result: *system.Result}

	var result programResult
	for _, group := range groupByContext(watched.Processes) {
		var part programResult
		if first := group[0]; first.RootID == "" && first.Credential == nil {
			part = examineProcesses(session, group, &host)
		} else {
			part = examineInSandbox(session, group, watched.Roots[first.RootID], host)
		}
		result.Processes, result.Findings = append(result.Processes, part.Processes...), append(result.Findings, part.Findings...)
	}
	if result.Processes == nil && result.Findings == nil {
		result.Findings = append(causes.Analyze(system, nil).ListFindings(), &diagnosis.Finding{
			Code: diagnosis.ProgramUnexamined, Severity: diagnosis.Note,
			Cause:  options.Command[0] + " was not seen to load any OpenCL library, so this verdict is on the system alone.",
			Advice: "A statically linked program cannot be examined, nor can one that a daemon starts, as with docker run. Run the doctor inside the container.",
		})
	}
	report := newReport(result.Findings, system.Machine)
	report.System = system.View
	if result.Processes == nil {
		report.Sections = append(report.Sections, system.BuildTree())
		return report, nil
	}
	others := diagnosis.NewSection("Other programs")
	others.Children = append(others.Children, system.BuildSummary())
	report.Program = result.Processes
	report.Sections = append(append(report.Sections, others), discovery.Map(result.Processes, buildProcessSection)...)
	return report, nil
}

func buildProcessSection(process *Process) *diagnosis.Node {
	section := diagnosis.NewSection("%s, process %d", process.Executable, process.PID)
	if process.HasOtherRoot {
		section.Text += ", in its own mount namespace"
	}
	if process.Signal != "" {
		section.Text += ", killed by " + process.Signal
	}
	if process.Loader != nil {
		section.Children = append(section.Children, process.BuildTree())
	}
	return section
}

// groupByContext groups the processes that have the same file system and user.
func groupByContext(processes []*watch.Process) (groups [][]*watch.Process) {
	indexes := map[string]int{}
	for _, process := range processes {
		key := fmt.Sprint(process.RootID, process.Credential)
		if _, exists := indexes[key]; !exists {
			indexes[key], groups = len(groups), append(groups, nil)
		}
		groups[indexes[key]] = append(groups[indexes[key]], process)
	}
	return groups
}

// examineProcesses diagnoses processes that have this process's file system and user. Equal settings are inspected once.
func examineProcesses(session *discovery.Session, processes []*watch.Process, host *causes.Host) (result programResult) {
	analyses, isExplained := map[string]*causes.Analysis{}, map[string]bool{}
	for _, process := range processes {
		outcome := newOutcome(process, session.Timeout)
		base := discovery.Setting{
			Env: discovery.ParseEnvironment(process.Env), WorkingDirectory: process.Directory,
			Executable: process.Executable, Libraries: process.Libraries,
		}
		settings := discovery.FindSettings(session.Root, base, process.CalledLibraries, process.OpenedNames)
		if object, err := ldso.Open(process.Executable); err == nil && !object.Native() && settings != nil {
			result.Findings = append(result.Findings, outcome.ExplainUnexamined(
				fmt.Sprintf("%s is a %s program, whose drivers this cltap cannot load.", object.Path, object.Architecture()))...)
			continue
		}
		if settings == nil && outcome.HasFailed() {
			settings = append(settings, base)
		}
		for _, setting := range settings {
			inspection := session.NewInspection(setting)
			key := fmt.Sprint(inspection.Loader, inspection.GetRequestedName(), inspection.Search.Resident,
				discovery.Map(setting.Env.ListRelevantNames(), setting.Env.FormatAssignment), outcome.HasFailed())
			if analyses[key] == nil {
				inspection.Observe()
				analyses[key] = causes.Analyze(inspection, host)
				result.Processes = append(result.Processes, &Process{process.PID, process.Executable, outcome.Signal, process.RootID != "", inspection.View})
			}
			if outcomeKey := fmt.Sprint(key, outcome.Name, outcome.Signal, outcome.Calls); !isExplained[outcomeKey] {
				isExplained[outcomeKey] = true
				result.Findings = append(result.Findings, analyses[key].ExplainOutcome(outcome)...)
			}
		}
	}
	return result
}

func newOutcome(process *watch.Process, timeout time.Duration) causes.Outcome {
	outcome := causes.Outcome{
		Name: filepath.Base(process.Executable), Calls: process.Calls, StackLibraries: process.StackLibraries, IsReentered: process.IsReentered,
	}
	signal := process.Status.Signal()
	if process.Status.Signaled() {
		outcome.Signal = unix.SignalName(signal)
	}
	for _, call := range process.Calls {
		switch {
		case call.HasReturned:
		case process.HasTimedOut:
			outcome.Termination = &diagnosis.Termination{Kind: diagnosis.Hang, Detail: timeout.String(), Step: call.Function}
		case signal == syscall.SIGINT || signal == syscall.SIGTERM || signal == syscall.SIGKILL:
			outcome.Termination = &diagnosis.Termination{Kind: diagnosis.Hang, Detail: "the time until " + outcome.Signal, Step: call.Function}
		case outcome.Signal != "":
			outcome.Termination = &diagnosis.Termination{Kind: diagnosis.Crash, Detail: outcome.Signal, Step: call.Function}
		default:
			outcome.Termination = &diagnosis.Termination{Kind: diagnosis.Exit, Detail: fmt.Sprint("status ", process.Status.ExitStatus()), Step: call.Function}
		}
	}
	return outcome
}
