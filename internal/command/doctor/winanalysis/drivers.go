package winanalysis

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/opencl/icd"
	"cltap/internal/sys/pefile"
)

// driver is a DLL with all the registrations that name it.
type driver struct {
	path          string
	registrations []*Registration
	image         *pefile.Image
	imageError    error
	result        *Result            // of loading it alone; nil if it is missing or of another architecture
	finding       *diagnosis.Finding // on why it gives no device
	isOffered     bool               // a finding's fix makes the loader load it
}

// listActive returns the registrations that the loader follows, or will once an oversized value is fixed.
func (d *driver) listActive() []*Registration {
	return slices.DeleteFunc(slices.Clone(d.registrations), func(r *Registration) bool {
		return r.SkipReason != "" && r.SkipReason != skipHidden
	})
}

func (d *driver) isLoaded() bool {
	return slices.ContainsFunc(d.registrations, func(r *Registration) bool { return r.SkipReason == "" })
}

func (d *driver) hasDevices() bool { return d.result != nil && d.result.HasDevices() }

func (d *driver) listLoadNames() (names []string) {
	for _, registration := range d.registrations {
		names = append(names, registration.getLoadName())
	}
	return names
}

// resolveName returns the file that LoadLibrary takes for a name, or else the name.
func (a *analysis) resolveName(name string) string {
	if name != "" && getDirectory(name) == "" {
		paths, foreignPaths := a.findFiles(name, a.programDirectory)
		if paths = append(paths, foreignPaths...); len(paths) > 0 {
			return paths[0]
		}
	}
	return name
}

func (a *analysis) newDriverRequest(paths ...string) Request {
	return Request{Drivers: paths, Rules: icd.Loader{Kind: icd.Khronos, ICD2: a.rules.HasICD2, ChecksUnloadable: a.rules.ChecksUnloadable}}
}

func (a *analysis) inspectDriver(d *driver) {
	var problem string
	switch d.image, d.imageError = a.host.ReadImage(d.path); {
	case errors.Is(d.imageError, fs.ErrNotExist):
		problem = "the file does not exist"
	case d.image != nil && d.image.Architecture != pefile.X64:
		problem = "it is for " + d.image.Architecture
	default:
		d.result = a.probe(a.newDriverRequest(d.path))
	}
	for _, registration := range d.registrations {
		registration.Path, registration.Problem, registration.Probe = d.path, problem, d.result
	}
}

// inspectLayer recognizes a missing file and cltap's own DLL. The loader ignores a layer that it cannot load.
func (a *analysis) inspectLayer(layer *Registration) {
	layer.Path = a.resolveName(layer.getLoadName())
	if _, err := a.host.ReadImage(layer.Path); errors.Is(err, fs.ErrNotExist) {
		layer.Problem = "the file does not exist"
	} else if result := a.probe(Request{Layer: layer.Path}); result.IsSelf || result.Error != nil {
		layer.Probe = result
	}
}

// findDriver returns the driver at path, which is new and not yet inspected if isNew is true.
func (a *analysis) findDriver(path string) (d *driver, isNew bool) {
	if index := slices.IndexFunc(a.drivers, func(d *driver) bool { return isSamePath(d.path, path) }); index >= 0 {
		return a.drivers[index], false
	}
	a.drivers = append(a.drivers, &driver{path: path})
	return a.drivers[len(a.drivers)-1], true
}

func (a *analysis) probeDrivers() {
	for _, registration := range a.Drivers {
		a.checkRequested(registration)
		d, _ := a.findDriver(a.resolveName(registration.getLoadName()))
		d.registrations = append(d.registrations, registration)
	}
	runConcurrently(a.drivers, a.inspectDriver)
	runConcurrently(a.Layers, a.inspectLayer)
}

