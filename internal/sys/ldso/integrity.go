package ldso

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"maps"
	"os"
	"slices"
	"strings"
)

// CheckTruncation reports whether a 64-bit ELF file ends before the data that its headers describe.
// expectedSize is a lower bound of the size of the complete file.
func CheckTruncation(path string) (size, expectedSize uint64, isTruncated bool) {
	stat, err := os.Stat(path)
	if err != nil || !stat.Mode().IsRegular() {
		return 0, 0, false
	}
	file, err := os.Open(path)
	if err != nil {
		return 0, 0, false
	}
	defer file.Close()
	var header elf.Header64
	data := make([]byte, binary.Size(header))
	readCount, _ := file.ReadAt(data, 0)
	if !strings.HasPrefix(elf.ELFMAG+"\x02", string(data[:min(readCount, elf.EI_CLASS+1)])) {
		return 0, 0, false
	}
	size, expectedSize = uint64(stat.Size()), uint64(len(data))
	if _, err := binary.Decode(data[:readCount], binary.NativeEndian, &header); err != nil {
		return size, expectedSize, true
	}
	expectedSize = max(header.Phoff+uint64(header.Phnum)*uint64(header.Phentsize),
		header.Shoff+uint64(header.Shnum)*uint64(header.Shentsize))
	for index := range uint64(header.Phnum) {
		var segment elf.Prog64
		readCount, _ = file.ReadAt(data, int64(header.Phoff+index*uint64(header.Phentsize)))
		if _, err := binary.Decode(data[:readCount], binary.NativeEndian, &segment); err != nil {
			break
		}
		expectedSize = max(expectedSize, segment.Off+segment.Filesz)
	}
	return size, expectedSize, size < expectedSize
}

// containsDynamicString is much faster than decoding the symbol table of a large library.
func containsDynamicString(path, text string) bool {
	file, err := openELF(path)
	if err != nil {
		return false
	}
	defer file.Close()
	section := file.Section(".dynstr")
	if section == nil {
		return false
	}
	data, _ := section.Data()
	return bytes.Contains(data, []byte(text+"\x00"))
}

// readVersionedExports returns each symbol that a library defines, as NAME and as NAME@VERSION.
func readVersionedExports(path string) map[string]bool {
	exports := map[string]bool{}
	file, err := openELF(path)
	if err != nil {
		return exports
	}
	defer file.Close()
	symbols, _ := file.DynamicSymbols()
	for _, symbol := range symbols {
		if symbol.Section != elf.SHN_UNDEF {
			exports[symbol.Name] = true
			exports[symbol.Name+"@"+symbol.Version] = true
		}
	}
	return exports
}

// FindMissingSymbols returns the symbols that importers need, that the library original defines and
// that the library replacement does not. A versioned symbol has the form NAME@VERSION.
func FindMissingSymbols(importers []string, original, replacement string) []string {
	originalExports, replacementExports := readVersionedExports(original), readVersionedExports(replacement)
	missing := map[string]bool{}
	for _, importer := range importers {
		_, imports, _ := Symbols(importer)
		for name, symbol := range imports {
			versioned := strings.TrimSuffix(name+"@"+symbol.Version, "@")
			// A definition without a version satisfies a reference to any version.
			if originalExports[versioned] && !replacementExports[versioned] && !replacementExports[name+"@"] {
				missing[versioned] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(missing))
}

// FindCommonSymbols returns the global functions and variables that both libraries define.
func FindCommonSymbols(first, second string) (names []string) {
	firstExports, _, _ := Symbols(first)
	secondExports, _, _ := Symbols(second)
	for name, symbol := range firstExports {
		kind := elf.ST_TYPE(symbol.Info)
		isDefinition := symbol.Section != elf.SHN_ABS && (kind == elf.STT_FUNC || kind == elf.STT_OBJECT)
		if _, isCommon := secondExports[name]; isCommon && isDefinition && name != "_init" && name != "_fini" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
