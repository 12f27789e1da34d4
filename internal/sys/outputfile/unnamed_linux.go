package outputfile

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// errBusy is the error for renaming over a mount point.
const errBusy = unix.EBUSY

// createUnnamedFile returns a file that disappears if the process is killed.
func createUnnamedFile(directory string) (*os.File, error) {
	if file, err := os.OpenFile(directory, os.O_RDWR|unix.O_TMPFILE, fileMode); err == nil {
		return file, nil
	}
	file, err := os.CreateTemp(directory, temporaryPrefix)
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

func linkUnnamedFile(file *os.File, path string) error {
	descriptorPath := fmt.Sprintf("/proc/self/fd/%d", file.Fd())
	return unix.Linkat(unix.AT_FDCWD, descriptorPath, unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
}
