package tracedir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cltap/trace/format"
)

// entry is kept or removed whole: a trace with its checkpoints, or the directory of a run.
type entry struct {
	name string
	// members are the entry's other files and directories, relative to the trace directory. A directory follows its files.
	members             []string
	size                int64 // on disk
	modifiedTime        int64 // of its newest trace, or 0 if it has none
	hasUndeliveredSpans bool
}

// fileStatus describes a file itself, not the target of a link.
type fileStatus struct {
	isRegular, isDirectory bool
	diskSize, modifiedTime int64
	owner                  int // a user id, on Linux
}

// listEntries returns the entries of a trace directory.
func listEntries(dir string) (entries []*entry, err error) {
	entriesByTrace := map[string]*entry{}
	isSelected := func(name string) bool { return isRunName(name) || getTraceName(name) != "" }
	err = visitDirectory(dir, isSelected, func(name string, status fileStatus) {
		switch traceName := getTraceName(name); {
		case traceName == "" && status.isDirectory:
			entries = append(entries, readRun(dir, name, status))
		case traceName != "" && status.isRegular:
			e := entriesByTrace[traceName]
			if e == nil {
				e = &entry{name: traceName}
				entriesByTrace[traceName], entries = e, append(entries, e)
			}
			e.addFile(name, status)
		}
	})
	return entries, err
}

// readEntry returns the run or the trace, without its checkpoints, that a marker names. It returns nil if that is gone.
func readEntry(dir, markerName string) *entry {
	name := markerName
	if !isRunName(name) {
		name += format.Extension
	}
	status, err := readStatus(filepath.Join(dir, name))
	if err != nil {
		return nil
	}
	if status.isDirectory {
		return readRun(dir, name, status)
	}
	return &entry{name: name, size: status.diskSize}
}

func readRun(dir, runName string, status fileStatus) *entry {
	run := &entry{name: runName, size: status.diskSize}
	isSelected := func(name string) bool { return name == ProgramsDirectory || getTraceName(name) != "" }
	// What cannot be listed is neither counted nor removed.
	_ = visitDirectory(filepath.Join(dir, runName), isSelected, func(name string, status fileStatus) {
		switch path := filepath.Join(runName, name); {
		case name == ProgramsDirectory && status.isDirectory:
			run.addPrograms(dir, path)
			run.addFile(path, status)
		case name != ProgramsDirectory && status.isRegular:
			run.addFile(path, status)
		}
	})
	return run
}

func (e *entry) addPrograms(dir, programsPath string) {
	_ = visitDirectory(filepath.Join(dir, programsPath), isBuildName, func(buildName string, status fileStatus) {
		if !status.isDirectory {
			return
		}
		buildPath := filepath.Join(programsPath, buildName)
		_ = visitDirectory(filepath.Join(dir, buildPath), isBuildFileName, func(name string, status fileStatus) {
			if status.isRegular {
				e.addFile(filepath.Join(buildPath, name), status)
			}
		})
		e.addFile(buildPath, status)
	})
}

func (e *entry) addFile(path string, status fileStatus) {
	e.size += status.diskSize
	if path != e.name {
		e.members = append(e.members, path)
	}
	if strings.HasSuffix(path, format.Extension) {
		e.modifiedTime = max(e.modifiedTime, status.modifiedTime)
	}
	e.hasUndeliveredSpans = e.hasUndeliveredSpans || strings.HasSuffix(path, PendingSuffix)
}

// isInUse reports whether a process is recording or exporting the entry.
func (e *entry) isInUse(dir string) bool {
	isPathLocked := func(path string) bool { return isLocked(filepath.Join(dir, path)) }
	return isPathLocked(e.name) || slices.ContainsFunc(e.members, isPathLocked)
}

// isBeingRecorded is isInUse without the checkpoints, whose brief lock by this test would fail an export that starts.
func (e *entry) isBeingRecorded(dir string) bool {
	return isLocked(filepath.Join(dir, e.name)) || slices.ContainsFunc(e.members, func(path string) bool {
		return strings.HasSuffix(path, format.Extension) && isLocked(filepath.Join(dir, path))
	})
}

// remove reports whether the entry is gone. A directory in which the user has put other files stays, with those files.
func (e *entry) remove(dir string) bool {
	if e.isInUse(dir) {
		return false
	}
	for _, path := range append(e.members, e.name) {
		err := os.Remove(filepath.Join(dir, path))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) { // The latter is for a directory with files.
			return false
		}
	}
	return true
}
