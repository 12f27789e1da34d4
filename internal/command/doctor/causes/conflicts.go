//go:build linux

package causes

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"cltap/internal/command/doctor/bisect"
	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/discovery"
	"cltap/internal/command/doctor/vendors"
	"cltap/internal/opencl/icd"
	"cltap/internal/sys/ldso"
	"cltap/internal/text"
)

// selectDrivers returns the change that leaves the loader only the given entries.
func (a *Analysis) selectDrivers(drivers []*discovery.Driver) discovery.Change {
	return discovery.Change{Removed: subtractDrivers(a.Drivers, drivers), Added: []string{}}
}

func subtractDrivers(drivers, removed []*discovery.Driver) []*discovery.Driver {
	return discovery.Filter(drivers, func(d *discovery.Driver) bool { return !slices.Contains(removed, d) })
}

// queryDrivers loads only the given drivers, through the real loader if it can be redirected.
func (a *Analysis) queryDrivers(drivers []*discovery.Driver) diagnosis.ProbeResult {
	if change := a.selectDrivers(drivers); a.CanQuery(change) {
		return a.Query(change)
	}
	return a.QueryWithoutLoader(drivers, a.Env)
}

func (a *Analysis) failsWith(drivers []*discovery.Driver) bool {
	return discovery.IsIncomplete(discovery.CombineResults(drivers), a.queryDrivers(drivers))
}

// checkCombinedResult compares the real loader's result with what the drivers list alone. If it is
// incomplete, it bisects over layers, drivers and loaders.
func (a *Analysis) checkCombinedResult() {
	drivers := a.ListWorkingDrivers()
	expected := discovery.CombineResults(drivers)
	if a.Loader == nil || a.hasFault(diagnosis.LoaderShadowed) && a.Result.Termination == nil && !a.Result.HasDevices() {
		return
	}
	if !discovery.IsIncomplete(expected, *a.Result) {
		if !slices.Equal(slices.Sorted(slices.Values(a.Result.ListNames())), slices.Sorted(slices.Values(expected.ListNames()))) {
			a.reportDisagreement(expected).Severity = diagnosis.Note
		}
		return
	}
	isExplained := a.Result.Termination != nil && slices.ContainsFunc(a.Drivers, func(d *discovery.Driver) bool {
		return d.IsLoaded() && d.Probe.Termination != nil || d.SkipReason == icd.NotFile || d.SkipReason == icd.Empty && a.Rules.Kind != icd.OCLICD
	})
	if a.checkLayers(drivers) {
		return
	}
	// The real loader's own result is the first test, unless a faulty entry was part of it.
	fails := len(drivers) > 0 && (len(drivers) == len(a.Drivers) && a.CanQuery(a.selectDrivers(drivers)) || a.failsWith(drivers))
	if !fails && !isExplained {
		a.reportLoaderFailure(expected)
	}
	for fails {
		culprits := bisect.Minimize(drivers, a.failsWith)
		drivers = subtractDrivers(drivers, a.reportCulprits(culprits, drivers))
		fails = len(drivers) > 0 && a.failsWith(drivers)
	}
}

// checkLayers looks for the layers without which the loader lists all that drivers have.
func (a *Analysis) checkLayers(drivers []*discovery.Driver) bool {
	layers := strings.FieldsFunc(a.Env[icd.EnvLayers], func(r rune) bool { return r == ':' })
	failsWithLayers := func(subset []string) bool {
		change := a.selectDrivers(drivers)
		change.Env = a.Env.With(icd.EnvLayers, discovery.JoinList(subset...))
		return discovery.IsIncomplete(discovery.CombineResults(drivers), a.Query(change))
	}
	if !a.Rules.Layers || len(layers) == 0 || failsWithLayers(nil) || !failsWithLayers(layers) {
		return false
	}
	culprits := bisect.Minimize(layers, failsWithLayers)
	f := a.addFault(diagnosis.LayerBroken, "With the layer %s, the loader lists %s.", strings.Join(culprits, " and "), a.Result.Describe())
	f.addEvidence(quoteOutput(a.Result)...).addEvidence(a.Env.FormatAssignment(icd.EnvLayers))
	a.offer(f, a.setVariables(icd.EnvLayers+"="+a.Env.ReplaceItem(icd.EnvLayers, culprits[len(culprits)-1], "")))
	return true
}

