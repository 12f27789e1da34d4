package mock_test

import (
	"testing"

	"cltap/internal/testenv"
)

// ocl-icd accepts a platform that does not list cl_khr_icd if the variable has any value but "".
func TestAssumeICDExtensionIsOnWhenNotEmpty(t *testing.T) {
	for _, mode := range testenv.AttachModes() {
		if mode.Loader != testenv.SystemLoader {
			continue // only ocl-icd reads the variable
		}
		for _, value := range []string{"1", "0", "no", ""} {
			t.Run(mode.Name+"/value="+value, func(t *testing.T) {
				setup := mode.Setup
				setup.Env = []string{"STUB_EXTENSIONS=", "OCL_ICD_ASSUME_ICD_EXTENSION=" + value}
				traced, _ := runStubClient(t, setup, "count-platforms")
				if value == "" {
					assertStdout(t, traced, "platforms 0\n")
					return
				}
				assertStdout(t, traced, "platforms 1\n")
				if calls := findCalls(t, traced, "clGetPlatformInfo"); len(calls) != 1 {
					t.Errorf("the trace has %d calls of clGetPlatformInfo, expected 1", len(calls))
				}
			})
		}
	}
}

// The layerless loader skips an empty suffix, as the Khronos loader does.
func TestEmptySuffixMatchesNoName(t *testing.T) {
	empty, intel := testenv.StubDriver(t, "").Path(t), testenv.StubDriver(t, "INTEL").Path(t)
	// The file names are the same in both cases, so each driver comes first in one of them.
	for name, paths := range map[string][2]string{"empty,INTEL": {empty, intel}, "INTEL,empty": {intel, empty}} {
		for _, attach := range []testenv.Attach{testenv.Proxy, testenv.Beside} {
			t.Run(name+"/"+string(attach), func(t *testing.T) {
				drivers := []testenv.Driver{testenv.Driver("a=" + paths[0]), testenv.Driver("b=" + paths[1])}
				setup := testenv.Setup{Loader: testenv.Layerless, Attach: attach, Drivers: drivers}
				traced, _ := runStubClient(t, setup, "look-up-functions")
				assertStdout(t, traced, "clMemFreeINTEL found\nclMemFree missing\n")
				if calls := findCalls(t, traced, "clGetPlatformInfo"); len(calls) != 1 {
					t.Errorf("the trace has %d calls of clGetPlatformInfo, expected 1", len(calls))
				}
			})
		}
	}
}
