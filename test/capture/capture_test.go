//go:build linux

// Package capture runs cltap capture on real drivers.
package capture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cltap/internal/command/capture/manifest"
	"cltap/internal/command/capture/npy"
	"cltap/internal/testenv"
)

const failureStatus = 125

func compileLaunches(t testing.TB) string {
	t.Helper()
	headers := filepath.Join(testenv.Root(t), "internal", "testenv", "testdata")
	return testenv.Compile(t, "testdata/launches.c", "-I", headers, "-lOpenCL", "-lpthread")
}

// runCapture returns the result and the output directory.
func runCapture(t testing.TB, setup testenv.Setup, flags string, command ...string) (testenv.Result, string) {
	t.Helper()
	directory := filepath.Join(t.TempDir(), "capture")
	argv := slices.Concat([]string{testenv.InstrumentedCltap(t), "capture", "-o", directory}, strings.Fields(flags), []string{"--"}, command)
	return setup.Run(t, argv...), directory
}

func openCapture(t *testing.T, result testenv.Result, directory string) *manifest.Capture {
	t.Helper()
	capture, err := manifest.Open(directory)
	if err != nil {
		t.Fatalf("%v\n%v", err, result)
	}
	t.Cleanup(func() { capture.Close() })
	return capture
}

func readFloats(t *testing.T, capture *manifest.Capture, name string) []float32 {
	t.Helper()
	array, err := capture.OpenArray(name)
	testenv.Must(t, err)
	defer array.Close()
	values := make([]float32, array.Size()/4)
	testenv.Must(t, binary.Read(array, binary.LittleEndian, values))
	return values
}

// assertElement checks one float of the last memory, before and after the launch.
func assertElement(t *testing.T, capture *manifest.Capture, index int, expectedInput, expectedOutput float32) {
	t.Helper()
	memory := capture.Memory[len(capture.Memory)-1]
	input, output := readFloats(t, capture, memory.Input)[index], readFloats(t, capture, memory.Output)[index]
	if input != expectedInput || output != expectedOutput {
		t.Errorf("element %d changed from %v to %v, expected %v to %v", index, input, output, expectedInput, expectedOutput)
	}
}

func assertReplaysEqual(t *testing.T, setup testenv.Setup, directory string) {
	t.Helper()
	setup.Run(t, testenv.Cltap(t), "replay", directory).Succeeded(t)
}

func assertNothingSaved(t *testing.T, result testenv.Result, directory, expectedMessage string) {
	t.Helper()
	if _, err := os.Stat(directory); !errors.Is(err, fs.ErrNotExist) || result.Status != failureStatus ||
		!strings.Contains(result.Stderr, expectedMessage) {
		t.Errorf("expected no directory, status %d and %q; stat gives %v: %v", failureStatus, expectedMessage, err, result)
	}
}

var scenarios = []struct {
	name, expectedStdout          string
	expectedInput, expectedOutput float32 // of element 16 of the last memory
	isValid                       func(m *manifest.Manifest) bool
}{
	{"local_memory", "0 1018\n", 16, 41, func(m *manifest.Manifest) bool {
		a := m.Arguments
		return a[1].Kind == manifest.LocalArgument && a[1].Size == 64 && a[2].Kind == manifest.NullArgument &&
			a[3].Name == "terms" && a[3].ElementType == "int2" && bytes.Equal(a[3].Value, []byte{2, 0, 0, 0, 5, 0, 0, 0}) &&
			m.GlobalOffset[0] == 16 && m.GlobalSize[0] == 1008 && m.LocalSize[0] == 16
	}},
	{"sub_buffer", "512 1023\n", 16, 528, func(m *manifest.Manifest) bool {
		a := m.Arguments
		return len(m.Memory) == 1 && a[0].IsSubBuffer && a[0].Offset == 2048 && a[0].Size == 2048 && !a[1].IsSubBuffer
	}},
	{"no_access", "0 1023\n", 0, 16, func(m *manifest.Manifest) bool {
		return m.Memory[0].Output == m.Memory[0].Input && m.Arguments[0].Access == "CL_MEM_READ_ONLY"
	}},
	{"svm", "768\n", 16, 784, func(m *manifest.Manifest) bool {
		return len(m.Memory) == 1 && m.Arguments[0].Kind == manifest.SVMArgument && m.Arguments[0].Offset == 3072
	}},
	{"image", "4\n", 16, 20, func(m *manifest.Manifest) bool {
		return m.Arguments[0].Image.GetRegion() == [3]int64{32, 8, 1} && m.Arguments[2].Sampler.AddressingMode == "CL_ADDRESS_CLAMP_TO_EDGE"
	}},
	{"headers", "3 1026\n", 16, 19, func(m *manifest.Manifest) bool { return len(m.Program.Includes) == 3 && len(m.Notes) == 0 }},
	{"linked", "3 1026\n", 16, 19, func(m *manifest.Manifest) bool {
		inputs := m.Program.Inputs
		return len(inputs) == 2 && len(inputs[0].Includes) == 1 && inputs[1].Options == "-DFACTOR=3" && m.Arguments[0].ElementType == "float"
	}},
	// The type is a typedef under a conditional.
	{"user_event", "11 1034\n", 16, 17, func(m *manifest.Manifest) bool { return m.Arguments[0].GetScalarType() == npy.Float32 }},
	{"out_of_order", "11 1034\n", 16, 17, func(m *manifest.Manifest) bool { return m.Arguments[1].Name == "addend" }},
}

