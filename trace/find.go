package trace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// ErrNoTrace is in the error for a directory that holds no trace.
var ErrNoTrace = errors.New("no trace")

func isTraceName(name string) bool { return strings.EqualFold(filepath.Ext(name), Extension) }

// Find is FindReadable without the skipped paths.
func Find(path string) ([]string, error) {
	paths, _, err := FindReadable(path)
	return paths, err
}

// FindReadable returns path if it is a file, or else the traces in and below it, oldest process first.
// skippedPaths are the subdirectories and traces that this user may not read.
func FindReadable(path string) (paths, skippedPaths []string, err error) {
	if info, err := os.Stat(path); err != nil {
		return nil, nil, err
	} else if !info.IsDir() {
		return []string{path}, nil, nil
	}
	startTimes := map[string]uint64{}
	skippedDirectories, err := walkTraces(path, func(name string, _ fs.DirEntry) {
		f, err := openFile(name, os.O_RDONLY)
		if errors.Is(err, fs.ErrPermission) {
			skippedPaths = append(skippedPaths, name)
			return
		}
		if paths = append(paths, name); err == nil { // Open says what is wrong with the others.
			startTimes[name] = f.header.Start
			f.Close()
		}
	})
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%w (*%s) in %s", ErrNoTrace, Extension, path)
	}
	slices.SortStableFunc(paths, func(a, b string) int { return cmp.Compare(startTimes[a], startTimes[b]) })
	return paths, append(skippedDirectories, skippedPaths...), err
}

// SelectProcesses keeps the traces, oldest first, of the processes with one of pids. Of several runs that used one
// pid on one host it keeps the latest. A process has several traces if it has called exec.
func SelectProcesses(paths []string, pids []int) (selected []string, missingPIDs []int) {
	type processKey struct {
		host string
		pid  int
	}
	const startTolerance = int64(time.Second) // Each trace of a process derives its start from the clocks anew.
	latestByProcess, isFound := map[processKey]Process{}, map[int]bool{}
	for _, path := range slices.Backward(paths) {
		info, err := ReadInfo(path)
		if err != nil || !slices.Contains(pids, info.Process.PID) {
			continue
		}
		key := processKey{info.Process.Host, info.Process.PID}
		if _, isKnown := latestByProcess[key]; !isKnown {
			latestByProcess[key] = info.Process
		}
		if latest := latestByProcess[key]; latest.Run == info.Process.Run && latest.Start-info.Process.Start < startTolerance {
			selected, isFound[key.pid] = append(selected, path), true
		}
	}
	slices.Reverse(selected)
	return selected, slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { return isFound[pid] })
}

// walkTraces calls visit for each trace in and below directory, and returns the subdirectories that it may not read.
func walkTraces(directory string, visit func(path string, entry fs.DirEntry)) (skippedDirectories []string, err error) {
	root := directory + "/" // The slash makes WalkDir follow a symbolic link.
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case path != root && errors.Is(err, fs.ErrPermission):
			skippedDirectories = append(skippedDirectories, path)
		case path != root && errors.Is(err, fs.ErrNotExist): // It was pruned meanwhile.
		case err != nil:
			return err
		case !entry.IsDir() && isTraceName(path):
			visit(path, entry)
		}
		return nil
	})
	return skippedDirectories, err
}

// Newest returns the trace file, or the subdirectory of dir, with the readable trace that was written last.
// Other files do not count, so that an export changes nothing.
func Newest(dir string) (string, error) {
	var paths []string
	modifiedTimes := map[string]time.Time{}
	_, err := walkTraces(dir, func(path string, entry fs.DirEntry) {
		if info, err := entry.Info(); err == nil {
			paths, modifiedTimes[path] = append(paths, path), info.ModTime()
		}
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	slices.SortStableFunc(paths, func(a, b string) int { return modifiedTimes[b].Compare(modifiedTimes[a]) })
	for _, path := range paths {
		if f, err := openFile(path, os.O_RDONLY); err == nil {
			f.Close()
		} else if errors.Is(err, fs.ErrPermission) {
			continue
		}
		relativePath, err := filepath.Rel(dir, path)
		name, _, _ := strings.Cut(relativePath, string(filepath.Separator))
		return filepath.Join(dir, name), err
	}
	return "", fmt.Errorf("%w in %s yet: make one with cltap run -- COMMAND", ErrNoTrace, dir)
}
