//go:build linux

package doctor_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"cltap/internal/command/doctor"
	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/testenv"
	"cltap/trace"
)

// setProgram makes testdata/app.c the testMachine's program, on PoCL. A loader, if given, is put beside it,
// where its RPATH leads.
func (s *testMachine) setProgram(loader string, args ...string) {
	s.cltap = testenv.Cltap(s)
	s.registerDriver("pocl.icd", testenv.PoCL.Path(s))
	s.addVariables("OCL_ICD_VENDORS=" + s.vendors + "/")
	app := s.copyFile("../app/app", testenv.Compile(s, "testdata/app.c", "-lOpenCL", "-Wl,--disable-new-dtags,-rpath,$ORIGIN"))
	if loader != "" {
		s.copyFile("../app/libOpenCL.so.1", loader)
	}
	s.args = append([]string{"--", app}, args...)
}

func (s *testMachine) setDlopenProgram(name string) {
	s.setProgram("")
	s.args = []string{"--", testenv.Compile(s, "testdata/app.c", "-DDLOPEN", "-ldl"), name}
}

func TestPrograms(t *testing.T) {
	runCases(t, map[string]func(*testMachine){
		"healthy": func(s *testMachine) {
			s.setProgram("")
			report := s.assertHealthy("")
			if len(report.Program) != 1 || report.Program[0].Loader.Found.Source != "default" || len(report.Program[0].Variables) != 1 {
				s.Errorf("got %+v", report.Program)
			}
		},
		"a wrapper's variable": func(s *testMachine) {
			s.setProgram("")
			s.args = []string{"--", "sh", "-c", `cd /; OCL_ICD_VENDORS=proc/sys "$0"; true`, s.args[1]}
			s.assertOnlyFault(diagnosis.NothingRegistered, "/proc/sys", "sets OCL_ICD_VENDORS itself")
		},
		"its own setenv": func(s *testMachine) {
			s.setProgram("", "list", "OCL_ICD_VENDORS=/none")
			s.assertOnlyFault(diagnosis.VariableMisused, "OCL_ICD_VENDORS=/none")
		},
		"RPATH to a loader with other rules": func(s *testMachine) {
			s.setProgram(testenv.Layerless.Path(s))
			s.addVariables("OCL_ICD_VENDORS=" + s.vendors)
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.VariableMisused, "trailing slash", "RPATH of "+s.args[1]))
		},
		"a loader that cuts its variable short": func(s *testMachine) {
			s.setProgram(testenv.Layerless.Path(s))
			names := s.buildDriver("first") + ":" + s.buildDriver("second")
			s.addVariables("OCL_ICD_FILENAMES=" + names)
			if report := s.assertHealthy(""); !strings.Contains(fmt.Sprint(report.Program[0].Variables), names) {
				s.Errorf("got %+v", report.Program[0].Variables)
			}
		},
		"RPATH to a vendor's library": func(s *testMachine) {
			s.setProgram(s.buildDriver("direct", "-DDIRECT"))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.NotALoader, "RPATH", "LD_PRELOAD"))
		},
		"a loader that lacks a function": func(s *testMachine) {
			image, err := os.ReadFile(testenv.SystemLoader.Path(s))
			testenv.Must(s, err)
			s.setProgram(s.writeFile("old.so", strings.ReplaceAll(string(image), "clCreateBufferWithProperties", "clCreateBufferWithoutAnyOfIt")), "new")
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.LoaderOld, "lacks clCreateBufferWithProperties", s.args[1]))
		},
		"a wheel's loader, by path": func(s *testMachine) {
			s.setDlopenProgram(s.createWheelLoader("wheel.libs/libOpenCL-1a2b3c.so.1.0.0"))
			s.env = slices.DeleteFunc(s.env, func(v string) bool { return strings.HasPrefix(v, "OCL_ICD_VENDORS=") })
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.LoaderShadowed, "libOpenCL-1a2b3c", "by its path", "/non/OpenCL/vendors"))
		},
		"a name that is not installed": func(s *testMachine) {
			s.setDlopenProgram("libOpenCL.so.0")
			s.assertOnlyFault(diagnosis.NoLoader, "asks for libOpenCL.so.0")
		},
		"a library of its own breaks a driver": func(s *testMachine) {
			s.setProgram("")
			good, old := s.buildLibrary("../good/libpiece.so.5", "int piece(void) { return 1; }"), s.buildLibrary("../old/libpiece.so.5", "int other;")
			testenv.Must(s, exec.Command("cc", "-shared", "-fPIC", "-DNEEDS_PIECE", "testdata/driver.c", good, "-o", s.getPath("dependent.so"), "-Wl,-rpath,$ORIGIN/../good").Run())
			testenv.Must(s, exec.Command("cc", "testdata/app.c", "-o", s.args[1], "-Wl,--no-as-needed,-rpath,$ORIGIN/../old", old, "-lOpenCL").Run())
			s.registerDriver("dependent.icd", s.getPath("dependent.so"))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.LibraryIncompatible, "old/libpiece.so.5", "the program had loaded"))
		},
		"crash after -1001": func(s *testMachine) {
			s.setProgram("", "unchecked")
			s.writeFile("etc/OpenCL/vendors/pocl.icd", testenv.PoCL.Path(s)+"\r\n")
			s.assertFinding(s.runDoctor(""), diagnosis.CrashAfterNoPlatform, "-1001", "SIGSEGV", "CRLF")
		},
		"garbage in the properties": func(s *testMachine) {
			s.setProgram("", "garbage")
			s.assertOnlyFault(diagnosis.InvalidPlatform, "clCreateContextFromType", "CL_CONTEXT_PLATFORM", "0x", "did not give")
		},
		"NULL platform": func(s *testMachine) {
			s.setProgram("", "null-platform", "OCL_ICD_DEFAULT_PLATFORM=7")
			s.assertFinding(s.runDoctor(""), diagnosis.InvalidPlatform, "clGetDeviceIDs", "NULL as its platform", "clGetPlatformIDs(1, &platform")
		},
		"NULL properties": func(s *testMachine) {
			s.setProgram("", "null-properties")
			s.assertHealthy("")
			testenv.Must(s, os.Remove(s.vendors+"/pocl.icd"))
			s.assertFinding(s.runDoctor(""), diagnosis.InvalidPlatform, "clCreateContextFromType", "no platform in its properties", "-1001")
		},
		"NULL platform, and no layers": func(s *testMachine) {
			s.setProgram("", "null-platform")
			s.assertHealthy("")
			s.copyFile("../app/libOpenCL.so.1", testenv.Layerless.Path(s))
			s.assertOnlyFault(diagnosis.InvalidPlatform, "clGetDeviceIDs returned", "NULL as its platform", "ocl-icd would take")
		},
		"garbage, and no layers": func(s *testMachine) {
			s.setProgram(testenv.Layerless.Path(s), "garbage")
			s.assertOnlyFault(diagnosis.InvalidPlatform, "clCreateContextFromType crashed", "did not give")
		},
		"threads, forks and a daemon": func(s *testMachine) {
			s.setProgram("", "busy", "DONE="+s.getPath("done"))
			if report := s.assertHealthy(""); report.Program[0].Signal != "" {
				s.Errorf("killed by %s", report.Program[0].Signal)
			}
			// The daemon holds the doctor's stderr, so it has ended too.
			if _, err := os.Stat(s.getPath("done")); err != nil {
				s.Error(err)
			}
		},
		"no OpenCL": func(s *testMachine) {
			s.setProgram("")
			s.args = []string{"--", "true"}
			s.assertFinding(s.assertHealthy(""), diagnosis.ProgramUnexamined)
		},
	})
}

