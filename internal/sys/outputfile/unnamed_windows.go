package outputfile

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// errBusy is the error for renaming over a file that is in use.
const errBusy = windows.ERROR_SHARING_VIOLATION

// createUnnamedFile returns a file that disappears if the process is killed.
func createUnnamedFile(directory string) (*os.File, error) {
	const flags = os.O_RDWR | os.O_CREATE | os.O_EXCL | windows.O_FILE_FLAG_DELETE_ON_CLOSE
	return os.OpenFile(makeTemporaryPath(directory), flags, fileMode)
}

func linkUnnamedFile(*os.File, string) error { return errors.ErrUnsupported }
