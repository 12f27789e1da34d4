// Package replay tests cltap replay on captures of real drivers.
package replay

import (
	"encoding/json/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/command/capture/manifest"
	"cltap/internal/command/replay"
	"cltap/internal/testenv"
)

// capture is a launch of testdata/launches.c on PoCL.
type capture struct {
	*testing.T
	setup     testenv.Setup
	directory string
}

func captureKernel(t *testing.T, kernel string) *capture {
	t.Helper()
	t.Parallel()
	c := &capture{T: t, directory: filepath.Join(t.TempDir(), "capture")}
	c.setup = testenv.Setup{Drivers: []testenv.Driver{testenv.PoCL}, Env: []string{"POCL_CACHE_DIR=" + t.TempDir()}}
	program := testenv.Compile(t, "testdata/launches.c", "-lOpenCL")
	result := c.setup.Run(t, testenv.InstrumentedCltap(t), "capture", "--kernel", kernel, "-o", c.directory, "--", program, kernel)
	if _, err := os.Stat(filepath.Join(c.directory, manifest.FileName)); err != nil {
		t.Fatalf("%v\n%s", err, result)
	}
	return c
}

func (c *capture) expectOutput(result testenv.Result, status int, texts ...string) {
	c.Helper()
	output := result.Stdout + result.Stderr
	isMissing := func(text string) bool { return !strings.Contains(output, text) }
	if result.Status != status || slices.ContainsFunc(texts, isMissing) || strings.Contains(output, "goroutine") {
		c.Errorf("expected status %d and %q\n%s", status, texts, result)
	}
}

func (c *capture) runReplay(flags ...string) testenv.Result {
	c.Helper()
	return c.setup.Run(c, append([]string{testenv.Cltap(c), "replay", c.directory}, flags...)...)
}

func (c *capture) getResult(status int, flags ...string) (parsed replay.Result) {
	c.Helper()
	result := c.runReplay(append(flags, "--json")...)
	if err := json.Unmarshal([]byte(result.Stdout), &parsed); err != nil || result.Status != status {
		c.Fatalf("expected JSON and status %d: %v\n%s", status, err, result)
	}
	return parsed
}

// editSource returns the flag for a copy of the captured source that contains old.
func (c *capture) editSource(old, replacement string) string {
	c.Helper()
	opened, err := manifest.Open(c.directory)
	testenv.Must(c, err)
	defer opened.Close()
	for _, program := range append(opened.Program.Inputs, opened.Program) {
		if source, _ := opened.ReadFile(program.Source); strings.Contains(string(source), old) {
			return "--source=" + testenv.Write(c, filepath.Join(c.TempDir(), "edit.cl"), strings.Replace(string(source), old, replacement, 1))
		}
	}
	c.Fatalf("no source contains %q", old)
	return ""
}

func (c *capture) runEmittedProgram(flags ...string) testenv.Result {
	c.Helper()
	program := filepath.Join(c.TempDir(), "launch")
	c.runReplay(append(flags, "--emit-c", program+".c")...).Succeeded(c)
	compiler := exec.Command("cc", "-std=c11", "-O2", "-Wall", "-Wextra", "-Werror", "-o", program, program+".c", "-lOpenCL")
	if output, err := compiler.CombinedOutput(); err != nil {
		c.Fatalf("%v\n%s", err, output)
	}
	return c.setup.Run(c, program)
}

func TestEachKindOfLaunchIsEqualUntilItsSourceIsWrong(t *testing.T) {
	for _, test := range []struct{ kernel, old, replacement, argument, count, first string }{
		{"scale", "+ OFFSET", "", "argument 0 (values)", "255 of 1,024", "index 1: expected 3, actual 2"},
		{"alias", "+= 1", "+= 2", "argument 1 (part)", "256 of 256", "index 0: expected 513, actual 514"},
		{"reverse", "get_local_size(0) - 1 - ", "", "argument 0 (values)", "256 of 1,024", "index 0: expected 3, actual 0"},
		{"sample", "2 * ", "", "argument 2 (output)", "1,024 of 1,024", "expected 136, actual 68"},
		{"svm", "- 2] += 1", "- 3] += 1", "argument 0 (interior)", "2 of 1,024", "index -3: expected 97, actual 98"},
		{"linked", "= get_step()", "= 1", "argument 0", "1 of", "index "},
	} {
		t.Run(test.kernel, func(t *testing.T) {
			c := captureKernel(t, test.kernel)
			c.expectOutput(c.runReplay(), 0, "Outputs: equal", "median of")
			c.expectOutput(c.runEmittedProgram(), 0, "equal")
			edit := c.editSource(test.old, test.replacement)
			c.expectOutput(c.runReplay(edit, "--repeat=0"), 1, test.argument, test.count, test.first)
			c.expectOutput(c.runEmittedProgram(edit), 1, test.argument, test.first)
		})
	}
}

func TestSourceStandsInForBinary(t *testing.T) {
	c := captureKernel(t, "binary")
	c.expectOutput(c.runReplay(), 0, "Outputs: equal")
	c.expectOutput(c.runEmittedProgram(), 0, "equal")
	source := testenv.Write(t, filepath.Join(t.TempDir(), "edit.cl"), "kernel void binary(global float *p) { p[get_global_id(0)] = 1; }")
	c.expectOutput(c.runReplay("--device", testenv.Rusticl.Path(t), "--source", source), 0, "Outputs: equal")
}

