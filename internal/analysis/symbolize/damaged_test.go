package symbolize

import (
	"debug/elf"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

// symbolizeContent writes content to path, and symbolizes the addresses of stack in it, bypassing the cache.
func symbolizeContent(t *testing.T, path string, content []byte, stack *trace.Stack) (lineCount int) {
	_ = os.Remove(path)
	testenv.Must(t, os.WriteFile(path, content, 0o600))
	files := openModuleFiles(trace.Module{Path: path, BuildID: stack.Native[0].Module.BuildID})
	for _, native := range stack.Native[:2] {
		frames := files.readFrames(native.Address)
		if len(frames) == 0 {
			t.Fatalf("no frame for %#x", native.Address)
		}
		if frames[0].Line > 0 {
			lineCount++
		}
	}
	return lineCount
}

func TestDamagedFilesNeitherHangNorCrash(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "inlined.c", "-g")
	stack := recordStack(t, program)
	original, err := os.ReadFile(program)
	testenv.Must(t, err)
	file, err := openELF(program)
	testenv.Must(t, err)
	targets := slices.DeleteFunc(slices.Clone(file.Sections), func(s *elf.Section) bool {
		return !strings.HasPrefix(s.Name, ".debug_") && s.Type != elf.SHT_SYMTAB && s.Type != elf.SHT_NOTE
	})
	sectionHeaders := &elf.Section{SectionHeader: elf.SectionHeader{Size: uint64(64 * len(file.Sections))}}
	sectionHeaders.Offset = uint64(len(original)) - sectionHeaders.Size
	targets = append(targets, sectionHeaders, &elf.Section{SectionHeader: elf.SectionHeader{Size: 64}})

	const caseCount = 1500
	random, path, lineCount := rand.New(rand.NewPCG(1, 2)), filepath.Join(t.TempDir(), "damaged"), 0
	for range caseCount {
		content, target := slices.Clone(original), targets[random.IntN(len(targets))]
		for range 1 + random.IntN(4) {
			offset, value := target.Offset+random.Uint64N(target.Size), []byte{0, 0xff, byte(random.Uint32())}[random.IntN(3)]
			for index := offset; index < min(offset+1+random.Uint64N(6), uint64(len(content))); index++ {
				content[index] = value
			}
		}
		lineCount += symbolizeContent(t, path, content, stack)
	}
	if lineCount == 0 || lineCount == 2*caseCount {
		t.Errorf("%d of %d addresses had a line, expected the damage to affect only some", lineCount, 2*caseCount)
	}
}

func FuzzModule(f *testing.F) {
	program := buildProgram(f, "inlined.c", "-g", "-Wl,-z,noseparate-code", "-Wl,--build-id=0x01020304")
	stack := recordStack(f, program)
	content, err := os.ReadFile(program)
	testenv.Must(f, err)
	f.Add(content)
	f.Fuzz(func(t *testing.T, content []byte) {
		symbolizeContent(t, filepath.Join(t.TempDir(), "fuzzed"), content, stack)
	})
}

func TestHugeCountsInALineTable(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "inlined.c", "-gdwarf-5")
	stack := recordStack(t, program)
	file, err := openELF(program)
	testenv.Must(t, err)
	path, lineTable := filepath.Join(t.TempDir(), "damaged"), file.Section(".debug_line")
	for offset := range min(lineTable.Size, 80) {
		content := slices.Clone(file.content)
		binary.PutUvarint(content[lineTable.Offset+offset:], 1<<42)
		symbolizeContent(t, path, content, stack)
	}
	if lineCount := symbolizeContent(t, path, slices.Clone(file.content), stack); lineCount != 2 {
		t.Errorf("%d addresses of the intact file have a line, expected 2", lineCount)
	}
	runtime.KeepAlive(file)
}
