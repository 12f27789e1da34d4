//go:build linux

package causes

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/discovery"
	"cltap/internal/command/doctor/fix"
	"cltap/internal/command/doctor/vendors"
	"cltap/internal/opencl/icd"
	"cltap/internal/sys/ldso"
)

// checkDriver finds what prevents an entry from giving devices when its library is loaded alone.
func (a *Analysis) checkDriver(d *discovery.Driver) {
	if d.SkipReason == icd.Duplicate || d.SkipReason == icd.NoSlash || d.IsDisabled() && d.Path == "" {
		return
	}
	firstIndex := len(a.findings)
	if d.SkipMessage != "" {
		a.reportSkippedFile(d)
	}
	if d.Probe != nil && !d.Probe.IsSelf {
		a.checkLibrary(d)
	}
	for _, f := range a.findings[firstIndex:] {
		f.driver = d
	}
}

func (a *Analysis) checkLibrary(d *discovery.Driver) {
	object := a.Search.Open(d.Path)
	failsToLoad := d.Probe.Termination != nil || hasBrokenRule(d.Probe, icd.RuleOpen)
	switch {
	case object != nil && !object.Native():
		f := a.addNote(diagnosis.WrongArchitecture, "%s is for %s programs.", d, object.Architecture())
		f.Advice, f.isFallback = "Programs like this one need the same driver in their own architecture.", true
	case discovery.HasLoaderName(d.Path) && a.IdentifyLoader(d.Path).Kind != icd.Direct:
		a.reportNotAnICD(d, "it is itself an ICD loader")
	case failsToLoad && a.checkTruncation(d):
	case !d.Probe.HasDevices() && a.checkLibraryCopies(d):
	case d.Probe.Termination != nil:
		a.reportTermination(d)
	case failsToLoad:
		a.reportOpenFailure(d)
	case d.Probe.Error != nil && !hasBrokenRule(d.Probe, icd.RulePlatforms):
		a.reportNotAnICD(d, d.Probe.Error.Reason)
	case d.SkipMessage != "":
	case !d.Probe.HasDevices():
		a.reportNoDevices(d)
	default:
		a.checkCompiler(d)
		a.checkVariableOnly(d)
		a.checkBorrowedLibraries(d)
	}
}

// describeTruncation returns "" for a file that is not a truncated library.
func describeTruncation(path string) string {
	size, expectedSize, isTruncated := ldso.CheckTruncation(path)
	if !isTruncated {
		return ""
	}
	return fmt.Sprintf("%s is truncated: it has %d bytes, and needs at least %d", path, size, expectedSize)
}

func (a *Analysis) checkTruncation(d *discovery.Driver) bool {
	for _, path := range d.ListFiles() {
		truncation := describeTruncation(path)
		if truncation == "" {
			continue
		}
		f := a.addFault(diagnosis.LibraryBroken, "%s.", truncation).addEvidence(fmt.Sprintf("%s cannot be loaded without it", d))
		f.addAdvice("Reinstall the package that has that file, and check that its disk is not full.")
		if d.Probe.Termination != nil {
			f.addEvidence("a process that loaded it " + d.Probe.Termination.String())
			a.offer(f, a.disableEntry(d))
			f.addAdvice("Until then, the fix keeps the loader from loading that driver.")
		}
		return true
	}
	return false
}

func (a *Analysis) reportTermination(d *discovery.Driver) {
	termination := d.Probe.Termination
	f := a.addFault(termination.GetCode(), "%s stops the program: a process that loaded it alone %s.", d, termination)
	if f.addEvidence(quoteOutput(d.Probe)...); d.SkipMessage == "" && a.Result.Termination != nil {
		f.addEvidence("through the real loader, a process " + a.Result.Termination.String())
	}
	if others := a.ListWorkingDrivers(); others != nil {
		f.addEvidence("the rest work: " + discovery.CombineResults(others).Describe())
	}
	a.offer(f, a.disableEntry(d))
	f.addAdvice("Then update or reinstall that driver.")
}

var missingSymbolError = regexp.MustCompile("version .* not found|undefined symbol: ")

