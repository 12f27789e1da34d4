// Package pefile reads the architecture and the imports of a Windows program or DLL without loading it.
package pefile

import (
	"debug/pe"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
)

// The architectures that have a name. Any other is given as its machine number.
const (
	X64   = "x86-64"
	X86   = "32-bit x86"
	ARM64 = "arm64"
)

// The errors of Read.
var (
	ErrNotPE     = errors.New("it is not a Windows DLL or program")
	ErrTruncated = errors.New("it is truncated")
)

const (
	maxEntryCount = 1 << 16
	maxNameLength = 1024
)

// Image describes a PE file.
type Image struct {
	Architecture string
	Imports      []Import // of a 64-bit image
}

// Import is one entry of the import address table.
type Import struct {
	Library     string
	Function    string // "" for an import by ordinal
	SlotAddress uint32 // relative to the image base
}

// boundsReader records whether a read went past the end of the file.
type boundsReader struct {
	io.ReaderAt
	isPastEnd bool
}

func (r *boundsReader) ReadAt(buffer []byte, offset int64) (int, error) {
	count, err := r.ReaderAt.ReadAt(buffer, offset)
	r.isPastEnd = r.isPastEnd || count < len(buffer)
	return count, err
}

// Read parses a file of size bytes.
func Read(reader io.ReaderAt, size int64) (*Image, error) {
	var magic [2]byte
	if _, err := reader.ReadAt(magic[:], 0); err != nil || string(magic[:]) != "MZ" {
		return nil, ErrNotPE
	}
	bounds := &boundsReader{ReaderAt: reader}
	file, err := pe.NewFile(bounds)
	if err != nil && bounds.isPastEnd {
		return nil, fmt.Errorf("%w at %d bytes", ErrTruncated, size)
	} else if err != nil {
		return nil, ErrNotPE
	}
	for _, section := range file.Sections {
		if end := int64(section.Offset) + int64(section.Size); end > size {
			return nil, fmt.Errorf("%w at %d bytes, expected at least %d", ErrTruncated, size, end)
		}
	}
	return &Image{Architecture: getArchitecture(file.Machine), Imports: readImports(file)}, nil
}

func getArchitecture(machine uint16) string {
	switch machine {
	case pe.IMAGE_FILE_MACHINE_AMD64:
		return X64
	case pe.IMAGE_FILE_MACHINE_I386:
		return X86
	case pe.IMAGE_FILE_MACHINE_ARM64:
		return ARM64
	}
	return fmt.Sprintf("machine %#x", machine)
}

// readAddress returns size bytes at a relative virtual address. Those that the file lacks are zero.
func readAddress(file *pe.File, address uint32, size int) []byte {
	buffer := make([]byte, size)
	for _, section := range file.Sections {
		if offset := address - section.VirtualAddress; address >= section.VirtualAddress && offset < section.Size {
			_, _ = section.ReadAt(buffer, int64(offset))
			break
		}
	}
	return buffer
}

func readName(file *pe.File, address uint32) string {
	name, _, _ := strings.Cut(string(readAddress(file, address, maxNameLength)), "\x00")
	return name
}

// readImports differs from pe.File.ImportedSymbols in that it keeps imports by ordinal and gives each slot's address.
func readImports(file *pe.File) (imports []Import) {
	const descriptorSize, slotSize, ordinalFlag, hintSize = 20, 8, 1 << 63, 2
	header, is64Bit := file.OptionalHeader.(*pe.OptionalHeader64)
	if !is64Bit {
		return nil
	}
	tableAddress := header.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress
	for libraryIndex := range uint32(maxEntryCount) {
		descriptor := readAddress(file, tableAddress+libraryIndex*descriptorSize, descriptorSize)
		lookupAddress, slotAddress := binary.LittleEndian.Uint32(descriptor), binary.LittleEndian.Uint32(descriptor[16:])
		if slotAddress == 0 {
			break
		}
		if lookupAddress == 0 {
			lookupAddress = slotAddress
		}
		library := readName(file, binary.LittleEndian.Uint32(descriptor[12:]))
		for offset := uint32(0); len(imports) < maxEntryCount; offset += slotSize {
			lookup := binary.LittleEndian.Uint64(readAddress(file, lookupAddress+offset, slotSize))
			if lookup == 0 {
				break
			}
			entry := Import{Library: library, SlotAddress: slotAddress + offset}
			if lookup&ordinalFlag == 0 {
				entry.Function = readName(file, uint32(lookup)+hintSize)
			}
			imports = append(imports, entry)
		}
	}
	return imports
}
