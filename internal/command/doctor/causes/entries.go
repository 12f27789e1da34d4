//go:build linux

package causes

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/discovery"
	"cltap/internal/command/doctor/fix"
	"cltap/internal/command/doctor/vendors"
	"cltap/internal/opencl/icd"
)

func (a *Analysis) reportSkippedFile(d *discovery.Driver) {
	f := a.addFault(diagnosis.FileSkipped, "%s gives %s no driver: %s.", d.File, a.getLoaderKind(), d.SkipMessage)
	if content, err := readPrefix(d.File); err == nil && d.SkipReason != icd.Binary {
		f.addEvidence(fmt.Sprintf("it holds %+q", content))
	}
	isRedundant := slices.ContainsFunc(a.Drivers, func(other *discovery.Driver) bool { return other.SkipMessage == "" && other.RealPath == d.RealPath })
	switch {
	case d.SkipReason == icd.Unreadable:
		f.addEvidence(describeMode(d.File)).Fix = fix.MakeReadable(d.File)
	case d.SkipReason == icd.Binary && a.Search.Open(d.File) != nil:
		library := fix.FindUnusedPath(filepath.Dir(filepath.Dir(d.File)), "lib"+strings.TrimSuffix(filepath.Base(d.File), ".icd"), ".so")
		a.offer(f.addEvidence("it is the library itself, or a link to it"), remedy{
			commands: fix.Join(fix.MoveFile(d.File, library), fix.WriteLine(d.File, library)), change: discovery.Change{Added: []string{d.File}},
		})
	case d.Library == "":
		a.repairEmptyEntry(f, d)
	case isRedundant:
		f.addEvidence("another entry names the same library").Severity = diagnosis.Note
	case d.SkipReason == icd.Ending:
		f.Severity, f.isFallback = diagnosis.FaultIf(!d.IsDisabled()), true
		a.offer(f, a.renameEntry(d))
	default:
		a.offer(f, a.rewriteEntry(d, d.Library))
	}
	if d.SkipReason == icd.Empty && a.Result.Termination != nil && a.Rules.Kind != icd.OCLICD {
		f.addEvidence("this loader then loads itself as a driver: it " + a.Result.Termination.String())
	}
}

func readPrefix(path string) (string, error) {
	if stat, err := os.Stat(path); err != nil || !stat.Mode().IsRegular() {
		return "", os.ErrInvalid
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	prefix := make([]byte, 200)
	readCount, _ := file.Read(prefix)
	return string(prefix[:readCount]), nil
}

// renameEntry gives a file the extension .icd.
func (a *Analysis) renameEntry(d *discovery.Driver) remedy {
	directory, name := filepath.Dir(d.File), filepath.Base(d.File)
	if a.needsUserCopy(directory) {
		return a.registerLibraries(d.Library)
	}
	if index := strings.Index(strings.ToLower(name), ".icd"); index >= 0 {
		name = name[:index]
	}
	path := fix.FindUnusedPath(directory, cmp.Or(strings.TrimSuffix(name, filepath.Ext(name)), getFileStem(d.Library)), ".icd")
	r := remedy{commands: fix.MoveFile(d.File, path), change: discovery.Change{Added: []string{d.Library}}}
	if a.Rules.ReadFile(d.File).Skip != "" {
		r.commands = fix.Join(r.commands, fix.WriteLine(path, d.Library))
	}
	return r
}

// repairEmptyEntry fills in a file that names no library, if its own name identifies an installed driver.
func (a *Analysis) repairEmptyEntry(f *finding, d *discovery.Driver) {
	if target, err := os.Readlink(d.File); err == nil {
		f.addEvidence("it is a link to " + target)
	}
	for _, family := range vendors.Families {
		if d.SkipReason != icd.Empty || !strings.HasPrefix(strings.ToLower(filepath.Base(d.File)), family.FileStem) {
			continue
		}
		if nearby := a.Search.Nearby(family.Pattern); len(nearby) > 0 && !a.isKnownLibrary(nearby[0]) {
			a.offerUnregisteredLibrary(f, d, nearby[0])
			return
		}
	}
	a.offer(f, a.disableEntry(d))
}

// offerUnregisteredLibrary makes an entry name a library that no entry names, and records that library.
func (a *Analysis) offerUnregisteredLibrary(f *finding, d *discovery.Driver, library string) {
	a.offer(f, a.rewriteEntry(d, a.getStableName(library)))
	a.Unregistered = append(a.Unregistered, a.NewDriver(icd.Entry{Library: library}))
}

// getStableName returns a library's soname if the search finds that, since it survives upgrades.
func (a *Analysis) getStableName(path string) string {
	if object := a.Search.Open(path); object != nil && a.Root == "/" {
		for _, name := range []string{discovery.GetStem(path) + ".1", object.SOName} {
			if found := a.Search.Find(name); found.System() && discovery.IsSameFile(found.Path, path) {
				return name
			}
		}
	}
	return path
}

func (a *Analysis) checkDuplicates() {
	firstEntries := map[string]*discovery.Driver{}
	for _, d := range a.Drivers {
		if d.Probe == nil || len(d.Probe.Platforms) == 0 || d.SkipMessage != "" && d.SkipReason != icd.Duplicate {
			continue
		}
		first, isDuplicate := firstEntries[d.RealPath]
		if !isDuplicate {
			firstEntries[d.RealPath] = d
			continue
		}
		effect := "so ocl-icd lists its platform twice"
		if a.Rules.Kind != icd.OCLICD {
			d.SkipReason, d.SkipMessage = icd.Duplicate, "its library is loaded already through "+first.File
			effect = "which this loader lists once, and ocl-icd would list twice"
		}
		if first.IsInVariable() {
			continue
		}
		f := a.addFault(diagnosis.ListedTwice, "%s and %s both name %s, %s.", first.File, d.File, d.RealPath, effect)
		f.addEvidence("the real loader lists " + a.Result.Describe()).Severity = diagnosis.FaultIf(a.Rules.Kind == icd.OCLICD)
		r := a.disableEntry(d)
		if a.offer(f, r); f.trial != nil {
			f.trial = func() bool {
				result := a.Query(r.change)
				return result.HasDevices() && len(result.Platforms) == len(a.Result.Platforms)-len(d.Probe.Platforms)
			}
		}
	}
}