func TestDiagnose(t *testing.T) {
	t.Parallel()
	app, library := testenv.Compile(t, "testdata/app.c", "-lOpenCL"), testenv.Library(t)
	for _, c := range []struct {
		setup    testenv.Setup
		argument string
		expected diagnosis.Code
		also     string
	}{
		{testenv.Setup{Attach: testenv.Layer}, "list", "", ""},
		{testenv.Setup{}, "list", "", ""},
		{testenv.Setup{Attach: testenv.Layer}, "garbage", diagnosis.InvalidPlatform, "CL_INVALID_PLATFORM"},
		{testenv.Setup{Attach: testenv.Layer, Env: []string{"OCL_ICD_VENDORS=/none/liba.so"}}, "unchecked", diagnosis.LibraryNotFound, "SIGSEGV"},
	} {
		c.setup.Library = library
		process := c.setup.Command(t, app, c.argument)
		result := process.Finish(t)
		exit := trace.Exit{Signal: unix.SignalName(result.Signal)}
		verdict, err := doctor.Diagnose(app, process.Env, result.Traces, exit)
		testenv.Must(t, err)
		if verdict = cmp.Or(verdict, &trace.Diagnosis{}); verdict.Code != string(c.expected) || !strings.Contains(strings.Join(verdict.Evidence, " "), c.also) {
			t.Errorf("%s: got %s, %q; expected %s", c.argument, verdict.Code, verdict.Evidence, c.expected)
		}
	}
}

