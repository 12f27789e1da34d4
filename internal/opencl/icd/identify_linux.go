package icd

import (
	"bytes"
	"errors"
	"strings"

	"golang.org/x/sys/unix"
)

// pathError is an error about one file.
type pathError struct {
	path string
	err  error
}

func (e *pathError) Error() string { return e.path + ": " + e.err.Error() }
func (e *pathError) Unwrap() error { return e.err }

// Identify reads a libOpenCL file, without loading it, and says which rules it follows.
func Identify(path string) (Loader, error) {
	fd, size, err := openRegular(path)
	if err != nil {
		return Loader{}, &pathError{path, err}
	}
	defer unix.Close(fd)
	var image []byte
	if size > 0 {
		if image, err = unix.Mmap(fd, 0, int(size), unix.PROT_READ, unix.MAP_PRIVATE); err != nil {
			return Loader{}, &pathError{path, err}
		}
		defer unix.Munmap(image) //nolint:errcheck // the range is our own mapping
	}
	if !bytes.HasPrefix(image, []byte("\x7fELF")) {
		return Loader{}, &pathError{path, errors.New("not an ELF library")}
	}
	return identify(path, image), nil
}

func identify(path string, image []byte) Loader {
	has := func(s string) bool { return bytes.Contains(image, []byte(s)) }
	l := Loader{Path: path, Kind: Direct, DefaultDir: defaultDir(image), IgnoresVendors: !has("OCL_ICD_VENDORS\x00")}
	if l.IgnoresVendors && l.DefaultDir == "" {
		return l
	}
	l.Layers, l.Filenames = has("OPENCL_LAYERS\x00"), has("OCL_ICD_FILENAMES\x00")
	l.Kind, l.NeedsSlash = Khronos, strings.HasSuffix(l.DefaultDir, "/")
	switch {
	case has("OCL Icd free software"):
		l.Kind, l.NeedsSlash = OCLICD, false
	case l.NeedsSlash && l.Filenames && !l.Layers:
		// CUDA's loader does not name itself. A Khronos loader of its age has the same rules.
		l.Kind = CUDA
	}
	l.ICD2 = has(setDispatchDataName + "\x00")
	l.ChecksUnloadable = l.Kind != OCLICD && has(unloadableExtension+"\x00") // ocl-icd ignores a failure
	if l.DefaultDir == "" {
		l.DefaultDir = SystemDir
	}
	return l
}

// defaultDir finds the C string that ends in "OpenCL/vendors". Conda rewrites its front to the prefix.
func defaultDir(image []byte) string {
	const mark = "/OpenCL/vendors"
	for from := 0; ; {
		at := bytes.Index(image[from:], []byte(mark))
		if at < 0 {
			return ""
		}
		start, end := from+at, from+at+len(mark)
		from = end
		if end < len(image) && image[end] == '/' {
			end++
		}
		if end == len(image) || image[end] != 0 {
			continue
		}
		for start > 0 && image[start-1] >= ' ' {
			start--
		}
		return string(image[start+bytes.IndexByte(image[start:], '/') : end])
	}
}

var errNotRegular = errors.New("not a regular file")

// openRegular never blocks, as opening a named pipe would.
func openRegular(path string) (fd int, size int64, err error) {
	if fd, err = unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_NOCTTY, 0); err != nil {
		return -1, 0, err
	}
	var stat unix.Stat_t
	if err = unix.Fstat(fd, &stat); err == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		err = errNotRegular
	}
	if err != nil {
		unix.Close(fd)
		return -1, 0, err
	}
	return fd, stat.Size, nil
}
