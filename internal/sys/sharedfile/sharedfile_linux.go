package sharedfile

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Flags for Open, beside those of package os.
const (
	NoFollow    = unix.O_NOFOLLOW // do not follow a symbolic link
	NonBlocking = unix.O_NONBLOCK // do not wait for the writer of a FIFO
)

// Open is os.OpenFile.
func Open(path string, flags int, mode fs.FileMode) (*os.File, error) {
	return os.OpenFile(path, flags, mode)
}

// hasConflict tries to lock the file.
func hasConflict(file *os.File, isExclusive bool) bool {
	operation := unix.LOCK_SH
	if isExclusive {
		operation = unix.LOCK_EX
	}
	return errors.Is(unix.Flock(int(file.Fd()), operation|unix.LOCK_NB), unix.EWOULDBLOCK)
}

func unlock(file *os.File) {
	_ = unix.Flock(int(file.Fd()), unix.LOCK_UN) // Closing the file unlocks it too.
}
