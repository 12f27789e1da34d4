//go:build linux

package causes

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/discovery"
	"cltap/internal/command/doctor/fix"
	"cltap/internal/opencl/icd"
	"cltap/internal/sys/ldso"
	"cltap/internal/text"
)

func (a *Analysis) checkVariables() {
	if errors.Is(a.Listing.DirError, os.ErrPermission) {
		f := a.addFault(diagnosis.DirectoryUnreadable, "This user may not list %s.", a.Directory).addEvidence(describeMode(a.Directory))
		f.Fix = fix.MakeReadable(filepath.Clean(a.Directory))
	} else if a.Listing.Variable != "" {
		a.checkDirectoryVariable(a.Listing.Variable)
	}
	const name = discovery.EnvDefaultPlatform
	value, isSet := a.Env[name]
	platformCount := len(a.Result.Platforms)
	if index, err := strconv.Atoi(value); isSet && !a.IsIgnored(name) && platformCount > 0 && (err != nil || index < 0 || index >= platformCount) {
		f := a.addFault(diagnosis.VariableMisused, "%s is not the index of a platform, so a call with a NULL platform gets CL_INVALID_PLATFORM.",
			a.Env.FormatAssignment(name))
		f.addEvidence("ocl-icd counts from 0, and lists " + text.Plural(platformCount, "platform"))
		f.Fix = fix.SetVariable(name, "")
	}
}

// acceptsFiles reports whether the loader also takes an .icd file or a library in a variable.
func (a *Analysis) acceptsFiles(name string) bool {
	return a.Rules.Kind == icd.OCLICD && name == icd.EnvVendors
}

// reportMisuse reports a variable's value, and offers replacement.
func (a *Analysis) reportMisuse(name, problem, replacement string) *finding {
	form := "one directory"
	if a.acceptsFiles(name) {
		form = "one directory, one .icd file or one library"
	} else if a.Rules.NeedsSlash {
		form = "one directory, with a slash at its end"
	}
	f := a.addFault(diagnosis.VariableMisused, "%s %s; %s takes %s there.", a.Env.FormatAssignment(name), problem, a.getLoaderKind(), form)
	if discovery.IsDirectory(replacement) {
		replacement = strings.TrimSuffix(replacement, "/") + "/"
	}
	a.offer(f.addEvidence(a.describeLoader()), a.setVariables(name+"="+replacement))
	return f
}

// checkDirectoryVariable checks the variable that overrides the loader's default directory.
func (a *Analysis) checkDirectoryVariable(name string) {
	value := a.Env[name]
	if discovery.IsDirectory(a.Directory) {
		if a.Rules.NeedsSlash && !strings.HasSuffix(value, "/") {
			a.reportMisuse(name, "lacks its trailing slash", value)
		}
		return
	}
	items := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(":,;", r) })
	if len(items) == 1 && !discovery.HasFile(value) && strings.Contains(value, " /") {
		items = strings.Fields(value)
	}
	existingItems := discovery.Filter(items, discovery.HasFile)
	isLibrary := strings.Contains(filepath.Base(value), ".so") && len(items) == 1
	if a.acceptsFiles(name) {
		if d := a.Drivers[0]; isLibrary || d.Path != "" || d.SkipReason != icd.Missing && !d.IsInVariable() {
			return // the rules for drivers apply
		}
	}
	a.Drivers = discovery.Filter(a.Drivers, func(d *discovery.Driver) bool { return d.File == icd.EnvFilenames })
	trimmed := strings.Trim(value, " \t\r\n\"'")
	if rest, ok := strings.CutPrefix(trimmed, "~/"); ok {
		trimmed = filepath.Join(a.Env["HOME"], rest)
	}
	switch {
	case value == "":
		a.reportMisuse(name, "is empty, which this loader does not treat as unset", "").Severity = diagnosis.FaultIf(!a.hasUsableDevice())
	case trimmed != value && discovery.HasFile(trimmed):
		a.reportMisuse(name, "has white space, quotes or a ~ that the loader takes as part of the path", trimmed)
	case len(existingItems) > 0 && existingItems[0] != value:
		a.reportList(name, existingItems)
	case isLibrary:
		if f := a.reportMisuse(name, "names a library", ""); a.Rules.Filenames {
			a.offer(f, a.setVariables(name+"=", icd.EnvFilenames+"="+discovery.JoinList(value, a.Env[icd.EnvFilenames])))
		}
	case !a.acceptsFiles(name) && discovery.HasFile(value):
		a.reportMisuse(name, "names a file", filepath.Dir(value))
	default:
		// Together with OCL_ICD_FILENAMES, this is the usual way to disable the directory.
		a.reportMisuse(name, "does not exist", "").Severity = diagnosis.FaultIf(!a.hasUsableDevice())
	}
}

