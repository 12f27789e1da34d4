package symbolize

import (
	"os"

	"golang.org/x/sys/unix"
)

// canReadModules says that this system reads the files that a Linux trace names.
const canReadModules = true

func openModuleFile(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
}

func mapFile(file *os.File, size int64) ([]byte, error) {
	return unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_PRIVATE)
}

func unmapFile(content []byte) { _ = unix.Munmap(content) }
