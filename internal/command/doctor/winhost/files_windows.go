package winhost

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/windows"

	"cltap/internal/sys/pefile"
)

// ReadImage parses a DLL or program. A name that Windows rejects counts as a missing file.
func (*Host) ReadImage(path string) (*pefile.Image, error) { return readImage(path) }

func readImage(path string) (*pefile.Image, error) {
	info, err := os.Stat(path)
	if err != nil && !os.IsPermission(err) || err == nil && !info.Mode().IsRegular() {
		return nil, fs.ErrNotExist
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err = file.Stat(); err != nil {
		return nil, err
	}
	return pefile.Read(file, info.Size())
}

// ReadFile returns a file's content.
func (*Host) ReadFile(path string) ([]byte, error) { return os.ReadFile(path) }

// listDLLs returns the DLLs in directory, and in its subdirectories down to depth.
func listDLLs(directory string, depth int) (paths []string) {
	entries, _ := os.ReadDir(directory) // A directory that is missing or unreadable holds no usable driver.
	for _, entry := range entries {
		path := filepath.Join(directory, entry.Name())
		if entry.IsDir() && depth > 0 {
			paths = append(paths, listDLLs(path, depth-1)...)
		} else if strings.EqualFold(filepath.Ext(path), ".dll") {
			paths = append(paths, path)
		}
	}
	return paths
}

func listInstalledDLLs() []string {
	systemDirectory, _ := windows.GetSystemDirectory()
	paths := slices.Concat(listDLLs(systemDirectory, 0), listDLLs(filepath.Join(systemDirectory, `DriverStore\FileRepository`), 2))
	if programFiles := os.Getenv("ProgramFiles(x86)"); programFiles != "" {
		paths = slices.Concat(paths, listDLLs(filepath.Join(programFiles, `Common Files\Intel`), 3),
			listDLLs(filepath.Join(programFiles, `Intel\oneAPI\compiler\latest\bin`), 0))
	}
	return paths
}

func selectByName(paths []string, names ...string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, filepath.Base(path)) })
	})
}

// FindInstalled searches System32, the driver store and the directories of Intel's CPU runtime.
func (h *Host) FindInstalled(names []string) []string {
	paths := selectByName(h.listInstalled(), names...)
	slices.SortStableFunc(paths, func(a, b string) int { return getModificationTime(b).Compare(getModificationTime(a)) })
	return paths
}

func getModificationTime(path string) time.Time {
	if info, err := os.Stat(path); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

// FindNearby searches the parent of directory, its siblings and its subdirectories.
func (*Host) FindNearby(directory, name string) []string {
	paths := selectByName(slices.Concat(listDLLs(directory, 1), listDLLs(filepath.Dir(directory), 1)), name)
	return slices.Compact(paths)
}

// GetShortPath returns the 8.3 form of a path, or "".
func (*Host) GetShortPath(path string) string {
	longPath, err := windows.UTF16PtrFromString(path)
	var buffer [maxTextLength]uint16
	if err == nil {
		_, _ = windows.GetShortPathName(longPath, &buffer[0], maxTextLength) // On failure the buffer stays empty.
	}
	return windows.UTF16ToString(buffer[:])
}
