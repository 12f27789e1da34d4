//go:build linux

package discovery

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/machine"
	"cltap/internal/command/doctor/probe"
	"cltap/internal/config"
	"cltap/internal/opencl/icd"
	"cltap/internal/sys/ldso"
)

// Setting is the state of a process that decides what it discovers. Only Env is required.
type Setting struct {
	Env              Environment
	WorkingDirectory string
	Executable       string   // empty for a process without an RPATH and without libraries of its own
	Libraries        []string // loaded before the first OpenCL call
	// Requested is the loader that the process got, or one with an empty Path that it did not find.
	Requested *ldso.Found
	IsOpened  bool // the process passed Requested to dlopen, so LD_PRELOAD cannot interpose it
}

// Inspection is the observed discovery in one Setting.
type Inspection struct {
	*Session
	Setting
	*View
	Machine      *machine.Machine
	Search       *ldso.Search
	Rules        icd.Loader // the loader's, or ocl-icd's if there is no loader
	Listing      icd.Listing
	SystemLoader *Loader // set if the process got another loader

	program *ldso.Object
}

// NewInspection selects the loader of a setting. It runs no probe.
func (s *Session) NewInspection(setting Setting) *Inspection {
	i := &Inspection{
		Session: s, Setting: setting, View: &View{Drivers: []*Driver{}, Result: &diagnosis.ProbeResult{}},
		Machine: machine.Read(s.Root, setting.Env), Search: ldso.New(s.Root, setting.Env[EnvLibraryPath]),
	}
	i.program = i.Search.Open(setting.Executable)
	resident := map[string]string{}
	for _, path := range setting.Libraries {
		object := i.Search.Open(path)
		if object != nil && object.SOName != "" && !IsSameFile(i.Search.Find(object.SOName).Path, path) {
			resident[object.SOName] = path
		}
	}
	i.selectLoader()
	i.Search.Resident = resident
	return i
}

// GetRequestedName returns the name under which the process looks for a loader.
func (i *Inspection) GetRequestedName() string {
	if i.Requested != nil {
		return i.Requested.Name
	}
	return LoaderName
}

func (i *Inspection) selectLoader() {
	var candidates []ldso.Found
	if i.Requested != nil && i.Requested.Path != "" {
		candidates = append(candidates, *i.Requested)
	}
	candidates = slices.Concat(candidates, findPreloadedLoaders(i.Search, i.Env, i.program), i.Search.All(i.GetRequestedName(), i.program))
	var loaders []*Loader
	for _, found := range candidates {
		object := i.Search.Open(found.Path)
		isListed := slices.ContainsFunc(loaders, func(loader *Loader) bool { return IsSameFile(loader.Path, found.Path) })
		if (object == nil || object.Native()) && !isListed {
			loaders = append(loaders, &Loader{i.IdentifyLoader(found.Path), found})
		}
	}
	i.Rules = icd.Loader{Kind: icd.OCLICD, DefaultDir: i.GetSystemDirectory()}
	if loaders == nil {
		return
	}
	i.Loader, i.Shadowed, i.Rules = loaders[0], loaders[1:], loaders[0].Loader
	if found := ldso.New(i.Root, "").Find(LoaderName); found.Path != "" && !IsSameFile(found.Path, i.Loader.Path) {
		if rules := i.IdentifyLoader(found.Path); rules.Kind != icd.Direct {
			i.SystemLoader = &Loader{rules, found}
		}
	}
}

func findPreloadedLoaders(search *ldso.Search, env Environment, program *ldso.Object) (loaders []ldso.Found) {
	for name := range strings.FieldsFuncSeq(env[EnvPreload], func(r rune) bool { return r == ':' || r == ' ' }) {
		if found := search.Find(name, program); ldso.Exports(found.Path, "clGetPlatformIDs") {
			found.Source = ldso.Preload
			loaders = append(loaders, found)
		}
	}
	return loaders
}

// IdentifyLoader returns the kind icd.Direct for a file that cannot be read. A probe gives the reason.
func (i *Inspection) IdentifyLoader(path string) icd.Loader {
	loader, err := icd.Identify(path)
	if err != nil {
		return icd.Loader{Path: path, Kind: icd.Direct}
	}
	if filepath.Clean(loader.DefaultDir) == icd.SystemDir {
		loader.DefaultDir = strings.TrimSuffix(i.Root, "/") + loader.DefaultDir
	}
	loader.AssumeICD = loader.Kind == icd.OCLICD && i.Env[icd.EnvAssumeICD] != ""
	return loader
}