func TestLaunchIsCapturedAndReplaysEqual(t *testing.T) {
	for _, driver := range []testenv.Driver{testenv.PoCL, testenv.Oclgrind} {
		for _, scenario := range scenarios {
			if driver == testenv.Oclgrind && scenario.name == "svm" { // It has no SVM.
				continue
			}
			t.Run(driver.Name()+"/"+scenario.name, func(t *testing.T) {
				t.Parallel()
				setup := testenv.Setup{Drivers: []testenv.Driver{driver}}
				result, directory := runCapture(t, setup, "--kernel *", compileLaunches(t), scenario.name)
				capture := openCapture(t, result.Succeeded(t), directory)
				if encoded, _ := capture.Encode(); result.Stdout != scenario.expectedStdout || !scenario.isValid(&capture.Manifest) {
					t.Errorf("unexpected stdout or manifest: %v\n%s", result, encoded)
				}
				assertElement(t, capture, 16, scenario.expectedInput, scenario.expectedOutput)
				assertReplaysEqual(t, setup, directory)
			})
		}
	}
}

func TestLaunchesAreNumberedAcrossProcesses(t *testing.T) {
	t.Parallel()
	result, directory := runCapture(t, testenv.Setup{}, "--kernel other,A?d --nth 5 --count 2",
		"sh", "-c", `"$0" repeated && "$0" repeated; exit 3`, compileLaunches(t))
	if entries, _ := os.ReadDir(directory); result.Status != 3 || len(entries) != 2 {
		t.Fatalf("expected status 3 and two captures, got %v: %v", entries, result)
	}
	assertElement(t, openCapture(t, result, filepath.Join(directory, "5-add")), 0, 4, 5)
	assertElement(t, openCapture(t, result, filepath.Join(directory, "6-add")), 0, 0, 1)
	testenv.Must(t, filepath.Walk(directory, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v, expected access for its owner alone", path, info.Mode())
		}
		return err
	}))
}

func TestLaunchesOfOtherThreadsStayOutOfACapture(t *testing.T) {
	t.Parallel()
	result, directory := runCapture(t, testenv.Setup{}, "--kernel add --nth 4 --count 8", compileLaunches(t), "threads")
	entries, _ := os.ReadDir(directory)
	if result.Stdout != "60 1083\n" || len(entries) != 8 {
		t.Fatalf("expected the program's sums and 8 captures: %v", result)
	}
	for _, entry := range entries {
		capture := openCapture(t, result, filepath.Join(directory, entry.Name()))
		input := readFloats(t, capture, capture.Memory[0].Input)[0]
		assertElement(t, capture, 0, input, input+1)
	}
}

func TestDeferredCapturesAreBounded(t *testing.T) {
	t.Parallel()
	result, directory := runCapture(t, testenv.Setup{}, "--kernel add --count 40", compileLaunches(t), "backlog")
	if result.Stdout != "40 1063\n" || result.Status != failureStatus || !strings.Contains(result.Stderr, "skipped 8 launches") {
		t.Errorf("expected the program's sums and 8 skipped launches: %v", result)
	}
	assertElement(t, openCapture(t, result, filepath.Join(directory, "32-add")), 0, 31, 32)
}

