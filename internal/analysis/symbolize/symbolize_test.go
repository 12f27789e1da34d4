package symbolize

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"cltap/internal/testenv"
	"cltap/trace"
)

func runTool(t testing.TB, argv ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	var stderr strings.Builder
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, &stderr)
	}
	return string(output)
}

// buildProgram compiles a file of testdata with -O2 into a new directory. The source's path is relative.
func buildProgram(t testing.TB, source string, flags ...string) string {
	t.Helper()
	program, compiler := filepath.Join(t.TempDir(), "program"), "gcc"
	if strings.HasSuffix(source, ".cpp") {
		compiler = "g++"
	}
	runTool(t, slices.Concat([]string{compiler, "-O2", "-o", program}, flags,
		[]string{"testdata/" + source, "-xc", "testdata/print_stack.c", "-lOpenCL"})...)
	return program
}

func describeModule(t testing.TB, path string) *trace.Module {
	t.Helper()
	file, err := openELF(path)
	testenv.Must(t, err)
	return &trace.Module{
		Path: path, BuildID: file.buildID, FileSize: file.info.Size(), ModificationTime: file.info.ModTime().UnixNano(),
	}
}

func recordStack(t testing.TB, program string) *trace.Stack {
	t.Helper()
	stack, modules := new(trace.Stack), map[string]*trace.Module{}
	for line := range strings.Lines(runTool(t, program)) {
		number, path, _ := strings.Cut(strings.TrimSpace(line), " ")
		address, err := strconv.ParseUint(number, 10, 64)
		testenv.Must(t, err)
		if modules[path] == nil {
			modules[path] = describeModule(t, path)
		}
		stack.Native = append(stack.Native, trace.NativeFrame{Module: modules[path], Address: address})
	}
	return stack
}

// formatMarkedLine returns what FormatFull gives for the line of source that ends in "// marker".
func formatMarkedLine(t testing.TB, source, marker, function string) string {
	t.Helper()
	path, err := filepath.Abs("testdata/" + source)
	testenv.Must(t, err)
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	before, _, isFound := strings.Cut(string(content), "// "+marker+"\n")
	if !isFound {
		t.Fatalf("%s has no marker %q", source, marker)
	}
	return fmt.Sprintf("%s:%d (%s)", path, strings.Count(before, "\n")+1, function)
}

func formatFrames(frames []Frame) (lines []string) {
	for _, frame := range frames {
		lines = append(lines, frame.FormatFull())
	}
	return lines
}

func assertInlinedFrames(t *testing.T, stack *trace.Stack) {
	t.Helper()
	expected := []string{
		formatMarkedLine(t, "inlined.c", "inner", "call_inner") + " [inlined]",
		formatMarkedLine(t, "inlined.c", "middle", "call_middle") + " [inlined]",
		formatMarkedLine(t, "inlined.c", "outer", "call_outer"),
		formatMarkedLine(t, "inlined.c", "main", "main"),
	}
	stack.Native = stack.Native[:2] // without the C library
	if actual := formatFrames(ResolveStack(stack).Frames); !slices.Equal(actual, expected) {
		t.Errorf("got frames\n%s\nexpected\n%s", strings.Join(actual, "\n"), strings.Join(expected, "\n"))
	}
	if site := FindCallSite(stack); site.FormatFull()+" [inlined]" != expected[0] || site.Address != 0 {
		t.Errorf("got the call site %+v, expected %s", site, expected[0])
	}
}

func TestInlinedFramesInEachEncoding(t *testing.T) {
	for _, flags := range []string{
		"-gdwarf-5", "-gdwarf-4", "-gdwarf-3", "-gdwarf-2", "-g -gdwarf64", "-g -gz=zlib", "-g -gz=zlib-gnu", "-g -flto", "-g -no-pie",
		"-g -Wl,--compress-debug-sections=zstd", "-g -Wl,--build-id=none", "-g -ffunction-sections -Wl,--gc-sections",
	} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			assertInlinedFrames(t, recordStack(t, buildProgram(t, "inlined.c", strings.Fields(flags)...)))
		})
	}
}