// checkRequested applies two rules that the strings in a loader do not reveal, from what the loader tried to load.
func (a *analysis) checkRequested(registration *Registration) {
	if a.effective == nil || registration.Source != FromDevice {
		return
	}
	result := a.effective.result
	if result.Termination != nil || containsPath(result.Requested, registration.getLoadName()) {
		return
	}
	if registration.adapter.Problem == ProblemDisabled {
		registration.skip(skipDeviceOff, "the adapter is disabled")
	} else if registration.value.Type == TypeMultiString {
		registration.skip(skipOldLoader, "its type is REG_MULTI_SZ, and this loader did not try to load it")
	}
}

// listExpectedPlatforms returns the platforms with devices that the loader lists if it follows its rules.
func (a *analysis) listExpectedPlatforms() (names []string) {
	for _, d := range a.drivers {
		if d.isLoaded() {
			names = append(names, d.result.listUsablePlatforms()...)
		}
	}
	return names
}

// checkLoadedDrivers explains each DLL that the loader tries to load, and that gives it no device.
func (a *analysis) checkLoadedDrivers() {
	for _, d := range slices.Clone(a.drivers) {
		active := d.listActive()
		if len(active) == 0 || d.hasDevices() || d.result != nil && d.result.IsSelf {
			continue
		}
		var finding diagnosis.Finding
		switch {
		case errors.Is(d.imageError, fs.ErrNotExist):
			finding = a.explainMissingFile(d)
		case d.result == nil:
			finding = a.explainArchitecture(d)
		case d.result.Termination != nil:
			finding = a.explainTermination(d)
		case d.result.Error == nil || d.result.Error.Rule == string(icd.RulePlatforms):
			a.explainNoDevice(d)
			continue
		case d.result.Error.Rule == string(icd.RuleOpen):
			finding = a.explainLoadFailure(d)
		default:
			finding = diagnosis.Finding{Code: diagnosis.NotAnICD, Cause: fmt.Sprintf("%s is not an OpenCL driver: %v.", d.path, d.result.Error)}
			a.offerReplacement(&finding, d, nil)
		}
		for _, registration := range active {
			finding.Evidence = append(finding.Evidence, registration.describe())
		}
		d.finding = a.addFinding(finding)
	}
}

// findWorkingCopy returns a loaded driver of the same product that has devices, or nil.
func (a *analysis) findWorkingCopy(path string) *driver {
	for _, d := range a.drivers {
		if d.hasDevices() && (len(d.listActive()) > 0 || d.isOffered) && isSameProduct(d.path, path) {
			return d
		}
	}
	return nil
}

// offerReplacement completes the finding on an unusable DLL. The fix registers the first of candidates, or else an
// installed copy, that has devices. Without one it removes the registrations.
func (a *analysis) offerReplacement(finding *diagnosis.Finding, d *driver, candidates []string) {
	finding.Fix = a.formatReplace(d.listActive(), "")
	if other := a.findWorkingCopy(strings.Trim(d.path, `" `)); other != nil {
		finding.Severity = diagnosis.Note
		finding.Evidence = append(finding.Evidence, "the loader gets this driver from "+other.path)
		return
	}
	names := []string{getBaseName(d.path)}
	known := findKnownDriver(d.path)
	if known != nil {
		names = known.fileNames
	}
	for _, path := range slices.Concat(candidates, a.host.FindInstalled(names)) {
		replacement, isNew := a.findDriver(path)
		if isNew {
			a.inspectDriver(replacement)
		}
		if replacement.hasDevices() {
			replacement.isOffered = true
			finding.Fix = a.formatReplace(d.listActive(), path)
			finding.Evidence = append(finding.Evidence, fmt.Sprintf("%s, loaded alone, lists %s", path, replacement.result.Describe()))
			return
		}
	}
	finding.Advice = "Reinstall the driver to get its platform back."
	isHardwareAbsent := known != nil && known.pciVendor != "" && !slices.ContainsFunc(a.snapshot.Adapters, known.isForAdapter)
	if isHardwareAbsent && len(a.listExpectedPlatforms()) > 0 {
		finding.Severity, finding.Advice = diagnosis.Note, "No display adapter needs "+known.name+"."
	}
}

var variableReference = regexp.MustCompile(`%[^%\\]+%`)

