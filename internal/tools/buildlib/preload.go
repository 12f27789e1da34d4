package buildlib

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"cltap/internal/config"
)

// preloadTarget lists the values that the dynamic linker can give $PLATFORM on one architecture.
type preloadTarget struct {
	platforms   []string
	cFlag       string // marks the library as compatible with branch protection
	platforms32 []string
	machine32   elf.Machine
	flags32     uint32
}

const armEABIVersion5 = 0x05000000

var preloadTargets = map[string]preloadTarget{
	"amd64": {[]string{"x86_64", "haswell", "xeon_phi"}, "-fcf-protection", []string{"i686", "i586"}, elf.EM_386, 0},
	"arm64": {[]string{"aarch64"}, "-mbranch-protection=bti", []string{"v7l", "v8l"}, elf.EM_ARM, armEABIVersion5},
}

// BuildPreload builds the library that cltap run preloads. Out is the directory, which gets a file for each value of
// $PLATFORM. A 32-bit platform gets an empty library, since its dynamic linker would report a 64-bit or missing one
// on stderr. It uses Out, GOARCH and CC.
func BuildPreload(o Options) error {
	architecture := cmp.Or(o.GOARCH, runtime.GOARCH)
	target, isKnown := preloadTargets[architecture]
	if !isKnown {
		return fmt.Errorf("GOARCH=%s: expected amd64 or arm64", architecture)
	}
	directory := o.Out
	o.Out = filepath.Join(directory, config.GetPreloadName(target.platforms[0]))
	o.CFlags = nil // A sanitizer's instrumentation would run before the sanitizer has started.
	err := buildCLibrary(o, "preload", "-O2", target.cFlag, "-ffreestanding", "-fno-stack-protector", "-nostdlib",
		"-Wl,-z,now,-z,initfirst,-z,noseparate-code,--build-id")
	if err != nil {
		return err
	}
	library, err := os.ReadFile(o.Out)
	if err != nil {
		return err
	}
	for _, platform := range slices.Concat(target.platforms[1:], target.platforms32) {
		content := library
		if slices.Contains(target.platforms32, platform) {
			content = encodeEmptyLibrary32(target.machine32, target.flags32)
		}
		if err := replaceFile(filepath.Join(directory, config.GetPreloadName(platform)), content); err != nil {
			return err
		}
	}
	return nil
}

// replaceFile leaves the old file intact for the programs that have it loaded.
func replaceFile(path string, content []byte) error {
	temporaryPath := fmt.Sprintf("%s.%d", path, os.Getpid())
	defer os.Remove(temporaryPath)
	if err := os.WriteFile(temporaryPath, content, 0o755); err != nil {
		return err
	}
	return os.Rename(temporaryPath, path)
}

// encodeEmptyLibrary32 returns a shared library with no code and no symbol, which needs no 32-bit compiler.
func encodeEmptyLibrary32(machine elf.Machine, flags uint32) []byte {
	var file struct {
		Header   elf.Header32
		Segments [3]elf.Prog32
		Dynamic  [5]elf.Dyn32
		Symbol   elf.Sym32 // the null symbol, whose bytes also serve as the string table
	}
	sizeOf := func(value any) uint32 { return uint32(binary.Size(value)) }
	const maxPageSize, readWrite = 64 << 10, uint32(elf.PF_R | elf.PF_W)
	dynamicOffset, dynamicSize := sizeOf(file.Header)+sizeOf(file.Segments), sizeOf(file.Dynamic)
	file.Header = elf.Header32{
		Ident: [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS32), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:  uint16(elf.ET_DYN), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT), Flags: flags,
		Ehsize: uint16(sizeOf(file.Header)), Phoff: sizeOf(file.Header),
		Phentsize: uint16(sizeOf(file.Segments[0])), Phnum: uint16(len(file.Segments)),
	}
	file.Segments = [...]elf.Prog32{
		{Type: uint32(elf.PT_LOAD), Filesz: sizeOf(file), Memsz: sizeOf(file), Flags: readWrite, Align: maxPageSize},
		{
			Type: uint32(elf.PT_DYNAMIC), Off: dynamicOffset, Vaddr: dynamicOffset, Filesz: dynamicSize, Memsz: dynamicSize,
			Flags: readWrite, Align: 4,
		},
		{Type: uint32(elf.PT_GNU_STACK), Flags: readWrite}, // Without it the stack would become executable.
	}
	file.Dynamic = [...]elf.Dyn32{
		{Tag: int32(elf.DT_SYMTAB), Val: dynamicOffset + dynamicSize},
		{Tag: int32(elf.DT_SYMENT), Val: sizeOf(file.Symbol)},
		{Tag: int32(elf.DT_STRTAB), Val: dynamicOffset + dynamicSize},
		{Tag: int32(elf.DT_STRSZ), Val: 1},
		{Tag: int32(elf.DT_NULL)},
	}
	var encoded bytes.Buffer
	_ = binary.Write(&encoded, binary.LittleEndian, file) // Every field has a fixed size.
	return encoded.Bytes()
}
