// Package ldso reasons as glibc's dynamic linker does, and reads the log that it keeps under LD_DEBUG.
package ldso

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Source is a step of the dynamic linker's search.
type Source string

// The sources, in the order of the search.
const (
	Resident    Source = "resident"
	Preload     Source = "LD_PRELOAD"
	ByPath      Source = "path"
	RPath       Source = "RPATH"
	LibraryPath Source = "LD_LIBRARY_PATH"
	RunPath     Source = "RUNPATH"
	Cache       Source = "cache"
	Default     Source = "default"
)

// Found is a library, and how the search came to it. Path is empty if it did not.
type Found struct {
	Name   string `json:"name"`
	Path   string `json:"path,omitempty"`
	Source Source `json:"source,omitempty"`
	Owner  string `json:"owner,omitempty"`     // the file whose RPATH or RUNPATH it is
	For    string `json:"needed_by,omitempty"` // the file that asked for it
}

// System reports whether the library is the machine's own choice, which no program steered.
func (f Found) System() bool { return f.Source == Cache || f.Source == Default }

// Why completes the sentence "It was found ...".
func (f Found) Why() string {
	switch f.Source {
	case Resident:
		return "among the libraries that the program had loaded"
	case ByPath:
		return strings.TrimSuffix("by its path, from "+f.For, ", from ")
	case RPath, RunPath:
		return "through the " + string(f.Source) + " of " + f.Owner
	case Cache:
		return "in the linker cache"
	case Default:
		return "in a system directory"
	}
	return "through " + string(f.Source)
}

// Search finds libraries for one process.
type Search struct {
	Root        string            // holds the cache and the system directories
	LibraryPath []string          // LD_LIBRARY_PATH
	Resident    map[string]string // the paths, by name, of libraries that are loaded already

	cache   func() [][2]string
	objects sync.Map
}

// New returns the search of a process with the given LD_LIBRARY_PATH.
func New(root, libraryPath string) *Search {
	return &Search{
		Root: root, LibraryPath: filepath.SplitList(strings.ReplaceAll(libraryPath, ";", ":")),
		cache: sync.OnceValue(func() [][2]string {
			data, _ := os.ReadFile(filepath.Join(root, "etc/ld.so.cache")) // the linker too goes on without one
			return parseCache(data)
		}),
	}
}

// parseCache lists the names and paths in ld.so.cache, but for builds for particular processors.
func parseCache(data []byte) (entries [][2]string) {
	const headerSize, entrySize = 48, 24
	start := bytes.Index(data, []byte("glibc-ld.so.cache1.1"))
	if start < 0 || len(data)-start < headerSize {
		return nil
	}
	data = data[start:]
	text := func(field []byte) string {
		return unix.ByteSliceToString(data[min(int(binary.NativeEndian.Uint32(field)), len(data)):])
	}
	rest := data[headerSize:]
	for count := binary.NativeEndian.Uint32(data[20:]); count > 0 && len(rest) >= entrySize; count, rest = count-1, rest[entrySize:] {
		if binary.NativeEndian.Uint64(rest[16:]) == 0 {
			entries = append(entries, [2]string{text(rest[4:]), text(rest[8:])})
		}
	}
	return entries
}

// Open is the package's Open, remembered. It is nil for a file that is no ELF object.
func (s *Search) Open(path string) *Object {
	object, known := s.objects.Load(path)
	if !known {
		object, _ = Open(path)
		s.objects.Store(path, object)
	}
	return object.(*Object)
}

func (s *Search) systemDirs() (dirs []string) {
	triplet := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH] + "-linux-gnu"
	for _, dir := range []string{"lib/" + triplet, "usr/lib/" + triplet, "lib64", "usr/lib64", "lib", "usr/lib"} {
		dirs = append(dirs, filepath.Join(s.Root, dir))
	}
	return dirs
}

