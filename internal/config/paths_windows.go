package config

import (
	"path/filepath"
	"strings"
)

// The file names of the tracing library and of the command.
const (
	LibraryName = "cltap.dll"
	CommandName = "cltap.exe"
)

const libraryLocation = "beside " + CommandName

// HomeVariable is the variable without which there is no default directory.
const HomeVariable = "LOCALAPPDATA"

// DefaultDir is where traces go without CLTAP_DIR, or "" when HomeVariable is not set.
func DefaultDir(getenv func(string) string) string {
	if directory := getenv(HomeVariable); filepath.IsAbs(directory) {
		return filepath.Join(directory, "cltap", "traces")
	}
	return ""
}

// getInstalledDirectory returns directory: all files of an installation lie side by side.
func getInstalledDirectory(directory, _ string) string { return directory }

// getProgramName returns the name that the patterns of Settings.Programs are matched against.
func getProgramName(program string) string {
	name := filepath.Base(program)
	if extension := filepath.Ext(name); strings.EqualFold(extension, ".exe") {
		return strings.TrimSuffix(name, extension)
	}
	return name
}

// avoidForeignHome does nothing: a process that runs as another user gets that user's HomeVariable.
func (*Settings) avoidForeignHome(func(string) string) error { return nil }