// ListOtherLoaders returns the installed ICD loaders that the process did not get, the system's first.
func (i *Inspection) ListOtherLoaders() (loaders []*Loader) {
	nearby := Map(i.Search.Nearby(LoaderName, i.Env["CONDA_PREFIX"]+"/lib"), func(path string) *Loader {
		return &Loader{i.IdentifyLoader(path), ldso.Found{Name: LoaderName, Path: path, Source: ldso.ByPath}}
	})
	for _, loader := range slices.Concat([]*Loader{i.SystemLoader}, i.Shadowed, nearby) {
		if loader == nil || loader.Kind == icd.Direct || IsSameFile(loader.Path, i.Rules.Path) {
			continue
		}
		if !slices.ContainsFunc(loaders, func(other *Loader) bool { return IsSameFile(other.Path, loader.Path) }) {
			loaders = append(loaders, loader)
		}
	}
	return loaders
}

var relevantVariable = regexp.MustCompile(`^(OCL_ICD_.*|OPENCL_(VENDOR_PATH|LAYERS|LAYER_PATH)|LD_LIBRARY_PATH|LD_PRELOAD|CLTAP_VENDORS|` +
	`RUSTICL_ENABLE|POCL_DEVICES|(CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK)$`)

// ListRelevantNames returns the sorted names of the variables that affect discovery.
func (e Environment) ListRelevantNames() []string {
	return Filter(slices.Sorted(maps.Keys(e)), relevantVariable.MatchString)
}

// IsIgnored reports whether a variable has a meaning only for another loader, or is misspelt.
func (i *Inspection) IsIgnored(name string) bool {
	switch name {
	case icd.EnvVendors:
		return i.Rules.IgnoresVendors
	case icd.EnvFilenames:
		return !i.Rules.Filenames
	case icd.EnvLayers, "OPENCL_LAYER_PATH":
		return !i.Rules.Layers
	case icd.EnvVendorPath, icd.EnvAssumeICD, EnvDefaultPlatform, "OCL_ICD_PLATFORM_SORT":
		return i.Rules.Kind != icd.OCLICD
	}
	return name == "OCL_ICD_VENDOR" || name == "OCL_ICD_FILENAME"
}

// Observe fills in the View. It probes the real loader and each driver at the same time.
func (i *Inspection) Observe() {
	i.probeChain()
	if path := i.Result.Path; path != "" && (i.Loader == nil || !IsSameFile(path, i.Loader.Path)) {
		// This dynamic linker searches directories that glibc's does not.
		i.Requested = &ldso.Found{Name: LoaderName, Path: path, Source: ldso.Default}
		i.selectLoader()
		i.probeChain()
	}
	i.addProxiedDrivers()
}

func (i *Inspection) probeChain() {
	i.Variables = Map(i.Env.ListRelevantNames(), func(name string) Variable { return Variable{name, i.Env[name], i.IsIgnored(name)} })
	i.Listing = i.Rules.List(i.resolveDirectories().Lookup)
	i.Directory, i.Drivers = i.Listing.Dir, append([]*Driver{}, Map(i.Listing.Entries, i.NewDriver)...)
	result := make(chan diagnosis.ProbeResult)
	go func() {
		switch {
		case i.Root == "/" && i.Executable == "" && (i.Loader == nil || i.Loader.Found.Source != ldso.Preload):
			result <- i.Query(Change{Loader: LoaderName})
		case i.Loader != nil:
			result <- i.Query(Change{})
		default:
			result <- diagnosis.ProbeResult{}
		}
	}()
	i.ProbeDrivers(Filter(i.Drivers, func(d *Driver) bool { return !d.IsDisabled() }))
	i.Result = new(<-result)
}

// resolveDirectories returns the environment with a relative vendors directory made absolute.
func (i *Inspection) resolveDirectories() Environment {
	env := i.Env
	for _, name := range []string{icd.EnvVendors, icd.EnvVendorPath} {
		if path := i.WorkingDirectory + "/" + env[name]; env[name] != "" && !filepath.IsAbs(env[name]) && i.WorkingDirectory != "" && HasFile(path) {
			env = env.With(name, path)
		}
	}
	return env
}

// addProxiedDrivers adds the drivers that cltap loads where the loader sees only layer.icd.
func (i *Inspection) addProxiedDrivers() {
	loaded := Filter(i.Drivers, (*Driver).IsLoaded)
	if len(loaded) == 0 || len(i.Result.Platforms) == 0 || slices.ContainsFunc(loaded, func(d *Driver) bool { return !d.Probe.IsSelf }) {
		return
	}
	directory := i.Env[config.EnvVendors]
	if IsDirectory(directory) {
		directory += "/"
	}
	env := i.Env.With(icd.EnvFilenames, "").With(icd.EnvVendors, directory)
	proxied := Map(i.Rules.List(env.Lookup).Entries, i.NewDriver)
	i.ProbeDrivers(proxied)
	i.Drivers = append(i.Drivers, proxied...)
}

