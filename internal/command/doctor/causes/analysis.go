//go:build linux

// Package causes turns the observations of an inspection into findings. Each file holds the rules
// for one step of discovery. One cause gives one fault: rules for specific causes run first or
// replace the findings that are their effects. A fix is marked as working only if the real loader,
// in the inspected setting, lists more with it and loses nothing.
package causes

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/discovery"
	"cltap/internal/opencl/icd"
)

type finding struct {
	diagnosis.Finding
	driver *discovery.Driver // that the finding is about, if any
	trial  func() bool       // tests the fix
	// isFallback turns a note into a fault if no device works and no other fault explains that.
	isFallback bool
}

// Analysis holds the findings on one inspection.
type Analysis struct {
	*discovery.Inspection
	host     *Host // nil unless the inspection is of a program
	findings []*finding
}

// Analyze applies all rules to an observed inspection. host is nil unless it is a program's.
func Analyze(inspection *discovery.Inspection, host *Host) *Analysis {
	a := &Analysis{Inspection: inspection, host: host}
	if a.checkLoader() {
		a.checkImports()
		a.checkVariables()
		for _, driver := range a.Drivers {
			a.checkDriver(driver)
		}
		a.checkDuplicates()
		a.checkShadowing()
		a.checkCombinedResult()
		a.checkUnregistered()
		a.checkEmptyDirectory()
		a.checkUnservedGPUs()
	}
	a.checkSandbox()
	a.ensureFault()
	a.runTrials()
	a.compareWithHost()
	return a
}

// ListFindings returns the findings on the setting, which do not depend on the program's calls.
func (a *Analysis) ListFindings() []*diagnosis.Finding {
	return discovery.Map(a.findings, func(f *finding) *diagnosis.Finding { return &f.Finding })
}

func (a *Analysis) addFault(code diagnosis.Code, format string, args ...any) *finding {
	f := &finding{Finding: diagnosis.Finding{Code: code, Severity: diagnosis.Fault, Cause: fmt.Sprintf(format, args...)}}
	a.findings = append(a.findings, f)
	return f
}

func (a *Analysis) addNote(code diagnosis.Code, format string, args ...any) *finding {
	f := a.addFault(code, format, args...)
	f.Severity = diagnosis.Note
	return f
}

func (f *finding) addEvidence(lines ...string) *finding {
	f.Evidence = append(f.Evidence, lines...)
	return f
}

func (f *finding) addAdvice(advice string) {
	if !strings.Contains(f.Advice, advice) {
		f.Advice = strings.TrimSpace(f.Advice + " " + advice)
	}
}

// hasFault reports whether a fault has one of the codes, or any code if none is given.
func (a *Analysis) hasFault(codes ...diagnosis.Code) bool {
	return slices.ContainsFunc(a.findings, func(f *finding) bool {
		return f.Severity == diagnosis.Fault && (codes == nil || slices.Contains(codes, f.Code))
	})
}

// listUsableDevices returns the devices that the loader lists, or would list if no driver stopped it.
func (a *Analysis) listUsableDevices() []diagnosis.Device {
	return append(a.Result.ListDevices(), discovery.CombineResults(a.ListWorkingDrivers()).ListDevices()...)
}

func (a *Analysis) hasUsableDevice() bool { return len(a.listUsableDevices()) > 0 }

func hasAccelerator(devices []diagnosis.Device) bool {
	return slices.ContainsFunc(devices, func(device diagnosis.Device) bool { return device.Type != "CPU" })
}

// ensureFault makes sure that a loader without devices has a fault.
func (a *Analysis) ensureFault() {
	if a.Result.HasDevices() || a.hasFault() {
		return
	}
	for _, f := range a.findings {
		f.Severity = diagnosis.FaultIf(f.isFallback)
	}
	if !a.hasFault() {
		a.offerDriverPackages(a.addFault(diagnosis.NoDevice, "No registered driver offers a device."))
	}
}

func (a *Analysis) runTrials() {
	pending := discovery.Filter(a.findings, func(f *finding) bool {
		return f.trial != nil && (f.Severity == diagnosis.Fault || !a.hasUsableDevice())
	})
	for index, works := range discovery.MapConcurrently(pending, func(f *finding) bool { return f.trial() }) {
		pending[index].Tried = diagnosis.TrialFails
		if works {
			pending[index].Tried = diagnosis.TrialWorks
		}
	}
}

func (a *Analysis) describeLoader() string {
	if a.Loader == nil {
		return "there is no loader, so the rules of ocl-icd are assumed"
	}
	return "the loader is " + a.Loader.String()
}

func (a *Analysis) getLoaderKind() string { return discovery.KindNames[a.Rules.Kind] }

func (a *Analysis) getDirectoryName() string { return cmp.Or(a.Directory, "no directory") }

func describeMode(path string) string {
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil {
		return fmt.Sprintf("%s: %v", path, err)
	}
	return fmt.Sprintf("it has mode %03o and owner %d:%d, and this is user %d", stat.Mode&0o777, stat.Uid, stat.Gid, os.Geteuid())
}

// quoteOutput returns the last lines that a probe printed, as evidence.
func quoteOutput(result *diagnosis.ProbeResult) []string {
	const maxLineCount = 6
	if result.Output == "" {
		return nil
	}
	lines := strings.Split(result.Output, "\n")
	return discovery.Map(lines[max(0, len(lines)-maxLineCount):], func(line string) string { return "it printed: " + line })
}

func hasBrokenRule(result *diagnosis.ProbeResult, rule icd.Rule) bool {
	return result.Error != nil && result.Error.Rule == string(rule)
}

// summarizeNames joins the first few of a list of symbols.
func summarizeNames(names []string) string {
	const maxCount = 3
	if len(names) > maxCount {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxCount], ", "), len(names)-maxCount)
	}
	return strings.Join(names, ", ")
}