func moveDebugInfo(t *testing.T, program, debugFile string) {
	t.Helper()
	testenv.Must(t, os.MkdirAll(filepath.Dir(debugFile), 0o755))
	runTool(t, "objcopy", "--only-keep-debug", "--compress-debug-sections", program, debugFile)
	runTool(t, "objcopy", "--strip-all", "--add-gnu-debuglink="+debugFile, program)
}

func TestDebugLink(t *testing.T) {
	for name, flag := range map[string]string{"program.debug": "-Wl,--build-id", ".debug/other": "-Wl,--build-id=none"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program := buildProgram(t, "inlined.c", "-g", flag)
			debugFile := filepath.Join(filepath.Dir(program), name)
			moveDebugInfo(t, program, debugFile)
			assertInlinedFrames(t, recordStack(t, program))

			moveDebugInfo(t, buildProgram(t, "inlined.c", "-g", "-O1", flag), debugFile)
			testenv.Must(t, os.Chtimes(program, time.Time{}, time.Unix(1, 0))) // so that it is not in the cache
			if site := FindCallSite(recordStack(t, program)); site.File != "" || site.Function != "" {
				t.Errorf("the debug file of another build gave %v", site)
			}
		})
	}
}

func TestBuildIDDirectoryOutlivesTheBinary(t *testing.T) {
	defer func(original string) { debugDirectory = original }(debugDirectory)
	debugDirectory = t.TempDir()
	program := buildProgram(t, "inlined.c", "-g", "-Wl,--build-id=0xabcdef01")
	moveDebugInfo(t, program, filepath.Join(debugDirectory, ".build-id/ab/cdef01.debug"))
	stack := recordStack(t, program)
	testenv.Must(t, os.Remove(program))
	assertInlinedFrames(t, stack)
}

func TestSupplementaryFileOfDwz(t *testing.T) {
	for _, version := range []string{"-gdwarf-4", "-gdwarf-5"} {
		program := buildProgram(t, "inlined.c", version)
		twin, common := program+"-twin", filepath.Join(filepath.Dir(program), "common.debug")
		runTool(t, "cp", program, twin)
		runTool(t, "dwz", "--multifile", common, "--relative", program, twin)
		assertInlinedFrames(t, recordStack(t, program))
	}
}

func TestSymbolTablesNameFunctions(t *testing.T) {
	for flags, expected := range map[string][]string{
		"-g0": {"call_outer", "main"}, "-s -rdynamic": {"", "main"}, "-s": {"", ""},
	} {
		stack := recordStack(t, buildProgram(t, "inlined.c", strings.Fields(flags)...))
		stack.Native = stack.Native[:2]
		for index, frame := range ResolveStack(stack).Frames {
			location := fmt.Sprintf("program+%#x", stack.Native[index].Address)
			if frame.Function != expected[index] || frame.FormatLocation() != location || frame.Note != "" {
				t.Errorf("%s: got %+v, expected %q at %s", flags, frame, expected[index], location)
			}
		}
	}
}

func TestSplitDWARFGivesLines(t *testing.T) {
	t.Parallel()
	expected := formatMarkedLine(t, "inlined.c", "inner", "call_outer")
	if actual := FindCallSite(recordStack(t, buildProgram(t, "inlined.c", "-g", "-gsplit-dwarf"))).FormatFull(); actual != expected {
		t.Errorf("got %s, expected %s", actual, expected)
	}
}

func TestCallSiteIsOutsideTheCppBindings(t *testing.T) {
	t.Parallel()
	stack := recordStack(t, buildProgram(t, "wrapped.cpp", "-g"))
	stack.Native = stack.Native[1:] // without clFinish
	resolved := ResolveStack(stack)
	frames := formatFrames(resolved.Frames)
	if first := resolved.Frames[0]; first.Function != "cl::CommandQueue::finish" || !first.IsInlined {
		t.Errorf("got the first frame %+v, expected cl::CommandQueue::finish, inlined", first)
	}
	expected := formatMarkedLine(t, "wrapped.cpp", "Apply", "imaging::Filter::Apply")
	if site := FindCallSite(stack).FormatFull(); site != expected || frames[resolved.CallSiteIndex] != expected {
		t.Errorf("got %s and index %d, expected %s in\n%s", site, resolved.CallSiteIndex, expected, strings.Join(frames, "\n"))
	}
	for _, marker := range []string{"lambda", "main"} {
		location := strings.TrimSuffix(formatMarkedLine(t, "wrapped.cpp", marker, ""), ")")
		if !slices.ContainsFunc(frames, func(frame string) bool { return strings.HasPrefix(frame, location) }) {
			t.Errorf("no frame at %s) in\n%s", location, strings.Join(frames, "\n"))
		}
	}
}

