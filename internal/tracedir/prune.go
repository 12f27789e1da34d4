// Package tracedir keeps the default directory of traces under its size limit.
//
// The library calls it in other people's processes: it starts no goroutine or timer, never waits for
// a lock, and leaves no descriptor open.
package tracedir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
)

// Removal is a pruned trace or run that the user should know of.
type Removal struct {
	Path                string
	IsLarge             bool // it took over half of the limit
	HasUndeliveredSpans bool
}

func (r Removal) String() string {
	message := "removed " + r.Path
	if r.HasUndeliveredSpans {
		message += " with undelivered spans"
	}
	if r.IsLarge {
		return message + ": it took over half of CLTAP_FOLDER_LIMIT"
	}
	return message + ": the directory was over CLTAP_FOLDER_LIMIT"
}

// isLarge reports whether a trace or run of this size is pruned before the others.
func isLarge(size, limit int64) bool { return limit > 0 && size > limit/2 }

// IsLargeRun reports whether the run in a directory from NewRun will be pruned before the others.
func IsLargeRun(path string, limit int64) bool {
	run := readEntry(filepath.Split(path))
	return run != nil && isLarge(run.size, limit)
}

// sumProtectedSizes returns what entries that cannot be removed count toward the limit. The large ones count as half of it
// together, so that they do not evict all the others.
func sumProtectedSizes(entries []*entry, limit int64) int64 {
	var smallSize, largeSize int64
	for _, e := range entries {
		if isLarge(e.size, limit) {
			largeSize = limit / 2
		} else {
			smallSize += e.size
		}
	}
	return smallSize + largeSize
}

// PruneDirectory does nothing unless the traces and runs in dir take over limit bytes on disk. It then removes the large ones,
// and then the oldest, until they take at most 90% of limit. It keeps the newest, the newest that is not large, those in use, and every file that
// cltap did not name. A limit of 0 keeps all.
func PruneDirectory(dir string, limit int64) ([]Removal, error) {
	if limit <= 0 {
		return nil, nil
	}
	cache, err := lockUsageCache(dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errAlreadyPruning) {
		return nil, nil // There is no directory yet, or another process is pruning it.
	} else if err != nil {
		return nil, fmt.Errorf("lock %s: %w", usageFileName, err)
	}
	defer cache.close()
	if cache.isWithinLimit(limit) {
		return nil, nil
	}
	cache.invalidate()
	entries, err := listEntries(dir)
	if err != nil {
		return nil, err
	}
	p := pruner{dir: dir, limit: limit}
	cache.rebuild(p.prune(entries))
	return p.removals, nil
}

// pruner removes entries of one listing.
type pruner struct {
	dir      string
	limit    int64
	removals []Removal
}

// prune returns the entries that are left.
func (p *pruner) prune(entries []*entry) []*entry {
	var totalSize int64
	for _, e := range entries {
		totalSize += e.size
	}
	if totalSize <= p.limit {
		return entries
	}
	slices.SortFunc(entries, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.modifiedTime, b.modifiedTime), cmp.Compare(a.name, b.name))
	})
	newest := entries[len(entries)-1]
	entries = slices.DeleteFunc(entries, func(e *entry) bool {
		return isLarge(e.size, p.limit) && e != newest && p.remove(e)
	})
	// The newest of the other entries is kept too, so that a large one never evicts them all.
	for _, e := range entries {
		if !isLarge(e.size, p.limit) && e.modifiedTime != 0 {
			newest = e
		}
	}
	excessSize := sumProtectedSizes(entries, p.limit) - (p.limit - p.limit/10)
	return slices.DeleteFunc(entries, func(e *entry) bool {
		if excessSize <= 0 || isLarge(e.size, p.limit) || e == newest || !p.remove(e) {
			return false
		}
		excessSize -= e.size
		return true
	})
}

func (p *pruner) remove(e *entry) bool {
	if !e.remove(p.dir) {
		return false
	}
	// A marker without a trace is what is left of one that the user has moved or removed.
	removal := Removal{filepath.Join(p.dir, e.name), isLarge(e.size, p.limit), e.hasUndeliveredSpans && e.modifiedTime != 0}
	if removal.IsLarge || removal.HasUndeliveredSpans {
		p.removals = append(p.removals, removal)
	}
	return true
}
