package text

import (
	"path"
	"strings"
)

// IsWindowsPath reports whether a path from a trace starts with a drive letter or names a network share.
func IsWindowsPath(recordedPath string) bool {
	hasDrive := len(recordedPath) > 2 && recordedPath[1] == ':' && strings.ContainsRune(`\/`, rune(recordedPath[2]))
	return hasDrive && recordedPath[0] != '/' || strings.HasPrefix(recordedPath, `\\`)
}

// GetBaseName returns the last element of a path from a trace, whichever system recorded it and whichever reads it.
func GetBaseName(recordedPath string) string {
	if IsWindowsPath(recordedPath) {
		recordedPath = strings.ReplaceAll(recordedPath, `\`, "/")
	}
	return path.Base(recordedPath)
}
