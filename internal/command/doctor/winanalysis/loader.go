package winanalysis

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/sys/pefile"
)

const loaderName = "OpenCL.dll"

// Rules says which sources a loader reads, and which checks it makes.
type Rules struct {
	ReadsFilenames   bool `json:"filenames"`
	ReadsKernel      bool `json:"dxgk"`
	ReadsAdapters    bool `json:"adapters"`
	ReadsPackage     bool `json:"mapping_layers"`
	ReadsLayers      bool `json:"layers"`
	ChecksIntegrity  bool `json:"checks_integrity"`
	HasICD2          bool `json:"icd2"`
	ChecksUnloadable bool `json:"checks_unloadable"`
}

// currentRules apply when the machine has no working loader.
var currentRules = Rules{true, true, true, true, true, true, true, true}

// Loader is a file named OpenCL.dll.
type Loader struct {
	Path     string `json:"path"`
	IsLoader bool   `json:"is_loader"` // it reads the Vendors key
	Rules
	result *Result
}

// identifyLoader derives a file's rules from the strings in it.
func identifyLoader(host Host, path string) *Loader {
	content, _ := host.ReadFile(path) // The probe reports a file that cannot be read.
	hasString := func(text string) bool {
		wideText := strings.Join(strings.Split(text, ""), "\x00")
		return bytes.Contains(content, []byte(text)) || bytes.Contains(content, []byte(wideText))
	}
	return &Loader{Path: path, IsLoader: hasString(`Khronos\OpenCL\Vendors`), Rules: Rules{
		ReadsFilenames: hasString(filenamesVariable), ReadsKernel: hasString("D3DKMTEnumAdapters2"),
		ReadsAdapters: hasString(DriverNameValue), ReadsPackage: hasString("Microsoft.D3DMappingLayers"),
		ReadsLayers: hasString(layersVariable), ChecksIntegrity: hasString("GetTokenInformation"),
		HasICD2: hasString("clIcdSetPlatformDispatchDataKHR"), ChecksUnloadable: hasString("cl_khr_icd_unloadable"),
	}}
}

// ListLoaders returns each ICD loader in the search order of a program with no DLLs of its own.
func ListLoaders(snapshot *Snapshot, host Host) []string {
	paths, _ := (&analysis{snapshot: snapshot, host: host}).findFiles(loaderName, "")
	return slices.DeleteFunc(paths, func(path string) bool { return !identifyLoader(host, path).IsLoader })
}

// listImportedFunctions returns the functions that the program imports from OpenCL.dll.
func listImportedFunctions(host Host, executable string) (functions []string) {
	if image, err := host.ReadImage(executable); err == nil {
		for _, entry := range image.Imports {
			if isSamePath(entry.Library, loaderName) && entry.Function != "" {
				functions = append(functions, entry.Function)
			}
		}
	}
	return functions
}

func (a *analysis) probeLoader(loader *Loader) *Result {
	if loader.result == nil {
		loader.result = a.probe(Request{Loader: loader.Path, Functions: listImportedFunctions(a.host, a.Executable)})
	}
	return loader.result
}

