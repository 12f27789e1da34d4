package install

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"cltap/internal/config"
	"cltap/internal/opencl/icd"
	"cltap/internal/text"
)

// checkPermissions refuses a system-wide installation whose library or exporter another user can replace, since that
// user could then run code as everyone who uses OpenCL. Any installation by root counts as system-wide.
func (t *Target) checkPermissions(library string) error {
	if os.Geteuid() != 0 && t.Dir != icd.SystemDir {
		return nil
	}
	checker := pathChecker{trustedUsers: []uint32{0}}
	// The owner of the vendors directory can replace layer.icd itself.
	var status syscall.Stat_t
	if syscall.Stat(t.Dir, &status) == nil {
		checker.trustedUsers = append(checker.trustedUsers, status.Uid)
	}
	for _, path := range []string{library, config.Command(library)} {
		if err := checker.checkPath(path); err != nil {
			return fmt.Errorf("not installed, because another user could replace %s: %w\n"+
				"Install cltap where only root can write, as sudo make install or a package does", path, err)
		}
	}
	return nil
}

// pathChecker finds the first step of a path at which an untrusted user could substitute another file.
type pathChecker struct{ trustedUsers []uint32 }

// checkPath resolves an absolute path as the kernel does, and checks each directory, symbolic link and file on the way.
// A missing file passes if only trusted users can create it.
func (c pathChecker) checkPath(path string) error {
	const maxLinkCount = 40
	resolved, remainingNames, linkCount := "/", strings.Split(path, "/"), 0
	for len(remainingNames) > 0 {
		next := filepath.Join(resolved, remainingNames[0]) // The first name is "", which checks the root.
		remainingNames = remainingNames[1:]
		info, err := os.Lstat(next)
		if errors.Is(err, fs.ErrNotExist) {
			return checkMissingFile(next)
		} else if err != nil {
			return err
		}
		if err := c.checkFile(next, info); err != nil {
			return err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			continue
		}
		target, err := os.Readlink(next)
		if linkCount++; err != nil || linkCount > maxLinkCount {
			return errors.Join(err, fmt.Errorf("cannot resolve the symbolic link %s", next))
		}
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		remainingNames = append(strings.Split(target, "/"), remainingNames...)
	}
	return nil
}

// sharedWriteBits includes the group's bit, which is also set when an ACL lets any other user write.
const sharedWriteBits = 0o022

func (c pathChecker) checkFile(path string, info fs.FileInfo) error {
	mode := info.Mode()
	if owner := info.Sys().(*syscall.Stat_t).Uid; !slices.Contains(c.trustedUsers, owner) {
		return fmt.Errorf("%s belongs to user %d", text.QuotePath(path), owner)
	}
	// In a sticky directory, only an entry's owner can replace it.
	isProtected := mode&fs.ModeSymlink != 0 || mode.IsDir() && mode&fs.ModeSticky != 0
	if mode&sharedWriteBits != 0 && !isProtected {
		return fmt.Errorf("%s has mode %04o", text.QuotePath(path), mode.Perm())
	}
	return nil
}

func checkMissingFile(path string) error {
	parent, err := os.Stat(filepath.Dir(path))
	if err == nil && parent.Mode()&sharedWriteBits != 0 {
		return fmt.Errorf("%s does not exist, and other users can create it", text.QuotePath(path))
	}
	return err
}
