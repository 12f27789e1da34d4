package sharedfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/windows"
)

// Flags for Open, beside those of package os.
const (
	NoFollow    = windows.FILE_FLAG_OPEN_REPARSE_POINT // do not follow a symbolic link
	NonBlocking = 0                                    // opening never waits
)

// shareAll is the sharing mode that restricts no other handle.
const shareAll = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE

// Open is os.OpenFile, except that the file may be renamed or removed while it is open. It supports neither O_APPEND
// nor O_TRUNC. A new file inherits the permissions of its directory.
func Open(path string, flags int, _ fs.FileMode) (*os.File, error) {
	access := uint32(windows.GENERIC_READ)
	if flags&(os.O_WRONLY|os.O_RDWR) != 0 {
		access |= windows.GENERIC_WRITE
	}
	disposition := uint32(windows.OPEN_EXISTING)
	if flags&os.O_EXCL != 0 {
		disposition = windows.CREATE_NEW
	} else if flags&os.O_CREATE != 0 {
		disposition = windows.OPEN_ALWAYS
	}
	handle, err := OpenHandle(path, access, disposition, uint32(flags&NoFollow))
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

// OpenHandle calls CreateFile for a file or a directory, with shareAll and for a path of any length.
func OpenHandle(path string, access, disposition, flags uint32) (windows.Handle, error) {
	name, err := windows.UTF16PtrFromString(extendPath(path))
	if err != nil {
		return windows.InvalidHandle, err
	}
	return windows.CreateFile(name, access, shareAll, nil, disposition, flags|windows.FILE_FLAG_BACKUP_SEMANTICS, 0)
}

// extendPath adds the prefix that lifts the limit of MAX_PATH, where a path needs it.
func extendPath(path string) string {
	absolute, err := filepath.Abs(path)
	if err != nil || len(absolute) < windows.MAX_PATH || strings.HasPrefix(absolute, `\\?\`) {
		return path
	}
	if share, isNetworkPath := strings.CutPrefix(absolute, `\\`); isNetworkPath {
		return `\\?\UNC\` + share
	}
	return `\\?\` + absolute
}

// getLockRange returns the position of the locked byte. Windows enforces locks, so that is far past the end of any file.
func getLockRange() *windows.Overlapped { return &windows.Overlapped{OffsetHigh: LockOffset >> 32} }

// hasConflict tries to lock the file.
func hasConflict(file *os.File, isExclusive bool) bool {
	flags := uint32(windows.LOCKFILE_FAIL_IMMEDIATELY)
	if isExclusive {
		flags |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	err := windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, getLockRange())
	return errors.Is(err, windows.ERROR_LOCK_VIOLATION)
}

func unlock(file *os.File) {
	_ = windows.UnlockFileEx(windows.Handle(file.Fd()), 0, 1, 0, getLockRange()) // Closing the file unlocks it too.
}