// expandName removes quotation marks and outer spaces, and expands the variables that are set.
func (a *analysis) expandName(name string) string {
	return variableReference.ReplaceAllStringFunc(strings.Trim(name, `" `), func(reference string) string {
		if value, isSet := a.snapshot.Variables[strings.ToUpper(strings.Trim(reference, "%"))]; isSet {
			return value
		}
		return reference
	})
}

func (a *analysis) explainMissingFile(d *driver) diagnosis.Finding {
	finding := diagnosis.Finding{Code: diagnosis.LibraryNotFound, Cause: d.path + " is registered, and does not exist."}
	var candidates []string
	switch library := d.listActive()[0].Library; {
	case !isSamePath(library, d.path):
		finding.Cause = fmt.Sprintf("The loader reads %s as %s, since the ANSI code page lacks some of its letters.", library, d.path)
		if shortPath := a.host.GetShortPath(library); shortPath != "" && shortPath != library {
			candidates = append(candidates, shortPath)
		}
	case a.expandName(library) != library:
		finding.Cause = library + " does not exist: the loader removes no quotation mark or space, and expands no variable."
		candidates = append(candidates, a.expandName(library))
	case strings.Contains(strings.ToLower(library), `\driverstore\filerepository\`):
		finding.Cause = library + " is a stale path: the driver store no longer has that file."
	}
	a.offerReplacement(&finding, d, candidates)
	return finding
}

func (a *analysis) explainArchitecture(d *driver) diagnosis.Finding {
	finding := diagnosis.Finding{
		Code:  diagnosis.WrongArchitecture,
		Cause: fmt.Sprintf("%s is for %s, and is registered for x86-64 programs.", d.path, d.image.Architecture),
	}
	var candidates []string
	if stem, hasExtension := strings.CutSuffix(strings.ToLower(getBaseName(d.path)), ".dll"); hasExtension {
		name := strings.TrimSuffix(stem, "32") + "64.dll"
		candidates = append(a.host.FindNearby(getDirectory(d.path), name), a.host.FindNearby(getDirectory(d.path), stem+".dll")...)
	}
	a.offerReplacement(&finding, d, candidates)
	return finding
}

func (a *analysis) explainTermination(d *driver) diagnosis.Finding {
	termination := d.result.Termination
	finding := diagnosis.Finding{
		Code: termination.GetCode(), Cause: fmt.Sprintf("A process that loaded %s alone %s.", d.path, termination),
	}
	if d.result.Output != "" {
		finding.Evidence = append(finding.Evidence, "it printed: "+d.result.Output)
	}
	if d.isLoaded() && a.effective != nil && a.effective.result.Termination == nil {
		finding.Severity = diagnosis.Note
		finding.Evidence = append(finding.Evidence, "under the loader it does not: that lists "+a.effective.result.Describe())
	} else {
		a.offerDisabling(&finding, d)
	}
	return finding
}

// offerDisabling sets the fix that keeps the loader from loading a driver. A package's driver has none.
func (a *analysis) offerDisabling(finding *diagnosis.Finding, d *driver) {
	finding.Fix, finding.Advice = a.formatDisable(d.listActive()), "Update or uninstall the driver."
	if finding.Fix != "" {
		finding.Advice += " The fix only disables it."
	}
}

// explainNoDevice adds a note, unless the state of an adapter is the cause, which checkAdapters reports.
func (a *analysis) explainNoDevice(d *driver) {
	if slices.ContainsFunc(a.snapshot.Adapters, func(adapter Device) bool { return adapter.Problem != 0 && d.isForAdapter(adapter) }) {
		return
	}
	a.addFallback(diagnosis.Finding{Code: diagnosis.NoDevice, Cause: d.path + " loads, and has no device."})
}

func (d *driver) isForAdapter(adapter Device) bool {
	return findKnownDriver(d.path).isForAdapter(adapter) ||
		slices.ContainsFunc(d.registrations, func(r *Registration) bool { return r.adapter != nil && r.adapter.ID == adapter.ID })
}
