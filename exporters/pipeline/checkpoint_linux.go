package pipeline

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"cltap/internal/config"
)

var errForeignHome = errors.New("root creates no checkpoint in another user's HOME")

// createBesideTrace creates a new file. Root creates none in another user's home, and elsewhere gives it to
// the trace's owner, whose own exports it would otherwise block.
func createBesideTrace(tracePath, path string) (*os.File, error) {
	var traceStatus unix.Stat_t
	absolutePath, err := filepath.Abs(path)
	if err = errors.Join(err, unix.Stat(tracePath, &traceStatus)); err != nil {
		return nil, err
	}
	isForeignTrace := os.Geteuid() == 0 && traceStatus.Uid != 0
	if config.IsInForeignHome(absolutePath, os.Getenv("HOME")) ||
		isForeignTrace && config.IsInForeignHome(absolutePath, config.FindHome(traceStatus.Uid)) {
		return nil, errForeignHome
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil && isForeignTrace {
		_ = file.Chown(int(traceStatus.Uid), int(traceStatus.Gid)) // It fails only where owners are fixed, as on NFS or FAT.
	}
	return file, err
}
