// Package matrix runs one program under each loader, on each driver, attached in each way. The
// program must print what it prints untraced, and the trace must hold exactly the calls that it made.
//
// CLTAP_TEST_LOADERS and CLTAP_TEST_DRIVERS choose others; see package testenv.
package matrix

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/opencl/icd"
	"cltap/internal/testenv"
	"cltap/trace"
)

func exercise(t *testing.T) string { return testenv.Compile(t, "testdata/exercise.c", "-lOpenCL") }

// inPlace is how the library attaches when the loader has the vendors too.
func inPlace(t *testing.T, loader testenv.Loader) string {
	identified, err := icd.Identify(loader.Path(t))
	testenv.Must(t, err)
	if identified.Layers {
		return "layer"
	}
	return "table"
}

// check compares a traced run with an untraced one, and its trace with the program's own count.
func check(t *testing.T, traced, untraced testenv.Result, mode string) {
	t.Helper()
	traced.Stderr, _, _ = strings.Cut(traced.Stderr, "cltap: ") // run's summary
	read := traced.Like(t, untraced).Trace(t)
	want := map[string]int{}
	for line := range strings.Lines(untraced.Stdout) {
		if function, ok := strings.CutPrefix(line, "call "); ok {
			want[strings.TrimSpace(function)]++
		}
	}
	if mode != "layer" && mode != "direct" {
		delete(want, "clGetPlatformIDs") // The loader answers it.
	}
	// A loader answers for the extension functions that it dispatches itself.
	const lookUp = "clGetExtensionFunctionAddressForPlatform"
	if n := read.Calls[lookUp]; n > 0 && n < want[lookUp] {
		want[lookUp] = n
	}
	if !maps.Equal(read.Calls, want) || read.Unfinished != nil || read.Losses != (trace.Losses{}) {
		t.Errorf("the trace has %v\nthe program made %v\nunfinished %v, lost %+v", read.Calls, want, read.Unfinished, read.Losses)
	}
	if !slices.ContainsFunc(read.Notes, func(n *trace.Note) bool { return n.Attach != nil && n.Attach.Mode == mode }) {
		t.Errorf("the trace does not say that it attached as %s", mode)
	}
}

func eachWay(t *testing.T, s testenv.Setup) {
	t.Parallel()
	program, place := exercise(t), inPlace(t, s.Loader)
	untraced := s.Run(t, program).Succeeded(t)
	if !strings.Contains(untraced.Stdout, "computed") {
		t.Fatalf("no device: %v", untraced)
	}
	for attach, mode := range map[testenv.Attach]string{
		testenv.Proxy: "proxy", testenv.BesideLast: place, testenv.BesideFirst: place, testenv.Layer: "layer",
	} {
		if attach != testenv.Layer || place == "layer" {
			t.Run(string(attach), func(t *testing.T) {
				s := s
				s.Attach = attach
				check(t, s.Run(t, program), untraced, mode)
			})
		}
	}
	for flag, mode := range map[string]string{"auto": place, "proxy": "proxy"} {
		t.Run("run-"+flag, func(t *testing.T) {
			check(t, s.Run(t, testenv.Cltap(t), "run", "--mode", flag, program), untraced, mode)
		})
	}
}

func eachLoader(t *testing.T, test func(*testing.T, testenv.Loader)) {
	for _, loader := range testenv.Loaders() {
		t.Run(loader.Name(), func(t *testing.T) { test(t, loader) })
	}
}

func TestMatrix(t *testing.T) {
	eachLoader(t, func(t *testing.T, loader testenv.Loader) {
		for _, driver := range testenv.Drivers() {
			t.Run(driver.Name(), func(t *testing.T) {
				eachWay(t, testenv.Setup{Loader: loader, Drivers: []testenv.Driver{driver}})
			})
		}
	})
}

func TestSeveralVendors(t *testing.T) {
	eachLoader(t, func(t *testing.T, loader testenv.Loader) {
		missing := testenv.DriverAt(testenv.Write(t, filepath.Join(t.TempDir(), "broken.so"), "not a library"))
		eachWay(t, testenv.Setup{Loader: loader, Drivers: []testenv.Driver{testenv.Clover, missing, testenv.Rusticl, testenv.PoCL}})
	})
}

// CUDA's loader cuts OCL_ICD_FILENAMES at each colon as it goes, so the library sees only the first name.
func TestVendorsNamedByTheVariable(t *testing.T) {
	names := "OCL_ICD_FILENAMES=" + testenv.Clover.Path(t) + ":" + testenv.PoCL.Path(t)
	s := testenv.Setup{Loader: testenv.Layerless, Drivers: []testenv.Driver{testenv.Rusticl}, Env: []string{names}}
	untraced := s.Run(t, exercise(t)).Succeeded(t)
	check(t, s.Run(t, testenv.Cltap(t), "run", exercise(t)), untraced, "table")
	s.Attach = testenv.BesideLast
	check(t, s.Run(t, exercise(t)), untraced, "table")

	// A child inherits the variable as the loader left it, and is traced all the same.
	const parent = `import ctypes, os
ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))
os.system("clinfo -l")`
	s.Attach = testenv.Untraced
	traced := s.Run(t, testenv.Cltap(t), "run", "/usr/bin/python3", "-c", parent)
	if want := s.Run(t, "/usr/bin/python3", "-c", parent); traced.Stdout != want.Stdout || len(traced.Traces) != 2 {
		t.Errorf("%v\nuntraced: %v", traced, want)
	}
}

