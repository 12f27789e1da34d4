//go:build linux

package doctor_test

import (
	"os"
	"testing"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/testenv"
)

func TestIncompleteICD2Platforms(t *testing.T) {
	all := map[string]func(*testMachine){}
	for fault, missing := range map[string]string{
		"icd2":           "",
		"icd2-no-setter": "clIcdSetPlatformDispatchDataKHR",
		"icd2-no-lookup": "clIcdGetFunctionAddressForPlatformKHR",
		"icd2-one-tag":   "the second tag",
	} {
		all[fault+" under a loader with 2.0"] = func(s *testMachine) {
			s.useLoader(testenv.CondaLoader)
			s.addVariables("OCL_ICD_VENDORS=" + s.vendors)
			s.registerDriver("a.icd", s.buildDriver(fault))
			if missing == "" {
				s.assertHealthy("")
			} else {
				s.assertOnlyFault(diagnosis.NotAnICD, "a.icd", "cl_khr_icd 2.0, but lacks "+missing)
			}
		}
		all[fault+" under an older loader"] = func(s *testMachine) {
			s.useLoader(testenv.Layerless)
			s.registerDriver("a.icd", s.buildDriver(fault))
			s.assertHealthy("")
		}
	}
	runCases(t, all)
}

func TestPlatformsWhoseQueriesFail(t *testing.T) {
	// This has the strings that identify a Khronos loader of 2026, and lists no platform.
	const loaderSource = `const char *strings[] = {"/etc/OpenCL/vendors", "OCL_ICD_VENDORS", "cl_khr_icd_unloadable"};
		int clGetPlatformIDs(void) { return -1001; }`
	underKhronos := func(fault string, code diagnosis.Code, words ...string) func(*testMachine) {
		return func(s *testMachine) {
			testenv.Must(s, os.Remove(s.getPath("usr/lib/libOpenCL.so.1")))
			s.buildLibrary("usr/lib/libOpenCL.so.1", loaderSource)
			s.registerDriver("a.icd", s.buildDriver(fault))
			s.assertOnlyFault(code, words...)
		}
	}
	acceptedBy := func(loader testenv.Loader, fault string) func(*testMachine) {
		return func(s *testMachine) {
			s.useLoader(loader)
			s.registerDriver("a.icd", s.buildDriver(fault))
			s.assertHealthy("")
		}
	}
	runCases(t, map[string]func(*testMachine){
		"extensions under Khronos": underKhronos("extensions-fail", diagnosis.NotAnICD, "CL_PLATFORM_EXTENSIONS"),
		"unloadable under Khronos": underKhronos("unloadable-fails", diagnosis.NotAnICD, "UNLOADABLE_KHR returned -30"),
		"no failure under Khronos": underKhronos("unloadable", diagnosis.LoaderDisagrees, "should list Stub"),
		"extensions under CUDA":    acceptedBy(testenv.Layerless, "extensions-fail"),
		"unloadable under ocl-icd": acceptedBy(testenv.SystemLoader, "unloadable-fails"),
		"extensions under ocl-icd": func(s *testMachine) {
			s.registerDriver("a.icd", s.buildDriver("extensions-fail"))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.NotAnICD, "CL_PLATFORM_EXTENSIONS", "OCL_ICD_ASSUME_ICD_EXTENSION"))
		},
	})
}