// reportList offers the one item that has .icd files, or a directory with the files of all items.
func (a *Analysis) reportList(name string, items []string) {
	var files, usefulItems, evidence []string
	for _, item := range items {
		itemFiles := ldso.Glob(item, "*.icd")
		if strings.HasSuffix(item, ".icd") {
			itemFiles = []string{item}
		}
		evidence = append(evidence, fmt.Sprintf("%s has %s", item, text.Plural(len(itemFiles), ".icd file")))
		itemFiles = slices.DeleteFunc(itemFiles, func(file string) bool {
			return slices.ContainsFunc(files, func(other string) bool { return filepath.Base(other) == filepath.Base(file) })
		})
		if len(itemFiles) > 0 {
			files, usefulItems = append(files, itemFiles...), append(usefulItems, item)
		}
	}
	f := a.reportMisuse(name, "is a list", append(usefulItems, items[0])[0]).addEvidence(evidence...)
	if len(usefulItems) > 1 {
		directory := a.getUserDirectory()
		a.offer(f, remedy{
			commands: fix.Join(fix.CopyFiles(files, directory), fix.SetVariable(name, directory+"/")),
			change:   discovery.Change{Added: discovery.Map(files, func(file string) string { return a.Rules.ReadFile(file).Library })},
		})
	}
}

// listIgnoredDrivers returns the drivers in variables that this loader does not read.
func (a *Analysis) listIgnoredDrivers() (drivers []*discovery.Driver) {
	for _, variable := range a.Variables {
		var entries []icd.Entry
		switch {
		case !variable.IsIgnored || variable.Value == "":
		case strings.HasPrefix(variable.Name, "OCL_ICD_FILENAME"):
			entries = discovery.Map(strings.Split(variable.Value, ":"), func(library string) icd.Entry { return icd.Entry{Library: library} })
		case strings.Contains(variable.Name, "VENDOR"):
			entries = icd.Loader{Kind: icd.OCLICD}.List(discovery.Environment{icd.EnvVendors: variable.Value}.Lookup).Entries
		}
		for _, entry := range entries {
			if entry.File = variable.Name; entry.Library != "" && entry.Skip == "" {
				drivers = append(drivers, a.NewDriver(entry))
			}
		}
	}
	return drivers
}

func (a *Analysis) reportIgnoredVariable(d *discovery.Driver) {
	f := a.addFault(diagnosis.VariableIgnored, "%s is registered only through %s, which %s ignores.", d.Library, d.File, a.getLoaderKind())
	f.Severity, f.isFallback = diagnosis.FaultIf(d.Probe.HasDevices()), true
	f.addEvidence(a.Env.FormatAssignment(d.File), a.describeLoader(), "it takes drivers only from .icd files, or from OCL_ICD_VENDORS")
	f.addEvidence(a.describeUnregistered(d)...)
	for _, other := range append([]*discovery.Loader{a.SystemLoader}, a.Shadowed...) {
		if other != nil && other.Filenames && d.File == icd.EnvFilenames {
			f.addEvidence(fmt.Sprintf("programs that get %s (%s) do see it", other.Path, discovery.KindNames[other.Kind]))
			break
		}
	}
	if value := a.Env[d.File]; discovery.IsDirectory(value) && a.offerIfEffective(f, a.selectDirectory(value)) {
		return
	}
	if len(d.Probe.Platforms) > 0 {
		a.offer(f, a.registerLibraries(d.Library))
	}
}

// checkVariableOnly notes a working driver that programs with other loaders do not see.
func (a *Analysis) checkVariableOnly(d *discovery.Driver) {
	hasFile := slices.ContainsFunc(a.Drivers, func(other *discovery.Driver) bool { return !other.IsInVariable() && other.RealPath == d.RealPath })
	if d.File != icd.EnvFilenames || a.Listing.Variable != "" || hasFile {
		return
	}
	f := a.addNote(diagnosis.RegisteredByVariable, "%s is registered only through %s, which ocl-icd ignores: "+
		"a program that gets ocl-icd, as conda's and those in wheels do, will not see %s.", d.Library, d.File, d.Probe.ListDevices()[0].Name)
	f.addEvidence(a.Env.FormatAssignment(d.File))
	for _, other := range a.Shadowed {
		if !other.Filenames {
			f.addEvidence("such a loader is " + other.String())
		}
	}
	a.offer(f, a.registerLibraries(d.Library))
}