// Before 2.3, ocl-icd read neither OPENCL_LAYERS nor OCL_ICD_FILENAMES. A copy of the system's in which
// the first is misspelt does the same.
func TestOCLICDWithoutLayers(t *testing.T) {
	image, err := os.ReadFile(testenv.SystemLoader.Path(t))
	testenv.Must(t, err)
	old := testenv.Write(t, filepath.Join(t.TempDir(), "libOpenCL.so.1"), strings.ReplaceAll(string(image), "OPENCL_LAYERS", "OPENCL_LAYERZ"))
	eachWay(t, testenv.Setup{Loader: testenv.Loader("old=" + old), Drivers: []testenv.Driver{testenv.Oclgrind, testenv.PoCL}})
}

// Whatever the loader makes of a variable, it makes the same of it under cltap run.
func TestRunKeepsWhatTheProgramFinds(t *testing.T) {
	eachLoader(t, func(t *testing.T, loader testenv.Loader) {
		t.Parallel()
		dir, pocl := t.TempDir(), testenv.PoCL.Path(t)
		file := testenv.Write(t, filepath.Join(dir, "one", "pocl.icd"), pocl+"\n")
		testenv.Must(t, os.Mkdir(dir+"/empty", 0o700))
		for name, env := range map[string][]string{
			"no slash":        {"OCL_ICD_VENDORS=" + filepath.Dir(file)},
			"a file":          {"OCL_ICD_VENDORS=" + file},
			"a library":       {"OCL_ICD_VENDORS=" + pocl},
			"empty folder":    {"OCL_ICD_VENDORS=" + dir + "/empty/"},
			"empty":           {"OCL_ICD_VENDORS="},
			"default folder":  {"OCL_ICD_VENDORS"},
			"vendor path":     {"OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH=" + filepath.Dir(file)},
			"filenames":       {"OCL_ICD_FILENAMES=" + testenv.Clover.Path(t)},
			"filenames alone": {"OCL_ICD_FILENAMES=" + pocl, "OCL_ICD_VENDORS=" + dir + "/empty/"},
		} {
			t.Run(name, func(t *testing.T) {
				s := testenv.Setup{Loader: loader, Env: env}
				untraced := s.Run(t, "clinfo", "-l")
				for _, mode := range []string{"auto", "proxy"} {
					traced := s.Run(t, testenv.Cltap(t), "run", "--mode", mode, "clinfo", "-l")
					if traced.Stdout != untraced.Stdout || traced.Status != untraced.Status {
						t.Errorf("%s: %v\nuntraced: %v", mode, traced, untraced)
					}
					if calls := testenv.Count(t, traced.Traces...); strings.Contains(untraced.Stdout, "Platform #") && calls["clGetDeviceIDs"] == 0 {
						t.Errorf("%s: recorded %v", mode, calls)
					}
				}
			})
		}
	})
}

// layer.icd is installed, from this copy of cltap or from another, and the program is also run
// under cltap run.
func TestLoadedSeveralWaysAtOnce(t *testing.T) {
	image, err := os.ReadFile(testenv.Library(t))
	testenv.Must(t, err)
	libraries := map[string]string{"same": "", "copy": testenv.Write(t, filepath.Join(t.TempDir(), "libcltap.so"), string(image))}
	eachLoader(t, func(t *testing.T, loader testenv.Loader) {
		untraced := testenv.Setup{Loader: loader}.Run(t, exercise(t)).Succeeded(t)
		for name, library := range libraries {
			for attach, mode := range map[testenv.Attach]string{testenv.Beside: inPlace(t, loader), testenv.Proxy: "proxy"} {
				t.Run(name+"/"+string(attach), func(t *testing.T) {
					s := testenv.Setup{Loader: loader, Attach: attach, Library: library}
					check(t, s.Run(t, testenv.Cltap(t), "run", exercise(t)), untraced, mode)
				})
			}
		}
	})
}

// A wheel or a conda environment brings a loader that the program finds before any other.
func TestRunWithBundledLoader(t *testing.T) {
	eachLoader(t, func(t *testing.T, loader testenv.Loader) {
		dir := t.TempDir()
		testenv.Must(t, os.Symlink(loader.Path(t), filepath.Join(dir, "libOpenCL.so.1")))
		// The program is started through a script, so run cannot foresee its loader.
		argv := []string{"sh", "-c", `LD_LIBRARY_PATH=$1 exec "$0"`, exercise(t), dir}
		traced := testenv.Setup{}.Run(t, append([]string{testenv.Cltap(t), "run"}, argv...)...)
		check(t, traced, testenv.Setup{}.Run(t, argv...).Succeeded(t), inPlace(t, loader))
	})
}