// reportCulprits explains a minimal set of drivers that fails through the loader. It returns the
// members of drivers that need no further test.
func (a *Analysis) reportCulprits(culprits, drivers []*discovery.Driver) []*discovery.Driver {
	result := *a.Result
	if len(culprits) < len(a.Drivers) && result.Termination == nil {
		result = a.queryDrivers(culprits)
	}
	for _, d := range culprits {
		if f := a.checkKnownFaults(vendors.LoaderFailure, d); f != nil {
			f.addEvidence(fmt.Sprintf("%s each work alone; through the loader, a process lists %s", joinDrivers(culprits), result.Describe()))
			if f.Fix == "" {
				a.offerOtherLoader(f)
			}
			return drivers
		}
	}
	if len(culprits) > 1 {
		if direct := a.QueryWithoutLoader(culprits, a.Env); discovery.IsIncomplete(discovery.CombineResults(culprits), direct) {
			return a.reportConflict(culprits, drivers, direct)
		}
	}
	// The loader takes part in the failure. It is at fault by itself if it fails without a driver, or with each one.
	failsAlone := result.Termination != nil && a.queryDrivers(nil).Termination != nil
	failsWithEach := len(culprits) == 1 && len(drivers) > 1 && !slices.Contains(discovery.MapConcurrently(drivers, func(d *discovery.Driver) bool {
		return a.failsWith([]*discovery.Driver{d})
	}), false)
	var f *finding
	switch {
	case failsAlone || failsWithEach:
		f = a.addFault(diagnosis.LoaderBroken, "%s lists %s, although each driver works alone.", a.Loader.Path, a.Result.Describe())
	case len(culprits) > 1:
		f = a.addFault(diagnosis.LoaderDefect, "%s work together without a loader, but through %s a process lists %s.",
			joinDrivers(culprits), a.Loader.Path, result.Describe())
	case result.Termination != nil:
		f = a.addFault(result.Termination.GetCode(), "%s works alone, but a process that loads it through %s %s.", culprits[0], a.Loader.Path, result.Termination)
		f.addEvidence(describeLoaderCalls(culprits[0], a.Loader.Path)...)
	default:
		f = a.addFault(diagnosis.LoaderDisagrees, "By its rules the loader should list %s from %s, but it lists %s.",
			culprits[0].Probe.Describe(), culprits[0], result.Describe())
		f.addEvidence(describeLoaderCalls(culprits[0], a.Loader.Path)...)
	}
	f.addEvidence(quoteOutput(&result)...).addEvidence(a.describeLoader())
	if a.offerOtherLoader(f) {
		if len(culprits) == 1 && result.Termination != nil && f.Code != diagnosis.LoaderBroken {
			f.addAdvice("Alternatively, disable that driver: " + strings.ReplaceAll(a.disableEntry(culprits[0]).commands, "\n", "; "))
		}
		return drivers
	}
	switch {
	case f.Code == diagnosis.LoaderBroken || f.Code == diagnosis.LoaderDefect:
		f.addAdvice("Update or replace the loader. The drivers can stay.")
		return drivers
	case result.Termination != nil:
		a.offer(f, a.disableEntry(culprits[0]))
		f.addAdvice("Then update that driver, or use another loader.")
	default:
		f.addAdvice(loaderLogAdvice)
	}
	return culprits
}

// describeLoaderCalls returns evidence on a driver that can call back into the loader while it is being loaded.
func describeLoaderCalls(d *discovery.Driver, loader string) (evidence []string) {
	if _, imports, _ := ldso.Symbols(d.Path); imports["clGetPlatformIDs"].Name != "" {
		evidence = append(evidence, "the driver imports clGetPlatformIDs, so it can re-enter the loader while the loader is initializing")
	}
	isRequired := func(name string) bool { return strings.HasPrefix(name, "clGetExtensionFunctionAddress") }
	if common := slices.DeleteFunc(ldso.FindCommonSymbols(d.Path, loader), isRequired); len(common) > 0 {
		evidence = append(evidence, "both the driver and the loader export "+summarizeNames(common))
	}
	return evidence
}

// offerOtherLoader tries the other installed loaders, and offers one that lists what this one does not.
func (a *Analysis) offerOtherLoader(f *finding) bool {
	others := a.ListOtherLoaders()
	results := discovery.MapConcurrently(others, func(other *discovery.Loader) diagnosis.ProbeResult {
		return a.Query(discovery.Change{Loader: other.Path})
	})
	for index, other := range others {
		f.addEvidence(fmt.Sprintf("%s (%s) lists %s", other.Path, discovery.KindNames[other.Kind], results[index].Describe()))
		if discovery.IsIncomplete(discovery.CombineResults(a.ListWorkingDrivers()), results[index]) {
			continue
		}
		if f.Code == diagnosis.LoaderDisagrees {
			if f.Code = diagnosis.LoaderDefect; other == a.SystemLoader {
				f.Code = diagnosis.LoaderShadowed
			}
		}
		if !a.offerIfEffective(f, a.switchLoader(other)) {
			f.addAdvice("Make the program use " + other.Path + ".")
		}
		return true
	}
	return false
}

