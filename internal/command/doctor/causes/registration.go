//go:build linux

package causes

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/discovery"
	"cltap/internal/command/doctor/fix"
	"cltap/internal/command/doctor/vendors"
	"cltap/internal/opencl/icd"
	"cltap/internal/sys/ldso"
	"cltap/internal/text"
)

// isKnownLibrary reports whether an entry or an earlier finding leads to a library.
func (a *Analysis) isKnownLibrary(path string) bool {
	return slices.ContainsFunc(slices.Concat(a.Drivers, a.Unregistered), func(d *discovery.Driver) bool { return discovery.IsSameFile(d.Path, path) })
}

func (a *Analysis) hasDriverOf(family *vendors.Family) bool {
	return slices.ContainsFunc(slices.Concat(a.Drivers, a.Unregistered), func(d *discovery.Driver) bool { return d.GetFamily() == family })
}

// addUnregistered records drivers, and returns those that were not known.
func (a *Analysis) addUnregistered(drivers []*discovery.Driver) []*discovery.Driver {
	return discovery.Filter(drivers, func(d *discovery.Driver) bool {
		isNew := !a.isKnownLibrary(d.Path)
		if isNew {
			a.Unregistered = append(a.Unregistered, d)
		}
		return isNew
	})
}

// hasUnreadEntries reports whether a fault hides entries, any of which may register a driver.
func (a *Analysis) hasUnreadEntries() bool {
	return a.hasFault(diagnosis.DirectoryUnreadable) || a.Listing.Variable != "" && a.hasFault(diagnosis.VariableMisused) && !a.hasUsableDevice() ||
		slices.ContainsFunc(a.Drivers, func(d *discovery.Driver) bool { return d.SkipReason == icd.Unreadable })
}

// checkUnregistered looks for installed drivers that the loader is not told of.
func (a *Analysis) checkUnregistered() {
	ignored := a.addUnregistered(a.listIgnoredDrivers())
	if a.Listing.Variable != "" {
		a.reportHiddenDrivers(a.addUnregistered(a.ListDriversIn(a.Rules.DefaultDir)))
	}
	if a.SystemLoader != nil {
		a.addUnregistered(a.ListDriversIn(a.SystemLoader.DefaultDir)) // checkShadowing covers these
	}
	var installed []*discovery.Driver
	if !a.hasUnreadEntries() {
		installed = a.addUnregistered(a.findInstalledDrivers())
	}
	a.ProbeDrivers(slices.Concat(ignored, installed))
	for _, d := range ignored {
		a.reportIgnoredVariable(d)
	}
	for _, d := range a.reportUnreadDirectory(installed) {
		a.reportUnregistered(d)
	}
}

func (a *Analysis) reportHiddenDrivers(hidden []*discovery.Driver) {
	if len(hidden) == 0 || len(a.Drivers) == 0 || a.hasFault(diagnosis.VariableMisused) {
		return
	}
	name := a.Listing.Variable
	files := discovery.Map(hidden, func(d *discovery.Driver) string { return filepath.Base(d.File) })
	f := a.addNote(diagnosis.DriversHidden, "%s keeps the loader from %s, which has %s.", name, a.Rules.DefaultDir, strings.Join(files, ", "))
	a.offer(f.addEvidence(a.Env.FormatAssignment(name)), a.setVariables(name+"="))
}

// listCandidateDirectories returns the directories in which packages of all kinds put .icd files.
func (a *Analysis) listCandidateDirectories() []string {
	directories := []string{a.GetSystemDirectory()}
	for _, pattern := range []string{"etc/OpenCL", "etc/[Oo]pen[Cc][Ll]/[Vv]endor*", "usr/etc/OpenCL/vendors", "usr/local/etc/OpenCL/vendors",
		"usr/share/OpenCL/vendors", "opt/*/etc/OpenCL/vendors", "run/opengl-driver/etc/OpenCL/vendors"} {
		directories = append(directories, ldso.Glob(a.Root, pattern)...)
	}
	prefixes := []string{a.Env["CONDA_PREFIX"], a.Env["VIRTUAL_ENV"]}
	if a.Loader != nil && !a.Loader.Found.System() {
		// A wheel's loader is in site-packages/NAME.libs or site-packages/NAME/.libs.
		parent := filepath.Dir(filepath.Dir(a.Loader.Path))
		prefixes = append(prefixes, parent)
		if filepath.Base(filepath.Dir(parent)) == "site-packages" {
			prefixes = append(prefixes, filepath.Dir(parent))
		}
	}
	for _, prefix := range discovery.Filter(prefixes, func(prefix string) bool { return len(prefix) > 1 }) {
		for _, pattern := range []string{"etc/OpenCL/vendors", "*", "*/*lib*", "*/*/*/vendors", "lib*/python*/site-packages/*", "lib*/python*/site-packages/*/*lib*"} {
			directories = append(directories, discovery.Map(ldso.Glob(prefix, pattern+"/*.icd"), filepath.Dir)...)
		}
	}
	return slices.Compact(directories)
}

