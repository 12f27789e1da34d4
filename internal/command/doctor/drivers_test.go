//go:build linux

package doctor_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/testenv"
)

func TestEntryEncodings(t *testing.T) {
	all := map[string]func(*testMachine){}
	for _, c := range []struct {
		name, file, content string
		ocl, other          string // the flaw under each loader; empty if it takes the file
	}{
		{"no newline", "a.icd", "LIB", "", ""},
		{"CRLF", "a.icd", "LIB\r\n", "CRLF", "CRLF"},
		{"BOM", "a.icd", "\ufeffLIB\n", "BOM", "BOM"},
		{"space after", "a.icd", "LIB \n", "white space", "white space"},
		{"tab before", "a.icd", "\tLIB\n", "white space", "white space"},
		{"quotes", "a.icd", "\"LIB\"\n", "quotes", "quotes"},
		{"blank line after", "a.icd", "LIB\n\n", "", "more than one line"},
		{"blank line before", "a.icd", "\nLIB\n", "first line", "more than one line"},
		{"upper case", "a.ICD", "LIB\n", "does not end in .icd", "does not end in .icd"},
		{"Notepad", "a.icd.txt", "\ufeffLIB\r\n", "does not end in .icd", "does not end in .icd"},
		{"no ending", "a", "LIB\n", "does not end in .icd", "does not end in .icd"},
		{"switched off", "a.icd.disabled", "LIB\n", "does not end in .icd", "does not end in .icd"},
	} {
		for loader, flaw := range map[testenv.Loader]string{testenv.SystemLoader: c.ocl, testenv.Layerless: c.other} {
			all[c.name+"/"+loader.Name()] = func(s *testMachine) {
				s.useLoader(loader)
				file := s.writeFile("etc/OpenCL/vendors/"+c.file, strings.ReplaceAll(c.content, "LIB", s.buildDriver("")))
				if flaw == "" {
					s.assertHealthy("")
				} else {
					s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.FileSkipped, file, flaw))
				}
			}
		}
	}
	runCases(t, all)
}

func TestFileFaults(t *testing.T) {
	runCases(t, map[string]func(*testMachine){
		"mode 000": func(s *testMachine) {
			file := s.registerDriver("stub.icd", s.buildDriver(""))
			testenv.Must(s, os.Chmod(file, 0))
			s.assertFixWorks(s.assertOnlyFault(diagnosis.FileSkipped, file, "mode 000"))
		},
		"empty": func(s *testMachine) {
			s.registerDriver("stub.icd", s.buildDriver(""))
			s.assertFixWorks(s.assertOnlyFault(diagnosis.FileSkipped, s.writeFile("etc/OpenCL/vendors/other.icd", ""), "names no library"))
		},
		"empty, with its driver here": func(s *testMachine) {
			s.writeFile("etc/OpenCL/vendors/nvidia.icd", "")
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.FileSkipped, filepath.Base(s.addNVIDIA(""))))
		},
		"dangling link": func(s *testMachine) {
			s.registerDriver("stub.icd", s.buildDriver(""))
			s.assertFixWorks(s.assertOnlyFault(diagnosis.FileSkipped, s.createLink("etc/OpenCL/vendors/old.icd", "/gone.icd"), "/gone.icd"))
		},
		"the library itself": func(s *testMachine) {
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.FileSkipped, s.copyFile("etc/OpenCL/vendors/stub.icd", s.buildDriver("")), "the library itself"))
		},
		"a flaw and a wrong name": func(s *testMachine) {
			s.writeFile("etc/OpenCL/vendors/a.icd", "/none/liba.so\r\n")
			report := s.runDoctor("")
			if s.assertFinding(report, diagnosis.LibraryNotFound, "/none/liba.so"); s.assertFinding(report, diagnosis.FileSkipped).Tried != "fails" {
				s.Error("a fix that is not enough is reported to work")
			}
		},
	})
}