func TestRunGivesTheVerdictAndStoresIt(t *testing.T) {
	t.Parallel()
	cltap, app := testenv.Cltap(t), testenv.Compile(t, "testdata/app.c", "-lOpenCL")
	for _, loader := range testenv.Loaders() {
		process := testenv.Setup{Loader: loader, Drivers: []testenv.Driver{}}.Command(t, cltap, "run", "--", app)
		testenv.Write(t, process.Vendors+"pocl.icd", testenv.PoCL.Path(t)+"\r\n")
		result := process.Finish(t)
		stored := slices.ContainsFunc(result.Trace(t).Notes, func(note *trace.Note) bool {
			return note.Diagnosis != nil && note.Diagnosis.Code == string(diagnosis.FileSkipped)
		})
		if result.Status != 1 || !strings.Contains(result.Stderr, "CRLF") || !stored {
			t.Errorf("%s: stored is %t, %s", loader.Name(), stored, result)
		}
	}
}

func TestCommandLine(t *testing.T) {
	runCases(t, map[string]func(*testMachine){
		"text": func(s *testMachine) {
			s.registerDriver("pocl.icd", testenv.PoCL.Path(s))
			s.registerDriver("stub.icd", s.buildDriver(""))
			output, status := s.runCltap("", "doctor", "--root", s.root)
			for _, expected := range []string{"ocl-icd 2.", "pocl.icd", "compute unit", `GPU Stub \x1b[2J card`, "Verdict: healthy"} {
				if status != 0 || !strings.Contains(output, expected) || strings.Contains(output, "\x1b") {
					s.Errorf("status %d, and expected %q in:\n%s", status, expected, output)
				}
			}
		},
		"could not check": func(s *testMachine) {
			for _, args := range [][]string{{"--root", "/none"}, {"--no-such-flag"}, {"--timeout", "0"}, {"--", "/none"}} {
				if _, status := s.runCltap("", append([]string{"doctor"}, args...)...); status != 2 {
					s.Errorf("%s: status %d", args, status)
				}
			}
		},
		"with layer.icd": func(s *testMachine) {
			for _, attach := range []testenv.Attach{testenv.Beside, testenv.Proxy} {
				result := testenv.Setup{Attach: attach}.Run(s, testenv.Cltap(s), "doctor", "--root", s.root).Succeeded(s)
				if !strings.Contains(result.Stdout, "compute unit") || strings.Contains(result.Stdout, "Note") || result.Traces != nil {
					s.Errorf("%s: %s, with the traces %s", attach, result, result.Traces)
				}
			}
		},
	})
}

func TestEveryCodeIsExplained(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testenv.Root(t), "docs/*.md"))
	testenv.Must(t, err)
	var page []byte
	for _, path := range paths {
		content, err := os.ReadFile(path)
		testenv.Must(t, err)
		page = append(page, content...)
	}
	for _, code := range diagnosis.Codes {
		if !strings.Contains(string(page), "| `"+string(code)+"` |") {
			t.Errorf("the manual has no row for %s", code)
		}
	}
}
