//go:build linux

package causes

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/discovery"
	"cltap/internal/command/doctor/fix"
	"cltap/internal/opencl/icd"
	"cltap/internal/sys/ldso"
	"cltap/internal/text"
)

// checkLoader reports whether the rules for an ICD loader's entries apply.
func (a *Analysis) checkLoader() bool {
	if a.Loader == nil {
		a.reportMissingLoader()
		return true
	}
	isOpenFailure := hasBrokenRule(a.Result, icd.RuleOpen)
	truncation := describeTruncation(a.Loader.Path)
	switch {
	case truncation != "" && (isOpenFailure || a.Result.Termination != nil):
		a.offerSystemLoader(a.addFault(diagnosis.LoaderBroken, "%s.", truncation).addEvidence("it was found " + a.Loader.Found.Why()))
	case a.Loader.Kind == icd.Direct && a.isLinkedDirectly():
		a.checkDirectLibrary()
	case isOpenFailure:
		f := a.addFault(diagnosis.LoaderBroken, "%s does not load.", a.Loader.Path)
		a.offerSystemLoader(f.addEvidence(a.Result.Error.Reason, "it was found "+a.Loader.Found.Why()))
	case a.Loader.Kind == icd.Direct:
		a.reportVendorLibrary()
	default:
		a.checkLoaderAge()
		return true
	}
	return false
}

func (a *Analysis) reportMissingLoader() {
	name := a.GetRequestedName()
	f := a.addFault(diagnosis.NoLoader, "No %s is on the library search path.", name)
	for _, found := range a.Search.All(name) {
		if object := a.Search.Open(found.Path); object != nil && !object.Native() {
			f.addEvidence(found.Path + " is for " + object.Architecture())
		}
	}
	nearby := a.Search.Nearby(discovery.LoaderName+"*", a.Env["CONDA_PREFIX"]+"/lib")
	if len(nearby) == 0 {
		a.offerPackage(f.addEvidence("none is in LD_LIBRARY_PATH, the linker cache or the system's directories"), fix.Loader)
		return
	}
	directory := filepath.Dir(nearby[0])
	ldconfig := fix.RunAsRoot("ldconfig")
	if a.Root != "/" {
		ldconfig += " -r " + text.QuotePath(a.Root)
	}
	switch {
	case name != discovery.LoaderName && a.Search.Find(discovery.LoaderName).Path != "":
		f.Cause = fmt.Sprintf("The program asks for %s, and only %s is installed.", name, discovery.LoaderName)
		if f.addEvidence(nearby[0] + " exists"); name == discovery.GetStem(discovery.LoaderName) {
			a.offerPackage(f, fix.LoaderLink)
		}
		f.addAdvice("A program that is distributed should open " + discovery.LoaderName + ".")
	case !fix.CanWrite(filepath.Join(a.Root, "etc")) && filepath.Base(nearby[0]) == name:
		f.addEvidence(nearby[0] + " exists, outside the search path")
		f.Fix = fix.SetVariable(discovery.EnvLibraryPath, discovery.JoinList(a.Env[discovery.EnvLibraryPath], directory))
	case slices.ContainsFunc(a.Search.Configured(), func(configured string) bool { return discovery.IsSameFile(configured, directory) }):
		f.addEvidence(nearby[0] + " is in a directory of ld.so.conf, but the linker cache lacks it")
		f.Fix = ldconfig
	default:
		f.addEvidence(nearby[0] + " exists, but neither ld.so.conf nor the linker cache has it")
		configuration := fix.FindUnusedPath(filepath.Join(a.Root, "etc/ld.so.conf.d"), "opencl", ".conf")
		f.Fix = fix.Join(fix.WriteLine(configuration, filepath.Join("/", strings.TrimPrefix(directory, a.Root))), ldconfig)
	}
}

// isLinkedDirectly reports whether the process chose a vendor's library by that library's own name.
func (a *Analysis) isLinkedDirectly() bool {
	return a.Loader.Found.Source == ldso.Preload || !discovery.HasLoaderName(a.Loader.Found.Name)
}

