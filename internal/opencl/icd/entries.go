//go:build linux

package icd

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// The variables that loaders read.
const (
	EnvVendors    = "OCL_ICD_VENDORS"
	EnvVendorPath = "OPENCL_VENDOR_PATH"
	EnvFilenames  = "OCL_ICD_FILENAMES"
	EnvLayers     = "OPENCL_LAYERS"
	EnvAssumeICD  = "OCL_ICD_ASSUME_ICD_EXTENSION"
)

// Entry is one driver that a loader is told of.
type Entry struct {
	File    string // the .icd file, or the variable that names the library
	Library string // what the loader passes to dlopen; in a skipped entry, the name that was meant
	Skip    string // why this loader gets no driver from it; empty if it loads Library
	Flaw    Flaw   // the kind of Skip
}

// Listing is all that a loader reads before it loads a driver.
type Listing struct {
	Dir      string // the folder that it lists; empty if a variable names one file or library
	Variable string // the variable that chose Dir or that file; empty for the default folder
	DirError error  // why Dir cannot be listed
	Entries  []Entry
}

// Entries lists what the loader would read, in its order. It takes an empty variable for an unset
// one; List tells them apart.
func (l Loader) Entries(getenv func(string) string) []Entry {
	return l.List(func(name string) (string, bool) {
		value := getenv(name)
		return value, value != ""
	}).Entries
}

// List follows the loader through its variables, its folder and the files in it. Loaders other
// than ocl-icd also drop a library that they hold already under another name, which only equal
// handles from Load can show.
func (l Loader) List(lookup func(string) (string, bool)) Listing {
	switch l.Kind {
	case Direct:
		return Listing{}
	case OCLICD:
		return l.listOCLICD(lookup)
	}
	list := Listing{Dir: l.DefaultDir}
	if names, _ := lookup(EnvFilenames); l.Filenames && names != "" {
		for name := range strings.SplitSeq(strings.TrimSuffix(names, ":"), ":") {
			entry := Entry{File: EnvFilenames, Library: name}
			if name == "" {
				entry.skip(Empty, "an item of the list is empty")
			}
			list.Entries = append(list.Entries, entry)
		}
	}
	if dir, set := lookup(EnvVendors); set && !l.IgnoresVendors {
		list.Dir, list.Variable = dir, EnvVendors
	}
	l.listDir(&list)
	first := map[string]string{}
	for i := range list.Entries {
		entry := &list.Entries[i]
		if entry.Skip != "" {
			continue
		}
		if file, seen := first[entry.Library]; seen {
			entry.skip(Duplicate, "its library is loaded already through "+file)
		} else {
			first[entry.Library] = entry.File
		}
	}
	return list
}

func (l Loader) listOCLICD(lookup func(string) (string, bool)) Listing {
	list := Listing{Dir: l.DefaultDir}
	if dir, _ := lookup(EnvVendorPath); dir != "" {
		list.Dir, list.Variable = dir, EnvVendorPath
	}
	value, _ := lookup(EnvVendors)
	var stat unix.Stat_t
	switch {
	case value == "" || l.IgnoresVendors:
	case unix.Stat(value, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR:
		list.Dir, list.Variable = value, EnvVendors
	case !l.hasEnding(value):
		return Listing{Variable: EnvVendors, Entries: []Entry{{File: EnvVendors, Library: value}}}
	default:
		if inDir := list.Dir + "/" + value; !strings.Contains(value, "/") && unix.Stat(inDir, &stat) == nil {
			value = inDir
		}
		return Listing{Variable: EnvVendors, Entries: []Entry{l.ReadFile(value)}}
	}
	l.listDir(&list)
	return list
}

func (l Loader) hasEnding(name string) bool {
	return strings.HasSuffix(name, ".icd") && (name != ".icd" || l.Kind != OCLICD)
}

func (l Loader) listDir(list *Listing) {
	var names []string
	names, list.DirError = readDir(list.Dir)
	for _, name := range names {
		entry := l.ReadFile(strings.TrimSuffix(list.Dir, "/") + "/" + name)
		switch {
		case !l.hasEnding(name):
			meant := strings.Contains(strings.ToLower(name), ".icd") ||
				strings.Contains(entry.Library, ".so") && !strings.Contains(entry.Library, " ")
			if !meant {
				continue
			}
			entry.skip(Ending, "its name does not end in .icd, in lower case")
		case l.NeedsSlash && !strings.HasSuffix(list.Dir, "/"):
			entry.skip(NoSlash, EnvVendors+" does not end in a slash, which this loader needs")
		}
		list.Entries = append(list.Entries, entry)
	}
}

// readDir gives names in the order of readdir, which is the order of loading.
func readDir(dir string) ([]string, error) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	var names []string
	buffer := make([]byte, 4096)
	for {
		n, err := unix.ReadDirent(fd, buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

// AppendToList adds item to the end of a value of OCL_ICD_FILENAMES or OPENCL_LAYERS, unless it is
// there already. It neither adds nor removes an inner empty item: the Khronos loader ignores an
// empty item at the end, but passes any other to dlopen, and can then hang.
func AppendToList(list, item string) string {
	switch {
	case slices.Contains(strings.Split(list, ":"), item):
		return list
	case list == "" || strings.HasSuffix(list, ":"):
		return list + item
	}
	return list + ":" + item
}

// Rejoin returns a list of libraries as it was before a loader read it, given the memory from its
// start on. CUDA's loader turns each colon of OCL_ICD_FILENAMES into a NUL, in the environment itself.
func Rejoin(memory string) string {
	list, rest, _ := strings.Cut(memory, "\x00")
	for piece := range strings.SplitSeq(rest, "\x00") {
		if !strings.Contains(piece, ".so") || strings.ContainsFunc(piece, func(r rune) bool { return r == '=' || r < ' ' }) {
			break // the next variable, or whatever else follows
		}
		list += ":" + piece
	}
	return list
}