// All lists the different files that a name could mean, the winner first. The chain holds the
// object that asks, then the one that loaded it, and so on. Files for another architecture, which
// the linker passes over, come last.
func (s *Search) All(name string, chain ...*Object) []Found {
	var native, foreign []Found
	var seen []os.FileInfo
	chain = slices.DeleteFunc(slices.Clone(chain), func(o *Object) bool { return o == nil })
	add := func(path string, source Source, owner string) {
		stat, err := os.Stat(path)
		if err != nil || slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(stat, other) }) {
			return
		}
		seen = append(seen, stat)
		found := Found{Name: name, Path: path, Source: source, Owner: owner}
		if len(chain) > 0 {
			found.For = chain[0].Path
		}
		if object := s.Open(path); object != nil && !object.Native() {
			foreign = append(foreign, found)
		} else {
			native = append(native, found)
		}
	}
	addDirs := func(dirs []string, source Source, owner string) {
		for _, dir := range dirs {
			path, _ := filepath.Abs(filepath.Join(dir, name))
			add(path, source, owner)
		}
	}
	if strings.Contains(name, "/") {
		add(name, ByPath, "")
		return append(native, foreign...)
	}
	if path, ok := s.Resident[name]; ok {
		add(path, Resident, "")
	}
	for _, object := range chain {
		if chain[0].RunPath == nil {
			addDirs(object.RPath, RPath, object.Path)
		}
	}
	addDirs(s.LibraryPath, LibraryPath, "")
	if len(chain) > 0 {
		addDirs(chain[0].RunPath, RunPath, chain[0].Path)
	}
	for _, entry := range s.cache() {
		if entry[0] == name {
			add(filepath.Join(s.Root, entry[1]), Cache, "")
		}
	}
	addDirs(s.systemDirs(), Default, "")
	return append(native, foreign...)
}

// Find returns the file that a name means.
func (s *Search) Find(name string, chain ...*Object) Found {
	if all := s.All(name, chain...); len(all) > 0 {
		return all[0]
	}
	return Found{Name: name}
}

// Dependencies lists, breadth first, all that the first object of a chain needs.
func (s *Search) Dependencies(chain ...*Object) (all []Found) {
	seen := map[string]bool{}
	for queue := [][]*Object{chain}; len(queue) > 0; queue = queue[1:] {
		chain := queue[0]
		if chain[0] == nil || !chain[0].Native() {
			continue
		}
		for _, name := range chain[0].Needed {
			if seen[name] {
				continue
			}
			seen[name] = true
			found := s.Find(name, chain...)
			object := s.Open(found.Path)
			if object != nil && !object.Native() {
				found = Found{Name: name}
			}
			found.For = chain[0].Path
			all = append(all, found)
			queue = append(queue, append([]*Object{object}, chain...))
		}
	}
	return all
}

// Configured lists the directories from which ldconfig fills the cache.
func (s *Search) Configured() []string { return s.readConfig("/etc/ld.so.conf", 0) }

func (s *Search) readConfig(pattern string, depth int) (dirs []string) {
	for _, file := range Glob(s.Root, pattern) {
		data, _ := os.ReadFile(file)
		for line := range strings.Lines(string(data)) {
			line, _, _ = strings.Cut(line, "#")
			line = strings.TrimSpace(line)
			if included, ok := strings.CutPrefix(line, "include "); ok && depth < 4 {
				if included = strings.TrimSpace(included); !filepath.IsAbs(included) {
					included = "/etc/" + included
				}
				dirs = append(dirs, s.readConfig(included, depth+1)...)
			} else if filepath.IsAbs(line) {
				dirs = append(dirs, filepath.Join(s.Root, line))
			}
		}
	}
	return dirs
}

// Glob matches a pattern below a directory, whose own name it takes literally.
func Glob(dir, pattern string) []string {
	matches, _ := filepath.Glob(filepath.Join(Literal(dir), pattern))
	return matches
}

// Literal returns a pattern that matches only the given name.
func Literal(name string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(name)
}

// Nearby lists the loadable libraries on this machine whose name matches a pattern: in the given
// directories, then on the search path, then where installers put them.
func (s *Search) Nearby(pattern string, first ...string) (paths []string) {
	dirs := slices.Concat(first, s.LibraryPath, s.systemDirs(), s.Configured())
	for _, location := range []string{"usr/local/lib*", "usr/local/*/lib*", "usr/local/cuda*/targets/*/lib", "usr/lib/wsl/lib",
		"usr/lib*/*opencl*", "usr/lib/*-linux-gnu/*opencl*", "usr/lib/*-linux-gnu/nvidia/current", "usr/local/lib/*opencl*",
		"opt/rocm*/lib", "opt/rocm*/opencl/lib", "opt/amdgpu*/lib*", "opt/amdgpu*/lib/*-linux-gnu", "opt/cuda/lib64",
		"opt/intel/*opencl*/lib*", "opt/intel/oneapi/compiler/latest/lib", "run/opengl-driver/lib"} {
		dirs = append(dirs, Glob(s.Root, location)...)
	}
	listed := map[string]bool{}
	for _, dir := range dirs {
		real, err := filepath.EvalSymlinks(dir)
		if err != nil || listed[real] {
			continue
		}
		listed[real] = true
		for _, path := range Glob(dir, pattern) {
			if object := s.Open(path); object != nil && object.Native() {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
