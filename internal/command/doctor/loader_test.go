//go:build linux

package doctor_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/testenv"
)

func TestLoaderFaults(t *testing.T) {
	moveLoader := func(s *testMachine, dir string) {
		s.registerDriver("stub.icd", s.buildDriver(""))
		testenv.Must(s, os.Rename(s.root, s.getPath("../root"))) // ldconfig -r takes brackets for a pattern
		s.root = s.getPath("../root")
		testenv.Must(s, os.Remove(s.getPath("usr/lib/libOpenCL.so.1")))
		s.writeFile("etc/ld.so.conf", "include /etc/ld.so.conf.d/*.conf\n")
		s.writeFile("etc/ld.so.conf.d/local.conf", "# local libraries\n/usr/local/lib\n")
		if dir != "" {
			s.copyFile(dir+"/libOpenCL.so.1", testenv.SystemLoader.Path(s))
		}
	}
	runCases(t, map[string]func(*testMachine){
		"none": func(s *testMachine) {
			moveLoader(s, "")
			s.assertOnlyFault(diagnosis.NoLoader, "apt install ocl-icd-libopencl1")
			s.writeFile("etc/os-release", "ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\n")
			s.assertOnlyFault(diagnosis.NoLoader, "dnf install ocl-icd")
		},
		"stale cache": func(s *testMachine) {
			moveLoader(s, "usr/local/lib")
			s.assertFixWorks(s.assertOnlyFault(diagnosis.NoLoader, "usr/local/lib/libOpenCL.so.1", "ldconfig"))
		},
		"off the path": func(s *testMachine) {
			moveLoader(s, "opt/rocm-6.1/lib")
			s.assertFixWorks(s.assertOnlyFault(diagnosis.NoLoader, "rocm-6.1", "ld.so.conf.d"))
		},
		"damaged": func(s *testMachine) {
			s.registerDriver("stub.icd", s.buildDriver(""))
			s.addVariables("LD_LIBRARY_PATH=" + filepath.Dir(s.writeFile("app/libOpenCL.so.1", "INPUT(-lOpenCL)")))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.LoaderBroken, "app/libOpenCL.so.1"))
		},
		"a vendor's own": func(s *testMachine) {
			s.registerDriver("stub.icd", s.buildDriver(""))
			s.addVariables("LD_LIBRARY_PATH=/kept:" + filepath.Dir(s.copyFile("mali/libOpenCL.so.1", s.buildDriver("direct", "-DDIRECT"))))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.NotALoader, "mali/libOpenCL.so.1", "no other vendor", "stub.icd", "LD_LIBRARY_PATH=/kept"))
		},
		"a link to a driver": func(s *testMachine) {
			s.registerDriver("pocl.icd", testenv.PoCL.Path(s))
			s.addVariables("LD_LIBRARY_PATH=" + filepath.Dir(s.createLink("app/libOpenCL.so.1", testenv.PoCL.Path(s))))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.NotALoader, "libpocl"))
		},
		"conda's hides a GPU": func(s *testMachine) {
			s.registerDriver("stub.icd", s.buildDriver(""))
			s.addVariables("LD_LIBRARY_PATH=" + filepath.Dir(s.createLink("app/libOpenCL.so.1", testenv.CondaLoader.Path(s))))
			// The fix would write to the shared prefix, so only the doctor's own trial of it counts.
			if f := s.assertOnlyFault(diagnosis.LoaderShadowed, "LD_LIBRARY_PATH", testenv.Conda(s)+"/etc/OpenCL/vendors", "Stub"); f.Tried != "works" {
				s.Errorf("tried is %q", f.Tried)
			}
		},
		"one with its own empty directory": func(s *testMachine) {
			s.registerDriver("stub.icd", s.buildDriver(""))
			s.addVariables("LD_LIBRARY_PATH=" + filepath.Dir(s.createWheelLoader("app/libOpenCL.so.1")))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.LoaderShadowed, "app/libOpenCL.so.1", "/non/OpenCL/vendors", "export OCL_ICD_VENDORS="))
		},
	})
}

// createWheelLoader is the system's loader with another default directory, as packagers build it.
func (s *testMachine) createWheelLoader(name string) string {
	image, err := os.ReadFile(testenv.SystemLoader.Path(s))
	testenv.Must(s, err)
	return s.writeFile(name, strings.ReplaceAll(string(image), "/etc/OpenCL/vendors", "/non/OpenCL/vendors"))
}

