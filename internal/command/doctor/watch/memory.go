//go:build linux

package watch

import (
	"bufio"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cltap/internal/opencl/icd"
	"cltap/internal/sys/ldso"
)

// memory is a traced process's address space. One that could not be opened fails every access.
type memory struct {
	*os.File
	procDirectory string
	rootPrefix    string // the process's root directory, as /proc prefixes it to the process's paths
}

func openMemory(threadID int) memory {
	m := memory{procDirectory: fmt.Sprint("/proc/", threadID)}
	m.File, _ = os.OpenFile(m.procDirectory+"/mem", os.O_RDWR, 0)
	root, _ := os.Readlink(m.procDirectory + "/root")
	m.rootPrefix = strings.TrimSuffix(root, "/")
	return m
}

func (m memory) readBytes(address uint64, size int) string {
	data := make([]byte, size)
	readCount, _ := m.ReadAt(data, int64(address))
	return string(data[:readCount])
}

func (m memory) writeBytes(address uint64, data string) bool {
	_, err := m.WriteAt([]byte(data), int64(address))
	return err == nil
}

// readPointer returns 0 for an address that is not mapped.
func (m memory) readPointer(address uint64) uint64 {
	var data [8]byte
	copy(data[:], m.readBytes(address, len(data)))
	return binary.NativeEndian.Uint64(data[:])
}

func (m memory) readString(address uint64) string {
	text, _ := bufio.NewReaderSize(io.NewSectionReader(m, int64(address), 1<<20), 256).ReadString(0)
	return strings.TrimSuffix(text, "\x00")
}

// readLink returns the target of exe or cwd, as a path in the process's own file system.
func (m memory) readLink(name string) string {
	path, _ := os.Readlink(m.procDirectory + "/" + name)
	return strings.TrimPrefix(path, m.rootPrefix)
}

// module is a mapped file that has code.
type module struct {
	path               string // in the process's own file system
	fileID             string
	base               uint64
	codeStart, codeEnd uint64
}

func (m memory) listModules() (modules []module) {
	maps, _ := os.ReadFile(m.procDirectory + "/maps")
	var current module
	for line := range strings.Lines(string(maps)) {
		head, path, isFile := strings.Cut(strings.TrimSpace(line), "/")
		var start, end, offset uint64
		var permissions, device, inode string
		if _, err := fmt.Sscanf(head, "%x-%x %s %x %s %s", &start, &end, &permissions, &offset, &device, &inode); err != nil || !isFile {
			continue
		}
		if path = strings.TrimPrefix("/"+path, m.rootPrefix); path != current.path {
			current = module{path: path, fileID: device + " " + inode + " " + path, base: start}
		}
		if strings.Contains(permissions, "x") {
			if current.codeStart == 0 {
				current.codeStart = start
				modules = append(modules, current)
			}
			modules[len(modules)-1].codeEnd = end
		}
	}
	return modules
}

// findModule returns the path of the module whose code contains address, or "".
func findModule(modules []module, address uint64) string {
	for _, module := range modules {
		if address >= module.codeStart && address < module.codeEnd {
			return module.path
		}
	}
	return ""
}

// getHostPath returns the path through which the doctor opens a module.
func (m memory) getHostPath(module module) string { return m.procDirectory + "/root" + module.path }

// readOffsets returns the offset from a 64-bit module's base of each of the symbols that it defines.
func (m memory) readOffsets(module module, symbols ...string) map[string]uint64 {
	file, err := elf.Open(m.getHostPath(module))
	if err != nil {
		return nil
	}
	defer file.Close()
	index := slices.IndexFunc(file.Progs, func(segment *elf.Prog) bool { return segment.Type == elf.PT_LOAD })
	if index < 0 || file.Class != elf.ELFCLASS64 {
		return nil
	}
	exports, _, _ := ldso.Symbols(m.getHostPath(module))
	offsets := map[string]uint64{}
	for _, name := range symbols {
		if symbol, isDefined := exports[name]; isDefined {
			offsets[name] = symbol.Value - (file.Progs[index].Vaddr - file.Progs[index].Off)
		}
	}
	return offsets
}

func hasNamePrefix(module module, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(filepath.Base(module.path), prefix) })
}

// readEnvironment returns the variables after any setenv, or else those that the process started with.
func (m memory) readEnvironment(modules []module, executable string) (env []string) {
	const symbol = "__environ"
	var address uint64
	for _, module := range modules {
		// libc's environ is relocated into the executable if the executable refers to it.
		if module.path == executable || address == 0 && hasNamePrefix(module, "libc.so", "libc-2") {
			if offset, isDefined := m.readOffsets(module, symbol)[symbol]; isDefined {
				address = module.base + offset
			}
		}
	}
	for item := m.readPointer(address); m.readPointer(item) != 0; item += 8 {
		variable := m.readString(m.readPointer(item))
		if strings.HasPrefix(variable, icd.EnvFilenames+"=") {
			variable = icd.Rejoin(m.readBytes(m.readPointer(item), len(variable)+16<<10))
		}
		env = append(env, variable)
	}
	if env != nil {
		return env
	}
	data, _ := os.ReadFile(m.procDirectory + "/environ")
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == 0 })
}