func joinDrivers(drivers []*discovery.Driver) string {
	return strings.Join(discovery.Map(drivers, (*discovery.Driver).String), " and ")
}

// reportConflict explains drivers that fail together without any loader, and returns the one that it sets aside.
func (a *Analysis) reportConflict(culprits, drivers []*discovery.Driver, result diagnosis.ProbeResult) []*discovery.Driver {
	effect := fmt.Sprintf("together they list only %s, with %s", result.Describe(), text.Plural(len(result.ListDevices()), "device"))
	if result.Termination != nil {
		effect = "a process that loaded them together " + result.Termination.String()
	}
	f := a.addFault(diagnosis.DriverConflict, "%s each work alone, but %s.", joinDrivers(culprits), effect).addEvidence(quoteOutput(&result)...)
	if result.Error != nil {
		f.addEvidence(result.Error.Reason)
	}
	var remedies []remedy
	for index, first := range culprits {
		for _, second := range culprits[index+1:] {
			remedies = append(remedies, a.compareDependencies(f, first, second)...)
		}
	}
	// Of drivers with equal devices, the one that is loaded first stays.
	countDevices := func(d *discovery.Driver) int {
		devices := d.Probe.ListDevices()
		if hasAccelerator(devices) {
			return 1000 + len(devices)
		}
		return len(devices)
	}
	reversed := slices.Clone(culprits)
	slices.Reverse(reversed)
	excluded := []*discovery.Driver{slices.MinFunc(reversed, func(a, b *discovery.Driver) int { return countDevices(a) - countDevices(b) })}
	f.addEvidence("the rest work: " + discovery.CombineResults(subtractDrivers(drivers, excluded)).Describe())
	if a.offerIfEffective(f, remedies...) {
		return excluded
	}
	if result.Termination != nil && !a.Rules.IgnoresVendors {
		a.offer(f, a.editUserCopy(excluded, nil))
	}
	f.addAdvice("Both drivers can stay installed: give each program a directory with one of them in OCL_ICD_VENDORS.")
	return excluded
}

// compareDependencies adds evidence on each library of which two drivers use different copies. It
// returns the remedies that give both drivers one copy.
func (a *Analysis) compareDependencies(f *finding, first, second *discovery.Driver) (remedies []remedy) {
	getProject := func(name string) string { return versionInPath.ReplaceAllString(discovery.GetStem(name), "") }
	for _, used := range first.Dependencies {
		for _, own := range second.Dependencies {
			if getProject(used.Name) != getProject(own.Name) || used.Path == "" || own.Path == "" {
				continue
			}
			if discovery.IsSameFile(used.Path, own.Path) {
				if strings.HasPrefix(used.Name, "libLLVM") {
					f.addEvidence("both use " + used.Path)
				}
				continue
			}
			evidence := fmt.Sprintf("%s uses %s, and %s uses %s", filepath.Base(first.Library), used.Path, filepath.Base(second.Library), own.Path)
			if missing := ldso.FindMissingSymbols(second.ListFiles(), own.Path, used.Path); missing != nil && used.Name == own.Name {
				evidence += "; the former is loaded first, and lacks " + summarizeNames(missing)
			} else if common := ldso.FindCommonSymbols(used.Path, own.Path); common != nil {
				evidence += "; both define " + summarizeNames(common)
			}
			if f.addEvidence(evidence); used.Name == own.Name {
				remedies = append(remedies, a.preloadLibrary(own.Path, used.Path))
			}
		}
	}
	return remedies
}

const loaderLogAdvice = "OCL_ICD_ENABLE_TRACE=1 (Khronos) or OCL_ICD_DEBUG=15 (ocl-icd) makes a loader log what it does."

// reportLoaderFailure reports a failure that no subset of the drivers reproduces.
func (a *Analysis) reportLoaderFailure(expected diagnosis.ProbeResult) {
	f := a.reportDisagreement(expected)
	if a.Result.Termination != nil && len(expected.Platforms) == 0 {
		f.Code = diagnosis.LoaderBroken
	}
	a.offerOtherLoader(f)
}

func (a *Analysis) reportDisagreement(expected diagnosis.ProbeResult) *finding {
	describe := func(result diagnosis.ProbeResult) string {
		return fmt.Sprintf("%s (devices: %d)", result.Describe(), len(result.ListDevices()))
	}
	f := a.addFault(diagnosis.LoaderDisagrees, "By its rules the loader should list %s, but it lists %s.", describe(expected), describe(*a.Result))
	f.addEvidence(quoteOutput(a.Result)...).addEvidence(a.describeLoader()).addAdvice(loaderLogAdvice)
	return f
}
