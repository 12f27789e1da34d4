package winanalysis

import (
	"fmt"
	"regexp"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/sys/pefile"
)

// apiSetName matches the names that Windows resolves without a file.
var apiSetName = regexp.MustCompile(`(?i)^(api|ext)-`)

var visualCRuntimeName = regexp.MustCompile(`(?i)^(vcruntime|msvcp|msvcr|concrt|vcomp)\d`)

type missingDependency struct {
	name, importer string
	foreignPaths   []string
}

// findMissingDependency returns the first DLL that path imports, directly or not, and that Windows cannot find. It
// does not examine the imports of the DLLs in System32.
func (a *analysis) findMissingDependency(path, firstDirectory string, isVisited map[string]bool) *missingDependency {
	image, err := a.host.ReadImage(path)
	if err != nil {
		return nil
	}
	for _, entry := range image.Imports {
		name := strings.ToLower(entry.Library)
		if isVisited[name] || apiSetName.MatchString(name) {
			continue
		}
		isVisited[name] = true
		paths, foreignPaths := a.findFiles(entry.Library, firstDirectory)
		if len(paths) == 0 {
			return &missingDependency{entry.Library, path, foreignPaths}
		}
		if !isSamePath(getDirectory(paths[0]), a.snapshot.getSystemDirectory()) {
			if missing := a.findMissingDependency(paths[0], firstDirectory, isVisited); missing != nil {
				return missing
			}
		}
	}
	return nil
}

func (a *analysis) explainLoadFailure(d *driver) diagnosis.Finding {
	reason := d.imageError
	if reason == nil {
		if missing := a.findMissingDependency(d.path, getDirectory(d.path), map[string]bool{}); missing != nil {
			return a.explainMissingDependency(d, missing)
		}
		reason = d.result.Error
	}
	finding := diagnosis.Finding{Code: diagnosis.LibraryBroken, Cause: fmt.Sprintf("%s does not load: %v.", d.path, reason)}
	a.offerReplacement(&finding, d, nil)
	return finding
}

func (a *analysis) explainMissingDependency(d *driver, missing *missingDependency) diagnosis.Finding {
	finding := diagnosis.Finding{
		Code: diagnosis.DependencyMissing, Cause: fmt.Sprintf("%s does not load, since %s is missing.", d.path, missing.name),
		Evidence: []string{missing.importer + " imports it, and it is not beside the driver, in System32 or on PATH"},
		Advice:   "Reinstall the driver.", Severity: diagnosis.FaultIf(a.findWorkingCopy(d.path) == nil),
	}
	for _, path := range missing.foreignPaths {
		finding.Evidence = append(finding.Evidence, path+" is not an x86-64 DLL")
	}
	if visualCRuntimeName.MatchString(missing.name) {
		finding.Advice = "Install the x64 Microsoft Visual C++ Redistributable that has " + missing.name + "."
	}
	for _, path := range a.host.FindNearby(getDirectory(d.path), missing.name) {
		directory := getDirectory(path)
		if image, err := a.host.ReadImage(path); err != nil || image.Architecture != pefile.X64 || strings.ContainsAny(directory, "%;") {
			continue
		}
		variables := map[string]string{"PATH": a.snapshot.Variables["PATH"] + ";" + directory}
		request := a.newDriverRequest(d.path)
		request.Variables = variables
		alone := a.probe(request)
		if alone.HasDevices() {
			finding.Fix = `set "PATH=%PATH%;` + directory + `"`
			finding.Advice = "That lasts for this Command Prompt. Add the directory to PATH in the system's settings to keep it."
			finding.Tried = a.tryVariables(variables, alone.listUsablePlatforms())
			break
		}
	}
	return finding
}

// tryVariables runs the program's loader with changed variables, and expects it to gain platforms and lose none.
func (a *analysis) tryVariables(variables map[string]string, platforms []string) diagnosis.TrialResult {
	if a.Loader == nil {
		return ""
	}
	result := a.probe(Request{Loader: a.Loader.Path, Variables: variables})
	if result.hasPlatforms(platforms) && result.hasPlatforms(a.Result.listUsablePlatforms()) {
		return diagnosis.TrialWorks
	}
	return diagnosis.TrialFails
}