func (a *Analysis) reportOpenFailure(d *discovery.Driver) {
	reason := d.Probe.Error.Reason
	missing := discovery.Filter(d.Dependencies, func(found ldso.Found) bool { return found.Path == "" })
	switch {
	case d.File == icd.EnvFilenames && (strings.HasSuffix(d.Library, ".icd") || discovery.IsDirectory(d.Library)):
		f := a.addFault(diagnosis.VariableMisused, "%s names %s; it takes libraries, with colons between them.", d.File, d.Library)
		a.offer(f.addEvidence(a.Env.FormatAssignment(d.File), reason), a.rewriteEntry(d, a.Rules.ReadFile(d.Library).Library))
	case strings.HasSuffix(reason, "Permission denied"):
		path, _, _ := strings.Cut(reason, ": ")
		path = cmp.Or(a.Search.Find(path, a.Search.Open(d.Path)).Path, path)
		f := a.addFault(diagnosis.LibraryBroken, "This user may not read %s, which %s leads to.", path, d.File)
		f.addEvidence(describeMode(path), reason).Fix = fix.MakeReadable(path)
	case d.Path == "":
		a.reportLibraryNotFound(d, reason)
	case len(missing) > 0:
		a.reportMissingDependencies(d, missing, reason)
	case missingSymbolError.MatchString(reason):
		a.addFault(diagnosis.LibraryIncompatible, "%s needs a symbol that the libraries it gets do not have.", d).
			addEvidence(reason).addAdvice("Install a build of the driver that was made for this system.")
	default:
		f := a.addFault(diagnosis.LibraryBroken, "%s is not a library that can be loaded.", d).addEvidence(reason)
		a.offer(f, a.disableEntry(d))
		f.addAdvice("Then reinstall that driver.")
	}
}

var versionInPath = regexp.MustCompile(`[-_]?\d+(\.\d+)+|-\d+\b`)

func (a *Analysis) reportLibraryNotFound(d *discovery.Driver, reason string) {
	f := a.addFault(diagnosis.LibraryNotFound, "%s names %s, which does not exist.", d.File, d.Library).addEvidence(reason)
	var directories []string
	if strings.Contains(d.Library, "/") {
		// An upgrade also changes the version in the directory's name.
		otherVersions, _ := filepath.Glob(versionInPath.ReplaceAllString(ldso.Literal(filepath.Dir(d.Library)), "*"))
		slices.Reverse(otherVersions)
		directories = append([]string{filepath.Dir(d.Library)}, otherVersions...)
	} else {
		f.Cause = fmt.Sprintf("%s names %s, which is not on the library search path.", d.File, d.Library)
		directories = discovery.Map([]string{".", "../../../lib", "../lib", ".."}, func(relative string) string {
			return filepath.Join(filepath.Dir(d.File), relative)
		})
	}
	if target, err := os.Readlink(d.Library); err == nil {
		f.addEvidence("it is a link to " + target + ", which does not exist")
	}
	if strings.ContainsAny(d.Library, "~$") {
		f.addEvidence("loaders do not expand ~ or variables")
	}
	nearby := append(a.Search.Nearby(ldso.Literal(filepath.Base(d.Library)), directories...),
		a.Search.Nearby(ldso.Literal(discovery.GetStem(d.Library))+"*", directories...)...)
	switch {
	case len(nearby) > 0 && !a.isKnownLibrary(nearby[0]):
		a.offerUnregisteredLibrary(f.addEvidence("a near match is "+nearby[0]), d, nearby[0])
	case len(nearby) > 0:
		a.offer(f.addEvidence("a near match is "+nearby[0]), a.disableEntry(d))
		f.addAdvice("Another entry already names that match, so this one is not needed.")
	case a.listUnservedGPUs(d.GetFamily()) != nil && d.GetFamily().KernelModule != "":
		a.offerDriverPackage(f, d.GetFamily())
	case a.hasUsableDevice():
		a.offer(f, a.disableEntry(d))
		f.addAdvice("That removes the entry. To keep it, install its driver again.")
	default:
		a.offerDriverPackages(f)
		f.addAdvice("Install that driver again, or another one for this machine.")
	}
}

func (a *Analysis) reportMissingDependencies(d *discovery.Driver, missing []ldso.Found, reason string) {
	first := missing[0]
	f := a.addFault(diagnosis.DependencyMissing, "%s lacks %s, which %s needs.", d, first.Name, first.For).addEvidence(reason)
	directory := filepath.Dir(d.RealPath)
	locations := slices.Concat([]string{directory, filepath.Dir(first.For), filepath.Join(directory, "../lib")},
		ldso.Glob(a.Root, "nix/store/*/lib"), ldso.Glob(a.Root, "gnu/store/*/lib"), []string{a.Env["CONDA_PREFIX"] + "/lib"})
	libraryPath, isComplete := []string{a.Env[discovery.EnvLibraryPath]}, true
	for index, dependency := range missing {
		if index > 0 {
			f.addEvidence(fmt.Sprintf("%s is missing too, for %s", dependency.Name, dependency.For))
		}
		if nearby := a.Search.Nearby(ldso.Literal(dependency.Name), locations...); len(nearby) > 0 {
			f.addEvidence(nearby[0]+" exists, outside the search path",
				"a program that has already loaded "+dependency.Name+" itself does see the platform, since the driver gets that copy")
			libraryPath = append(libraryPath, filepath.Dir(a.selectUsableCopy(d, nearby)))
			continue
		}
		isComplete = false
		if others := a.Search.Nearby(ldso.Literal(discovery.GetStem(dependency.Name))+".*", locations...); len(others) > 0 {
			f.addEvidence("only another version is installed: " + others[0])
		}
		if strings.HasPrefix(dependency.Name, "libnvidia-") || strings.HasPrefix(dependency.Name, "libcuda") {
			a.offerDriverPackage(f, vendors.NVIDIA)
		} else {
			command, advice := fix.InstallLibrary(a.Machine, dependency.Name)
			f.Fix = fix.Join(f.Fix, command)
			f.addAdvice(advice)
		}
	}
	if len(libraryPath) > 1 {
		r := a.setVariables(discovery.EnvLibraryPath + "=" + discovery.JoinList(slices.Compact(libraryPath)...))
		if r.keepsOnly = d.Probe.HasDevices(); isComplete {
			a.offer(f, r)
		} else {
			f.Fix = fix.Join(f.Fix, r.commands)
		}
	}
}

