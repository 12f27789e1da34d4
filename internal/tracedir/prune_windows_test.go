package tracedir

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"cltap/internal/sys/sharedfile"
)

const traceSize = 64 << 10

func assertNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeTrace creates a trace that is newer than each with a lower number.
func writeTrace(t *testing.T, directory string, number int) string {
	path := filepath.Join(directory, fmt.Sprintf("app-%d-0123abcd.cltap", number))
	modifiedTime := time.Unix(1e9+int64(number), 0)
	assertNoError(t, os.WriteFile(path, make([]byte, traceSize), 0o600))
	assertNoError(t, os.Chtimes(path, modifiedTime, modifiedTime))
	return path
}

func TestPruningKeepsWhatIsInUse(t *testing.T) {
	directory := t.TempDir()
	createRun := func(number int) (*os.File, string) {
		run, err := NewRun(directory)
		assertNoError(t, err)
		t.Cleanup(func() { run.Close() })
		return run, writeTrace(t, run.Name(), number)
	}
	_, activeRunTrace := createRun(1)
	endedRun, _ := createRun(2)
	endedRun.Close()
	lockedTrace, oldTrace, newestTrace := writeTrace(t, directory, 3), writeTrace(t, directory, 4), writeTrace(t, directory, 5)
	recorder, err := sharedfile.Open(lockedTrace, os.O_RDWR, 0)
	assertNoError(t, err)
	defer recorder.Close()
	sharedfile.TryLock(recorder)

	_, err = PruneDirectory(directory, 3*traceSize)
	assertNoError(t, err)
	for path, isExpected := range map[string]bool{
		activeRunTrace: true, lockedTrace: true, newestTrace: true, endedRun.Name(): false, oldTrace: false,
	} {
		if _, err := os.Stat(path); (err == nil) != isExpected {
			t.Errorf("%s: expected to be kept: %t; Stat: %v", path, isExpected, err)
		}
	}
}

func TestCachedSizeCountsANewRun(t *testing.T) {
	directory := t.TempDir()
	const traceCount = maxUncachedFileCount + 1
	const limit = traceCount*traceSize + traceSize/2
	for number := range traceCount {
		writeTrace(t, directory, number)
	}
	for range 2 { // The second listing makes the cache valid.
		_, err := PruneDirectory(directory, limit)
		assertNoError(t, err)
	}
	cache, err := lockUsageCache(directory)
	assertNoError(t, err)
	if cache.close(); !cache.isValid || cache.finishedSize != traceCount*traceSize {
		t.Fatalf("the cache is %+v, expected a size of %d", cache, traceCount*traceSize)
	}
	run, err := NewRun(directory)
	assertNoError(t, err)
	writeTrace(t, run.Name(), traceCount)
	run.Close()
	_, err = PruneDirectory(directory, limit)
	assertNoError(t, err)
	if _, err := os.Stat(filepath.Join(directory, "app-0-0123abcd.cltap")); err == nil {
		t.Error("the oldest trace was kept, though the run took the directory over its limit")
	}
}