// selectLoader finds the loader that wins, and reports it if it is missing, or worse than another one on the machine.
func (a *analysis) selectLoader(knownPath string) {
	a.rules = currentRules
	paths, foreignPaths := a.findFiles(loaderName, a.programDirectory)
	if knownPath != "" {
		paths = slices.DeleteFunc(paths, func(path string) bool { return isSamePath(path, knownPath) })
		paths = slices.Insert(paths, 0, knownPath)
	}
	if len(paths) == 0 {
		finding := diagnosis.Finding{Code: diagnosis.NoLoader, Cause: "There is no " + loaderName + " in System32 or on the search path."}
		for _, path := range foreignPaths {
			finding.Evidence = append(finding.Evidence, path+" is not an x86-64 DLL")
		}
		a.offerLoader(finding)
		return
	}
	a.Loader = identifyLoader(a.host, paths[0])
	for _, path := range paths[1:] {
		a.Shadowed = append(a.Shadowed, identifyLoader(a.host, path))
	}
	a.Result = a.probeLoader(a.Loader)
	finding := diagnosis.Finding{}
	switch path := a.Loader.Path; {
	case a.Result.Error != nil:
		_, err := a.host.ReadImage(path)
		if err == nil {
			err = a.Result.Error
		}
		finding.Code, finding.Cause = diagnosis.LoaderBroken, fmt.Sprintf("%s does not load: %v.", path, err)
	case len(a.Result.MissingFunctions) > 0:
		finding.Code = diagnosis.LoaderOld
		finding.Cause = fmt.Sprintf("%s lacks %s, which the program imports.", path, strings.Join(a.Result.MissingFunctions, ", "))
	case a.Loader.IsLoader && len(a.Shadowed) > 0 && a.isBetterLoader(a.Shadowed[0]) &&
		!containsAll(a.Result.listUsablePlatforms(), a.Shadowed[0].result.listUsablePlatforms()):
		finding.Code, finding.Cause = diagnosis.LoaderShadowed, fmt.Sprintf("%s wins over %s, and lists less.", path, a.Shadowed[0].Path)
		finding.Evidence = []string{"it lists " + a.Result.Describe()}
	case a.Loader.IsLoader:
		a.effective, a.rules = a.Loader, a.Loader.Rules
		return
	default:
		return // checkVendorLibrary decides, once the drivers are known.
	}
	a.offerLoader(finding)
}

// isBetterLoader reports whether a loader loads, and loses no platform of the one that wins. It may terminate, since a
// driver can be the cause of that.
func (a *analysis) isBetterLoader(loader *Loader) bool {
	if !loader.IsLoader {
		return false
	}
	result := a.probeLoader(loader)
	return result.Error == nil && len(result.MissingFunctions) == 0 &&
		containsAll(result.listUsablePlatforms(), a.Result.listUsablePlatforms())
}

// offerLoader adds a finding on the loader. Its fix lets the next loader win, or copies one from a display driver.
func (a *analysis) offerLoader(finding diagnosis.Finding) {
	var commands []string
	destination := joinPath(a.snapshot.getSystemDirectory(), loaderName)
	if a.Loader != nil {
		destination = a.Loader.Path
		commands = append(commands, "ren "+quoteArgument(destination)+" "+loaderName+".disabled")
	}
	var replacement *Loader
	if len(a.Shadowed) > 0 && a.isBetterLoader(a.Shadowed[0]) {
		replacement = a.Shadowed[0]
	} else if replacement = a.findLoaderCopy(); replacement != nil {
		commands = append(commands, "copy /y "+quoteArgument(replacement.Path)+" "+quoteArgument(destination))
	}
	if replacement == nil {
		finding.Advice = "Install the current display driver from the GPU's vendor, which brings " + loaderName +
			", or put a current ICD loader beside the program."
	} else {
		finding.Fix = joinCommands(commands...)
		if a.Loader != nil {
			finding.Advice = "Run it in a Command Prompt (cmd), as administrator if the directory is protected."
		}
		finding.Evidence = append(finding.Evidence, replacement.Path+" is a loader, and lists "+replacement.result.Describe())
		a.effective, a.rules = replacement, replacement.Rules
	}
	a.addFinding(finding)
}

func (a *analysis) findLoaderCopy() *Loader {
	for _, path := range a.host.FindInstalled(loaderCopyNames) {
		if image, err := a.host.ReadImage(path); err == nil && image.Architecture == pefile.X64 {
			if loader := identifyLoader(a.host, path); a.isBetterLoader(loader) {
				return loader
			}
		}
	}
	return nil
}

// checkVendorLibrary reports an OpenCL.dll that loads and is no loader. It is a note if it costs no device.
func (a *analysis) checkVendorLibrary() {
	if a.Loader == nil || a.Loader.IsLoader || a.HasFault() {
		return
	}
	finding := diagnosis.Finding{
		Code: diagnosis.NotALoader, Cause: a.Loader.Path + " is not an ICD loader: it does not read the drivers' registrations.",
		Evidence: []string{"it lists " + a.Result.Describe()},
	}
	if a.Result.HasDevices() && a.Result.hasPlatforms(a.listExpectedPlatforms()) {
		finding.Severity = diagnosis.Note
		a.addFinding(finding)
		return
	}
	a.offerLoader(finding)
}
