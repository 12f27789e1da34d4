//go:build linux

package causes

import (
	"fmt"
	"path/filepath"
	"slices"

	"cltap/internal/command/doctor/bisect"
	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/discovery"
	"cltap/internal/command/doctor/watch"
	"cltap/internal/opencl/icd"
	"cltap/internal/sys/ldso"
)

// Outcome is what happened to a process during discovery.
type Outcome struct {
	Name   string
	Signal string // that killed it
	Calls  []watch.Call
	// Termination is set if the process ended inside one of Calls.
	Termination    *diagnosis.Termination
	StackLibraries []string // of that call, innermost first
	IsReentered    bool
}

// findCall returns the first call for which isMatch is true, or nil.
func (o Outcome) findCall(isMatch func(watch.Call) bool) *watch.Call {
	if index := slices.IndexFunc(o.Calls, isMatch); index >= 0 {
		return &o.Calls[index]
	}
	return nil
}

func (o Outcome) findPlatformNotFound() *watch.Call {
	return o.findCall(func(call watch.Call) bool { return call.Status == diagnosis.StatusPlatformNotFound })
}

// hasInvalidPlatform is also true for a call that crashed: only ocl-icd validates a platform before it dereferences it.
func (o Outcome) hasInvalidPlatform(call watch.Call) bool {
	hasCrashed := !call.HasReturned && o.Signal != "" && !call.IsValidPlatform && call.Platform != 0
	return call.Status == watch.InvalidPlatform || hasCrashed
}

// HasFailed reports whether the process got -1001 or CL_INVALID_PLATFORM, or ended during discovery.
func (o Outcome) HasFailed() bool {
	return o.Termination != nil || o.findPlatformNotFound() != nil || o.findCall(o.hasInvalidPlatform) != nil
}

// ExplainUnexamined returns the findings on a process whose setting could not be inspected, for the given reason.
func (o Outcome) ExplainUnexamined(reason string) []*diagnosis.Finding {
	f := &diagnosis.Finding{Code: diagnosis.ProgramUnexamined, Severity: diagnosis.FaultIf(o.HasFailed()), Cause: reason}
	if o.Termination != nil {
		f.Evidence = append(f.Evidence, o.Name+" "+o.Termination.String())
	}
	for _, call := range o.Calls {
		if call.Status != 0 {
			f.Evidence = append(f.Evidence, fmt.Sprintf("%s returned %d", call.Function, call.Status))
		}
	}
	return []*diagnosis.Finding{f}
}

// ExplainOutcome returns the findings on the setting, and those on what happened to a process in it.
// If the process failed during discovery, at least one is a fault.
func (a *Analysis) ExplainOutcome(o Outcome) []*diagnosis.Finding {
	// Other processes share the setting, so this one gets a copy of the findings.
	a = &Analysis{Inspection: a.Inspection, host: a.host, findings: discovery.Map(a.findings, func(f *finding) *finding { return new(*f) })}
	notFound := o.findPlatformNotFound()
	hasNoPlatform := a.Loader != nil && a.Result.Termination == nil && len(a.Result.Platforms) == 0
	gotDevices := o.findCall(func(call watch.Call) bool {
		return call.Function == watch.GetDeviceIDs && call.HasReturned && call.Status == 0
	}) != nil
	switch {
	case o.Termination != nil && a.Result.Termination == nil && o.findCall(o.hasInvalidPlatform) == nil:
		a.reportProgramTermination(o)
	case notFound != nil && len(a.Result.Platforms) > 0 && a.Result.Termination == nil:
		a.reportProgramFailure(o, notFound)
	case gotDevices && !o.HasFailed() && o.Signal == "" && !a.Result.HasDevices():
		for _, f := range a.findings {
			f.Severity = diagnosis.Note
			f.Evidence = append(slices.Clone(f.Evidence), o.Name+" itself did get a device")
		}
	}
	isCrash := slices.Contains([]string{"SIGSEGV", "SIGBUS", "SIGABRT", "SIGFPE", "SIGILL", "SIGTRAP"}, o.Signal)
	for _, call := range discovery.Filter(o.Calls, o.hasInvalidPlatform) {
		f := a.describeInvalidPlatform(call)
		if hasNoPlatform && a.hasFault() {
			f.addEvidence("there was no platform to pass: the loader lists " + a.Result.Describe()).Severity = diagnosis.Note
		}
		a.findings = append(a.findings, f)
	}
	faults := diagnosis.NewReport(a.ListFindings()).ListFaults()
	if isCrash && o.Termination == nil && (notFound != nil || hasNoPlatform && o.Calls == nil) {
		f := a.addFault(diagnosis.CrashAfterNoPlatform, "%s got -1001 (CL_PLATFORM_NOT_FOUND_KHR), and was then killed by %s.", o.Name, o.Signal)
		f.Advice = "A failed clGetPlatformIDs sets no platform. Check its status before using one."
		if len(faults) > 0 {
			f.addEvidence("the cause of the -1001: " + faults[0].Cause)
		}
	}
	return a.ListFindings()
}