// checkDirectLibrary examines a vendor's library as the only driver. No .icd file has any effect on it.
func (a *Analysis) checkDirectLibrary() {
	path := a.Loader.Path
	a.addNote(diagnosis.NotALoader, "The program calls %s directly, without an ICD loader, so it sees only that vendor's platforms.", path).
		addEvidence("it was found " + a.Loader.Found.Why())
	d := a.NewDriver(icd.Entry{Library: path})
	d.Probe, d.Dependencies = a.Result, a.ListDependencies(path)
	switch {
	case a.Result.Termination != nil:
		a.addFault(a.Result.Termination.GetCode(), "A process that called %s %s.", path, a.Result.Termination).
			addEvidence(quoteOutput(a.Result)...).addAdvice("Update or reinstall that driver.")
	case a.Result.Error != nil:
		a.addFault(diagnosis.LibraryBroken, "%s does not load.", path).addEvidence(a.Result.Error.Reason)
	case !a.Result.HasDevices():
		a.reportNoDevices(d)
	}
}

// reportVendorLibrary reports a vendor's library that is installed under the loader's name.
func (a *Analysis) reportVendorLibrary() {
	path := a.Loader.Path
	hidden := discovery.Filter(icd.Loader{Kind: icd.OCLICD, DefaultDir: a.GetSystemDirectory()}.List(a.Env.Lookup).Entries, func(entry icd.Entry) bool {
		return entry.Skip == "" && !discovery.IsSameFile(a.Search.Find(entry.Library).Path, path)
	})
	f := a.addFault(diagnosis.NotALoader, "%s is one vendor's own library, not an ICD loader, so no other vendor's platform can appear.", path)
	f.addEvidence("it was found "+a.Loader.Found.Why(), "it reads no .icd file")
	if realPath, _ := filepath.EvalSymlinks(path); filepath.Base(realPath) != filepath.Base(path) {
		f.addEvidence("it is a link to " + realPath)
	}
	if a.Result.Error != nil {
		f.addEvidence(a.Result.Error.Reason)
	} else {
		f.addEvidence("it lists " + a.Result.Describe())
	}
	for _, entry := range hidden {
		f.addEvidence("never read: " + entry.File)
	}
	switch {
	case !a.Result.HasDevices():
		a.offerSystemLoader(f)
	case hidden == nil:
		f.Severity = diagnosis.Note
	case a.SystemLoader == nil || !a.offerIfEffective(f, a.switchLoader(a.SystemLoader), a.registerWithSystemLoader(hidden)):
		// A loader would lose this library's own platform, because the library is not an ICD.
		f.Severity = diagnosis.FaultIf(a.Executable == "")
		f.addAdvice("To use both, install an ICD loader and register this vendor's ICD with it.")
	}
}

// registerWithSystemLoader switches from a vendor's library to the system's loader, with that library as one more driver.
func (a *Analysis) registerWithSystemLoader(entries []icd.Entry) remedy {
	r := a.switchLoader(a.SystemLoader)
	if r.commands == "" || r.change.Env == nil {
		return remedy{}
	}
	directory, library := a.getUserDirectory(), a.Loader.Path
	contents := append(discovery.Map(entries, func(entry icd.Entry) string { return entry.Library }), library)
	r.change.Env = r.change.Env.With(icd.EnvVendors, a.WriteEntries(contents)+"/")
	r.commands = fix.Join(r.commands, fix.CopyFiles(discovery.Map(entries, func(entry icd.Entry) string { return entry.File }), directory),
		fix.WriteUserFile(filepath.Join(directory, "direct.icd"), library), a.selectDirectory(directory).commands)
	return r
}

// offerSystemLoader offers the change from the process's loader to the system's.
func (a *Analysis) offerSystemLoader(f *finding) {
	if a.SystemLoader == nil {
		if !a.offerIfEffective(f, discovery.Map(a.ListOtherLoaders(), a.switchLoader)...) {
			f.addAdvice("Replace " + a.Loader.Path + " with a complete, current ICD loader.")
		}
		if f.Fix == "" && (f.Code == diagnosis.NotALoader || !a.Loader.Found.System()) {
			a.offerPackage(f, fix.Loader)
		}
		return
	}
	r := a.switchLoader(a.SystemLoader)
	r.keepsOnly = f.Code == diagnosis.LoaderOld
	if r.commands == "" {
		r.advice = "Make the program use " + a.SystemLoader.Path + "."
	}
	a.offer(f, r)
}

