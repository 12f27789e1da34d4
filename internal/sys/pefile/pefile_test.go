package pefile

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"errors"
	"slices"
	"testing"
)

// buildImage returns a DLL that imports the function "get" and the ordinal 7 from a.dll.
func buildImage(t testing.TB) []byte {
	const sectionOffset, sectionAddress, sectionSize = 0x200, 0x1000, 0x100
	image := make([]byte, sectionOffset+sectionSize)
	put := func(offset int, value any) int {
		size, err := binary.Encode(image[offset:], binary.LittleEndian, value)
		if err != nil {
			t.Fatal(err)
		}
		return offset + size
	}
	put(0, []byte("MZ"))
	offset := put(put(0x3C, uint32(0x40)), []byte("PE\x00\x00"))
	header := pe.OptionalHeader64{Magic: 0x20B, NumberOfRvaAndSizes: 16}
	header.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress = sectionAddress
	offset = put(offset, pe.FileHeader{Machine: pe.IMAGE_FILE_MACHINE_AMD64, NumberOfSections: 1, SizeOfOptionalHeader: uint16(binary.Size(header))})
	put(put(offset, header), pe.SectionHeader32{VirtualAddress: sectionAddress, SizeOfRawData: sectionSize, PointerToRawData: sectionOffset})
	put(sectionOffset, []uint32{sectionAddress + 0x40, 0, 0, sectionAddress + 0x80, sectionAddress + 0x60})
	put(sectionOffset+0x40, []uint64{sectionAddress + 0x90, 1<<63 | 7})
	put(sectionOffset+0x80, []byte("a.dll"))
	put(sectionOffset+0x92, []byte("get"))
	return image
}

func readBytes(content []byte) (*Image, error) {
	return Read(bytes.NewReader(content), int64(len(content)))
}

func TestRead(t *testing.T) {
	content := buildImage(t)
	image, err := readBytes(content)
	expected := []Import{{"a.dll", "get", 0x1060}, {"a.dll", "", 0x1068}}
	if err != nil || image.Architecture != X64 || !slices.Equal(image.Imports, expected) {
		t.Fatalf("Read returned %+v and %v, expected the imports %+v", image, err, expected)
	}
	for size := 2; size < len(content); size++ {
		if _, err := readBytes(content[:size]); !errors.Is(err, ErrTruncated) {
			t.Fatalf("the first %d bytes give %v, expected ErrTruncated", size, err)
		}
	}
	if _, err := readBytes([]byte("driver.dll\r\n")); !errors.Is(err, ErrNotPE) {
		t.Errorf("a text file gives %v, expected ErrNotPE", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(buildImage(f))
	f.Fuzz(func(t *testing.T, content []byte) {
		if image, err := readBytes(content); err == nil && len(image.Imports) > maxEntryCount {
			t.Errorf("%d imports, expected at most %d", len(image.Imports), maxEntryCount)
		}
	})
}
