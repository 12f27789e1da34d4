package matrix

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

// checkDirectRun runs a command with and without cltap run, and demands a device time for each kernel launch.
func checkDirectRun(t *testing.T, setup testenv.Setup, mode string, command ...string) {
	t.Helper()
	untraced := setup.Run(t, command...).Succeeded(t)
	traced := setup.Run(t, append([]string{testenv.Cltap(t), "run", "--device-time", "all", "--"}, command...)...)
	check(t, traced, untraced, mode)
	timedCount := 0
	traced.Trace(t, func(event trace.Event) {
		if command, isCommand := event.(*trace.Command); isCommand && !command.Unfinished && command.Status == 0 {
			timedCount++
		}
	})
	if expected := strings.Count(untraced.Stdout, "call clEnqueue"); timedCount != expected || expected == 0 {
		t.Errorf("%d commands were timed, expected %d", timedCount, expected)
	}
}

func runInParallel(t *testing.T, tests map[string]func(*testing.T)) {
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tests[name](t)
		})
	}
}

func compileExercise(t *testing.T, flags ...string) string {
	return testenv.Compile(t, "testdata/exercise.c", flags...)
}

func compileWrapper(t *testing.T, flags ...string) string {
	return testenv.Compile(t, "testdata/wrapper.c", append([]string{"-shared"}, flags...)...)
}

func defineTarget(path string) string { return fmt.Sprintf("-DTARGET=%q", path) }

func TestDirectLinking(t *testing.T) {
	for name, vendor := range map[string]string{"oclgrind": testenv.OclgrindRuntime(t), "tableless": testenv.TablelessDriver(t)} {
		t.Run(name, func(t *testing.T) {
			setup := testenv.WithoutLoader(vendor)
			linkWith := func(flags ...string) func(*testing.T) {
				return func(t *testing.T) { checkDirectRun(t, setup, "direct", compileExercise(t, flags...)) }
			}
			runInParallel(t, map[string]func(*testing.T){
				"lazy binding":      linkWith(vendor, "-Wl,-z,lazy"),
				"immediate binding": linkWith(vendor, "-Wl,-z,now,-z,relro", "-fno-plt"),
				"fixed address":     linkWith(vendor, "-fno-PIC", "-no-pie"),
				"dlsym":             linkWith("testdata/wrapper.c", defineTarget(vendor)),
				"wrapper":           linkWith(compileWrapper(t, defineTarget(vendor))),
				"script": func(t *testing.T) {
					checkDirectRun(t, setup, "direct", "sh", "-c", `"$0"; true`, compileExercise(t, vendor))
				},
				"plugin": func(t *testing.T) {
					plugin := compileExercise(t, "-shared", vendor, "-Wl,-z,now")
					checkDirectRun(t, setup, "direct", "/usr/bin/python3", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1]).main()", plugin)
				},
				"under the loader's name": func(t *testing.T) {
					checkDirectRun(t, setup, "direct", compileExercise(t, "testdata/wrapper.c", defineTarget("libOpenCL.so.1")))
				},
				"partial wrapper": func(t *testing.T) {
					wrapper := compileWrapper(t, "-DTARGET=NULL", "-DIS_PARTIAL")
					checkDirectRun(t, setup, "direct", compileExercise(t, wrapper, vendor))
				},
			})
		})
	}
}

func TestOclgrindCommand(t *testing.T) {
	t.Parallel()
	checkDirectRun(t, testenv.Setup{}, "direct", "oclgrind", exercise(t))
}

func TestConstructorOfPlugin(t *testing.T) {
	t.Parallel()
	plugin := compileExercise(t, "-shared", "-Dmain=__attribute__((constructor)) run_exercise", testenv.OclgrindRuntime(t), "-Wl,-z,now")
	checkDirectRun(t, testenv.WithoutLoader(testenv.OclgrindRuntime(t)), "direct", "/usr/bin/python3", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", plugin)
}

// The loader's route takes over from the wrapper's, so the trace is that of a program that links the loader.
func TestWrapperOverLoader(t *testing.T) {
	t.Parallel()
	program := compileExercise(t, compileWrapper(t, defineTarget("libOpenCL.so.1")))
	checkDirectRun(t, testenv.Setup{Loader: testenv.SystemLoader}, "layer", program)
	checkDirectRun(t, testenv.Setup{Loader: testenv.CondaLoader}, "layer", program)
}

// A library's constructor uses a vendor library, and then the program uses the loader.
func TestVendorBesideLoader(t *testing.T) {
	t.Parallel()
	vendor := testenv.TablelessDriver(t, "-Wl,-Bsymbolic")
	library := compileExercise(t, "-shared", "testdata/wrapper.c", defineTarget(vendor), "-fvisibility=hidden",
		"-Dmain=__attribute__((constructor)) run_exercise")
	checkDirectRun(t, testenv.Setup{Loader: testenv.SystemLoader}, "direct", compileExercise(t, "-lOpenCL", "-Wl,--no-as-needed", library))
}

// An ICD may export clGetPlatformIDs too. The loader's calls to it are not the program's.
func TestVendorLibraryAsICD(t *testing.T) {
	t.Parallel()
	stub := filepath.Join(testenv.Root(t), "internal", "testenv", "testdata", "stub_driver.c")
	driver := compileWrapper(t, "-DTARGET=NULL", "-DIS_PARTIAL", stub, "-Wno-unused-parameter", `-DSTUB_SUFFIX="STUB"`)
	setup := testenv.Setup{Loader: testenv.SystemLoader, Drivers: []testenv.Driver{testenv.DriverAt(driver)}}
	traced := setup.Run(t, testenv.Cltap(t), "run", "clinfo", "-l").Succeeded(t)
	if !strings.Contains(traced.Stdout, testenv.StubDeviceName) {
		t.Fatalf("the loader lists no device: %v", traced)
	}
	if slices.ContainsFunc(traced.Trace(t).Notes, func(note *trace.Note) bool { return note.Attach != nil && note.Attach.Mode != "layer" }) {
		t.Errorf("the trace has an attach mode other than layer: %v", traced)
	}
}