func TestOtherDriversAgree(t *testing.T) {
	c := captureKernel(t, "scale")
	for _, driver := range testenv.Drivers() {
		result := c.getResult(0, "--device", driver.Path(t), "--repeat=3")
		if expected := map[bool]string{true: "host", false: "device"}[driver == testenv.Rusticl]; result.Clock != expected {
			t.Errorf("the clock of %s is %q, expected %q", driver, result.Clock, expected)
		}
		if result.Device.Library != driver.Path(t) || len(result.Timing.Samples) != 3 {
			t.Errorf("expected 3 samples from %s, got %+v", driver, result)
		}
	}
	c.expectOutput(c.runReplay("--device=absent"), 2, `no device matches --device "absent"`, "0: ")
	outOfBounds := c.editSource("values[get_global_id(0)] *=", "values[get_global_id(0) + 769] *=")
	c.expectOutput(c.runReplay("--device=oclgrind", outOfBounds), 1, "Invalid write of size 4", "At line 3")
}

func TestReplayIsNotTracedByAnInstalledLayer(t *testing.T) {
	c := captureKernel(t, "scale")
	for _, attach := range []testenv.Attach{testenv.Proxy, testenv.Beside, testenv.Layer} {
		c.setup.Attach = attach
		result := c.runReplay("--repeat=0")
		if c.expectOutput(result, 0, "Outputs: equal"); len(result.Traces) > 0 {
			t.Errorf("in the mode %s, the replay left the traces %v", attach, result.Traces)
		}
	}
}

func TestOptionsAndTolerance(t *testing.T) {
	c := captureKernel(t, "scale")
	const options = "--options=-DOFFSET=1.00001f"
	c.expectOutput(c.runReplay(options), 1, "255 of 1,024", "--tolerance")
	c.expectOutput(c.runReplay(options, "--tolerance=1e-5"), 0, "within the tolerance", "Effect of the edit")
	c.expectOutput(c.runReplay(options, "--absolute-tolerance=1e-4"), 1)
	c.expectOutput(c.runEmittedProgram(options, "--tolerance=1e-5"), 0, "equal")
	c.expectOutput(c.runReplay("--extra-options=-DUNUSED"), 0)
	c.expectOutput(c.runReplay("--options="), 2, "CL_BUILD_PROGRAM_FAILURE", "OFFSET")
	c.expectOutput(c.runReplay("--tolerance=-1"), 2, "--tolerance -1")
}

func TestInputsAreRestoredBeforeEachLaunch(t *testing.T) {
	c := captureKernel(t, "scale")
	// The edit crashes on the output of an earlier launch.
	edit := c.editSource("  values[", "  if (values[get_global_id(0)] != get_global_id(0)) *unused = 1;\n  values[")
	if result := c.getResult(0, edit, "--repeat=6"); len(result.Timing.Samples) != 6 || result.Change == nil {
		t.Errorf("expected 6 samples and a comparison, got %+v", result)
	}
}

func TestCrashAndHangAreResults(t *testing.T) {
	c := captureKernel(t, "crash")
	c.expectOutput(c.runReplay(), 2, "killed by SIGSEGV during the launch")
	c.expectOutput(c.runReplay("--tune"), 2, "needs a capture with outputs")
	c.expectOutput(c.runReplay("--device=oclgrind"), 0, "Invalid write", "At line 19")
	fix := c.editSource("*missing = *values", "")
	c.expectOutput(c.runReplay(fix), 0, "not compared")
	c.expectOutput(c.runEmittedProgram(fix), 0, "no outputs")
	hang := c.editSource("*missing = *values", "while (*(volatile global float *)values == 0) {}")
	c.expectOutput(c.runReplay(hang, "--timeout=2s"), 2, "did not finish within 2s")
}

func TestTuneRanksOnlyLocalSizesWithEqualOutputs(t *testing.T) {
	c := captureKernel(t, "reverse")
	// The local size 1 crashes, 2 is wrong, and larger ones than 4 would exceed the local memory.
	edit := c.editSource("  barrier(", "  if (get_local_size(0) == 1) *(volatile global int *)16 = 1;\n  barrier(")
	var verdicts []replay.Verdict
	result := c.getResult(0, edit, "--tune")
	for _, trial := range result.LocalSizes {
		verdicts = append(verdicts, trial.Verdict)
	}
	if !slices.Equal(verdicts, []replay.Verdict{replay.Equal, replay.Failed, replay.Different}) || result.LocalSizes[0].Timing == nil {
		t.Errorf("the verdicts are %v, in %+v", verdicts, result)
	}
}

func TestDamagedCaptureCannotRun(t *testing.T) {
	c := &capture{T: t, directory: t.TempDir()}
	testenv.Write(t, filepath.Join(c.directory, manifest.FileName), "{")
	c.expectOutput(c.runReplay(), 2, "invalid JSON")
	if result := c.getResult(2); result.Verdict != replay.Failed || result.Error == "" {
		t.Errorf("the result is %+v", result)
	}
}