func TestConditionSelectsTheSecondLaunch(t *testing.T) {
	for _, test := range []struct {
		name, flags, index, localSize string
		expectedState                 manifest.State
		expectedSignal                syscall.Signal
		expectedFindingCount          int
	}{
		{"rejection", "--failing", "1", "3", manifest.Rejected, 0, 0},
		{"crash", "--failing", "1000000000000000", "1", manifest.Unfinished, syscall.SIGSEGV, 0},
		{"overrun", "--finding", "1030", "1", manifest.Complete, 0, 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			result, directory := runCapture(t, testenv.Setup{}, test.flags, compileLaunches(t), "store", test.index, test.localSize)
			capture := openCapture(t, result, directory)
			if capture.Origin.LaunchNumber != 2 || capture.Result.State != test.expectedState || result.Signal != test.expectedSignal ||
				len(capture.Result.Findings) != test.expectedFindingCount || capture.Memory[0].Size != 4096 {
				t.Errorf("unexpected capture %+v: %v", capture.Manifest, result)
			}
			if input := readFloats(t, capture, capture.Memory[0].Input); input[0] != 1 || input[2] != 2 {
				t.Errorf("the input starts with %v, expected only the first launch's store", input[:3])
			}
		})
	}
}

func TestNothingIsSavedWithoutASuitableLaunch(t *testing.T) {
	for flags, expectedMessage := range map[string]string{
		"--kernel blur":              "The launched kernels include add",
		"--kernel add --nth 6":       "only 5 launches matched",
		"--kernel add --max-size 8K": "exceeds --max-size 8.0 KiB",
		"--failing --finding":        "none met the condition",
		"--kernel [":                 "syntax error in pattern",
		"--nth 2":                    "--kernel is missing",
	} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			result, directory := runCapture(t, testenv.Setup{}, flags, compileLaunches(t), "repeated")
			assertNothingSaved(t, result, directory, expectedMessage)
		})
	}
}

func TestExistingFilesAreKept(t *testing.T) {
	path := testenv.Write(t, filepath.Join(t.TempDir(), manifest.FileName), "earlier")
	result := testenv.Setup{}.Run(t, testenv.InstrumentedCltap(t), "capture", "--kernel", "add", "-o", filepath.Dir(path), "--", "true")
	if contents, _ := os.ReadFile(path); string(contents) != "earlier" || !strings.Contains(result.Stderr, "is not empty") {
		t.Errorf("the file holds %q: %v", contents, result)
	}
}

func TestBufferLargerThanTheWindowIsSavedWhole(t *testing.T) {
	t.Parallel()
	result, directory := runCapture(t, testenv.Setup{}, "--kernel store", compileLaunches(t), "large", "9")
	capture := openCapture(t, result, directory)
	expected := slices.Repeat([]float32{7}, 9<<20/4)
	isInputEqual := slices.Equal(readFloats(t, capture, capture.Memory[0].Input), expected)
	expected[len(expected)-1] = 1
	if !isInputEqual || !slices.Equal(readFloats(t, capture, capture.Memory[0].Output), expected) {
		t.Error("the input or the output differs from the buffer")
	}
}

func TestSourceOfACachedBinaryIsRecovered(t *testing.T) {
	t.Parallel()
	setup := testenv.Setup{Drivers: []testenv.Driver{testenv.Oclgrind}, Env: []string{"BINARY_CACHE=" + filepath.Join(t.TempDir(), "cache")}}
	// The first run fills the cache.
	for _, step := range [][2]string{{"", "program.cl"}, {"", "program.bin"}, {"--refuse-binaries", "program.cl"}} {
		result, directory := runCapture(t, setup, "--kernel add "+step[0], compileLaunches(t), "cached")
		if program := openCapture(t, result, directory).Program; program.Source+program.Binary != step[1] || result.Stdout != "1 1024\n" {
			t.Errorf("with %q the program is %+v, expected %s: %v", step[0], program, step[1], result)
		}
		assertReplaysEqual(t, setup, directory)
	}
}

func TestLaunchOfARealProgramReplaysEqual(t *testing.T) {
	const script = `
import numpy, pyopencl, pyopencl.array
queue = pyopencl.CommandQueue(pyopencl.create_some_context(False))
print(pyopencl.array.to_device(queue, numpy.arange(100, dtype="complex64")).conj().get()[3])`
	for name, command := range map[string][]string{
		"pyopencl": {"/usr/bin/python3", "-c", script},
		"CLBlast":  {testenv.Compile(t, "testdata/clblast.c", "-lclblast", "-lOpenCL", "-I", filepath.Join(testenv.Root(t), "internal", "testenv", "testdata"))},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result, directory := runCapture(t, testenv.Setup{}, "--kernel *", command...)
			capture := openCapture(t, result.Succeeded(t), directory)
			if !slices.ContainsFunc(capture.Memory, func(m manifest.Memory) bool { return m.Output != m.Input }) {
				t.Errorf("no memory changed: %+v", capture.Manifest)
			}
			assertReplaysEqual(t, testenv.Setup{}, directory)
		})
	}
}
