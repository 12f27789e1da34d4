// Package check runs cltap check on real drivers.
package check

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/analysis/check"
	"cltap/internal/config"
	"cltap/internal/testenv"
)

func compileProgram(t *testing.T, name string) string {
	t.Helper()
	headers := filepath.Join(testenv.Root(t), "internal", "testenv", "testdata")
	return testenv.Compile(t, "testdata/"+name+".c", "-g", "-O0", "-I", headers, "-lOpenCL")
}

func runCheck(t *testing.T, setup testenv.Setup, arguments ...string) (*check.Report, testenv.Result) {
	t.Helper()
	result := setup.Run(t, append([]string{testenv.InstrumentedCltap(t), "check", "--json"}, arguments...)...)
	report := new(check.Report)
	if err := json.Unmarshal([]byte(result.Stdout), report); err != nil {
		t.Fatalf("stdout is not a report: %v\n%v", err, result)
	}
	return report, result
}

type expectedFinding struct {
	scenario         string
	code             check.Code
	kernel, argument string
	message          string // a part of it
	// isInDefaultTrace says that a trace of cltap run is enough for the finding.
	isInDefaultTrace bool
}

var expectedFindings = []expectedFinding{
	{"overrun_end", check.Overrun, "shift", "output", "offsets 4,096 to 4,115, which are elements 1,024 to 1,028", false},
	{"overrun_start", check.Overrun, "shift", "output", "before the start", false},
	{"overrun_copy", check.Overrun, "copy", "output", "elements 1,024 to 1,087", false},
	{"overrun_sub_buffer", check.Overrun, "fill", "output", "offsets 2,048 to 2,051", false},
	{"overrun_svm", check.Overrun, "fill", "output", "SVM allocation", false},
	{"overrun_after_user_event", check.Overrun, "shift", "output", "past the end", false},
	{"overrun_out_of_order", check.Overrun, "shift", "output", "past the end", false},
	{"nan_in_third_launch", check.NaN, "root", "values", "Launch 3 of kernel root wrote 1,024 NaNs", false},
	{"nan_from_input", check.NaN, "accumulate", "sums", "accumulate(sums=mem#4, value=-", false},
	{"race_of_kernels", check.Race, "accumulate", "sums", "kernel copy reads it through argument 0 (input)", false},
	{"race_through_function", check.Race, "indirect", "output", "kernel copy reads", false},
	{"race_of_halves", check.Race, "copy", "output", "bytes 2,048 to 2,051", false},
	{"race_out_of_order", check.Race, "accumulate", "sums", "which is out of order", true},
	{"race_after_user_event", check.Race, "copy", "input", "clEnqueueWriteBuffer writes", true},
	{"unwritten_in_kernel", check.Unwritten, "accumulate", "sums", "which nothing has written", false},
	{"unwritten_in_transfer", check.Unwritten, "", "", "bytes 2,048 to 4,095", true},
	{"host_memory_changed", check.HostMemoryChanged, "", "", "first at offset 40", false},
	{"host_memory_awaited_indirectly", check.HostMemoryChanged, "", "", "changed or freed", false},
	{"host_memory_freed", check.HostMemoryChanged, "", "", "The host freed", false},
	{"mapped", check.Mapped, "accumulate", "sums", "mapped for writing", true},
	{"shared_kernel", check.SharedKernel, "fill", "output", "in between", true},
	{"released_argument", check.Released, "fill", "output", "does not retain", true},
	{"released_event", check.Released, "", "", "clGetEventInfo was given event#2", true},
	{"leak", check.Leak, "", "", "20 memory objects (80 KiB)", true},
	{"unawaited_read", check.UnawaitedRead, "", "", "never waited", true},
	{"unused_dimension", check.UnusedDimension, "fill", "", "never reads dimension 1", false},
}

func (e expectedFinding) assertReported(t *testing.T, report *check.Report, result testenv.Result) *check.Finding {
	t.Helper()
	if len(report.Findings) != 1 || len(report.Errors) > 0 || result.Status != 1 {
		t.Fatalf("expected one finding and status 1: %v", result)
	}
	finding := report.Findings[0]
	if finding.Code != e.code || finding.Kernel != e.kernel || finding.Fix == "" {
		t.Errorf("expected code %s, kernel %q and a fix: %v", e.code, e.kernel, result)
	}
	return finding
}

func assertClean(t *testing.T, report *check.Report, result testenv.Result) {
	t.Helper()
	if len(report.Findings) > 0 || result.Status != 0 {
		t.Errorf("expected no findings and status 0: %v", result)
	}
}

