package symbolize

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/klauspost/compress/zlib"
)

// maxDecompressedSize bounds the memory for one compressed section.
const maxDecompressedSize = 1 << 30

// elfFile is a mapped ELF file. The mapping lasts while the elfFile is reachable, and is read only under runGuarded.
type elfFile struct {
	*elf.File
	path    string
	info    fs.FileInfo
	content []byte
	buildID string // in hex, or ""
}

// openELF returns errors that do not repeat the path.
func openELF(path string) (*elfFile, error) {
	file := &elfFile{path: path}
	err := file.mapContent()
	if pathError, isPathError := errors.AsType[*fs.PathError](err); isPathError {
		return nil, pathError.Err
	} else if err != nil {
		return nil, err
	}
	panicError := runGuarded(func() {
		if file.File, err = elf.NewFile(bytes.NewReader(file.content)); err == nil {
			file.buildID = file.readBuildID()
		}
	})
	if err = errors.Join(err, panicError); err != nil {
		return nil, fmt.Errorf("invalid ELF file: %w", err)
	}
	return file, nil
}

var errNotRegularFile = errors.New("not a regular file")

// mapContent opens only regular files: opening a FIFO blocks, and opening a device can have side effects.
func (f *elfFile) mapContent() error {
	if !filepath.IsAbs(f.path) {
		return errors.New("the path is not absolute")
	}
	if info, err := os.Stat(f.path); err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return errNotRegularFile
	}
	file, err := openModuleFile(f.path)
	if err != nil {
		return err
	}
	defer file.Close()
	if f.info, err = file.Stat(); err != nil {
		return err
	} else if !f.info.Mode().IsRegular() {
		return errNotRegularFile
	}
	magic := make([]byte, len(elf.ELFMAG))
	if f.info.Size() > int64(len(magic)) {
		_, _ = file.ReadAt(magic, 0)
	}
	if string(magic) != elf.ELFMAG {
		return errors.New("not an ELF file")
	}
	if f.content, err = mapFile(file, f.info.Size()); err != nil {
		return err
	}
	runtime.AddCleanup(f, unmapFile, f.content)
	return nil
}

// isOverwritten reports whether the mapped file was modified in place. f may be nil.
func (f *elfFile) isOverwritten() bool {
	if f == nil {
		return false
	}
	info, err := os.Stat(f.path)
	return err == nil && os.SameFile(info, f.info) &&
		(info.Size() != f.info.Size() || !info.ModTime().Equal(f.info.ModTime()))
}

// getBytes returns nil for a range outside the file.
func (f *elfFile) getBytes(offset, size uint64) []byte {
	if offset > uint64(len(f.content)) || size > uint64(len(f.content))-offset {
		return nil
	}
	return f.content[offset : offset+size]
}

func (f *elfFile) readBuildID() string {
	for _, section := range f.Sections {
		if section.Type == elf.SHT_NOTE {
			if id := findBuildID(f.getBytes(section.Offset, section.FileSize), f.ByteOrder); id != "" {
				return id
			}
		}
	}
	for _, segment := range f.Progs { // for a file without section headers
		if segment.Type == elf.PT_NOTE {
			if id := findBuildID(f.getBytes(segment.Off, segment.Filesz), f.ByteOrder); id != "" {
				return id
			}
		}
	}
	return ""
}

func alignTo4(size uint64) uint64 { return (size + 3) &^ 3 }

func findBuildID(notes []byte, order binary.ByteOrder) string {
	const headerSize, typeGNUBuildID = 12, 3
	for len(notes) >= headerSize {
		nameSize, descriptorSize := uint64(order.Uint32(notes)), uint64(order.Uint32(notes[4:]))
		descriptorOffset := headerSize + alignTo4(nameSize)
		if descriptorOffset+descriptorSize > uint64(len(notes)) {
			break
		}
		if order.Uint32(notes[8:]) == typeGNUBuildID && string(notes[headerSize:][:nameSize]) == "GNU\x00" {
			return hex.EncodeToString(notes[descriptorOffset:][:descriptorSize])
		}
		notes = notes[min(descriptorOffset+alignTo4(descriptorSize), uint64(len(notes))):]
	}
	return ""
}

// findDebugSection takes a name such as "info". It returns nil for a section that is missing or has no content.
func (f *elfFile) findDebugSection(name string) *elf.Section {
	for _, prefix := range []string{".debug_", ".zdebug_"} {
		if section := f.Section(prefix + name); section != nil && section.Type != elf.SHT_NOBITS {
			return section
		}
	}
	return nil
}

// hasDWARF accepts a nil f.
func (f *elfFile) hasDWARF() bool { return f != nil && f.findDebugSection("info") != nil }

// readSection returns a section's content, decompressed if need be, or nil for a nil or damaged section.
func (f *elfFile) readSection(section *elf.Section) []byte {
	if section == nil || section.Type == elf.SHT_NOBITS {
		return nil
	}
	stored := f.getBytes(section.Offset, section.FileSize)
	isCompressed := section.Flags&elf.SHF_COMPRESSED != 0
	if !isCompressed && !strings.HasPrefix(section.Name, ".zdebug_") {
		return stored
	}
	var reader io.Reader = section.Open() // which sets the Size of a .zdebug section
	if section.Size > maxDecompressedSize {
		return nil
	}
	// Debian's debug packages use zlib, which this decoder reads faster than debug/elf does.
	if headerSize := binary.Size(elf.Chdr64{}); isCompressed && f.Class == elf.ELFCLASS64 && len(stored) > headerSize &&
		elf.CompressionType(f.ByteOrder.Uint32(stored)) == elf.COMPRESS_ZLIB {
		var err error
		if reader, err = zlib.NewReader(bytes.NewReader(stored[headerSize:])); err != nil {
			return nil
		}
	}
	content := make([]byte, section.Size)
	if _, err := io.ReadFull(reader, content); err != nil {
		return nil
	}
	return content
}
