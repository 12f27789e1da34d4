//go:build linux

package discovery

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cltap/internal/text"
)

// The names that the dynamic linker uses.
const (
	LoaderName     = "libOpenCL.so.1"
	EnvLibraryPath = "LD_LIBRARY_PATH"
	EnvPreload     = "LD_PRELOAD"
)

// EnvDefaultPlatform selects the platform that ocl-icd uses for NULL.
const EnvDefaultPlatform = "OCL_ICD_DEFAULT_PLATFORM"

// Environment is never changed in place, so concurrent probes can share one.
type Environment map[string]string

// ParseEnvironment converts a list of NAME=value.
func ParseEnvironment(variables []string) Environment {
	env := Environment{}
	for _, variable := range variables {
		if name, value, ok := strings.Cut(variable, "="); ok {
			env[name] = value
		}
	}
	return env
}

// Lookup is os.LookupEnv.
func (e Environment) Lookup(name string) (string, bool) {
	value, isSet := e[name]
	return value, isSet
}

// With returns a copy in which name has value. An empty value unsets it.
func (e Environment) With(name, value string) Environment {
	changed := Environment{}
	maps.Copy(changed, e)
	changed[name] = value
	if value == "" {
		delete(changed, name)
	}
	return changed
}

// ReplaceItem returns the list in the variable name with item replaced, or removed if replacement is empty.
func (e Environment) ReplaceItem(name, item, replacement string) string {
	return JoinList(Map(strings.Split(e[name], ":"), func(other string) string {
		if absolute, _ := filepath.Abs(other); other == item || absolute == item {
			return replacement
		}
		return other
	})...)
}

// FormatAssignment returns NAME=value, quoted for a shell.
func (e Environment) FormatAssignment(name string) string {
	return name + "=" + text.QuoteWord(e[name])
}

// ToList returns the sorted list of NAME=value.
func (e Environment) ToList() []string {
	return Map(slices.Sorted(maps.Keys(e)), func(name string) string { return name + "=" + e[name] })
}

// JoinList joins the items that are not empty with colons.
func JoinList(items ...string) string {
	return strings.Join(Filter(items, func(item string) bool { return item != "" }), ":")
}

// IsSameFile reports whether both paths exist and lead to one file.
func IsSameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, otherErr := os.Stat(b)
	return err == nil && otherErr == nil && os.SameFile(first, second)
}

// IsDirectory reports whether path leads to a directory.
func IsDirectory(path string) bool {
	stat, err := os.Stat(path)
	return err == nil && stat.IsDir()
}

// HasFile reports whether path leads to a file of any type.
func HasFile(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// GetStem returns a library's name without directory and version: "libpocl.so".
func GetStem(library string) string {
	if name, _, hasExtension := strings.Cut(filepath.Base(library), ".so"); hasExtension {
		return name + ".so"
	}
	return filepath.Base(library)
}