func TestFindingFiresAndCorrectionDoesNot(t *testing.T) {
	program := compileProgram(t, "findings")
	for _, expected := range expectedFindings {
		t.Run(expected.scenario, func(t *testing.T) {
			t.Parallel()
			report, result := runCheck(t, testenv.Setup{}, "--", program, expected.scenario, "1")
			finding := expected.assertReported(t, report, result)
			if !strings.Contains(finding.Message, expected.message) ||
				expected.argument != "" && (finding.Argument == nil || finding.Argument.Name != expected.argument) {
				t.Errorf("expected argument %q and a message with %q: %v", expected.argument, expected.message, result)
			}
			for _, call := range finding.Calls {
				if !slices.Contains([]string{"findings.c", "common.h", "scenario.h"}, filepath.Base(call.CallSite.File)) {
					t.Errorf("the call site of %s is %v, expected one in the test program", call.Function, call.CallSite)
				}
			}
			again, _ := runCheck(t, testenv.Setup{}, result.Traces[0])
			if len(again.Findings) != 1 || again.Findings[0].Message != finding.Message {
				t.Errorf("the stored trace has the findings %v, expected those of the run", again.Findings)
			}
			report, result = runCheck(t, testenv.Setup{}, "--", program, expected.scenario, "0")
			assertClean(t, report, result)
		})
	}
}

func TestDefaultTrace(t *testing.T) {
	program := compileProgram(t, "findings")
	checkDefaultRun := func(t *testing.T, arguments ...string) (*check.Report, testenv.Result) {
		run := testenv.Setup{}.Run(t, append([]string{testenv.Cltap(t), "run"}, arguments...)...).Succeeded(t)
		return runCheck(t, testenv.Setup{}, run.Traces[0])
	}
	for _, expected := range expectedFindings {
		if !expected.isInDefaultTrace && expected.code != check.Race {
			continue
		}
		t.Run(expected.scenario, func(t *testing.T) {
			t.Parallel()
			if expected.isInDefaultTrace {
				report, result := checkDefaultRun(t, "--", program, expected.scenario, "1")
				expected.assertReported(t, report, result)
			}
			report, result := checkDefaultRun(t, "--", program, expected.scenario, "0")
			assertClean(t, report, result)
		})
	}
	t.Run("saved source", func(t *testing.T) {
		report, result := checkDefaultRun(t, "--save-programs", "--", program, "race_of_kernels", "1")
		expectedFinding{code: check.Race, kernel: "accumulate"}.assertReported(t, report, result)
	})
}

func TestEveryAttachModeAndDriver(t *testing.T) {
	program := compileProgram(t, "findings")
	for name, configuration := range map[string]struct {
		setup testenv.Setup
		flags []string
	}{
		"proxy":      {flags: []string{"--mode", "proxy"}},
		"table":      {setup: testenv.Setup{Loader: testenv.Layerless}},
		"ICD 2.0":    {setup: testenv.Setup{Loader: testenv.CondaLoader, Drivers: []testenv.Driver{testenv.CondaPoCL}}},
		"rusticl":    {setup: testenv.Setup{Drivers: []testenv.Driver{testenv.Rusticl}}},
		"Oclgrind":   {setup: testenv.Setup{Drivers: []testenv.Driver{testenv.Oclgrind}}},
		"only guard": {flags: []string{"--only", "overrun"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			arguments := append(configuration.flags, "--", program, "overrun_start")
			report, result := runCheck(t, configuration.setup, append(arguments, "1")...)
			if finding := expectedFindings[1].assertReported(t, report, result); finding.Offset == nil || *finding.Offset != -8 {
				t.Errorf("expected offset -8: %v", result)
			}
			report, result = runCheck(t, configuration.setup, append(arguments, "0")...)
			assertClean(t, report, result)
		})
	}
}

func TestProgramBehavesAsWithoutCheck(t *testing.T) {
	program := compileProgram(t, "behavior")
	portableScenarios := []string{
		"query_buffers", "make_invalid_calls", "transfer_data", "use_events", "launch_while_callback_waits",
	}
	poclScenarios := append([]string{"use_images", "use_svm", "use_threads", "cancel_launch", "overtake_out_of_order"},
		portableScenarios...)
	for driver, scenarios := range map[testenv.Driver][]string{
		testenv.PoCL: poclScenarios, testenv.CondaPoCL: poclScenarios, testenv.Rusticl: portableScenarios,
	} {
		for _, scenario := range scenarios {
			t.Run(driver.Name()+"/"+scenario, func(t *testing.T) {
				t.Parallel()
				setup := testenv.Setup{Drivers: []testenv.Driver{driver}}
				bare := setup.Run(t, program, scenario).Succeeded(t)
				checked := setup.Run(t, testenv.InstrumentedCltap(t), "check", "--", program, scenario).Succeeded(t)
				if checked.Stdout != bare.Stdout || bare.Stdout == "" {
					t.Errorf("checked: %v\n\nbare: %v", checked, bare)
				}
			})
		}
	}
}