func TestLibraryFaults(t *testing.T) {
	const piece = "int piece(void) { return 1; }"
	// registerDependent links the stub with a library, and registers it.
	registerDependent := func(s *testMachine, library string) {
		testenv.Must(s, exec.Command("cc", "-shared", "-fPIC", "-DNEEDS_PIECE", "testdata/driver.c", library, "-o", s.getPath("dependent.so"),
			"-Xlinker", "--enable-new-dtags", "-Xlinker", "-rpath", "-Xlinker", "$ORIGIN/own").Run())
		s.registerDriver("dependent.icd", s.getPath("dependent.so"))
	}
	notICD := func(fault, rule string) func(*testMachine) {
		return func(s *testMachine) {
			s.registerDriver("good.icd", s.buildDriver(""))
			s.registerDriver("bad.icd", s.buildDriver(fault))
			s.assertFixWorks(s.assertOnlyFault(diagnosis.NotAnICD, "bad.icd", rule))
		}
	}
	runCases(t, map[string]func(*testMachine){
		"old version": func(s *testMachine) {
			s.registerDriver("a.icd", s.getPath("opt/acme/libacme.so.470.1"))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.LibraryNotFound, "libacme.so.470.1", s.copyFile("opt/acme/libacme.so.550.2", s.buildDriver(""))))
		},
		"old directory": func(s *testMachine) {
			s.registerDriver("a.icd", s.getPath("opt/acme-5.4.0/lib/libacme.so"))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.LibraryNotFound, s.copyFile("opt/acme-6.1/lib/libacme.so", s.buildDriver(""))))
		},
		"bare name": func(s *testMachine) {
			s.registerDriver("a.icd", "libacme.so")
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.LibraryNotFound, "search path", s.copyFile("opt/rocm/lib/libacme.so", s.buildDriver(""))))
		},
		"no match": func(s *testMachine) {
			s.registerDriver("good.icd", s.buildDriver(""))
			s.registerDriver("a.icd", "/none/libacme.so")
			s.assertFixWorks(s.assertOnlyFault(diagnosis.LibraryNotFound, "/none/libacme.so"))
		},
		"missing dependency of a dependency": func(s *testMachine) {
			old := s.buildLibrary("libtinfo.so.5000", "int old;")
			registerDependent(s, s.buildLibrary("own/libpiece.so.1", "extern int old; int piece(void) { return old; }", old))
			testenv.Must(s, os.Remove(old))
			s.assertOnlyFault(diagnosis.DependencyMissing, "lacks libtinfo.so.5000, which "+s.getPath("own/libpiece.so.1")+" needs", "apt-file search libtinfo.so.5000")
		},
		"dependency off the path": func(s *testMachine) {
			registerDependent(s, s.buildLibrary("opt/rocm/lib/libpiece.so.5", piece))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.DependencyMissing, "libpiece.so.5", "LD_LIBRARY_PATH"))
		},
		"dependency too old": func(s *testMachine) {
			registerDependent(s, s.buildLibrary("own/libpiece.so.5", piece))
			s.addVariables("LD_LIBRARY_PATH=" + filepath.Dir(s.buildLibrary("env/libpiece.so.5", "int other;")))
			s.assertOnlyFault(diagnosis.LibraryIncompatible, "env/libpiece.so.5", "own/libpiece.so.5", "undefined symbol: piece")
		},
		"piece opened at run time": func(s *testMachine) {
			s.registerDriver("a.icd", s.buildDriver("plugin"))
			s.buildLibrary("usr/local/lib/libpiece.so.5", piece)
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.DependencyMissing, "libpiece.so.5", "at run time"))
		},
		"NVIDIA's compiler": func(s *testMachine) {
			s.registerDriver("nvidia.icd", s.addNVIDIA("compiler"))
			s.assertOnlyFault(diagnosis.DependencyMissing, "libnvidia-nvvm.so.4")
			s.buildLibrary("usr/lib/libnvidia-nvvm.so.4", piece)
			s.assertHealthy("")
		},
		"unreadable library": func(s *testMachine) {
			library := s.copyFile("opt/private/liba.so", s.buildDriver(""))
			s.registerDriver("a.icd", library)
			testenv.Must(s, os.Chmod(filepath.Dir(library), 0o600))
			s.assertFixWorks(s.assertOnlyFault(diagnosis.LibraryBroken, "may not read"))
		},
		"not a library": func(s *testMachine) {
			s.registerDriver("good.icd", s.buildDriver(""))
			s.registerDriver("a.icd", s.writeFile("opt/liba.so", "half a download"))
			s.assertFixWorks(s.assertOnlyFault(diagnosis.LibraryBroken, "too short"))
		},
		"other word size": func(s *testMachine) {
			header := "\x7fELF\x01\x01\x01" + strings.Repeat("\x00", 9) + "\x03\x00\x03\x00\x01" + strings.Repeat("\x00", 200)
			s.registerDriver("a32.icd", s.writeFile("usr/lib32/liba.so", header))
			s.assertOnlyFault(diagnosis.WrongArchitecture, "32-bit")
			s.registerDriver("a64.icd", s.buildDriver(""))
			s.assertFinding(s.assertHealthy(""), diagnosis.WrongArchitecture)
		},
		"no ICD at all": func(s *testMachine) {
			s.registerDriver("a.icd", s.buildLibrary("liba.so", piece))
			s.assertOnlyFault(diagnosis.NotAnICD, "clGetExtensionFunctionAddress")
		},
		"a loader": func(s *testMachine) {
			s.registerDriver("good.icd", s.buildDriver(""))
			s.registerDriver("a.icd", testenv.SystemLoader.Path(s))
			s.assertFixWorks(s.assertOnlyFault(diagnosis.NotAnICD, "itself an ICD loader"))
		},
		"no entry point": notICD("no-entry", "clIcdGetPlatformIDsKHR"),
		"no extension":   notICD("no-extension", "cl_khr_icd"),
		"no suffix":      notICD("no-suffix", "CL_PLATFORM_ICD_SUFFIX_KHR"),
	})
}

