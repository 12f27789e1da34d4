package tracedir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"

	"cltap/internal/sys/sharedfile"
)

// readStatus follows no link.
func readStatus(path string) (fileStatus, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return fileStatus{}, err
	}
	const clusterSize = 4096 // NTFS's default
	return fileStatus{
		isRegular: info.Mode().IsRegular(), isDirectory: info.IsDir(),
		diskSize: (info.Size() + clusterSize - 1) &^ (clusterSize - 1), modifiedTime: info.ModTime().UnixNano(),
	}, nil
}

// visitDirectory calls visit for each name in a directory that isSelected accepts. It follows no link among them.
func visitDirectory(path string, isSelected func(name string) bool, visit func(name string, status fileStatus)) error {
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if !isSelected(entry.Name()) {
			continue
		}
		// The directory's own record of the size is out of date while a file is open.
		if status, err := readStatus(filepath.Join(path, entry.Name())); err == nil {
			visit(entry.Name(), status)
		}
	}
	return err
}

// openLockedDirectory makes isLocked true for a directory, until the result is closed. A directory has no bytes to
// lock, but os.Open denies others the right to delete it.
func openLockedDirectory(path string) (*os.File, error) { return os.Open(path) }

// isLocked reports whether a process holds, or may hold, the file's lock, or prevents its removal.
func isLocked(path string) bool {
	handle, err := sharedfile.OpenHandle(path, windows.GENERIC_READ|windows.DELETE, windows.OPEN_EXISTING, sharedfile.NoFollow)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	file := os.NewFile(uintptr(handle), path)
	defer file.Close()
	return sharedfile.IsLocked(file)
}

func createEmptyFile(path string) {
	if file, err := sharedfile.Open(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0); err == nil {
		file.Close()
	}
}

// openUsageFile creates and locks the file at path. It returns nil on a full disk, where pruning matters most.
func openUsageFile(_, path string) (*os.File, error) {
	file, err := sharedfile.Open(path, os.O_RDWR|os.O_CREATE|sharedfile.NoFollow, 0)
	if errors.Is(err, windows.ERROR_DISK_FULL) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if !sharedfile.TryLock(file) {
		file.Close()
		return nil, errAlreadyPruning
	}
	return file, nil
}

func closeUsageFile(file *os.File) { file.Close() }

func isFileSizeAllowed(int) bool { return true }

// ListMappedTraces returns nothing: Windows has no cheap list of other processes' files.
func ListMappedTraces() []string { return nil }