func TestImageThatGuardsPreventIsAnError(t *testing.T) {
	setup := testenv.Setup{Drivers: []testenv.Driver{testenv.Rusticl}}
	program := compileProgram(t, "behavior")
	report, result := runCheck(t, setup, "--", program, "use_images")
	if result.Status != 2 || len(report.Errors) == 0 || !strings.Contains(report.Errors[0], "--skip overrun") {
		t.Errorf("expected status 2 and an error that names --skip overrun: %v", result)
	}
	report, result = runCheck(t, setup, "--skip", "overrun", "--", program, "use_images")
	assertClean(t, report, result)
}

func TestStatusWhenCheckIsImpossible(t *testing.T) {
	program := compileProgram(t, "findings")
	damagedTrace := testenv.Write(t, filepath.Join(t.TempDir(), "damaged.cltap"), "not a trace")
	for message, arguments := range map[string][]string{
		"no OpenCL calls were captured": {"--", "true"},
		"cannot run":                    {"--", "/no/such/program"},
		"exited with status 98":         {"--", program, "no_such_scenario", "0"},
		"unknown code":                  {"--only", "overflow", "--", "true"},
		"unknown flag":                  {"--jsn"},
		"takes a command or one trace":  {"a", "b"},
		"is a program, not a trace":     {program},
		"damaged.cltap":                 {damagedTrace},
	} {
		result := testenv.Setup{}.Run(t, append([]string{testenv.InstrumentedCltap(t), "check"}, arguments...)...)
		if result.Status != 2 || !strings.Contains(result.Stdout+result.Stderr, message) {
			t.Errorf("check %q: expected status 2 and %q: %v", arguments, message, result)
		}
	}
}

func TestInstrumentationThatFailsToLoadIsAnError(t *testing.T) {
	prefix := t.TempDir()
	const copyInstallation = `install -D "$0" "$2/bin/cltap" && install -D "$1" "$2/lib/libcltap.so"`
	testenv.Setup{}.Run(t, "sh", "-c", copyInstallation, testenv.Cltap(t), testenv.Library(t), prefix).Succeeded(t)
	testenv.Write(t, filepath.Join(prefix, "lib", config.InstrumentationName), "not a library")
	result := testenv.Setup{}.Run(t, prefix+"/bin/cltap", "check", "--", compileProgram(t, "findings"), "overrun_end", "0")
	if result.Status != 2 || !strings.Contains(result.Stderr, "did not load "+config.InstrumentationName) {
		t.Errorf("expected status 2 and the name of the library: %v", result)
	}
}

func TestTextReportAndReportFile(t *testing.T) {
	command := []string{"--", compileProgram(t, "findings"), "mapped", "1"}
	result := testenv.Setup{}.Run(t, slices.Concat([]string{testenv.InstrumentedCltap(t), "check"}, command)...)
	for _, expected := range []string{"[mapped] Kernel accumulate", "map: clEnqueueMapBuffer at findings.c:", "(run_scenario), from findings.c:", "fix: Unmap", "1 finding in"} {
		if !strings.Contains(result.Stderr, expected) || result.Stdout != "" {
			t.Errorf("expected %q on stderr, and nothing on stdout: %v", expected, result)
		}
	}
	path := filepath.Join(t.TempDir(), "report.json")
	result = testenv.Setup{}.Run(t, slices.Concat([]string{testenv.Cltap(t), "check", "--json", "--report", path}, command)...)
	content, err := os.ReadFile(path)
	if result.Status != 1 || result.Stdout != "" || err != nil || !strings.Contains(string(content), `"code": "mapped"`) {
		t.Errorf("expected the finding in %s only, which has %q (%v): %v", path, content, err, result)
	}
}

func TestDefaultRunDoesNotLoadInstrumentation(t *testing.T) {
	cltap := testenv.InstrumentedCltap(t)
	for subcommand, isExpected := range map[string]bool{"run": false, "check": true} {
		result := testenv.Setup{}.Run(t, cltap, subcommand, "--", "env", "LD_DEBUG=files", compileProgram(t, "findings"), "mapped", "0")
		if isLoaded := strings.Contains(result.Succeeded(t).Stderr, config.InstrumentationName); isLoaded != isExpected {
			t.Errorf("cltap %s loads %s: %t, expected %t", subcommand, config.InstrumentationName, isLoaded, isExpected)
		}
	}
}
