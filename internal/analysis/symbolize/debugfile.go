package symbolize

import (
	"bytes"
	"encoding/hex"
	"hash/crc32"
	"path/filepath"

	"cltap/trace"
)

// debugDirectory is where packages install separate debug files. Tests replace it.
var debugDirectory = "/usr/lib/debug"

// findDebugFile returns the file with a module's DWARF: binary itself, a separate file, or nil. A debug file with the
// recorded build id is valid even if binary is nil.
func findDebugFile(module trace.Module, binary *elfFile) (debugFile *elfFile) {
	if binary.hasDWARF() {
		return binary
	}
	if debugFile = openByBuildID(module.BuildID); debugFile == nil && binary != nil {
		_ = runGuarded(func() { debugFile = followDebugLink(binary) })
	}
	return debugFile
}

func openByBuildID(buildID string) *elfFile {
	if len(buildID) <= 2 {
		return nil
	}
	return openWithBuildID(filepath.Join(debugDirectory, ".build-id", buildID[:2], buildID[2:]+".debug"), buildID)
}

func openWithBuildID(path, buildID string) *elfFile {
	if file, err := openELF(path); err == nil && file.buildID == buildID {
		return file
	}
	return nil
}

// getRealDirectory returns the directory of a file after symbolic links, to which its links are relative.
func getRealDirectory(file *elfFile) string {
	if realPath, err := filepath.EvalSymlinks(file.path); err == nil {
		return filepath.Dir(realPath)
	}
	return filepath.Dir(file.path)
}

// followDebugLink searches the directories that gdb does for the file that .gnu_debuglink names.
func followDebugLink(binary *elfFile) *elfFile {
	link := binary.readSection(binary.Section(".gnu_debuglink"))
	name, rest, _ := bytes.Cut(link, []byte{0})
	if len(rest) < crc32.Size {
		return nil
	}
	checksum := binary.ByteOrder.Uint32(link[len(link)-crc32.Size:])
	base := getRealDirectory(binary)
	for _, directory := range []string{base, filepath.Join(base, ".debug"), filepath.Join(debugDirectory, base)} {
		file := openWithBuildID(filepath.Join(directory, string(name)), binary.buildID)
		if file.hasDWARF() && (binary.buildID != "" || crc32.ChecksumIEEE(file.content) == checksum) {
			return file
		}
	}
	return nil
}

// findSupplementaryFile returns the file into which dwz has moved shared entries and strings, or nil.
func findSupplementaryFile(debugFile *elfFile) *elfFile {
	name, id, _ := bytes.Cut(debugFile.readSection(debugFile.Section(".gnu_debugaltlink")), []byte{0})
	if len(id) == 0 {
		return nil
	}
	path, buildID := string(name), hex.EncodeToString(id)
	if !filepath.IsAbs(path) {
		path = filepath.Join(getRealDirectory(debugFile), path)
	}
	if file := openWithBuildID(path, buildID); file != nil {
		return file
	}
	return openByBuildID(buildID)
}
