package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// isForeignDirectory reports whether a directory exists, and whether it belongs to a user other than root.
// A sticky directory such as /tmp belongs to everyone.
func isForeignDirectory(path string) (isForeign, exists bool) {
	var status syscall.Stat_t
	if syscall.Stat(path, &status) != nil {
		return false, false
	}
	return status.Uid != 0 && status.Mode&syscall.S_ISVTX == 0, true
}

// IsInForeignHome reports whether this process is root, home belongs to another user, as HOME does under
// sudo -E, and the absolute path is in home.
func IsInForeignHome(path, home string) bool {
	if os.Geteuid() != 0 || !filepath.IsAbs(home) {
		return false
	}
	if isForeign, _ := isForeignDirectory(home); !isForeign {
		return false
	}
	resolvedHome := resolveExistingPrefix(home)
	return resolvedHome != "/" && strings.HasPrefix(resolveExistingPrefix(path)+"/", resolvedHome+"/")
}

// resolveExistingPrefix resolves the symbolic links in the part of a path that exists.
func resolveExistingPrefix(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolveExistingPrefix(parent), filepath.Base(path))
	}
	return path
}

// IsForeignPath reports whether this process is root, and the absolute path is in another user's HOME or its nearest
// existing directory is another user's. That user could neither use nor remove what root creates there.
func IsForeignPath(path string, getenv func(string) string) bool {
	if os.Geteuid() != 0 {
		return false
	}
	for directory := path; directory != filepath.Dir(directory); directory = filepath.Dir(directory) {
		if isForeign, exists := isForeignDirectory(directory); isForeign {
			return true
		} else if exists {
			break
		}
	}
	return IsInForeignHome(path, getenv("HOME"))
}

// FindHome returns a local user's home directory, or "". It avoids os/user, which would load NSS modules into a traced program.
func FindHome(userID uint32) string {
	const userIDField, homeField = 2, 5
	content, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(content)) {
		fields := strings.Split(line, ":")
		if len(fields) > homeField && fields[userIDField] == fmt.Sprint(userID) && filepath.IsAbs(fields[homeField]) {
			return fields[homeField]
		}
	}
	return ""
}

func findRootHome() string { return cmp.Or(FindHome(0), "/root") }

// ReplaceForeignHome returns a copy of the environment for a child that loads drivers, which create caches.
// If root has another user's HOME, the copy has root's own, and no cache directory in the other.
func ReplaceForeignHome(env []string) []string {
	home := ""
	for _, variable := range env {
		if value, isHome := strings.CutPrefix(variable, "HOME="); isHome {
			home = value
		}
	}
	if !IsInForeignHome(home, home) {
		return append([]string{}, env...)
	}
	replaced := []string{"HOME=" + findRootHome()}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		isCacheInHome := strings.Contains(name, "CACHE") && IsInForeignHome(value, home)
		if name != "HOME" && !isCacheInHome {
			replaced = append(replaced, variable)
		}
	}
	return replaced
}

// avoidForeignHome keeps root's traces out of another user's home: it replaces Dir with root's own default directory.
// It returns an error if Dir was not the default.
func (s *Settings) avoidForeignHome(getenv func(string) string) (err error) {
	if s.Dir == "" {
		return nil
	}
	if !s.DefaultDir && IsInForeignHome(s.Dir, getenv("HOME")) {
		err = fmt.Errorf("%s=%q: root does not write traces in another user's HOME (%s)", EnvDir, s.Dir, getenv("HOME"))
		s.Dir, s.DefaultDir = DefaultDir(getenv), true
	}
	if s.DefaultDir && IsForeignPath(s.Dir, getenv) {
		s.Dir = filepath.Join(findRootHome(), ".local", "state", "cltap")
	}
	return err
}