// selectUsableCopy returns the first copy of a library that has each symbol which the driver gets from any copy.
func (a *Analysis) selectUsableCopy(d *discovery.Driver, copies []string) string {
	selected := copies[0]
	for _, other := range copies[1:] {
		if ldso.FindMissingSymbols(d.ListFiles(), other, selected) != nil {
			selected = other
		}
	}
	return selected
}

// checkBorrowedLibraries notes a driver that works only with a library that the program has loaded.
func (a *Analysis) checkBorrowedLibraries(d *discovery.Driver) {
	if len(a.Search.Resident) == 0 {
		return
	}
	for _, found := range ldso.New(a.Root, a.Env[discovery.EnvLibraryPath]).Dependencies(a.Search.Open(d.Path)) {
		if path := a.Search.Resident[found.Name]; found.Path == "" && path != "" && !discovery.HasLoaderName(path) {
			f := a.addNote(diagnosis.DependencyMissing, "%s has no path to %s, and works here only because this program has already loaded %s.", d, found.Name, path)
			f.Fix = fix.SetVariable(discovery.EnvLibraryPath, discovery.JoinList(a.Env[discovery.EnvLibraryPath], filepath.Dir(path)))
			f.Advice = "Programs that do not load that library need this to see the platform."
		}
	}
}

// checkLibraryCopies looks for a dependency that the program or a variable has replaced with a copy that breaks the driver.
func (a *Analysis) checkLibraryCopies(d *discovery.Driver) bool {
	defaultSearch := ldso.New(a.Root, "")
	for _, used := range d.Dependencies {
		if used.Path == "" || used.Source != ldso.Resident && used.Source != ldso.LibraryPath || discovery.HasLoaderName(used.Name) {
			continue
		}
		expected := defaultSearch.Find(used.Name, defaultSearch.Open(used.For), defaultSearch.Open(d.Path)).Path
		if expected == "" || discovery.IsSameFile(expected, used.Path) {
			continue
		}
		missing := ldso.FindMissingSymbols(d.ListFiles(), expected, used.Path)
		r := a.preloadLibrary(expected, used.Path)
		if missing == nil && !a.isEffective(r) {
			continue
		}
		f := a.addFault(diagnosis.LibraryIncompatible, "%s gets %s, found %s, in place of %s", d, used.Path, used.Why(), expected)
		if missing != nil {
			f.Cause += ", and that copy lacks " + summarizeNames(missing) + "."
		} else {
			f.Cause += ", and works only with the latter."
		}
		if d.Probe.Error != nil {
			f.addEvidence(d.Probe.Error.Reason)
		} else if d.Probe.Termination != nil {
			f.addEvidence("a process that loaded both " + d.Probe.Termination.String())
		}
		if a.offer(f.addEvidence(quoteOutput(d.Probe)...), r); r.commands == "" {
			f.addAdvice("Replace " + used.Path + " with a version that serves both the program and the driver.")
		}
		return true
	}
	return false
}

func (a *Analysis) reportNotAnICD(d *discovery.Driver, reason string) {
	f := a.addFault(diagnosis.NotAnICD, "%s is not a driver that %s accepts: %s.", d, a.getLoaderKind(), reason).addEvidence(quoteOutput(d.Probe)...)
	isWaivable := hasBrokenRule(d.Probe, icd.RuleExtension) || hasBrokenRule(d.Probe, icd.RulePlatformInfo)
	if a.Rules.Kind == icd.OCLICD && isWaivable && a.offerIfEffective(f, a.setVariables(icd.EnvAssumeICD+"=1")) {
		return
	}
	if a.Loader != nil && a.offerIfEffective(f, discovery.Map(a.ListOtherLoaders(), a.switchLoader)...) {
		f.addEvidence("another installed loader accepts it")
		return
	}
	a.offer(f, a.disableEntry(d))
	f.addAdvice("That removes the entry. The driver's ICD may be another of its libraries.")
}