func (a *Analysis) checkLoaderAge() {
	const function = "clCreateBufferWithProperties"
	index := slices.IndexFunc(a.Result.Platforms, func(p diagnosis.Platform) bool { return strings.HasPrefix(p.Version, "OpenCL 3") })
	if a.Executable == "" && index >= 0 && !ldso.Exports(a.Loader.Path, function) {
		f := a.addNote(diagnosis.LoaderOld, "%s is older than OpenCL 3.0, so programs cannot call all that %s offers.", a.Loader.Path, a.Result.Platforms[index].Name)
		a.offerSystemLoader(f.addEvidence(a.describeLoader(), "it does not export "+function))
	}
}

// checkImports looks for functions that a file of the program needs and its loader lacks.
func (a *Analysis) checkImports() {
	if a.Loader == nil || a.Executable == "" {
		return
	}
	importer := cmp.Or(a.Loader.Found.For, a.Executable)
	exports, _, err := ldso.Symbols(a.Loader.Path)
	_, imports, _ := ldso.Symbols(importer)
	systemExports := exports
	if a.SystemLoader != nil {
		systemExports, _, _ = ldso.Symbols(a.SystemLoader.Path)
	}
	missing := discovery.Filter(slices.Sorted(maps.Keys(imports)), func(name string) bool {
		_, isExported := exports[name]
		_, isInSystemLoader := systemExports[name]
		return !isExported && (strings.HasPrefix(imports[name].Version, "OPENCL_") || isInSystemLoader && strings.HasPrefix(name, "cl"))
	})
	if err == nil && len(missing) > 0 {
		f := a.addFault(diagnosis.LoaderOld, "%s lacks %s, which %s needs.", a.Loader.Path, strings.Join(missing, ", "), importer)
		a.offerSystemLoader(f.addEvidence(a.describeLoader(), "it reads "+a.getDirectoryName()))
	}
}

// checkShadowing compares the process's loader with the system's.
func (a *Analysis) checkShadowing() {
	system := a.SystemLoader
	if system == nil || a.Result.Termination != nil || a.hasFault(diagnosis.VariableMisused) {
		return
	}
	systemDirectory := system.List(a.Env.Lookup).Dir
	isSameDirectory := filepath.Clean(systemDirectory) == filepath.Clean(a.Directory)
	if isSameDirectory && (a.hasFault() || a.Result.HasDevices()) {
		return // the rules for drivers and for the combined result are more specific
	}
	systemResult := a.Query(discovery.Change{Loader: system.Path})
	expected := systemResult
	var candidates []*discovery.Driver
	if !isSameDirectory {
		candidates = a.ListDriversIn(systemDirectory)
		a.ProbeDrivers(candidates)
		if !systemResult.HasDevices() {
			// Another fault there does not make this loader's directory the right one.
			expected = discovery.CombineResults(discovery.Filter(candidates, func(d *discovery.Driver) bool { return d.Probe.HasDevices() }))
		}
	}
	lost := discovery.FindLostPlatforms(expected, *a.Result)
	if !lost.HasDevices() {
		return
	}
	f := a.addFault(diagnosis.LoaderShadowed, "%s shadows the system's loader, and does not list %s.", a.Loader.Path, lost.Describe())
	f.Severity = diagnosis.FaultIf(!a.Result.HasDevices() || hasAccelerator(lost.ListDevices()))
	f.addEvidence(
		fmt.Sprintf("%s; it reads %s and lists %s", a.describeLoader(), a.getDirectoryName(), a.Result.Describe()),
		fmt.Sprintf("the system's is %s; it reads %s and lists %s", system, cmp.Or(systemDirectory, "no directory"), systemResult.Describe()))
	if isSameDirectory || a.Rules.IgnoresVendors || systemDirectory == "" {
		a.offerSystemLoader(f)
		return
	}
	missing := discovery.Filter(candidates, func(d *discovery.Driver) bool {
		return slices.ContainsFunc(d.Probe.ListNames(), func(name string) bool { return slices.Contains(lost.ListNames(), name) })
	})
	remedies := []remedy{a.selectDirectory(systemDirectory)}
	if missing != nil && a.Result.HasDevices() {
		remedies = append(remedies, a.registerLibraries(discovery.Map(missing, func(d *discovery.Driver) string { return d.Library })...))
	}
	switch {
	case a.offerIfEffective(f, remedies...):
	case a.Result.HasDevices():
		f.addAdvice("Register the drivers of " + systemDirectory + " in " + a.Directory + ".")
	default:
		a.offerSystemLoader(f)
	}
}