// findInstalledDrivers returns the .icd files in directories that the loader does not read, and the libraries of known drivers.
func (a *Analysis) findInstalledDrivers() (drivers []*discovery.Driver) {
	isUnexplained := !a.hasUsableDevice() && !a.hasFault()
	if isUnexplained || a.listUnservedGPUs(nil) != nil {
		for _, directory := range a.listCandidateDirectories() {
			for _, d := range a.ListDriversIn(directory) {
				if beside := filepath.Join(directory, filepath.Base(d.Library)); d.Path == "" && discovery.HasFile(beside) {
					d = a.NewDriver(icd.Entry{File: d.File, Library: beside})
				}
				if d.Path != "" && !d.IsDisabled() {
					drivers = append(drivers, d)
				}
			}
		}
	}
	for _, family := range vendors.Families {
		isFound := a.hasDriverOf(family) || slices.ContainsFunc(drivers, func(d *discovery.Driver) bool { return d.GetFamily() == family })
		if !isFound && (isUnexplained || family.KernelModule != "" || a.listUnservedGPUs(family) != nil) {
			if nearby := a.Search.Nearby(family.Pattern); len(nearby) > 0 {
				drivers = append(drivers, a.NewDriver(icd.Entry{Library: a.getStableName(nearby[0])}))
			}
		}
	}
	if isUnexplained {
		for _, path := range a.Search.Nearby("lib*[Oo]pen[Cc][Ll]*.so*") {
			if !discovery.HasLoaderName(path) && ldso.Exports(path, "clIcdGetPlatformIDsKHR") {
				drivers = append(drivers, a.NewDriver(icd.Entry{Library: path}))
			}
		}
	}
	return drivers
}

// reportUnreadDirectory reports one fault for the drivers that are registered in a directory which
// the loader does not read, if a variable makes it read them. It returns the other drivers.
func (a *Analysis) reportUnreadDirectory(drivers []*discovery.Driver) []*discovery.Driver {
	index := slices.IndexFunc(drivers, func(d *discovery.Driver) bool { return d.File != "" && d.Probe.HasDevices() })
	if index < 0 || a.Result.HasDevices() {
		return drivers
	}
	directory := filepath.Dir(drivers[index].File)
	r := a.selectDirectory(directory)
	if !a.isEffective(r) {
		return drivers
	}
	registered := discovery.Filter(drivers, func(d *discovery.Driver) bool { return filepath.Dir(d.File) == directory })
	files := discovery.Map(registered, func(d *discovery.Driver) string { return d.File })
	f := a.addFault(diagnosis.DriverUnregistered, "The loader reads %s, so it does not see %s.", a.getDirectoryName(), strings.Join(files, ", "))
	f.addEvidence(a.describeLoader(), a.getDirectoryName()+" "+a.describeDirectory())
	for _, d := range registered {
		f.addEvidence(a.describeUnregistered(d)...)
	}
	f.Fix, f.Tried = r.commands, diagnosis.TrialWorks
	// A driver without an .icd file is not what the program missed.
	return discovery.Filter(subtractDrivers(drivers, registered), func(d *discovery.Driver) bool { return a.listUnservedGPUs(d.GetFamily()) != nil })
}

// describeUnregistered returns evidence on what a driver that the loader does not know can do.
func (a *Analysis) describeUnregistered(d *discovery.Driver) []string {
	evidence := describeGPUs(a.listUnservedGPUs(d.GetFamily()))
	if d.Probe.Error != nil {
		return append(evidence, "loaded alone: "+d.Probe.Error.Reason)
	}
	evidence = append(evidence, fmt.Sprintf("loaded alone, %s lists %s", d.Path, d.Probe.Describe()))
	for _, device := range d.Probe.ListDevices() {
		evidence = append(evidence, fmt.Sprintf("it has the %s %s", device.Type, device.Name))
	}
	return evidence
}

