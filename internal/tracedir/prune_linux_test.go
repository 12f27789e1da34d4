package tracedir

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"cltap/internal/testenv"
)

const unitSize = 64 << 10

func makeTraceName(number int) string { return fmt.Sprintf("app-%d-0123abcd.cltap", number) }

func makeRunName(number int) string { return fmt.Sprintf("run-20200101-000000-%d", number) }

// writeFile writes a file that does not compress.
func writeFile(t testing.TB, dir, name string, size, ageInMinutes int) string {
	content := make([]byte, size)
	rand.Read(content)
	path := testenv.Write(t, filepath.Join(dir, name), string(content))
	modifiedTime := time.Now().Add(-time.Duration(ageInMinutes) * time.Minute)
	testenv.Must(t, os.Chtimes(path, modifiedTime, modifiedTime))
	return path
}

func lockFile(t *testing.T, path string) *os.File {
	file, err := os.Open(path)
	testenv.Must(t, err)
	t.Cleanup(func() { file.Close() })
	testenv.Must(t, unix.Flock(int(file.Fd()), unix.LOCK_EX))
	return file
}

// pruneAndList returns the files that are left, sorted, without directories and without the cache.
func pruneAndList(t *testing.T, dir string, limit int64) (paths []string, removals []Removal) {
	t.Helper()
	removals, err := PruneDirectory(dir, limit)
	testenv.Must(t, err)
	testenv.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(path, ".") {
			paths = append(paths, path)
		}
		return err
	}))
	slices.Sort(paths)
	return paths, removals
}

func assertPruningLeaves(t *testing.T, dir string, limit int64, expected ...string) []Removal {
	t.Helper()
	paths, removals := pruneAndList(t, dir, limit)
	if slices.Sort(expected); !slices.Equal(paths, expected) {
		t.Errorf("left %q\nexpected %q", paths, expected)
	}
	return removals
}

func TestOnlyFilesThatCltapNamedAreRemoved(t *testing.T) {
	dir, build := t.TempDir(), "/programs/app-3-0123abcd-build-1/"
	userFiles := []string{
		"notes.txt", "baseline.cltap", "baseline.cltap.0123abcd.sent", "app-1-keepthis.cltap", "copy of " + makeTraceName(1),
		makeTraceName(1) + ".mail.sent", "saved/" + makeTraceName(1), "run-7/" + makeTraceName(1),
		makeRunName(1) + "/good.cltap", makeRunName(1) + "/programs/source.cl", makeRunName(1) + build + "edited.cl",
	}
	ownFiles := []string{makeTraceName(1), makeTraceName(1) + ".0123abcd.sent", makeTraceName(2) + PendingSuffix}
	for _, name := range []string{makeTraceName(3), makeTraceName(3) + ".0123abcd.sent", build + "options.txt",
		build + "source.cl", build + "input-2-il.spv", build + "binary-0.bin"} {
		ownFiles = append(ownFiles, filepath.Join(makeRunName(1), name), filepath.Join(makeRunName(2), name))
	}
	for _, name := range slices.Concat(userFiles, ownFiles) {
		writeFile(t, dir, name, 1, 9)
	}
	outside := writeFile(t, t.TempDir(), makeTraceName(4), 1, 9)
	testenv.Must(t, os.Symlink(outside, filepath.Join(dir, makeTraceName(4))))
	testenv.Must(t, os.Symlink(filepath.Dir(outside), filepath.Join(dir, makeRunName(3))))
	writeFile(t, dir, makeTraceName(5), 1, 1)

	assertPruningLeaves(t, dir, 1, append(userFiles, makeTraceName(4), makeRunName(3), makeTraceName(5))...)
	if _, err := os.Stat(filepath.Join(dir, makeRunName(2))); err == nil {
		t.Error("the directory of a removed run is left")
	}
	_, err := os.Stat(outside)
	testenv.Must(t, err)
}

func TestEntriesInUseAreKeptWhole(t *testing.T) {
	dir := t.TempDir()
	run, err := NewRun(dir)
	testenv.Must(t, err)
	names := []string{
		makeTraceName(1), makeTraceName(2) + ".0123abcd.sent", makeRunName(1) + "/" + makeTraceName(3), // These are locked.
		makeTraceName(2), makeRunName(1) + "/" + makeTraceName(4), filepath.Base(run.Name()) + "/" + makeTraceName(5),
	}
	locks := []*os.File{run}
	for index, name := range names {
		if path := writeFile(t, dir, name, 1, 9); index < 3 {
			locks = append(locks, lockFile(t, path))
		}
	}
	writeFile(t, dir, makeTraceName(6), 1, 1)
	assertPruningLeaves(t, dir, 1, append(names, makeTraceName(6))...)
	for _, lock := range locks {
		lock.Close()
	}
	assertPruningLeaves(t, dir, 1, makeTraceName(6))
}

func TestLargeRunEvictsNoOlderTraceAndItsRemovalIsReported(t *testing.T) {
	const limit = 10 * unitSize
	dir, largeTrace := t.TempDir(), makeRunName(1)+"/"+makeTraceName(2)
	writeFile(t, dir, makeTraceName(1), unitSize, 3)
	writeFile(t, dir, largeTrace, 2*limit, 2)
	writeFile(t, dir, largeTrace+PendingSuffix, 0, 0)
	assertPruningLeaves(t, dir, limit, makeTraceName(1), largeTrace, largeTrace+PendingSuffix)

	writeFile(t, dir, makeTraceName(3), unitSize, 1)
	removals := assertPruningLeaves(t, dir, limit, makeTraceName(1), makeTraceName(3))
	if expected := []Removal{{filepath.Join(dir, makeRunName(1)), true, true}}; !slices.Equal(removals, expected) {
		t.Errorf("reported %v, expected %v", removals, expected)
	}
}

