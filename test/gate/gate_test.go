// Package gate tests cltap diff and cltap run --repeat on real runs. Times never decide a result here.
package gate

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/analysis/diff"
	"cltap/internal/testenv"
	"cltap/trace"
)

func runCltap(t *testing.T, args ...string) testenv.Result {
	t.Helper()
	return testenv.Setup{}.Run(t, append([]string{testenv.Cltap(t)}, args...)...)
}

func compileSolver(t *testing.T) string { return testenv.Compile(t, "testdata/solver.c", "-lOpenCL") }

// recordRun returns a new directory with the traces of cltap run.
func recordRun(t *testing.T, args ...string) string {
	directory := t.TempDir()
	runCltap(t, append([]string{"run", "-o", directory}, args...)...)
	return directory
}

func runGate(t *testing.T, args ...string) testenv.Result {
	t.Helper()
	return runCltap(t, append([]string{"diff", "--fail-over", "10%", "--ignore-under", "1h"}, args...)...)
}

func assertResult(t *testing.T, result testenv.Result, expectedStatus int, expectedTexts ...string) {
	t.Helper()
	isMissing := func(text string) bool { return !strings.Contains(result.Stdout+result.Stderr, text) }
	if result.Status != expectedStatus || slices.ContainsFunc(expectedTexts, isMissing) {
		t.Errorf("expected status %d and %q, got %v", expectedStatus, expectedTexts, result)
	}
}

func TestBrokenRunsFail(t *testing.T) {
	t.Parallel()
	solver := compileSolver(t)
	baseline := recordRun(t, "--", solver)
	saved := testenv.Write(t, filepath.Join(t.TempDir(), "baseline.json"),
		runCltap(t, "report", "--json", baseline).Succeeded(t).Stdout)
	for name, test := range map[string]struct {
		args   []string
		status int
		text   string
	}{
		"unchanged":       {[]string{"--", solver}, 0, "The gate passes"},
		"renamed":         {[]string{"--", solver, "renamed"}, 0, "relax → smooth"},
		"crash":           {[]string{"--", solver, "crash"}, 2, "was killed by SIGABRT"},
		"exit status":     {[]string{"--", solver, "status"}, 1, "exited with status 3"},
		"crash in script": {[]string{"--", "sh", "-c", solver + " crash; exit $?"}, 1, "the command exited with status 134"},
		"failed launches": {[]string{"--", solver, "failing"}, 1, "CL_INVALID_WORK_GROUP_SIZE (0 → 12)"},
		"fallback":        {[]string{"--", solver, "fallback"}, 1, "relax no longer runs"},
		"launches":        {[]string{"--", solver, "launches"}, 1, "all launches (12 → 24)"},
		"bytes":           {[]string{"--", solver, "bytes"}, 1, "bytes transferred (768 B → 3.0 KiB)"},
		"memory":          {[]string{"--", solver, "memory"}, 1, "peak memory (1.0 MiB → 16 MiB)"},
		"leak":            {[]string{"--", solver, "leak"}, 1, "event objects never released (0 → 12)"},
		"lost calls":      {[]string{"--trace-limit", "1M", "--", solver, "many-calls"}, 2, "CLTAP_TRACE_LIMIT"},
		"untimed":         {[]string{"--device-time", "off", "--", solver}, 2, "same --device-time"},
	} {
		t.Run(name, func(t *testing.T) {
			after := recordRun(t, test.args...)
			assertResult(t, runGate(t, baseline, after), test.status, test.text)
			assertResult(t, runGate(t, saved, after), test.status, test.text)
			runCltap(t, "diff", baseline, after).Succeeded(t)
		})
	}
}

func TestRepeatedRunsAreSamples(t *testing.T) {
	t.Parallel()
	solver := compileSolver(t)
	single, repeated := recordRun(t, "--", solver), recordRun(t, "--repeat", "2", "--", solver)
	assertResult(t, runCltap(t, "run", "-o", repeated, "--", solver), 0, "now holds 3 runs")
	assertResult(t, runCltap(t, "report", repeated), 0, "The sum of 3 runs")
	saved := testenv.Write(t, filepath.Join(t.TempDir(), "runs.json"),
		runCltap(t, "report", "--json", repeated).Succeeded(t).Stdout)
	for _, after := range []string{repeated, saved} {
		var d diff.Diff
		testenv.Must(t, json.Unmarshal([]byte(runGate(t, "--json", single, after).Succeeded(t).Stdout), &d))
		hasKernel := slices.ContainsFunc(d.Changes, func(c diff.Change) bool { return c.Name == "relax" && c.After.Count == 12 })
		hasCPUTime := slices.ContainsFunc(d.Changes, func(c diff.Change) bool { return c.Name == "CPU time" && c.After.Time > 0 })
		if d.RunCountBefore != 1 || d.RunCountAfter != 3 || len(d.Findings) > 0 || !hasKernel || !hasCPUTime {
			t.Errorf("%s: %+v", after, d)
		}
	}
	assertResult(t, runGate(t, "--format", "Markdown", single, repeated), 0, "### The gate passes at 10%", "| relax |")

	runCltap(t, "run", "-o", repeated, "--", solver, "status")
	assertResult(t, runGate(t, single, repeated), 1, "exited with status 3")
	runCltap(t, "run", "-o", repeated, "--", testenv.Example(t, "device_query"))
	assertResult(t, runGate(t, single, repeated), 2, "not equally many of each")
}

func TestRepeatStopsAtAFailure(t *testing.T) {
	t.Parallel()
	result := runCltap(t, "run", "--repeat", "4", "--", compileSolver(t), "status")
	if assertResult(t, result, 3, "stopped after run 1 of 4"); len(result.Traces) != 1 {
		t.Errorf("traces: %q", result.Traces)
	}
	assertResult(t, runCltap(t, "run", "--repeat", "0", "--", "true"), 125, "expected at least 1")
}

func TestRepeatSharesTheDefaultRunDirectory(t *testing.T) {
	t.Parallel()
	setup := testenv.Setup{Env: []string{"CLTAP_DIR"}}
	paths := setup.Run(t, testenv.Cltap(t), "run", "--repeat", "2", "--", compileSolver(t)).Succeeded(t).Traces
	if len(paths) != 2 || filepath.Dir(paths[0]) != filepath.Dir(paths[1]) || trace.ReadRunResult(paths[1]) == nil {
		t.Errorf("traces: %q", paths)
	}
}