func (a *Analysis) reportUnregistered(d *discovery.Driver) {
	family, devices := d.GetFamily(), d.Probe.ListDevices()
	gpus, isGPUVendors := a.listUnservedGPUs(family), family.KernelModule != ""
	loads := d.Probe.Termination == nil && (d.Probe.Error == nil || hasBrokenRule(d.Probe, icd.RulePlatforms))
	if d.Probe.IsSelf || devices == nil && gpus == nil && (!isGPUVendors || !loads) {
		return
	}
	firstIndex := len(a.findings)
	f := a.addFault(diagnosis.DriverUnregistered, "%s is installed, but nothing registers it.", d.Library)
	f.Severity = diagnosis.FaultIf(gpus != nil && isGPUVendors || devices != nil && (!a.hasUsableDevice() || isGPUVendors || hasAccelerator(devices)))
	f.isFallback = true
	f.addEvidence(a.describeUnregistered(d)...).addEvidence("no .icd file in " + cmp.Or(a.Directory, a.Rules.DefaultDir) + " names it")
	if gpus != nil && loads {
		f.Cause = fmt.Sprintf("There is an %s GPU and its driver %s loads, but nothing registers it.", gpus[0].Vendor, d.Library)
	}
	if d.File != "" {
		f.addEvidence(d.File + " registers it, but this loader does not read that directory")
	}
	a.offer(f, a.registerLibraries(d.Library))
	if devices == nil && gpus != nil {
		if loads {
			a.reportNoDevices(d)
		} else if missing := discovery.Filter(d.Dependencies, func(found ldso.Found) bool { return found.Path == "" }); missing != nil && d.Probe.Error != nil {
			a.reportMissingDependencies(d, missing, d.Probe.Error.Reason)
		}
	}
	for _, f := range a.findings[firstIndex:] {
		f.driver = d
	}
}

func (a *Analysis) describeDirectory() string {
	switch {
	case errors.Is(a.Listing.DirError, os.ErrNotExist):
		return "does not exist"
	case a.Listing.DirError != nil:
		return "cannot be listed: " + a.Listing.DirError.Error()
	case len(a.Drivers) == 0:
		return "has no .icd file"
	}
	return "registers no driver with a device"
}

// checkEmptyDirectory reports a loader that has nothing to load.
func (a *Analysis) checkEmptyDirectory() {
	hasEntry := slices.ContainsFunc(a.Drivers, func(d *discovery.Driver) bool {
		if d.Probe == nil {
			return d.Path != "" || !d.IsDisabled()
		}
		return !d.Probe.IsSelf
	})
	if hasEntry || a.Result.HasDevices() || a.hasFault(diagnosis.LoaderShadowed, diagnosis.VariableMisused, diagnosis.VariableIgnored,
		diagnosis.DirectoryUnreadable, diagnosis.DriverUnregistered) {
		return
	}
	f := a.addFault(diagnosis.NothingRegistered, "No driver is registered: %s %s.",
		cmp.Or(a.Directory, a.Env.FormatAssignment(icd.EnvVendors)), a.describeDirectory())
	f.addEvidence(a.describeLoader()).addEvidence(describeGPUs(a.Machine.GPUs)...)
	name := a.Listing.Variable
	if name != "" {
		f.addEvidence(a.Env.FormatAssignment(name) + " selects that directory")
	}
	prefix := strings.TrimSuffix(a.Directory, icd.SystemDir)
	switch {
	case name != "" && len(a.ListDriversIn(a.Rules.DefaultDir)) > 0:
		a.offer(f.addEvidence(a.Rules.DefaultDir+" has drivers"), a.setVariables(name+"="))
	case discovery.IsDirectory(prefix + "/conda-meta"):
		f.Fix = "conda install -p " + text.QuotePath(prefix) + " -c conda-forge pocl"
	default:
		if a.offerDriverPackages(f); len(a.Machine.GPUs) == 0 {
			f.addEvidence("no GPU was found; PoCL runs OpenCL on the CPU")
		}
		if name != "" {
			f.Fix = fix.Join(f.Fix, fix.SetVariable(name, ""))
		}
	}
}
