package sharedfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func openFile(t *testing.T, path string, flags int) *os.File {
	t.Helper()
	file, err := Open(path, flags, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func TestLockExcludesOnlyOtherLocks(t *testing.T) {
	path := filepath.Join(t.TempDir(), "größe 測試")
	owner := openFile(t, path, os.O_RDWR|os.O_CREATE|os.O_EXCL)
	other := openFile(t, path, os.O_RDWR)
	if IsLocked(other) || !TryLock(owner) {
		t.Fatal("a new file is locked, or IsLocked has kept its lock")
	}
	if !IsLocked(other) || TryLock(other) {
		t.Error("the lock does not exclude another")
	}
	if _, err := other.WriteString("content"); err != nil {
		t.Errorf("the lock restricts a write: %v", err)
	}
	if err := os.Remove(path); err != nil {
		t.Errorf("an open file cannot be removed: %v", err)
	}
	if owner.Close(); !TryLock(other) {
		t.Error("closing the file did not release its lock")
	}
}

func TestOpenReportsStandardErrors(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if _, err := Open(path, os.O_RDONLY, 0); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("for a missing file: %v", err)
	}
	openFile(t, path, os.O_RDWR|os.O_CREATE)
	if _, err := Open(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); !errors.Is(err, fs.ErrExist) {
		t.Errorf("for O_EXCL on an existing file: %v", err)
	}
}