// findDriverOnStack returns the innermost driver that has code, or a dependency of its own, on the stack.
func (a *Analysis) findDriverOnStack(o Outcome) *discovery.Driver {
	for _, includesDependencies := range []bool{false, true} {
		for _, library := range o.StackLibraries {
			isLibrary := func(path string) bool { return discovery.IsSameFile(path, library) }
			for _, d := range a.Drivers {
				if isLibrary(d.Path) || includesDependencies && !slices.Contains(a.Libraries, library) && slices.ContainsFunc(d.ListFiles(), isLibrary) {
					return d
				}
			}
		}
	}
	return nil
}

// reportProgramTermination reports a process that ended during discovery, although the probe does not.
func (a *Analysis) reportProgramTermination(o Outcome) {
	f := a.addFault(o.Termination.GetCode(), "%s %s", o.Name, o.Termination)
	d := a.findDriverOnStack(o)
	switch {
	case d != nil:
		f.Cause += ", in the driver " + d.String() + "."
	case o.StackLibraries != nil:
		f.Cause += ", in " + o.StackLibraries[0] + "."
	default:
		f.Cause += "."
	}
	if o.IsReentered {
		f.addEvidence("clGetPlatformIDs was called again from inside that call")
	}
	f.addEvidence("in a process without the program's other libraries, the same loader lists "+a.Result.Describe(), a.describeLoader())
	if !a.checkProgramLibraries(f) {
		f.addAdvice("The cause is in this program's process, and is not known.")
	}
	f.addAdvice("A debugger shows the stack to report to its vendor.")
}

// reportProgramFailure reports a process that got -1001, although the probe does not.
func (a *Analysis) reportProgramFailure(o Outcome, call *watch.Call) {
	f := a.addFault(diagnosis.LoaderDisagrees, "%s got -1001 from %s, but in another process the same loader lists %s.", o.Name, call.Function, a.Result.Describe())
	if f.addEvidence(a.describeLoader()); a.checkProgramLibraries(f) {
		f.Code = diagnosis.LibraryIncompatible
	} else {
		f.addAdvice("The cause is in this program's process, and is not known. " + loaderLogAdvice)
	}
}

// checkProgramLibraries bisects over the libraries that the program had loaded, and reports
// whether some of them reproduce its failure in a probe.
func (a *Analysis) checkProgramLibraries(f *finding) bool {
	fails := func(libraries []string) bool {
		result := a.Query(discovery.Change{Libraries: libraries})
		// A library that cannot be loaded outside its program proves nothing. The loader's path is set after the preloads.
		return result.Path != "" && discovery.IsIncomplete(*a.Result, result)
	}
	libraries := discovery.Filter(a.Libraries, func(path string) bool { return !discovery.IsSameFile(path, a.Rules.Path) })
	if libraries == nil || !fails(libraries) {
		return false
	}
	for _, library := range bisect.Minimize(libraries, fails) {
		f.addEvidence("discovery also fails in a probe that first loads the program's " + library)
		for _, d := range a.ListWorkingDrivers() {
			for _, path := range d.ListFiles() {
				if slices.ContainsFunc(a.Libraries, func(loaded string) bool { return discovery.IsSameFile(loaded, path) }) {
					continue
				}
				if common := ldso.FindCommonSymbols(library, path); common != nil {
					f.addEvidence(fmt.Sprintf("both %s and %s define %s", library, path, summarizeNames(common)))
				}
			}
		}
		f.addAdvice("Call clGetPlatformIDs before " + filepath.Base(library) + " is loaded, or use another build of it.")
	}
	return true
}

func (a *Analysis) describeInvalidPlatform(call watch.Call) *finding {
	f := &finding{Finding: diagnosis.Finding{Code: diagnosis.InvalidPlatform, Severity: diagnosis.Fault, Evidence: []string{a.describeLoader()}}}
	if call.Text != "" {
		f.addEvidence(call.Text)
	}
	position, correction := "as its platform", "that platform"
	if call.UsesProperties {
		position, correction = "as CL_CONTEXT_PLATFORM in its properties", "{CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0} as the properties"
	}
	f.Advice = "Get a platform with clGetPlatformIDs(1, &platform, NULL), check the status, and pass " + correction + "."
	argument := fmt.Sprintf("%#x %s, which clGetPlatformIDs did not give", call.Platform, position)
	switch {
	case call.HasNoPlatform:
		argument = "no platform in its properties, and none was chosen for it"
	case call.IsValidPlatform:
		argument = "a platform " + position + " that was refused, as it is when the devices are another platform's"
	case call.Platform == 0:
		argument = "NULL " + position
		if a.Rules.Kind != icd.OCLICD && !call.UsesProperties {
			f.addEvidence("ocl-icd would take the first platform for NULL, but this library takes none")
		}
	}
	effect := "returned CL_INVALID_PLATFORM"
	if !call.HasReturned {
		effect = "crashed on an invalid platform"
	}
	f.Cause = fmt.Sprintf("%s %s: it was passed %s.", call.Function, effect, argument)
	return f
}