func assertNoSymbols(t *testing.T, stack *trace.Stack, expectedNote string) {
	t.Helper()
	site := FindCallSite(stack)
	if site.Function != "" || site.File != "" || site.Address != stack.Native[0].Address ||
		!strings.Contains(site.Note, expectedNote) {
		t.Errorf("got %+v, expected only an address and a note with %q", site, expectedNote)
	}
}

func TestChangedBinaryGivesNoLines(t *testing.T) {
	for flag, expectedNote := range map[string]string{
		"-Wl,--build-id": "its build id differs", "-Wl,--build-id=none": "its size or modification time differs",
	} {
		program := buildProgram(t, "inlined.c", "-g", flag)
		stack := recordStack(t, program)
		testenv.Must(t, os.Rename(buildProgram(t, "inlined.c", "-g", "-O1", flag), program))
		assertNoSymbols(t, stack, expectedNote)
	}
}

func TestBinaryOverwrittenWhileMapped(t *testing.T) {
	program := buildProgram(t, "inlined.c", "-g")
	stack := recordStack(t, program)
	if site := FindCallSite(stack); site.Line == 0 {
		t.Fatalf("got %+v, expected a line", site)
	}
	runTool(t, "cp", buildProgram(t, "inlined.c", "-g", "-O1"), program)
	assertNoSymbols(t, &trace.Stack{Native: stack.Native[1:]}, "has changed since the run")
}

func TestUnusableModulePaths(t *testing.T) {
	directory := t.TempDir()
	testenv.Must(t, unix.Mkfifo(directory+"/fifo", 0o600))
	testenv.Must(t, os.Symlink("loop", directory+"/loop"))
	for path, expectedNote := range map[string]string{
		directory + "/fifo": "not a regular file", "/dev/zero": "not a regular file", directory: "not a regular file",
		directory + "/missing": "does not exist", directory + "/loop": "symbolic links", "relative": "not absolute",
		testenv.Write(t, directory+"/empty", ""):                "not an ELF file",
		testenv.Write(t, directory+"/truncated", "\x7fELF\x02"): "invalid ELF file",
	} {
		module := &trace.Module{Path: path, BuildID: "0123"}
		assertNoSymbols(t, &trace.Stack{Native: []trace.NativeFrame{{Module: module, Address: 0x1234}}}, expectedNote)
	}
}

func TestFunctionNames(t *testing.T) {
	for symbol, expected := range map[string]string{
		"blur.constprop.0.isra.0":                      "blur",
		"main.cold":                                    "main",
		"read@@GLIBC_2.2.5":                            "read",
		"_ZN7clblast5XgemmIfE6DoGemmEm.cold":           "clblast::Xgemm::DoGemm",
		"_ZN4demo6upload17h0123456789abcdefE.llvm.123": "demo::upload",
		"_RNvCs1234_4demo6upload":                      "demo::upload",
		"_RINvCs1234_4demo6uploadfE":                   "demo::upload",
		"_Znot_mangled":                                "_Znot_mangled",
	} {
		if actual := formatFunctionName(symbol); actual != expected {
			t.Errorf("%s: got %q, expected %q", symbol, actual, expected)
		}
	}
}

func TestEmptyStacks(t *testing.T) {
	for _, stack := range []*trace.Stack{nil, {}} {
		if site, resolved := FindCallSite(stack), ResolveStack(stack); !site.IsZero() || resolved != nil {
			t.Errorf("got %+v and %+v for %+v", site, resolved, stack)
		}
	}
}
