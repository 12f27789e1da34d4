package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"cltap/internal/config"
)

const envPreload = "LD_PRELOAD"

// addPreload adds the library that finds vendor libraries to the end of LD_PRELOAD, where it displaces none of the
// user's. The dynamic linker expands $PLATFORM, so a 32-bit process gets a file that it can load.
func (r *Run) addPreload(library string) error {
	directory := filepath.Join(filepath.Dir(library), config.PreloadDirectory)
	files, err := fs.Glob(os.DirFS(directory), config.GetPreloadName("*"))
	if err != nil || len(files) == 0 {
		return fmt.Errorf("%s has no %s", directory, config.GetPreloadName("*"))
	}
	// The dynamic linker reports a file that it cannot open on the program's stderr. Only root's children change user.
	if !isValidPreloadPath(directory) || os.Geteuid() == 0 && !isPublicDirectory(directory) {
		copied, err := r.copyPreloadDirectory(library, directory)
		if err == nil {
			directory = copied
		} else if !isValidPreloadPath(directory) {
			return fmt.Errorf("%s cannot name %s, and copying it failed: %w", envPreload, directory, err)
		}
	}
	r.Env = r.Env.withItem(envPreload, filepath.Join(directory, config.GetPreloadName("$PLATFORM")))
	return nil
}

// isValidPreloadPath reports whether a path is free of the separators and the tokens of LD_PRELOAD.
func isValidPreloadPath(path string) bool { return !strings.ContainsAny(path, " :$") }

// isPublicDirectory reports whether every user can open files in an absolute path.
func isPublicDirectory(path string) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if info, err := os.Stat(path); err != nil || info.Mode()&0o001 == 0 {
			return false
		}
	}
	return true
}

// copyPreloadDirectory returns a temporary copy that every user can read, with a link to the library beside it.
func (r *Run) copyPreloadDirectory(library, directory string) (copied string, err error) {
	var filesystem unix.Statfs_t
	if parent := os.TempDir(); !filepath.IsAbs(parent) || !isValidPreloadPath(parent) ||
		unix.Statfs(parent, &filesystem) == nil && filesystem.Flags&unix.ST_NOEXEC != 0 {
		return "", fmt.Errorf("no library can be preloaded from the temporary directory %s", parent)
	}
	root, err := os.MkdirTemp("", "cltap-preload-")
	if err != nil {
		return "", err
	}
	r.attachment.preloadCopy, copied = root, filepath.Join(root, config.PreloadDirectory)
	if err := os.CopyFS(copied, os.DirFS(directory)); err != nil {
		return "", err
	}
	makePublic := func(path string, _ fs.DirEntry, err error) error { return errors.Join(err, os.Chmod(path, 0o755)) }
	if err := filepath.WalkDir(root, makePublic); err != nil {
		return "", err
	}
	return copied, os.Symlink(library, filepath.Join(root, config.LibraryName))
}
