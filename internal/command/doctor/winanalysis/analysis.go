package winanalysis

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/sys/pefile"
)

// View is the chain from a loader to its devices, for one program or for the system.
type View struct {
	Executable string          `json:"executable,omitempty"`
	Loader     *Loader         `json:"loader"`
	Shadowed   []*Loader       `json:"shadowed,omitempty"` // later in the search order
	Drivers    []*Registration `json:"drivers"`
	Layers     []*Registration `json:"layers,omitempty"`
	Unseen     []*Registration `json:"unseen,omitempty"` // installed, and not registered
	Result     *Result         `json:"answer,omitempty"` // of Loader

	Findings []*diagnosis.Finding `json:"-"`
}

// Target selects the process whose discovery is analyzed. The zero value is a program with no DLLs of its own.
type Target struct {
	Executable string
	Loader     string // the loader that the process is known to have used, or ""
}

type analysis struct {
	*View
	snapshot *Snapshot
	host     Host

	programDirectory string
	// effective is the loader that the program has once the finding on its loader is fixed, or nil.
	effective *Loader
	rules     Rules
	drivers   []*driver
	// fallbacks are notes that become faults if no device works and no fault says why.
	fallbacks []*diagnosis.Finding
}

// Analyze diagnoses the discovery of target.
func Analyze(snapshot *Snapshot, host Host, target Target) *View {
	a := &analysis{
		View: &View{Executable: target.Executable, Drivers: []*Registration{}}, snapshot: snapshot, host: host,
		programDirectory: getDirectory(target.Executable),
	}
	a.selectLoader(target.Loader)
	a.listRegistrations()
	a.probeDrivers()
	a.checkVendorLibrary()
	a.checkLoadedDrivers()
	a.checkUnloadedDrivers()
	a.checkOversizedValues()
	a.compareWithLoader()
	a.checkVariables()
	a.checkAdapters()
	a.explainMissingDevices()
	a.mergeVariableFixes()
	return a.View
}

func (a *analysis) addFinding(finding diagnosis.Finding) *diagnosis.Finding {
	if finding.Severity == "" {
		finding.Severity = diagnosis.Fault
	}
	if strings.HasPrefix(finding.Fix, "reg ") || strings.HasPrefix(finding.Fix, "copy ") {
		finding.Advice = strings.TrimSpace(adminAdvice + " " + finding.Advice)
	}
	a.Findings = append(a.Findings, &finding)
	return &finding
}

func (a *analysis) addFallback(finding diagnosis.Finding) {
	finding.Severity = diagnosis.Note
	a.fallbacks = append(a.fallbacks, a.addFinding(finding))
}

// HasFault reports whether any finding is a fault.
func (v *View) HasFault() bool {
	return slices.ContainsFunc(v.Findings, func(f *diagnosis.Finding) bool { return f.Severity == diagnosis.Fault })
}

func (a *analysis) probe(request Request) *Result {
	request.ProgramDirectory = a.programDirectory
	return new(a.host.Probe(request))
}

// findFiles returns each file that Windows can take for a DLL's name, in the search order. The search passes over
// a file of another architecture.
func (a *analysis) findFiles(name, firstDirectory string) (paths, foreignPaths []string) {
	for _, directory := range a.snapshot.listSearchDirectories(firstDirectory) {
		path := joinPath(directory, name)
		switch image, err := a.host.ReadImage(path); {
		case errors.Is(err, fs.ErrNotExist):
		case err == nil && image.Architecture != pefile.X64:
			foreignPaths = append(foreignPaths, path)
		default:
			paths = append(paths, path)
		}
	}
	return paths, foreignPaths
}

func runConcurrently[T any](items []T, work func(T)) {
	var group sync.WaitGroup
	for _, item := range items {
		group.Go(func() { work(item) })
	}
	group.Wait()
}

// listUsablePlatforms returns the names of the platforms that have a device.
func (r *Result) listUsablePlatforms() (names []string) {
	if r == nil || r.Termination != nil {
		return nil
	}
	for _, platform := range r.Platforms {
		if slices.ContainsFunc(platform.Devices, func(device diagnosis.Device) bool { return device.Available }) {
			names = append(names, platform.Name)
		}
	}
	return names
}

// hasPlatforms reports whether the probe ended normally and listed each of the names with a device.
func (r *Result) hasPlatforms(names []string) bool {
	return r.Termination == nil && r.Error == nil && containsAll(r.listUsablePlatforms(), names)
}

func containsAll(list, items []string) bool {
	return !slices.ContainsFunc(items, func(item string) bool { return !slices.Contains(list, item) })
}

func containsPath(list []string, path string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return isSamePath(item, path) })
}
