//go:build wine

package library

import (
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/internal/testenv/wine"
)

// A hazard is a scenario of testdata/hazards.c.
type hazard struct {
	scenario string
	// The untraced program's results, which show that the scenario has reached its point.
	output string
	status int
	// The trace has exactly callCount calls of function.
	function  string
	callCount int
}

var hazards = []hazard{
	{"last-errors", "last error 105, errno 77", 0, "clFlush", 100001},
	{"process", "1 thread", 0, "clFlush", 1000000},
	{"exceptions", "status 0\r\nvectored handler: 0xc0000005\r\nunhandled exception filter", 5, "clFlush", 2},
	{"reloading", "status 0, freed 1, loaded 0", 0, "clEnqueueWriteBuffer", 40},
	{"no-addresses", "same address 1", 0, "clGetDeviceIDs", 3},
	{"loader-lock", "DllMain for reason 3: status 0, 1 device", 0, "clGetDeviceIDs", 6},
	{"waiting-dllmain", "wait result 0", 0, "clFlush", 100000},
	{"exit", "DllMain for reason 0: status 0, 1 device", 3, "clGetDeviceIDs", 3},
	{"exit-thread", "", 0, "clFlush", 1000000},
	{"stacks", "status 0", 0, "clEnqueueWriteBuffer", 7},
	{"terminate", "", 9, "clFlush", 100001},
}

func TestProgramBehavesAsUntraced(t *testing.T) {
	t.Parallel()
	m := newHazardMachine(t)
	untraced := map[string]testenv.Result{}
	for _, h := range hazards {
		result := m.runProgram(t, h.scenario)
		if result.Status != h.status || !strings.Contains(result.Stdout, h.output) {
			t.Errorf("untraced %s: expected status %d and the output %q: %v", h.scenario, h.status, h.output, result)
		}
		untraced[h.scenario] = result
	}
	for _, mode := range attachModes {
		m.setMode(t, mode)
		for _, h := range hazards {
			t.Run(string(mode)+"/"+h.scenario, func(t *testing.T) {
				process := m.prepareProgram(t, h.scenario)
				process.Setenv("CLTAP_TRACE_LIMIT=0")
				recorded := process.Finish(t).Like(t, untraced[h.scenario]).Trace(t)
				assertAttachMode(t, recorded, mode)
				if count := recorded.Calls[h.function]; count != h.callCount {
					t.Errorf("%d calls of %s, expected %d", count, h.function, h.callCount)
				}
			})
		}
	}
}

// Older loaders call clInitLayer, and leave their layers loaded.
func TestLegacyLayerInitialization(t *testing.T) {
	t.Parallel()
	m := newHazardMachine(t)
	m.Env = append(m.Env, "OCL_ICD_FORCE_LEGACY_TERMINATION=1")
	untraced := m.runProgram(t, "reloading").Succeeded(t)
	m.setMode(t, wine.Layer)
	recorded := m.runProgram(t, "reloading").Like(t, untraced).Trace(t)
	if count := recorded.Calls["clEnqueueWriteBuffer"]; count != 40 {
		t.Errorf("%d calls of clEnqueueWriteBuffer, expected 40", count)
	}
}

// A call before the entry point attaches the installed layer. cltap run then loads the same DLL, or another copy.
func TestCallsBeforeEntryPoint(t *testing.T) {
	t.Parallel()
	m := newHazardMachine(t)
	m.InstallProgram(t, wine.Compile(t, "testdata/importer.c", buildPlugin(t), wine.BuildTestLoader(t)), "program.exe")
	untraced := m.runProgram(t).Succeeded(t)
	m.setMode(t, wine.Layer)
	m.InstallProgram(t, wine.FindProduct(t, "cltap.dll"), "cltap.dll")
	m.InstallProgram(t, m.ToHostPath(wine.ProductDirectory+`\launcher.exe`), "launcher.exe")
	for _, directory := range []string{wine.ProductDirectory, wine.ProgramDirectory} {
		recorded := m.Run(t, directory+`\launcher.exe`, m.program).Like(t, untraced).Trace(t)
		assertAttachMode(t, recorded, wine.Layer)
		if count := recorded.Calls["clGetPlatformIDs"]; count != 3 {
			t.Errorf("with the DLL in %s: %d calls of clGetPlatformIDs, expected 3", directory, count)
		}
	}
}

func TestHandlesWithoutDispatchTables(t *testing.T) {
	t.Parallel()
	m := newHazardMachine(t)
	m.InstallProgram(t, wine.Compile(t, "testdata/vendor.c", "-shared", "-Wno-unused-parameter"), "OpenCL.dll")
	m.mode = wine.Exports
	recorded := m.runProgram(t, "threads", "1").Succeeded(t).Trace(t)
	if recorded.Calls["clCreateCommandQueue"] != 1 || recorded.Calls["clFlush"] != 200 {
		t.Errorf("calls %v, expected one queue and 200 calls of clFlush", recorded.Calls)
	}
}
