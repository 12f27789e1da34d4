package guest

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

// These are helpers for the programs that are built on internal/testenv/testdata/scenario.h.

// kernelName is the name of their kernel.
const kernelName = "increment"

// buildScenario compiles testdata/PROGRAM.c, and returns the command that runs one of its scenarios.
func buildScenario(t *testing.T, program, scenario string, numbers ...int) []string {
	t.Helper()
	argv := []string{host(t, program, "-rdynamic"), scenario}
	for _, number := range numbers {
		argv = append(argv, strconv.Itoa(number))
	}
	return argv
}

// runOnDriver runs test with a driver, in each attach mode.
func runOnDriver(t *testing.T, driver testenv.Driver, test func(*testing.T, testenv.Setup)) {
	testenv.RunInAttachModes(t, func(t *testing.T, setup testenv.Setup) {
		setup.Drivers = []testenv.Driver{driver}
		test(t, setup)
	})
}

// runOnStub runs test with the stub driver, in each attach mode.
func runOnStub(t *testing.T, test func(*testing.T, testenv.Setup)) {
	runOnDriver(t, testenv.StubDriver(t, "STUB"), test)
}

func requireRoot(t *testing.T, purpose string) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatalf("this test needs root, to %s", purpose)
	}
}

// getMeasurement returns the number in the program's output line "NAME NUMBER".
func getMeasurement(t *testing.T, result testenv.Result, name string) int {
	t.Helper()
	for line := range strings.Lines(result.Stdout) {
		var value int
		if _, err := fmt.Sscanf(line, name+" %d\n", &value); err == nil {
			return value
		}
	}
	t.Fatalf("the program did not print %s: %v", name, result)
	return 0
}

// countCompletedCommands counts the trace's device records of commands that succeeded, by command name.
func countCompletedCommands(t *testing.T, result testenv.Result) map[string]int {
	t.Helper()
	counts := map[string]int{}
	result.Trace(t, func(event trace.Event) {
		if command, ok := event.(*trace.Command); ok && !command.Unfinished && command.Status == 0 {
			counts[command.Name]++
		}
	})
	return counts
}

// assertAttachNote checks that the trace names the mode in which setup attaches the library.
func assertAttachNote(t *testing.T, setup testenv.Setup, recorded testenv.Trace) {
	t.Helper()
	expected := "layer"
	if setup.Attach == testenv.Proxy {
		expected = "proxy"
	} else if setup.Loader == testenv.Layerless {
		expected = "table"
	}
	var modes []string
	for _, note := range recorded.Notes {
		if note.Attach != nil {
			modes = append(modes, note.Attach.Mode)
		}
	}
	if !slices.Equal(modes, []string{expected}) {
		t.Errorf("the attach notes have modes %q, expected only %q", modes, expected)
	}
}

// assertLaunchHasNames checks the kernel and device names of the program's only launch on the stub driver.
func assertLaunchHasNames(t *testing.T, result testenv.Result) {
	t.Helper()
	var names []string
	result.Trace(t, func(event trace.Event) {
		if call, ok := event.(*trace.Call); ok && call.Function.Name == "clEnqueueNDRangeKernel" {
			names = append(names, call.Arg("kernel").Object().Label, call.Queue().Label)
		}
	})
	if expected := []string{kernelName, testenv.StubDeviceName}; !slices.Equal(names, expected) {
		t.Errorf("the launch has kernel and device names %q, expected %q", names, expected)
	}
}
