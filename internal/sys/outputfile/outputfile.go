// Package outputfile writes a file so that a failure leaves the earlier file of that name intact.
// The new file has mode 0600, since it tells as much as a trace does.
package outputfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	fileMode        = 0o600
	temporaryPrefix = ".cltap-"
)

// File is an output that Finish completes.
type File struct {
	path       string // with symbolic links resolved
	file       *os.File
	hasContent bool
	isStaged   bool // file is not at path yet
	// hasEarlierFile is set if path held a regular file.
	hasEarlierFile bool
	// backupPath is where CreateVisible has moved the earlier file, or "".
	backupPath string
}

// isStream reports whether a path names a device, a pipe or an open descriptor, none of which can be replaced.
func isStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && (!info.Mode().IsRegular() || path == "/dev/stdout" || path == "/dev/stderr" ||
		strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/"))
}

// resolveLinks follows symbolic links, also to a file that does not exist yet.
func resolveLinks(path string) string {
	const maxLinkCount = 40
	for range maxLinkCount {
		directory, name := filepath.Split(path)
		if resolved, err := filepath.EvalSymlinks(directory + "."); err == nil {
			path = filepath.Join(resolved, name)
		}
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Dir(path) + "/" + target
		}
		path = target
	}
	return path
}

// inspect fails where opening path for writing would, so that the kernel's checks of permissions and links apply.
func inspect(path string) (*File, error) {
	f := &File{path: resolveLinks(path)}
	earlier, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	} else if err != nil {
		return nil, err
	}
	f.hasEarlierFile = true
	return f, earlier.Close()
}

func openStream(path string) (*File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	return &File{path: path, file: file}, err
}

func makeTemporaryPath(directory string) string {
	return filepath.Join(directory, temporaryPrefix+rand.Text())
}

// Create returns a File whose content replaces path at Finish, in one step.
func Create(path string) (*File, error) {
	if isStream(path) {
		return openStream(path)
	}
	f, err := inspect(path)
	if err != nil {
		return nil, err
	}
	f.isStaged = true
	f.file, err = createUnnamedFile(filepath.Dir(f.path))
	if errors.Is(err, fs.ErrPermission) && f.hasEarlierFile { // The file is writable, and its directory is not.
		f.file, err = createUnnamedFile(os.TempDir())
	}
	if err != nil {
		return nil, &fs.PathError{Op: "create", Path: path, Err: errors.Unwrap(err)}
	}
	return f, nil
}

// CreateVisible returns a File that can be read at path while it grows. The earlier file waits under another name.
func CreateVisible(path string) (*File, error) {
	if isStream(path) {
		return openStream(path)
	}
	f, err := inspect(path)
	if err != nil {
		return nil, err
	}
	if f.hasEarlierFile {
		if f.backupPath = makeTemporaryPath(filepath.Dir(f.path)); os.Rename(f.path, f.backupPath) != nil {
			return Create(path)
		}
	}
	if f.file, err = os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode); err != nil && f.hasEarlierFile {
		err = errors.Join(err, os.Rename(f.backupPath, f.path))
	}
	return f, err
}

func (f *File) Write(content []byte) (int, error) {
	size, err := f.file.Write(content)
	f.hasContent = f.hasContent || size > 0
	if pathError, isPathError := errors.AsType[*fs.PathError](err); isPathError {
		pathError.Path = f.path
	}
	return size, err
}

// Finish closes the file. failure is the error of whatever wrote it, and is part of the result. After a failure
// the earlier file stays. Without an earlier file the partial output stays, since a damaged trace yields no other.
func (f *File) Finish(failure error) error {
	if failure != nil && f.hasEarlierFile {
		f.file.Close()
		if f.backupPath != "" {
			if err := os.Rename(f.backupPath, f.path); err != nil {
				return errors.Join(failure, err)
			}
		}
		return fmt.Errorf("%w\n%s is unchanged", failure, f.path)
	}
	var err error
	if f.isStaged && (failure == nil || f.hasContent) {
		err = f.publish()
	}
	if err = errors.Join(err, f.file.Close()); err == nil && f.backupPath != "" {
		err = os.Remove(f.backupPath)
	}
	return errors.Join(failure, err)
}

// publish puts the staged file at path.
func (f *File) publish() error {
	temporaryPath := makeTemporaryPath(filepath.Dir(f.path))
	defer os.Remove(temporaryPath)
	err := linkUnnamedFile(f.file, temporaryPath)
	if err != nil { // The file system has no O_TMPFILE.
		err = f.copyTo(temporaryPath, os.O_CREATE|os.O_EXCL)
	}
	if err == nil {
		err = os.Rename(temporaryPath, f.path)
	}
	// The directory is not writable, or path is a mount point or in use.
	if f.hasEarlierFile && (errors.Is(err, fs.ErrPermission) || errors.Is(err, errBusy)) {
		_ = os.Chmod(f.path, fileMode) // Only its owner may.
		return f.copyTo(f.path, os.O_TRUNC)
	}
	return err
}

func (f *File) copyTo(path string, flags int) error {
	if _, err := f.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	target, err := os.OpenFile(path, os.O_WRONLY|flags, fileMode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, f.file)
	return errors.Join(err, target.Close())
}
