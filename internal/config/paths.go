package config

import (
	"fmt"
	"os"
	"path/filepath"
)

// Library finds the library that belongs to the running cltap.
func Library() (string, error) {
	command, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("cannot find %s: %w", LibraryName, err)
	}
	library := sibling(command, "lib", LibraryName)
	if _, err := os.Stat(library); err != nil {
		return "", fmt.Errorf("cannot find the library, which belongs %s: %w", libraryLocation, err)
	}
	return library, nil
}

// Command is the path of the cltap that belongs to a library.
func Command(library string) string { return sibling(library, "bin", CommandName) }

// sibling names another file of the installation that holds file, wherever that was moved and
// whichever links lead to it.
func sibling(file, folder, name string) string {
	if resolved, err := filepath.EvalSymlinks(file); err == nil {
		file = resolved
	}
	return filepath.Join(getInstalledDirectory(filepath.Dir(file), folder), name)
}