func TestPruningFollowsTheDocumentedRule(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		dir := t.TempDir()
		defer os.RemoveAll(dir)
		limit := rapid.IntRange(1, 16).Draw(rt, "limit")*unitSize + unitSize/4
		unitCounts := rapid.SliceOfN(rapid.IntRange(1, 6), 1, 7).Draw(rt, "sizes, newest first")
		var all, expected []string
		totalSize, countedSize, hasSmallTrace := 0, 0, false
		for age, unitCount := range unitCounts {
			size := unitCount * unitSize
			writeFile(t, dir, makeTraceName(age), size, age)
			all, totalSize = append(all, makeTraceName(age)), totalSize+size
			if age > 0 && size > limit/2 {
				continue
			}
			if countedSize += min(size, limit/2); countedSize <= limit-limit/10 || !hasSmallTrace {
				expected = append(expected, makeTraceName(age))
			}
			hasSmallTrace = hasSmallTrace || size <= limit/2
		}
		if totalSize <= limit {
			expected = all
		}
		if paths, _ := pruneAndList(t, dir, int64(limit)); !slices.Equal(paths, expected) {
			rt.Fatalf("left %q\nexpected %q", paths, expected)
		}
	})
}

// createCachedDirectory returns a directory with so many empty traces that its size is cached.
func createCachedDirectory(t testing.TB, traceCount int, limit int64) string {
	dir := t.TempDir()
	for number := range traceCount {
		writeFile(t, dir, makeTraceName(1000+number), 0, 99)
	}
	for range 2 {
		_, err := PruneDirectory(dir, limit)
		testenv.Must(t, err)
	}
	return dir
}

func TestCachedSizeTriggersPruningExactlyAtTheLimit(t *testing.T) {
	const traceCount, limit = 2 * maxUncachedFileCount, 4*unitSize + unitSize/2
	dir := createCachedDirectory(t, traceCount, limit)
	isPruned := func() bool {
		paths, _ := pruneAndList(t, dir, limit)
		return len(paths) < traceCount
	}
	// It has no marker, so only a listing would find it.
	unmarked := writeFile(t, dir, makeTraceName(0), 2*limit, 98)
	if _, removals := pruneAndList(t, dir, limit); len(removals) > 0 {
		t.Fatal("the directory was listed although its size is cached")
	}
	testenv.Must(t, os.Remove(unmarked))

	growingTrace := writeFile(t, dir, makeTraceName(1), 0, 9)
	lock := lockFile(t, growingTrace)
	markActive(growingTrace)
	run, err := NewRun(dir)
	testenv.Must(t, err)
	for step, change := range []func(){
		func() {},
		func() { writeFile(t, dir, makeTraceName(1), 2*unitSize, 9) },
		func() { lock.Close() },
		func() { writeFile(t, run.Name(), makeTraceName(2), 2*unitSize, 8) },
		func() { run.Close() },
	} {
		if change(); isPruned() {
			t.Fatalf("pruned under the limit, at step %d", step)
		}
	}
	if markers, err := os.ReadDir(filepath.Join(dir, activeDirectoryName)); err != nil || len(markers) > 0 {
		t.Errorf("finished entries have the markers %v: %v", markers, err)
	}
	markActive(writeFile(t, dir, makeTraceName(3), unitSize, 7))
	assertPruningLeaves(t, dir, limit, makeTraceName(3), filepath.Base(run.Name())+"/"+makeTraceName(2))
}

func TestMissingDirectoryAndInvalidOrExpiredCache(t *testing.T) {
	_, err := PruneDirectory(filepath.Join(t.TempDir(), "missing"), 1)
	testenv.Must(t, err)
	for _, content := range []string{"", "0", fmt.Sprint("-1 ", time.Now().Unix()), "0 0", strings.Repeat("                   0 ", 5)} {
		dir := t.TempDir()
		testenv.Must(t, os.Mkdir(filepath.Join(dir, activeDirectoryName), 0o700))
		testenv.Write(t, filepath.Join(dir, usageFileName), content)
		writeFile(t, dir, makeTraceName(1), unitSize, 2)
		writeFile(t, dir, makeTraceName(2), unitSize, 1)
		assertPruningLeaves(t, dir, 0, makeTraceName(1), makeTraceName(2))
		assertPruningLeaves(t, dir, 1, makeTraceName(2))
	}
}

// BenchmarkPruneDirectory gives the cost at a program's start, which finds one trace that has finished since the last.
func BenchmarkPruneDirectory(b *testing.B) {
	const limit = 4 << 30
	for _, traceCount := range []int{1, maxUncachedFileCount, 100_000} {
		b.Run(fmt.Sprint(traceCount), func(b *testing.B) {
			dir := createCachedDirectory(b, traceCount, limit)
			for b.Loop() {
				markActive(filepath.Join(dir, makeTraceName(1000)))
				_, err := PruneDirectory(dir, limit)
				testenv.Must(b, err)
			}
		})
	}
}
