//go:build linux

package causes

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/discovery"
	"cltap/internal/command/doctor/fix"
	"cltap/internal/command/doctor/vendors"
	"cltap/internal/opencl/icd"
	"cltap/internal/sys/ldso"
)

// remedy is a fix as commands, and as the change that a trial applies to the setting.
type remedy struct {
	commands string
	advice   string
	change   discovery.Change
	// keepsOnly marks a fix that removes a faulty entry, so the loader need not list more with it.
	keepsOnly bool
}

// isEffective runs the real loader with a remedy.
func (a *Analysis) isEffective(r remedy) bool {
	if r.commands == "" || !a.CanQuery(r.change) {
		return false
	}
	before, after := *a.Result, a.Query(r.change)
	if !after.HasDevices() || discovery.FindLostPlatforms(before, after).HasDevices() {
		return false
	}
	return r.keepsOnly || len(after.ListDevices()) > len(before.ListDevices()) || len(after.Platforms) > len(before.Platforms)
}

// offer makes r the fix of f. It is tried later, if f is a fault.
func (a *Analysis) offer(f *finding, r remedy) {
	f.Fix, f.trial = r.commands, nil
	f.addAdvice(r.advice)
	if r.commands != "" && a.CanQuery(r.change) {
		f.trial = func() bool { return a.isEffective(r) }
	}
}

// offerIfEffective makes the first effective remedy the fix of f, and reports whether there is one.
func (a *Analysis) offerIfEffective(f *finding, remedies ...remedy) bool {
	index := slices.Index(discovery.MapConcurrently(remedies, a.isEffective), true)
	if index < 0 {
		return false
	}
	f.Fix, f.Tried, f.trial = remedies[index].commands, diagnosis.TrialWorks, nil
	f.addAdvice(remedies[index].advice)
	return true
}

// setVariables takes assignments of the form NAME=value. An empty value unsets.
func (a *Analysis) setVariables(assignments ...string) remedy {
	r := remedy{change: discovery.Change{Env: a.Env}}
	for _, assignment := range assignments {
		name, value, _ := strings.Cut(assignment, "=")
		r.commands, r.change.Env = fix.Join(r.commands, fix.SetVariable(name, value)), r.change.Env.With(name, value)
	}
	return r
}

func (a *Analysis) selectDirectory(directory string) remedy {
	return a.setVariables(icd.EnvVendors + "=" + filepath.Clean(directory) + "/")
}

// preloadLibrary makes the process use replacement in place of original. It returns no commands if
// LD_PRELOAD cannot name the file, or if the program needs a symbol that replacement lacks.
func (a *Analysis) preloadLibrary(replacement, original string) remedy {
	const separators = " :"
	if realPath, err := filepath.EvalSymlinks(replacement); err == nil && strings.ContainsAny(replacement, separators) {
		replacement = realPath
	}
	if strings.ContainsAny(replacement, separators) || a.breaksProgram(replacement, original) {
		return remedy{}
	}
	others := a.Env.ReplaceItem(discovery.EnvPreload, original, "")
	return a.setVariables(discovery.EnvPreload + "=" + discovery.JoinList(replacement, others))
}

func (a *Analysis) breaksProgram(replacement, original string) bool {
	return a.Executable != "" && ldso.FindMissingSymbols(append([]string{a.Executable}, a.Libraries...), original, replacement) != nil
}

// switchLoader makes the process use another loader.
func (a *Analysis) switchLoader(other *discovery.Loader) (r remedy) {
	current := a.Loader
	directory := filepath.Dir(current.Path)
	libraryPath := a.Env.ReplaceItem(discovery.EnvLibraryPath, directory, "")
	hasOtherLibraries := slices.ContainsFunc(ldso.Glob(directory, "*.so*"), func(path string) bool { return !discovery.HasLoaderName(path) })
	nextInSearch := ldso.New(a.Root, libraryPath).Find(a.GetRequestedName(), a.Search.Open(a.Executable)).Path
	switch {
	case a.breaksProgram(other.Path, current.Path):
	case current.Found.Source == ldso.LibraryPath && !hasOtherLibraries && discovery.IsSameFile(nextInSearch, other.Path):
		r = a.setVariables(discovery.EnvLibraryPath + "=" + libraryPath)
	case current.Found.Source == ldso.Preload && discovery.IsSameFile(ldso.New(a.Root, a.Env[discovery.EnvLibraryPath]).Find(discovery.LoaderName).Path, other.Path):
		r = a.setVariables(discovery.EnvPreload + "=" + a.Env.ReplaceItem(discovery.EnvPreload, current.Found.Name, ""))
	case !a.IsOpened || a.GetRequestedName() == discovery.LoaderName:
		r = a.preloadLibrary(other.Path, current.Path)
	case current.Kind != icd.Direct && fix.CanWrite(directory):
		r = remedy{commands: fix.ReplaceWithLink(current.Path, other.Path), advice: "This keeps the program's copy, with ~ appended to its name."}
	}
	r.change.Loader = other.Path
	return r
}

