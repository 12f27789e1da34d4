//go:build linux

package discovery

import (
	"cmp"
	"fmt"
	"regexp"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/vendors"
	"cltap/internal/opencl/icd"
	"cltap/internal/sys/ldso"
)

// View is the chain from one loader to its devices.
type View struct {
	Loader       *Loader                `json:"loader"`
	Shadowed     []*Loader              `json:"shadowed,omitempty"` // loaders later in the search
	Variables    []Variable             `json:"variables,omitempty"`
	Directory    string                 `json:"folder,omitempty"`
	Drivers      []*Driver              `json:"drivers"`
	Unregistered []*Driver              `json:"unseen,omitempty"` // installed, but unknown to this loader
	Result       *diagnosis.ProbeResult `json:"answer,omitempty"` // of the real loader
}

// Loader is the library that a process calls OpenCL through, and how the process finds it.
type Loader struct {
	icd.Loader
	Found ldso.Found `json:"found"`
}

// KindNames has the name of each kind of loader, for use in a sentence.
var KindNames = map[icd.Kind]string{
	icd.OCLICD: "ocl-icd", icd.Khronos: "the Khronos loader", icd.CUDA: "CUDA's loader", icd.Direct: "not an ICD loader",
}

func (l *Loader) String() string {
	return fmt.Sprintf("%s (%s), found %s", l.Path, KindNames[l.Kind], l.Found.Why())
}

// Variable is an environment variable that is set and that affects discovery.
type Variable struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	IsIgnored bool   `json:"ignored,omitempty"` // by this loader
}

// Driver is an entry that names a driver, and the result of loading it alone.
type Driver struct {
	File         string                 `json:"file,omitempty"` // the .icd file, or the variable
	Library      string                 `json:"library,omitempty"`
	SkipReason   icd.Flaw               `json:"flaw,omitempty"`
	SkipMessage  string                 `json:"skip,omitempty"`
	Path         string                 `json:"path,omitempty"`
	RealPath     string                 `json:"real_path,omitempty"` // Path without links
	Dependencies []ldso.Found           `json:"dependencies,omitempty"`
	FailedOpens  []ldso.Found           `json:"unopened,omitempty"` // passed to dlopen, and not found
	Probe        *diagnosis.ProbeResult `json:"probe,omitempty"`
}

// IsLoaded reports whether the loader passes the entry to dlopen.
func (d *Driver) IsLoaded() bool { return d.SkipMessage == "" && d.Probe != nil }

// IsWorking reports whether the loader loads the driver, and it has a platform when loaded alone.
func (d *Driver) IsWorking() bool {
	return d.IsLoaded() && d.Probe.Termination == nil && len(d.Probe.Platforms) > 0
}

// IsInVariable reports whether a variable, not an .icd file, names the library.
func (d *Driver) IsInVariable() bool { return d.File == icd.EnvFilenames || d.File == icd.EnvVendors }

var disabledExtension = regexp.MustCompile(`(?i)\.icd[._-]?(disabled?|off|bak|backup|old|orig|save|~|\.dpkg-\w+|rpm\w+|swp)$`)

// IsDisabled reports whether the .icd file has been renamed on purpose.
func (d *Driver) IsDisabled() bool {
	return d.SkipReason == icd.Ending && disabledExtension.MatchString(d.File)
}

// GetTarget returns the argument of dlopen that loads the driver from any process.
func (d *Driver) GetTarget() string { return cmp.Or(d.Path, d.Library) }

// GetFamily returns what is known of the driver's vendor.
func (d *Driver) GetFamily() *vendors.Family { return vendors.FindFamily(d.Library, d.RealPath) }

// ListFiles returns the paths of the driver and of its dependencies.
func (d *Driver) ListFiles() []string {
	paths := append([]string{d.Path}, Map(d.Dependencies, func(found ldso.Found) string { return found.Path })...)
	return Filter(paths, func(path string) bool { return path != "" })
}

// String names the library and its entry.
func (d *Driver) String() string {
	if d.File == "" {
		return d.Library
	}
	return d.Library + " (from " + d.File + ")"
}

// ListWorkingDrivers returns the drivers for which IsWorking is true.
func (v *View) ListWorkingDrivers() []*Driver { return Filter(v.Drivers, (*Driver).IsWorking) }

// CombineResults returns what drivers should list together, from what each listed alone.
func CombineResults(drivers []*Driver) (combined diagnosis.ProbeResult) {
	for _, driver := range drivers {
		combined.Platforms = append(combined.Platforms, driver.Probe.Platforms...)
	}
	return combined
}

// FindLostPlatforms returns the platforms of expected that actual lacks, or has with fewer devices.
func FindLostPlatforms(expected, actual diagnosis.ProbeResult) (lost diagnosis.ProbeResult) {
	if expected.Termination != nil {
		return lost
	}
	isMatched := map[int]bool{}
expectedPlatforms:
	for _, platform := range expected.Platforms {
		for index, other := range actual.Platforms {
			if actual.Termination == nil && !isMatched[index] && other.Name == platform.Name && len(other.Devices) >= len(platform.Devices) {
				isMatched[index] = true
				continue expectedPlatforms
			}
		}
		lost.Platforms = append(lost.Platforms, platform)
	}
	return lost
}

// IsIncomplete reports whether actual terminated abnormally, or has fewer platforms or devices than expected.
func IsIncomplete(expected, actual diagnosis.ProbeResult) bool {
	return actual.Termination != nil || len(actual.Platforms) < len(expected.Platforms) ||
		len(actual.ListDevices()) < len(expected.ListDevices())
}
