package ldso

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// Object is what an ELF file tells the dynamic linker.
type Object struct {
	Path           string
	Class          elf.Class
	Machine        elf.Machine
	SOName         string
	Needed         []string
	RPath, RunPath []string // with $ORIGIN filled in
}

var nativeMachine = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[runtime.GOARCH]

// Native reports whether this process could load the object.
func (o *Object) Native() bool { return o.Class == elf.ELFCLASS64 && o.Machine == nativeMachine }

// Architecture names the object's word size and machine: "32-bit 386".
func (o *Object) Architecture() string {
	return strings.TrimPrefix(o.Class.String(), "ELFCLASS") + "-bit " + strings.ToLower(strings.TrimPrefix(o.Machine.String(), "EM_"))
}

func openELF(path string) (*elf.File, error) {
	if stat, err := os.Stat(path); err != nil {
		return nil, err
	} else if !stat.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	return elf.Open(path)
}

// Open reads an object's header and dynamic section.
func Open(path string) (*Object, error) {
	file, err := openELF(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	object := &Object{Path: path, Class: file.Class, Machine: file.Machine}
	dynamic := file.SectionByType(elf.SHT_DYNAMIC)
	if dynamic == nil || int(dynamic.Link) >= len(file.Sections) {
		return object, nil
	}
	// DynString would read the whole string table, which in LLVM is megabytes, for each tag.
	table := file.Sections[dynamic.Link].Open()
	values := func(tag elf.DynTag) (texts []string) {
		offsets, _ := file.DynValue(tag)
		for _, offset := range offsets {
			var buffer [unix.PathMax]byte
			if _, err := table.Seek(int64(offset), io.SeekStart); err == nil {
				n, _ := io.ReadFull(table, buffer[:])
				texts = append(texts, unix.ByteSliceToString(buffer[:n]))
			}
		}
		return texts
	}
	origin := filepath.Dir(path)
	readDirectories := func(tag elf.DynTag) (dirs []string) {
		for _, list := range values(tag) {
			for _, dir := range filepath.SplitList(list) {
				dirs = append(dirs, filepath.Clean(strings.NewReplacer("$ORIGIN", origin, "${ORIGIN}", origin).Replace(dir)))
			}
		}
		return dirs
	}
	object.Needed, object.RunPath = values(elf.DT_NEEDED), readDirectories(elf.DT_RUNPATH)
	if names := values(elf.DT_SONAME); names != nil {
		object.SOName = names[0]
	}
	if object.RunPath == nil {
		object.RPath = readDirectories(elf.DT_RPATH)
	}
	return object, nil
}

// Symbols lists the dynamic symbols that an object defines, and those that it cannot do without.
func Symbols(path string) (exports, imports map[string]elf.Symbol, err error) {
	file, err := openELF(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	exports, imports = map[string]elf.Symbol{}, map[string]elf.Symbol{}
	for _, symbol := range symbols {
		if symbol.Section != elf.SHN_UNDEF {
			exports[symbol.Name] = symbol
		} else if elf.ST_BIND(symbol.Info) != elf.STB_WEAK {
			imports[symbol.Name] = symbol
		}
	}
	return exports, imports, nil
}

// Exports reports whether an object defines a symbol.
func Exports(path, symbol string) bool {
	if !containsDynamicString(path, symbol) {
		return false
	}
	exports, _, _ := Symbols(path)
	_, ok := exports[symbol]
	return ok
}