// getUserDirectory returns an unused path for a vendors directory that belongs to this user.
func (a *Analysis) getUserDirectory() string {
	home := a.Env["HOME"]
	if !filepath.IsAbs(home) || unix.Access(home, unix.W_OK) != nil {
		home = cmp.Or(a.Env["TMPDIR"], "/tmp")
	}
	return fix.FindUnusedPath(filepath.Join(home, ".config/OpenCL"), "vendors", "")
}

// editUserCopy is a remedy that changes a copy of the vendors directory, so that other programs and users are not affected.
func (a *Analysis) editUserCopy(removed []*discovery.Driver, added []string) remedy {
	directory := a.getUserDirectory()
	copied := discovery.Filter(a.Drivers, func(d *discovery.Driver) bool {
		return !d.IsInVariable() && unix.Access(d.File, unix.R_OK) == nil && d.SkipReason != icd.NotFile
	})
	commands := []string{fix.CopyFiles(discovery.Map(copied, func(d *discovery.Driver) string { return d.File }), directory)}
	for _, d := range removed {
		if d.IsInVariable() {
			commands = append(commands, fix.SetVariable(d.File, a.Env.ReplaceItem(d.File, d.Library, "")))
		} else if slices.Contains(copied, d) {
			commands = append(commands, fix.RemoveFile(filepath.Join(directory, filepath.Base(d.File))))
		}
	}
	for _, library := range added {
		name := filepath.Base(fix.FindUnusedPath(a.Directory, getFileStem(library), ".icd"))
		commands = append(commands, fix.WriteUserFile(filepath.Join(directory, name), library))
	}
	return remedy{
		commands: fix.Join(append(commands, a.selectDirectory(directory).commands)...),
		advice:   "This uses a copy of the vendors directory, and only where the variable is set.",
		change:   discovery.Change{Removed: removed, Added: added}, keepsOnly: added == nil,
	}
}

// needsUserCopy reports whether this user can change the loader's entries only through a copy.
func (a *Analysis) needsUserCopy(path string) bool {
	return !fix.CanWrite(path) && !a.Rules.IgnoresVendors
}

// disableEntry takes a faulty entry away from the loader.
func (a *Analysis) disableEntry(d *discovery.Driver) remedy {
	removed := []*discovery.Driver{d}
	var r remedy
	switch {
	case d.IsInVariable():
		r = a.setVariables(d.File + "=" + a.Env.ReplaceItem(d.File, d.Library, ""))
	case a.Directory == "":
		r = a.setVariables(icd.EnvVendors + "=")
	case a.needsUserCopy(filepath.Dir(d.File)):
		r = a.editUserCopy(removed, nil)
	default:
		stem := strings.TrimSuffix(filepath.Base(d.File), ".icd")
		r.commands = fix.MoveFile(d.File, fix.FindUnusedPath(filepath.Dir(d.File), stem, ".icd.disabled"))
		r.change.Removed = removed
	}
	r.keepsOnly = true
	return r
}

// rewriteEntry makes an entry name another library.
func (a *Analysis) rewriteEntry(d *discovery.Driver, library string) remedy {
	change := discovery.Change{Removed: []*discovery.Driver{d}, Added: []string{library}}
	switch {
	case d.IsInVariable():
		return a.setVariables(d.File + "=" + a.Env.ReplaceItem(d.File, d.Library, library))
	case a.needsUserCopy(d.File):
		return a.editUserCopy(change.Removed, change.Added)
	}
	return remedy{commands: fix.WriteLine(d.File, library), change: change}
}

// registerLibraries adds an entry for each library.
func (a *Analysis) registerLibraries(libraries ...string) remedy {
	r := remedy{change: discovery.Change{Added: libraries}}
	directory := a.Directory
	if !discovery.IsDirectory(directory) && a.Listing.Variable != "" {
		directory = a.Rules.DefaultDir
		r.commands = fix.SetVariable(a.Listing.Variable, "")
	}
	if a.needsUserCopy(directory) {
		return a.editUserCopy(nil, libraries)
	}
	for _, library := range libraries {
		r.commands = fix.Join(r.commands, fix.WriteLine(fix.FindUnusedPath(directory, getFileStem(library), ".icd"), library))
	}
	return r
}

// getFileStem returns the usual name of a library's .icd file, without the extension.
func getFileStem(library string) string {
	return cmp.Or(vendors.FindFamily(library).FileStem, strings.TrimSuffix(strings.TrimPrefix(discovery.GetStem(library), "lib"), ".so"))
}

func (a *Analysis) offerPackage(f *finding, p fix.Package) {
	command, advice := fix.Install(a.Machine, p)
	f.Fix = fix.Join(f.Fix, command)
	f.addAdvice(advice)
}

// offerDriverPackage offers a driver, or says where it comes from if no package can provide it.
func (a *Analysis) offerDriverPackage(f *finding, family *vendors.Family) {
	if advice := a.getSandboxAdvice(family); advice != "" {
		f.addAdvice(advice)
	} else {
		a.offerPackage(f, family.Package)
	}
}

// offerDriverPackages offers a driver for each GPU, or one for the CPU.
func (a *Analysis) offerDriverPackages(f *finding) {
	for _, gpu := range a.Machine.GPUs {
		a.offerDriverPackage(f, vendors.GetVendorFamily(gpu))
	}
	if len(a.Machine.GPUs) == 0 {
		a.offerDriverPackage(f, vendors.PoCL)
	}
}