func TestRegistrationFaults(t *testing.T) {
	runCases(t, map[string]func(*testMachine){
		"empty directory": func(s *testMachine) {
			s.assertOnlyFault(diagnosis.NothingRegistered, s.vendors, "no .icd file", "pocl-opencl-icd")
		},
		"no directory": func(s *testMachine) {
			testenv.Must(s, os.Remove(s.vendors))
			s.addGPU("0x8086", "i915")
			s.assertOnlyFault(diagnosis.NothingRegistered, s.vendors+" does not exist", "intel-opencl-icd")
		},
		"unreadable directory": func(s *testMachine) {
			s.registerDriver("stub.icd", s.buildDriver(""))
			testenv.Must(s, os.Chmod(s.vendors, 0))
			s.assertFixWorks(s.assertOnlyFault(diagnosis.DirectoryUnreadable, s.vendors, "mode 000"))
		},
		"container without nvidia.icd": func(s *testMachine) {
			s.addNVIDIA("")
			testenv.Must(s, os.RemoveAll(s.getPath("etc/OpenCL")))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.DriverUnregistered, "There is an NVIDIA GPU and its driver", "nothing registers it", "nvidia.icd"))
		},
		"unregistered beside PoCL": func(s *testMachine) {
			s.addNVIDIA("")
			s.registerDriver("pocl.icd", testenv.PoCL.Path(s))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.DriverUnregistered, "10de:2330"))
		},
		"file in the wrong directory": func(s *testMachine) {
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.DriverUnregistered, s.writeFile("usr/local/etc/OpenCL/vendors/stub.icd", s.buildDriver(""))))
		},
		"listed twice": func(s *testMachine) {
			first, second := s.registerDriver("a.icd", s.buildDriver("")), s.registerDriver("b.icd", s.createLink("opt/alias.so", s.buildDriver("")))
			if report := s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.ListedTwice, first, second)); len(report.System.Result.Platforms) != 1 {
				s.Error("the platform is still listed twice")
			}
		},
		"twice under a loader that notices": func(s *testMachine) {
			s.useLoader(testenv.Layerless)
			s.registerDriver("a.icd", s.buildDriver(""))
			s.registerDriver("b.icd", s.buildDriver(""))
			s.assertFinding(s.assertHealthy(""), diagnosis.ListedTwice, "a.icd", "b.icd")
		},
	})
}

func TestVariableFaults(t *testing.T) {
	misused := func(loader testenv.Loader, name string, value func(*testMachine) string, words ...string) func(*testMachine) {
		return func(s *testMachine) {
			s.useLoader(loader)
			s.registerDriver("stub.icd", s.buildDriver(""))
			s.addVariables(name + "=" + value(s))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.VariableMisused, append(words, name)...))
		}
	}
	const vendors = "OCL_ICD_VENDORS"
	cuda, ocl := testenv.Layerless, testenv.SystemLoader
	runCases(t, map[string]func(*testMachine){
		"no slash":           misused(cuda, vendors, func(s *testMachine) string { return s.vendors }, "trailing slash"),
		"a file":             misused(cuda, vendors, func(s *testMachine) string { return s.vendors + "/stub.icd" }, "names a file", "one directory"),
		"a library":          misused(cuda, vendors, func(s *testMachine) string { return s.buildDriver("") }, "names a library", "OCL_ICD_FILENAMES"),
		"empty":              misused(cuda, vendors, func(*testMachine) string { return "" }, "empty"),
		"a list":             misused(ocl, vendors, func(s *testMachine) string { return "/none:" + s.vendors }, "is a list"),
		"CRLF":               misused(ocl, vendors, func(s *testMachine) string { return s.vendors + "\r" }, "white space"),
		"absent":             misused(ocl, vendors, func(*testMachine) string { return "/none" }, "does not exist"),
		"absent file":        misused(ocl, vendors, func(*testMachine) string { return "none.icd" }, "does not exist"),
		"absent vendor path": misused(ocl, "OPENCL_VENDOR_PATH", func(*testMachine) string { return "/none" }, "does not exist"),
		"a file among libraries": func(s *testMachine) {
			s.useLoader(cuda)
			s.addVariables("OCL_ICD_FILENAMES=" + s.writeFile("opt/stub.icd", s.buildDriver("")))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.VariableMisused, "takes libraries"))
		},
		"default platform": func(s *testMachine) {
			s.registerDriver("stub.icd", s.buildDriver(""))
			s.addVariables("OCL_ICD_DEFAULT_PLATFORM=1")
			s.assertFixWorks(s.assertOnlyFault(diagnosis.VariableMisused, "CL_INVALID_PLATFORM"))
		},
		"an empty directory": func(s *testMachine) {
			s.registerDriver("stub.icd", s.buildDriver(""))
			s.addVariables(vendors + "=" + s.getPath("usr"))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.NothingRegistered, "unset "+vendors))
		},
		"another loader's": func(s *testMachine) {
			s.useLoader(cuda)
			s.addVariables("OPENCL_VENDOR_PATH=" + filepath.Dir(s.writeFile("opt/stub.icd", s.buildDriver(""))))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.VariableIgnored, "OPENCL_VENDOR_PATH", "export "+vendors))
		},
		"a GPU in OCL_ICD_FILENAMES alone": func(s *testMachine) {
			s.registerDriver("pocl.icd", testenv.PoCL.Path(s))
			s.addVariables("OCL_ICD_FILENAMES=" + testenv.PoCL.Path(s) + ":" + s.addNVIDIA(""))
			f := s.assertOnlyFault(diagnosis.VariableIgnored, "libnvidia-opencl", "ocl-icd ignores", "NVIDIA GPU", "nvidia.icd")
			s.useLoader(cuda)
			s.assertFinding(s.assertHealthy(""), diagnosis.RegisteredByVariable, "libnvidia-opencl", "nvidia.icd")
			s.useLoader(ocl)
			s.assertTriedFixWorks(f)
		},
		"ocl-icd takes a file or a library": func(s *testMachine) {
			s.registerDriver("broken.icd", "libnone.so")
			s.registerDriver("stub.icd", s.buildDriver(""))
			s.assertHealthy("export " + vendors + "=" + s.buildDriver(""))
			s.assertFinding(s.assertHealthy("export "+vendors+"=etc/OpenCL/vendors/stub.icd"), diagnosis.DriversHidden, "broken.icd")
		},
	})
}
