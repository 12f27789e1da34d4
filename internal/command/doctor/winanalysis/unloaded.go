package winanalysis

import (
	"fmt"
	"slices"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
)

// addInstalledDrivers probes the installed copies of each known driver that the loader does not get.
func (a *analysis) addInstalledDrivers() {
	var names []string
	for _, known := range knownDrivers {
		if a.findWorkingCopy(known.fileNames[0]) == nil {
			names = append(names, known.fileNames...)
		}
	}
	var installed []*driver
	for _, path := range a.host.FindInstalled(names) {
		if d, isNew := a.findDriver(path); isNew {
			d.registrations = []*Registration{{Source: FromInstalled, Library: path, SkipReason: skipUnreadSource}}
			a.Unseen = append(a.Unseen, d.registrations[0])
			installed = append(installed, d)
		}
	}
	runConcurrently(installed, a.inspectDriver)
}

// isLost reports whether a driver has a platform with devices that the loader neither lists nor gets from a fix.
func (a *analysis) isLost(d *driver) bool {
	available := a.Result.listUsablePlatforms()
	for _, other := range a.drivers {
		if other.isOffered || len(other.listActive()) > 0 {
			available = append(available, other.result.listUsablePlatforms()...)
		}
	}
	return !containsAll(available, d.result.listUsablePlatforms())
}

// checkUnloadedDrivers explains each working driver that the loader never tries to load.
func (a *analysis) checkUnloadedDrivers() {
	a.addInstalledDrivers()
	for _, d := range a.drivers {
		if len(d.registrations) == 0 || !a.isLost(d) {
			continue
		}
		registration := selectClosestRegistration(d.registrations)
		finding := a.explainSkip(d, registration)
		finding.Evidence = []string{registration.describe(), "loaded alone, it lists " + d.result.Describe()}
		if other := a.findConflict(d); other != nil {
			finding.Severity, finding.Fix, finding.Advice = diagnosis.Note, "", "Enabling it would break the other drivers."
			finding.Evidence = append(finding.Evidence, "loaded with them, the result is "+other.Describe())
		} else {
			d.isOffered = true
		}
		a.addFinding(finding)
	}
}

// findConflict loads a driver together with those that work now. It returns the result if a platform is lost, or nil.
func (a *analysis) findConflict(candidate *driver) *Result {
	var paths []string
	for _, d := range a.drivers {
		if d.isLoaded() && d.hasDevices() {
			paths = append(paths, d.path)
		}
	}
	if len(paths) == 0 {
		return nil
	}
	request := a.newDriverRequest(append(paths, candidate.path)...)
	if result := a.probe(request); !result.hasPlatforms(a.listExpectedPlatforms()) && a.Result.listUsablePlatforms() != nil {
		return result
	}
	return nil
}

// selectClosestRegistration returns the registration whose reason is the most specific.
func selectClosestRegistration(registrations []*Registration) *Registration {
	order := []SkipReason{skipDeviceOff, skipRestart, skipDisabled, skipWrongType, skipOldLoader, skipElevated, skipUnreadSource}
	return slices.MinFunc(registrations, func(a, b *Registration) int {
		return slices.Index(order, a.SkipReason) - slices.Index(order, b.SkipReason)
	})
}

func (a *analysis) explainSkip(d *driver, registration *Registration) diagnosis.Finding {
	finding := diagnosis.Finding{Cause: fmt.Sprintf("The loader skips %s: %s.", d.path, registration.Skip), Fix: a.formatRegister(d.path)}
	switch reason := registration.SkipReason; {
	case reason == skipDeviceOff:
		finding.Code, finding.Fix = diagnosis.DeviceHidden, formatEnableDevice(*registration.adapter)
	case reason == skipRestart:
		finding.Code, finding.Fix, finding.Advice = diagnosis.KernelDriver, "", "Restart Windows."
	case reason == skipDisabled:
		finding.Code, finding.Fix = diagnosis.ValueDisabled, a.formatRegister(registration.Library)
	case reason == skipWrongType && registration.Source == FromDevice:
		finding.Code, finding.Fix = diagnosis.ValueWrongType, formatSetString(registration.Location, DriverNameValue, d.path)
	case reason == skipWrongType:
		finding.Code, finding.Fix = diagnosis.ValueWrongType, a.formatRegister(registration.Library)
	case reason == skipOldLoader:
		finding.Code, finding.Advice = diagnosis.LoaderOld, "A current "+loaderName+" needs no such value."
	case registration.Source == FromVariable:
		finding.Code = diagnosis.VariableIgnored
	case registration.Source == FromInstalled:
		finding.Code, finding.Cause = diagnosis.DriverUnregistered, d.path+" is installed, and not registered."
	default:
		finding.Code = diagnosis.DriverUnregistered
	}
	return finding
}

// checkOversizedValues reports the values at which the loader stops reading the Vendors key. Such a value also hides
// any value that a fix adds, so it is a fault whenever a driver is lost.
func (a *analysis) checkOversizedValues() {
	key := a.snapshot.Vendors
	if key.Error != "" {
		a.addFallback(diagnosis.Finding{
			Code: diagnosis.DirectoryUnreadable, Cause: fmt.Sprintf("%s cannot be read: %s.", key.Path, key.Error),
			Advice: "Give the group Users read access to the key, in regedit.",
		})
	}
	var evidence []string
	var hiddenDrivers []*driver
	isDriverLost := slices.ContainsFunc(a.Findings, func(f *diagnosis.Finding) bool {
		return f.Severity == diagnosis.Fault && strings.Contains(f.Fix, "/t REG_DWORD /d 0")
	})
	for _, d := range a.drivers {
		if len(d.listActive()) > 0 && !d.isLoaded() {
			hiddenDrivers = append(hiddenDrivers, d)
			evidence = append(evidence, "the loader never reaches "+d.path)
			isDriverLost = isDriverLost || !containsAll(a.listExpectedPlatforms(), d.result.listUsablePlatforms())
		}
	}
	for _, d := range hiddenDrivers {
		if d.finding != nil && !isDriverLost && len(a.Result.listUsablePlatforms()) > 0 {
			d.finding.Severity = diagnosis.Note // While it stays hidden, it does no harm.
		}
	}
	for _, value := range key.Values {
		if !value.IsOversized {
			continue
		}
		// A value that names a working driver has its finding already, and that fix cures both effects.
		if index := slices.IndexFunc(a.Findings, func(f *diagnosis.Finding) bool {
			return f.Code == diagnosis.ValueWrongType && f.Fix == a.formatRegister(value.Name)
		}); index >= 0 {
			a.Findings[index].Evidence = slices.Concat(a.Findings[index].Evidence, []string{"its data exceeds four bytes, so the loader reads no later value"}, evidence)
			continue
		}
		a.addFinding(diagnosis.Finding{
			Code: diagnosis.ValueHidesDrivers, Severity: diagnosis.FaultIf(isDriverLost), Fix: formatDelete(key.Path, value.Name),
			Cause:    fmt.Sprintf("The loader stops reading %s at the value %s, whose data exceeds four bytes.", key.Path, formatValueName(value.Name)),
			Evidence: append([]string{fmt.Sprintf("it is a %s with the data %s", value.Type, value.Data)}, evidence...),
		})
	}
}