// NewDriver resolves an entry's library as the loader's dlopen would.
func (i *Inspection) NewDriver(entry icd.Entry) *Driver {
	d := &Driver{File: entry.File, Library: entry.Library, SkipReason: entry.Flaw, SkipMessage: entry.Skip}
	name := d.Library
	if name == "" {
		return d
	}
	if strings.Contains(name, "/") && !filepath.IsAbs(name) {
		name = filepath.Join(i.WorkingDirectory, name)
	}
	d.Path = i.Search.Find(name, i.Search.Open(i.Rules.Path), i.program).Path
	d.RealPath, _ = filepath.EvalSymlinks(d.Path)
	if d.Path == "" {
		d.RealPath = name
	}
	return d
}

// ListDriversIn returns the entries of a directory that name a library. They are not probed.
func (i *Inspection) ListDriversIn(directory string) []*Driver {
	entries := icd.Loader{Kind: icd.OCLICD, DefaultDir: directory}.List(Environment{}.Lookup).Entries
	return Map(Filter(entries, func(entry icd.Entry) bool { return entry.Library != "" }), i.NewDriver)
}

// ListDependencies returns the libraries that a driver or loader gets in this setting.
func (i *Inspection) ListDependencies(path string) []ldso.Found {
	return i.Search.Dependencies(i.Search.Open(path), i.Search.Open(i.Rules.Path), i.program)
}

// ProbeDrivers loads each library alone, once however many entries name it.
func (i *Inspection) ProbeDrivers(drivers []*Driver) {
	byLibrary := map[string][]*Driver{}
	for _, d := range drivers {
		if d.Library != "" {
			byLibrary[d.RealPath] = append(byLibrary[d.RealPath], d)
		}
	}
	MapConcurrently(slices.Collect(maps.Values(byLibrary)), func(entries []*Driver) struct{} {
		dependencies := i.ListDependencies(entries[0].Path)
		logDirectory := i.CreateDirectory()
		env := maps.Clone(i.Env)
		maps.Copy(env, ldso.LogVariables(filepath.Join(logDirectory, "log")))
		result := i.QueryWithoutLoader(entries[:1], env)
		var failedOpens []ldso.Found
		if !result.HasDevices() {
			failedOpens = readFailedOpens(logDirectory)
		}
		for _, d := range entries {
			d.Dependencies, d.FailedOpens, d.Probe = dependencies, failedOpens, &result
		}
		return struct{}{}
	})
}

// QueryWithoutLoader loads drivers in one process, by the loader's rules.
func (i *Inspection) QueryWithoutLoader(drivers []*Driver, env Environment) diagnosis.ProbeResult {
	request := probe.Request{Drivers: Map(drivers, (*Driver).GetTarget), Rules: i.Rules}
	return i.runInSetting(request, request.Drivers, env)
}

// runInSetting gives a probe the program's RPATH, and the libraries of its own that drivers would get.
func (i *Inspection) runInSetting(request probe.Request, drivers []string, env Environment) diagnosis.ProbeResult {
	request.Directory = i.WorkingDirectory
	if len(i.Search.Resident) > 0 {
		for _, driver := range drivers {
			// Dependencies come before the libraries that need them.
			for _, found := range slices.Backward(i.ListDependencies(i.NewDriver(icd.Entry{Library: driver}).Path)) {
				if found.Source == ldso.Resident && !IsSameFile(found.Path, i.Rules.Path) {
					request.Preload = append(request.Preload, found.Path)
				}
			}
		}
	}
	if i.program != nil && i.program.RPath != nil {
		env = env.With(EnvLibraryPath, JoinList(append(slices.Clone(i.program.RPath), env[EnvLibraryPath])...))
	}
	return i.runProbe(request, env)
}

// readFailedOpens returns the libraries in the dynamic linker's logs that were not found in any location or version.
func readFailedOpens(logDirectory string) []ldso.Found {
	var requests []ldso.Found
	for _, path := range ldso.Glob(logDirectory, "*") {
		if file, err := os.Open(path); err == nil {
			requests = append(requests, ldso.ReadLog(file)...)
			file.Close()
		}
	}
	isHandled := map[string]bool{}
	for _, found := range requests {
		if found.Path != "" {
			isHandled[GetStem(found.Name)] = true
		}
	}
	return Filter(requests, func(found ldso.Found) bool {
		isFirst := !isHandled[GetStem(found.Name)]
		isHandled[GetStem(found.Name)] = true
		return isFirst
	})
}
