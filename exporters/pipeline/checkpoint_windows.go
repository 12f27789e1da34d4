package pipeline

import (
	"os"

	"cltap/internal/sys/sharedfile"
)

// createBesideTrace creates a new file, which inherits the permissions of the trace's directory.
func createBesideTrace(_, path string) (*os.File, error) {
	return sharedfile.Open(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0)
}
