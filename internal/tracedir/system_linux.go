package tracedir

// Files are opened by system calls, since os.OpenFile would start Go's poller in the traced program.

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

func convertStatus(status *unix.Stat_t) fileStatus {
	return fileStatus{
		isRegular: status.Mode&unix.S_IFMT == unix.S_IFREG, isDirectory: status.Mode&unix.S_IFMT == unix.S_IFDIR,
		diskSize: status.Blocks * 512, modifiedTime: status.Mtim.Nano(), owner: int(status.Uid),
	}
}

// readStatus follows no link.
func readStatus(path string) (fileStatus, error) {
	var status unix.Stat_t
	err := unix.Lstat(path, &status)
	return convertStatus(&status), err
}

// visitDirectory calls visit for each name in a directory that isSelected accepts. It follows no link among them.
func visitDirectory(path string, isSelected func(name string) bool, visit func(name string, status fileStatus)) error {
	descriptor, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	directory := os.NewFile(uintptr(descriptor), path)
	defer directory.Close()
	names, err := directory.Readdirnames(0)
	var status unix.Stat_t
	for _, name := range names {
		if isSelected(name) && unix.Fstatat(descriptor, name, &status, unix.AT_SYMLINK_NOFOLLOW) == nil {
			visit(name, convertStatus(&status))
		}
	}
	return err
}

// openLockedDirectory makes isLocked true for a directory, until the result is closed.
func openLockedDirectory(path string) (*os.File, error) {
	directory, err := os.Open(path)
	if err == nil {
		_ = unix.Flock(int(directory.Fd()), unix.LOCK_EX) // Without locks, pruning removes nothing.
	}
	return directory, err
}

// isLocked reports whether a process holds, or may hold, the file's lock.
func isLocked(path string) bool {
	descriptor, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return !errors.Is(err, unix.ENOENT)
	}
	defer unix.Close(descriptor)
	defer unlock(descriptor)
	return unix.Flock(descriptor, unix.LOCK_SH|unix.LOCK_NB) != nil
}

// unlock releases the lock even if the host has forked since the file was opened, which closing would not.
func unlock(descriptor int) { _ = unix.Flock(descriptor, unix.LOCK_UN) }

func createEmptyFile(path string) {
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL | unix.O_CLOEXEC
	if descriptor, err := unix.Open(path, flags, 0o600); err == nil {
		unix.Close(descriptor)
	}
}

// openUsageFile creates and locks the file at path, in dir. It returns nil if dir is writable and yet has no such file.
func openUsageFile(dir, path string) (*os.File, error) {
	descriptor, err := unix.Open(path, unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		// A full disk has no space for the file, and is where pruning matters most.
		return nil, unix.Access(dir, unix.W_OK)
	}
	if err := unix.Flock(descriptor, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		unix.Close(descriptor)
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errAlreadyPruning
		}
		return nil, err
	}
	return os.NewFile(uintptr(descriptor), path), nil
}

func closeUsageFile(file *os.File) {
	unlock(int(file.Fd()))
	file.Close()
}

// isFileSizeAllowed is false where a write would exceed RLIMIT_FSIZE, and so raise SIGXFSZ in the host.
func isFileSizeAllowed(size int) bool {
	var limit unix.Rlimit
	return unix.Getrlimit(unix.RLIMIT_FSIZE, &limit) == nil && limit.Cur >= uint64(size)
}