func TestTerminatingDrivers(t *testing.T) {
	expectTermination := func(fault string, code diagnosis.Code, words ...string) func(*testMachine) {
		return func(s *testMachine) {
			s.registerDriver("pocl.icd", testenv.PoCL.Path(s))
			s.registerDriver("bad.icd", s.buildDriver(fault))
			s.assertTriedFixWorks(s.assertOnlyFault(code, append(words, "bad.icd", "the rest work: Portable Computing Language")...))
		}
	}
	runCases(t, map[string]func(*testMachine){
		"crash":            expectTermination("crash", diagnosis.DriverCrash, "SIGSEGV"),
		"crash in devices": expectTermination("crash-in-devices", diagnosis.DriverCrash, "SIGBUS", "clGetDeviceIDs"),
		"crash at exit":    expectTermination("crash-at-exit", diagnosis.DriverCrash, "SIGSEGV during exit"),
		"exit":             expectTermination("exit", diagnosis.DriverExit, "status 0", "stub: no licence"),
		"hang": func(s *testMachine) {
			s.registerDriver("good.icd", s.buildDriver(""))
			s.registerDriver("bad.icd", s.buildDriver("hang"))
			s.args = []string{"--timeout", "8s"}
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.DriverHang, "bad.icd", "did not return within 8s", "the rest work: Stub"))
		},
		"two that abort together": func(s *testMachine) {
			s.registerDriver("good.icd", s.buildDriver(""))
			s.registerDriver("a.icd", s.buildDriver("llvm-a"))
			s.registerDriver("b.icd", s.buildDriver("llvm-b"))
			f := s.assertOnlyFault(diagnosis.DriverConflict, "a.icd", "b.icd", "SIGABRT", "registered more than once", "the rest work: Stub")
			if s.assertTriedFixWorks(f); strings.Contains(f.Cause, "good.icd") {
				s.Error("a driver that has no part in it is blamed")
			}
		},
		"two copies of one library": func(s *testMachine) {
			// The list fixes the order of loading: only the old copy first is a conflict.
			s.useLoader(testenv.Layerless)
			var drivers []string
			for _, version := range []string{"OLD", "NEW"} {
				script := s.writeFile("../"+version+".map", "OLD {}; NEW { piece; };")
				if version == "OLD" {
					s.writeFile("../OLD.map", "OLD { piece; };")
				}
				piece := s.buildLibrary("../"+version+"/libpiece.so.6", "int piece(void) { return 1; }", "-Wl,--version-script="+script)
				drivers = append(drivers, s.getPath("../"+version+"/driver.so"))
				cc := exec.Command("cc", "-shared", "-fPIC", "testdata/driver.c", "-Wl,--no-as-needed,-rpath,$ORIGIN", piece, "-o", drivers[len(drivers)-1])
				if version == "NEW" {
					cc.Args = append(cc.Args, "-DNEEDS_PIECE")
				}
				testenv.Must(s, cc.Run())
			}
			s.addVariables("OCL_ICD_FILENAMES=" + strings.Join(drivers, ":"))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.DriverConflict, "version `NEW' not found", "LD_PRELOAD", "NEW/libpiece.so.6"))
		},
		"a layer": func(s *testMachine) {
			s.registerDriver("good.icd", s.buildDriver(""))
			s.addVariables("OPENCL_LAYERS=" + s.buildDriver("", "-DLAYER"))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.LayerBroken, "SIGABRT"))
		},
		"the loader disagrees": func(s *testMachine) {
			s.registerDriver("odd.icd", s.buildDriver("fails-with-loader"))
			s.assertOnlyFault(diagnosis.LoaderDisagrees, "should list Stub", "-1001")
		},
	})
}
