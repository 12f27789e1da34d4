package install

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"golang.org/x/sys/windows"
)

// maxPathLength is the longest path of any Windows function, in UTF-16 units.
const maxPathLength = 1 << 15

// resolvePath returns the path of a file without links, junctions and drive letters that only this session has.
func resolvePath(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	buffer := make([]uint16, maxPathLength)
	if _, err := windows.GetFinalPathNameByHandle(windows.Handle(file.Fd()), &buffer[0], maxPathLength, 0); err != nil {
		return "", fmt.Errorf("cannot resolve %s: %w", path, err)
	}
	resolved := strings.TrimPrefix(windows.UTF16ToString(buffer), `\\?\`)
	if strings.HasPrefix(resolved, `UNC\`) {
		return "", fmt.Errorf("not installed, because %s is on a network share; copy cltap to a local drive", path)
	}
	return resolved, nil
}

// shortenDirectory returns a path with the 8.3 form of its directory, if that has letters outside ASCII and the volume
// has such names. The loader converts a layer's path to each program's ANSI code page, which may lack those letters.
func shortenDirectory(path string) string {
	directory, name := filepath.Split(path)
	if !strings.ContainsFunc(directory, func(r rune) bool { return r > unicode.MaxASCII }) {
		return path
	}
	buffer := make([]uint16, maxPathLength)
	if _, err := windows.GetShortPathName(windows.StringToUTF16Ptr(directory), &buffer[0], maxPathLength); err != nil {
		return path
	}
	return filepath.Join(windows.UTF16ToString(buffer), name)
}
