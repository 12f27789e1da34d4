package config

import "path/filepath"

// The file names of the tracing library and of the command.
const (
	LibraryName = "libcltap.so"
	CommandName = "cltap"
)

const libraryLocation = "in lib/ beside cltap's bin/"

// HomeVariable is the variable without which there is no default directory.
const HomeVariable = "HOME"

// getInstalledDirectory returns the directory such as "lib" or "bin" of the installation that holds directory.
func getInstalledDirectory(directory, name string) string {
	return filepath.Join(directory, "..", name)
}

// DefaultDir is where traces go without CLTAP_DIR, or "" when there is no home folder.
func DefaultDir(getenv func(string) string) string {
	// The XDG specification has relative paths ignored.
	if state := getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "cltap")
	}
	if home := getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, ".local", "state", "cltap")
	}
	return ""
}

// getProgramName returns the name that the patterns of Settings.Programs are matched against.
func getProgramName(program string) string { return filepath.Base(program) }
