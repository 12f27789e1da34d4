package tracedir

// Listing 100,000 traces at each start would take a third of a second. So a directory with many files caches its size:
//
//   - usageFileName holds the total size of the finished entries, and the time of the last full listing.
//   - activeDirectoryName holds an empty marker file for each entry that is not yet in that total. Whoever creates
//     an entry then creates its marker: NewRun, or layer/trace_file.c.
//
// A start measures only the marked entries, and moves the finished ones into the total. The cache only ever shows that
// no pruning is needed. A removal is decided from a full listing, which also rebuilds the cache. The cache
// expires, so that traces without markers, such as those that a user has moved in, come to be counted.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"cltap/trace/format"
)

const (
	usageFileName       = ".pruned"
	activeDirectoryName = ".active"
	// maxUncachedFileCount is the most files of a directory that is listed at every start, in about a millisecond.
	maxUncachedFileCount = 256
	maxCacheAge          = 24 * time.Hour
	usageFormat          = "%020d %020d\n"
)

// GetMarkerPrefix returns what replaces a trace's path prefix in the path of its marker, which has no extension.
func GetMarkerPrefix(tracePathPrefix string) string { return getMarkerPath(tracePathPrefix) }

func getMarkerPath(entryPath string) string {
	dir, name := filepath.Split(entryPath)
	return filepath.Join(dir, activeDirectoryName, strings.TrimSuffix(name, format.Extension))
}

// markActive does nothing in a directory that has no cache.
func markActive(entryPath string) { createEmptyFile(getMarkerPath(entryPath)) }

// usageCache is the locked usage file of a trace directory.
type usageCache struct {
	dir          string
	file         *os.File // nil on a full disk, and its methods then fail
	isValid      bool
	finishedSize int64
	listingTime  int64 // in seconds since the epoch
}

var errAlreadyPruning = errors.New("another process is pruning the directory")

// lockUsageCache fails with errAlreadyPruning rather than wait.
func lockUsageCache(dir string) (*usageCache, error) {
	file, err := openUsageFile(dir, filepath.Join(dir, usageFileName))
	if err != nil {
		return nil, err
	}
	cache := &usageCache{dir: dir, file: file}
	var content [64]byte
	size, _ := file.ReadAt(content[:], 0)
	if fields := strings.Fields(string(content[:size])); len(fields) == 2 {
		var sizeError, timeError error
		cache.finishedSize, sizeError = strconv.ParseInt(fields[0], 10, 64)
		cache.listingTime, timeError = strconv.ParseInt(fields[1], 10, 64)
		age := time.Since(time.Unix(cache.listingTime, 0))
		cache.isValid = sizeError == nil && timeError == nil && cache.finishedSize >= 0 && age.Abs() < maxCacheAge
	}
	return cache, nil
}

func (c *usageCache) close() {
	if c.file != nil {
		closeUsageFile(c.file)
	}
}

// invalidate makes the next start list the directory, also if this process is killed before it calls save.
func (c *usageCache) invalidate() {
	if c.isValid {
		c.isValid = false
		_ = c.file.Truncate(0)
	}
}

func (c *usageCache) save() bool {
	content := fmt.Appendf(nil, usageFormat, c.finishedSize, c.listingTime)
	if !isFileSizeAllowed(len(content)) {
		return false
	}
	_, err := c.file.WriteAt(content, 0)
	return err == nil
}

// readMarkers returns the entries that are still being recorded, the size of the other marked entries, and the paths
// of those others' markers.
func (c *usageCache) readMarkers() (unfinished []*entry, finishedSize int64, staleMarkers []string, err error) {
	activePath := filepath.Join(c.dir, activeDirectoryName)
	isMarkerName := func(name string) bool { return isRunName(name) || isTraceStem(name) }
	err = visitDirectory(activePath, isMarkerName, func(name string, _ fileStatus) {
		e := readEntry(c.dir, name)
		if e != nil && e.isBeingRecorded(c.dir) {
			unfinished = append(unfinished, e)
			return
		}
		if e = readEntry(c.dir, name); e != nil { // It may have grown before it finished.
			finishedSize += e.size
		}
		staleMarkers = append(staleMarkers, filepath.Join(activePath, name))
	})
	return unfinished, finishedSize, staleMarkers, err
}

// isWithinLimit brings the cache up to date, and reports whether it shows that the directory needs no pruning.
func (c *usageCache) isWithinLimit(limit int64) bool {
	unfinished, finishedSize, staleMarkers, err := c.readMarkers()
	c.finishedSize += finishedSize
	// The total is saved first: if the process is killed now, an entry counts twice, which only causes a listing.
	isValid := c.isValid && err == nil && (finishedSize == 0 || c.save())
	if !isValid {
		c.invalidate()
	}
	for _, path := range staleMarkers {
		os.Remove(path)
	}
	return isValid && c.finishedSize+sumProtectedSizes(unfinished, limit) <= limit
}

// rebuild stores the size of the entries that a full listing has left.
func (c *usageCache) rebuild(entries []*entry) {
	fileCount := len(entries)
	for _, e := range entries {
		fileCount += len(e.members)
	}
	if fileCount <= maxUncachedFileCount {
		return
	}
	// An entry that was created before this directory has no marker, and may be missing from the listing.
	// So the cache is valid only from the next listing on.
	if os.Mkdir(filepath.Join(c.dir, activeDirectoryName), 0o700) == nil {
		return
	}
	c.finishedSize, c.listingTime = 0, time.Now().Unix()
	for _, e := range entries {
		if e.isBeingRecorded(c.dir) {
			markActive(filepath.Join(c.dir, e.name))
		} else {
			c.finishedSize += e.size
		}
	}
	_ = c.file.Truncate(0) // An invalid cache may be longer.
	c.save()
}
