package winanalysis

import (
	"cmp"
	"fmt"
	"slices"

	"cltap/internal/analysis/model"
	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/sys/pefile"
	"cltap/trace"
)

const (
	// maxEventCount bounds the reading of a trace. A program selects its platform first.
	maxEventCount         = 100_000
	statusInvalidPlatform = -32
)

// The exit codes of a program whose imports Windows could not resolve.
var importFailures = []uint32{0xC0000135, 0xC0000139, 0xC000007B, 0xC0000142}

// Process is what is known of a process of the examined program.
type Process struct {
	Target
	Exit            trace.Exit // of the command's own process
	GotNoPlatform   bool       // a call returned -1001
	InvalidPlatform string     // the first function that returned CL_INVALID_PLATFORM
	IsInDiscovery   bool       // its clGetPlatformIDs never returned
}

// ReadProcesses returns one process for each executable and loader in the traces, or else the command's own.
func ReadProcesses(executable string, tracePaths []string, exit trace.Exit) (processes []Process) {
	for _, path := range tracePaths {
		// A damaged trace gives what it can.
		_ = model.ReadFile(path, nil, func(m *model.Model) {
			process := readProcess(m)
			if isSamePath(process.Executable, executable) {
				process.Exit = exit
			}
			if !slices.Contains(processes, process) {
				processes = append(processes, process)
			}
		})
	}
	if len(processes) == 0 {
		return []Process{{Target: Target{Executable: executable}, Exit: exit}}
	}
	return processes
}

func readProcess(m *model.Model) Process {
	process, eventCount := Process{Target: Target{Executable: m.Reader.Process.Executable}}, 0
	for event := range m.Events() {
		if note, isNote := event.(*trace.Note); isNote && note.Attach != nil && getDirectory(note.Attach.Loader) != "" {
			process.Loader = note.Attach.Loader
		}
		switch call, isCall := event.(*trace.Call); {
		case !isCall:
		case call.Unfinished:
			process.IsInDiscovery = process.IsInDiscovery || call.Function.Name == "clGetPlatformIDs"
		case call.Discovery:
		case call.Status == diagnosis.StatusPlatformNotFound:
			process.GotNoPlatform = true
		case call.Status == statusInvalidPlatform:
			process.InvalidPlatform = cmp.Or(process.InvalidPlatform, call.Function.Name)
		}
		if eventCount++; eventCount == maxEventCount {
			break
		}
	}
	return process
}

// HasFailedDiscovery reports whether a process got no platform, or imports OpenCL.dll and could not start.
func (p Process) HasFailedDiscovery(host Host) bool {
	return p.GotNoPlatform || p.IsInDiscovery || p.InvalidPlatform != "" ||
		slices.Contains(importFailures, uint32(p.Exit.Status)) && len(listImportedFunctions(host, p.Executable)) > 0
}

// BuildReport diagnoses each of processes, or the system if there is none.
func BuildReport(snapshot *Snapshot, host Host, processes []Process) *diagnosis.Report {
	var views []*View
	var findings []*diagnosis.Finding
	var system *View
	for _, process := range processes {
		if image, err := host.ReadImage(process.Executable); err == nil && image.Architecture != pefile.X64 {
			findings = append(findings, &diagnosis.Finding{
				Code: diagnosis.ProgramUnexamined, Severity: diagnosis.Note,
				Cause:  fmt.Sprintf("%s is for %s, so this verdict is on x86-64 programs alone.", process.Executable, image.Architecture),
				Advice: `A 32-bit program gets SysWOW64\OpenCL.dll, which reads OpenCLDriverNameWow and the Vendors key below WOW6432Node.`,
			})
			continue
		}
		view := Analyze(snapshot, host, process.Target)
		views = append(views, view)
		findings = slices.Concat(findings, view.Findings, process.explainOutcome(view))
	}
	if len(views) == 0 {
		system = Analyze(snapshot, host, Target{})
		findings = append(findings, system.Findings...)
	}
	report := diagnosis.NewReport(findings)
	report.Machine = snapshot
	if system != nil {
		report.System, views = system, []*View{system}
	} else {
		report.Program = views
	}
	for _, view := range views {
		report.Sections = append(report.Sections, view.BuildTree(snapshot))
	}
	return report
}

// explainOutcome returns the findings on what happened to the process, where those of its view do not cover that.
func (p Process) explainOutcome(view *View) (findings []*diagnosis.Finding) {
	name := getBaseName(p.Executable)
	switch {
	case p.GotNoPlatform && p.Exit.Signal != "":
		findings = append(findings, &diagnosis.Finding{
			Code: diagnosis.CrashAfterNoPlatform, Advice: "A failed clGetPlatformIDs sets no platform. Check its status before using one.",
			Cause: fmt.Sprintf("%s got -1001 (CL_PLATFORM_NOT_FOUND_KHR), and then ended with %s.", name, p.Exit.Signal),
		})
	case p.InvalidPlatform != "" && !p.GotNoPlatform:
		findings = append(findings, &diagnosis.Finding{
			Code: diagnosis.InvalidPlatform, Cause: fmt.Sprintf("%s returned CL_INVALID_PLATFORM in %s.", p.InvalidPlatform, name),
			Advice: "Get a platform with clGetPlatformIDs, check the status, and pass that platform. This loader takes no default for NULL.",
		})
	}
	if view.HasFault() {
		return findings
	}
	disagreement := &diagnosis.Finding{Code: diagnosis.LoaderDisagrees, Advice: "The program may change its environment, or load other DLLs first."}
	switch listing := view.Result.Describe(); {
	case p.GotNoPlatform:
		disagreement.Cause = fmt.Sprintf("%s got -1001, but the same loader now lists %s.", name, listing)
	case p.IsInDiscovery:
		disagreement.Cause = fmt.Sprintf("%s ended inside clGetPlatformIDs, but the same loader now lists %s.", name, listing)
	case slices.Contains(importFailures, uint32(p.Exit.Status)):
		disagreement.Code, disagreement.Advice = diagnosis.DependencyMissing, "Check the other DLLs that it imports."
		disagreement.Cause = fmt.Sprintf("%s did not start (%s), although its loader lists %s.", name, p.Exit.Signal, listing)
	default:
		return findings
	}
	return append(findings, disagreement)
}
