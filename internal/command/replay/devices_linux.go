package replay

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"cltap/internal/command/capture/manifest"
	"cltap/internal/config"
	"cltap/internal/opencl/icd"
)

// simulatorPatterns has the paths at which packages install Oclgrind's driver. They do not register it.
var simulatorPatterns = []string{
	"/usr/lib*/oclgrind/liboclgrind-rt-icd.so", "/usr/lib*/liboclgrind-rt-icd.so", "/usr/local/lib*/liboclgrind-rt-icd.so",
}

// listLibraries returns the drivers that a loader finds with these values of OCL_ICD_VENDORS and OCL_ICD_FILENAMES.
func listLibraries(vendors, filenames string) []string {
	libraries := strings.FieldsFunc(filenames, func(r rune) bool { return r == os.PathListSeparator })
	variables := map[string]string{icd.EnvVendors: vendors}
	loader := icd.Loader{Kind: icd.OCLICD, DefaultDir: icd.SystemDir}
	entries := loader.Entries(func(name string) string { return variables[name] })
	slices.SortFunc(entries, func(a, b icd.Entry) int { return cmp.Compare(a.File, b.File) })
	for _, entry := range entries {
		if entry.Skip == "" {
			libraries = append(libraries, entry.Library)
		}
	}
	return libraries
}

// deviceFinder loads each driver in a worker of its own, so that a broken one does not affect the others.
type deviceFinder struct {
	environment []string
	timeout     time.Duration

	loadedLibraries []string
	devices         []Device
	failures        []string
	hasOwnLibrary   bool
}

func (f *deviceFinder) addLibraries(libraries []string) {
	var added []string
	for _, library := range libraries {
		if !slices.Contains(f.loadedLibraries, library) {
			f.loadedLibraries, added = append(f.loadedLibraries, library), append(added, library)
		}
	}
	outcomes, startErrors := make([]*workerOutcome, len(added)), make([]error, len(added))
	var group sync.WaitGroup
	for index, library := range added {
		group.Go(func() {
			outcomes[index], startErrors[index] = runWorker(&request{Library: library}, f.environment, f.timeout)
		})
	}
	group.Wait()
	for index, outcome := range outcomes {
		switch {
		case outcome == nil:
			f.failures = append(f.failures, added[index]+": "+startErrors[index].Error())
		case outcome.IsSelf:
			f.hasOwnLibrary = true
		case len(outcome.Devices) == 0:
			f.failures = append(f.failures, added[index]+": "+cmp.Or(outcome.Error, "it has no device"))
		default:
			f.devices = append(f.devices, outcome.Devices...)
		}
	}
}

func (f *deviceFinder) addRegisteredLibraries() {
	f.addLibraries(listLibraries(cmp.Or(os.Getenv(icd.EnvVendors), os.Getenv(icd.EnvVendorPath)), os.Getenv(icd.EnvFilenames)))
	// Where layer.icd is the only ICD, it stands for other drivers.
	if f.hasOwnLibrary && len(f.loadedLibraries) == 1 {
		f.addLibraries(listLibraries(os.Getenv(config.EnvVendors), os.Getenv(config.EnvFilenames)))
	}
}

func (f *deviceFinder) addSimulator() {
	for _, pattern := range simulatorPatterns {
		if paths, _ := filepath.Glob(pattern); !slices.ContainsFunc(f.devices, Device.isSimulator) {
			f.addLibraries(paths)
		}
	}
}

func isDriverPath(selector string) bool {
	_, err := os.Stat(selector)
	return err == nil && strings.Contains(selector, "/") || strings.HasSuffix(selector, ".icd") || strings.Contains(selector, ".so")
}

func matchesDevice(device Device, selector string) bool {
	description := device.String() + " " + filepath.Base(device.Library)
	return strings.Contains(strings.ToLower(description), strings.ToLower(selector))
}

// selectDevice takes the value of --device. For "" it prefers the captured device, then its platform, and then a GPU.
func (f *deviceFinder) selectDevice(selector string, captured manifest.Device) (Device, error) {
	if isDriverPath(selector) {
		f.addLibraries(listLibraries(selector, ""))
		return f.selectClosest(f.devices, captured, "the driver "+selector+" has no device")
	}
	f.addRegisteredLibraries()
	if selector == "" {
		if strings.EqualFold(captured.Platform, simulatorName) {
			f.addSimulator()
		}
		return f.selectClosest(f.devices, captured, "no OpenCL device was found; see cltap doctor")
	}
	findMatches := func() []Device {
		if number, err := strconv.Atoi(selector); err == nil && number >= 0 && number < len(f.devices) {
			return f.devices[number : number+1]
		} else if err == nil && len(selector) < 3 { // A longer number can be a model's.
			return nil
		}
		return slices.DeleteFunc(slices.Clone(f.devices), func(d Device) bool { return !matchesDevice(d, selector) })
	}
	if len(findMatches()) == 0 {
		f.addSimulator()
	}
	return f.selectClosest(findMatches(), captured, fmt.Sprintf("no device matches --device %q", selector))
}

func (f *deviceFinder) selectClosest(candidates []Device, captured manifest.Device, failure string) (Device, error) {
	for _, isSuitable := range []func(Device) bool{
		func(d Device) bool { return isCapturedDevice(d, captured) && d.DriverVersion == captured.DriverVersion },
		func(d Device) bool { return isCapturedDevice(d, captured) },
		func(d Device) bool { return d.Platform == captured.Platform },
		func(d Device) bool { return d.IsGPU },
		func(d Device) bool { return !d.isSimulator() },
		func(Device) bool { return true },
	} {
		if index := slices.IndexFunc(candidates, isSuitable); index >= 0 {
			return candidates[index], nil
		}
	}
	var details strings.Builder
	for index, device := range f.devices {
		fmt.Fprintf(&details, "\n  %d: %s", index, device)
	}
	for _, cause := range f.failures {
		fmt.Fprintf(&details, "\n  %s", cause)
	}
	return Device{}, fmt.Errorf("%s%s", failure, details.String())
}

// createWorkerEnvironment enables rusticl's software device if it is the requested one, since rusticl hides it.
func createWorkerEnvironment(selector string, captured manifest.Device) []string {
	environment := append(config.ReplaceForeignHome(os.Environ()), config.EnvDisable+"=1")
	requested := strings.ToLower(cmp.Or(selector, captured.Name))
	if os.Getenv("RUSTICL_ENABLE") == "" && (strings.Contains(requested, "llvmpipe") || strings.Contains(requested, "rusticl")) {
		environment = append(environment, "RUSTICL_ENABLE=llvmpipe")
	}
	return environment
}
