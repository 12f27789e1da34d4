//go:build linux

package discovery

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/probe"
	"cltap/internal/opencl/icd"
)

// Change is a difference from the inspected setting. The zero value changes nothing.
type Change struct {
	Env       Environment
	Loader    string
	Removed   []*Driver // entries that the loader no longer sees
	Added     []string  // libraries that it sees in addition
	Libraries []string  // loaded first, into the global scope
}

// CanQuery reports whether Query can apply a change.
func (i *Inspection) CanQuery(change Change) bool {
	changesEntries := change.Removed != nil || change.Added != nil
	return i.Loader != nil && (!changesEntries || !i.Rules.IgnoresVendors)
}

// Query runs the real loader in the setting with a change applied. No file of the machine is modified.
func (i *Inspection) Query(change Change) diagnosis.ProbeResult {
	loader, env := cmp.Or(change.Loader, i.Rules.Path), change.Env
	if env == nil {
		env = i.Env
	}
	rules := i.IdentifyLoader(loader)
	if change.Removed != nil || change.Added != nil {
		env = i.redirectEntries(env, change)
	} else if i.Root != "/" && rules.Kind != icd.Direct && rules.List(env.Lookup).Variable == "" {
		env = env.With(icd.EnvVendors, strings.TrimSuffix(rules.DefaultDir, "/")+"/")
	}
	drivers := Map(rules.List(env.Lookup).Entries, func(entry icd.Entry) string { return entry.Library })
	return i.runInSetting(probe.Request{Loader: loader, Global: change.Libraries}, drivers, env)
}

// QueryLoaderVersion asks the loader without any driver, for a process that terminated before it could ask.
func (i *Inspection) QueryLoaderVersion() string {
	if i.Result.Version != "" {
		return i.Result.Version
	}
	return i.Query(Change{Removed: i.Drivers}).Version
}

// redirectEntries returns an environment in which the loader reads a modified copy of its entries.
func (i *Inspection) redirectEntries(env Environment, change Change) Environment {
	var contents []string
	for _, d := range i.Drivers {
		isRemoved := slices.Contains(change.Removed, d)
		switch {
		case d.File == icd.EnvFilenames && isRemoved:
			env = env.With(d.File, env.ReplaceItem(d.File, d.Library, ""))
		case d.File == icd.EnvFilenames, isRemoved:
		case d.SkipReason == icd.Empty: // some loaders hang on it
			contents = append(contents, "")
		case d.SkipMessage == "", d.SkipReason == icd.Duplicate:
			contents = append(contents, d.Library+"\n")
		}
	}
	for _, library := range change.Added {
		contents = append(contents, library+"\n")
	}
	return env.With(icd.EnvVendors, i.WriteEntries(contents)+"/")
}

// WriteEntries returns a new directory whose .icd files have contents in the order of readdir,
// which is the order of loading.
func (i *Inspection) WriteEntries(contents []string) string {
	directory := i.CreateDirectory()
	for index := range contents {
		i.recordError(os.WriteFile(fmt.Sprintf("%s/%d.icd", directory, index), nil, 0o600))
	}
	listing := icd.Loader{Kind: icd.OCLICD, DefaultDir: directory}.List(Environment{}.Lookup)
	for index, entry := range listing.Entries {
		i.recordError(os.WriteFile(filepath.Clean(entry.File), []byte(contents[index]), 0o600))
	}
	return directory
}
