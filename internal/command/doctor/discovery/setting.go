//go:build linux

package discovery

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cltap/internal/opencl/icd"
	"cltap/internal/sys/ldso"
)

// A wheel's copy of the loader has a hash in its name.
var loaderFileName = regexp.MustCompile(`^libOpenCL(-[0-9a-f]+)?\.so[.\d]*$`)

// HasLoaderName reports whether a library has a file name that programs request a loader by.
func HasLoaderName(path string) bool { return loaderFileName.MatchString(filepath.Base(path)) }

func isLoader(path string) bool {
	loader, err := icd.Identify(path)
	return err == nil && loader.Kind != icd.Direct
}

// FindSettings returns a copy of setting for each library through which the process uses OpenCL,
// or else for the loader that it failed to load. calledLibraries are those whose OpenCL functions
// were called, outermost first, and openedNames are the process's arguments to dlopen.
func FindSettings(root string, setting Setting, calledLibraries, openedNames []string) []Setting {
	f := settingFinder{Setting: setting, search: ldso.New(root, setting.Env[EnvLibraryPath])}
	f.program = f.search.Open(setting.Executable)
	for _, name := range openedNames {
		if strings.Contains(name, "/") && !filepath.IsAbs(name) {
			name = filepath.Join(setting.WorkingDirectory, name)
		}
		f.openedNames = append(f.openedNames, name)
	}
	candidates := calledLibraries
	if candidates == nil {
		candidates = Filter(setting.Libraries, func(path string) bool { return ldso.Exports(path, "clGetPlatformIDs") })
	}
	// A driver or an interposer also exports OpenCL functions, so it counts only if there is no loader.
	libraries := Filter(candidates, isLoader)
	if libraries == nil {
		libraries = candidates[:min(1, len(candidates))]
	}
	if len(libraries) > 0 {
		return Map(libraries, f.explainLibrary)
	}
	return f.findRequest()
}

type settingFinder struct {
	Setting
	search      *ldso.Search
	program     *ldso.Object
	openedNames []string
}

func (f settingFinder) withRequest(found ldso.Found, isOpened bool) Setting {
	setting := f.Setting
	setting.Requested, setting.IsOpened = &found, isOpened
	return setting
}

// explainLibrary finds the request and the step of the search that led to a loaded library.
func (f settingFinder) explainLibrary(path string) Setting {
	for _, found := range findPreloadedLoaders(f.search, f.Env, f.program) {
		if IsSameFile(found.Path, path) {
			return f.withRequest(found, false)
		}
	}
	objects := Filter(Map(append([]string{f.Executable}, f.Libraries...), f.search.Open), func(o *ldso.Object) bool { return o != nil })
	for _, object := range objects {
		for _, name := range object.Needed {
			if GetStem(name) != GetStem(path) && !HasLoaderName(name) {
				continue
			}
			if found := f.search.Find(name, object, f.program); IsSameFile(found.Path, path) {
				return f.withRequest(found, false)
			}
		}
	}
	for _, name := range f.openedNames {
		for _, object := range objects {
			if found := f.search.Find(name, object, f.program); IsSameFile(found.Path, path) {
				return f.withRequest(found, true)
			}
			if !HasLoaderName(name) {
				break
			}
		}
	}
	return f.withRequest(ldso.Found{Name: filepath.Base(path), Path: path, Source: ldso.Resident}, false)
}

// findRequest returns the setting for a loader that the executable or a plugin needs, or that was passed to dlopen.
func (f settingFinder) findRequest() []Setting {
	var requests []Setting
	addDependencies := func(chain ...*ldso.Object) {
		for _, found := range f.search.Dependencies(chain...) {
			if HasLoaderName(found.Name) {
				requests = append(requests, f.withRequest(found, false))
			}
		}
	}
	addDependencies(f.program)
	for _, name := range f.openedNames {
		found := f.search.Find(name, f.program)
		if HasLoaderName(name) {
			requests = append(requests, f.withRequest(found, true))
		} else {
			addDependencies(f.search.Open(found.Path), f.program)
		}
	}
	if index := slices.IndexFunc(requests, func(s Setting) bool { return s.Requested.Path != "" }); index >= 0 {
		return requests[index : index+1]
	}
	return requests[:min(1, len(requests))]
}
