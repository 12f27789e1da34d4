package mock_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

const (
	driverLogName = "driver.log"
	// Each batch has 100 launches, which take the stub almost no time. Timing them all would
	// exceed any time budget.
	batchCount = "200"
)

// readDriverLog returns the lines of the stub driver's log that begin with one of the prefixes.
func readDriverLog(t *testing.T, result testenv.Result, prefixes ...string) (lines []string) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(result.Home, driverLogName))
	testenv.Must(t, err)
	for line := range strings.Lines(string(content)) {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(line, prefix) }) {
			lines = append(lines, strings.TrimSuffix(line, "\n"))
		}
	}
	return lines
}

func countCompletedCommands(t *testing.T, result testenv.Result) (count int) {
	t.Helper()
	result.Trace(t, func(event trace.Event) {
		if command, ok := event.(*trace.Command); ok && !command.Unfinished && command.End > command.Start {
			count++
		}
	})
	return count
}

func TestTimingNeverFlushesWaitsOrPolls(t *testing.T) {
	for _, suffix := range []string{"STUB", "NV"} {
		for _, timing := range []string{"sample", "all"} {
			t.Run(suffix+"/"+timing, func(t *testing.T) {
				testenv.RunInAttachModes(t, func(t *testing.T, setup testenv.Setup) {
					setup.Drivers = []testenv.Driver{testenv.StubDriver(t, suffix)}
					setup.Env = []string{"STUB_LOG=" + driverLogName, "CLTAP_DEVICE_TIME=" + timing}
					traced, untraced := runStubClient(t, setup, "launch", "20")
					for _, call := range []string{"flush", "finish", "wait_for_events", "get_execution_status"} {
						actual, expected := len(readDriverLog(t, traced, call)), len(readDriverLog(t, untraced, call))
						if actual != expected {
							t.Errorf("the driver got %d calls of %s, and %d untraced", actual, call, expected)
						}
					}
					timedCount := countCompletedCommands(t, traced)
					launchCount := len(readDriverLog(t, untraced, "launch"))
					if timedCount == 0 || timing == "all" && timedCount != launchCount {
						t.Errorf("%d of %d launches were timed", timedCount, launchCount)
					}
				})
			})
		}
	}
}

func TestUnmappedPlatformOfDeviceIsNotRead(t *testing.T) {
	testenv.RunInAttachModes(t, func(t *testing.T, setup testenv.Setup) {
		setup.Drivers = []testenv.Driver{testenv.StubDriver(t, "STUB")}
		setup.Env = []string{"STUB_UNMAPPED_PLATFORM=1"}
		traced, _ := runStubClient(t, setup, "launch", "1")
		if countCompletedCommands(t, traced) == 0 {
			t.Error("no launch was timed")
		}
	})
}

// On NVIDIA, profiling slows every command of a queue, and can be switched for each command.
func TestNVIDIAQueueProfilesOnlyTimedCommands(t *testing.T) {
	for _, scenario := range []string{"launch", "switch-profiling"} {
		t.Run(scenario, func(t *testing.T) {
			testenv.RunInAttachModes(t, func(t *testing.T, setup testenv.Setup) {
				setup.Drivers = []testenv.Driver{testenv.StubDriver(t, "NV")}
				setup.Env = []string{"STUB_LOG=" + driverLogName}
				traced, untraced := runStubClient(t, setup, scenario, batchCount)
				// The lines of both calls hold the queue's properties.
				for _, call := range []string{"create_queue", "finish"} {
					actual, expected := readDriverLog(t, traced, call), readDriverLog(t, untraced, call)
					if !slices.Equal(actual, expected) {
						t.Errorf("the driver got %q, and %q untraced", slices.Compact(actual), slices.Compact(expected))
					}
				}
				assertOnlyTimedLaunchesAreProfiled(t, traced, untraced)
			})
		})
	}
}

func assertOnlyTimedLaunchesAreProfiled(t *testing.T, traced, untraced testenv.Result) {
	t.Helper()
	const profiledLaunch = "launch properties=2"
	calls := findCalls(t, traced, "clEnqueueNDRangeKernel")
	actual, requested := readDriverLog(t, traced, "launch"), readDriverLog(t, untraced, "launch")
	if len(calls) != len(requested) || len(actual) != len(requested) {
		t.Fatalf("%d launches traced and %d run, expected %d", len(calls), len(actual), len(requested))
	}
	counts := map[trace.Timing]int{}
	for i, call := range calls {
		expected := requested[i]
		if call.Timing == trace.Timed {
			expected = profiledLaunch
		}
		if actual[i] != expected {
			t.Fatalf("launch %d (Timing %d) was logged as %q, expected %q", i, call.Timing, actual[i], expected)
		}
		counts[call.Timing]++
	}
	if counts[trace.Timed] == 0 || counts[trace.Skipped] == 0 {
		t.Errorf("%d launches timed and %d skipped, expected both", counts[trace.Timed], counts[trace.Skipped])
	}
	if completedCount := countCompletedCommands(t, traced); completedCount != counts[trace.Timed] {
		t.Errorf("%d commands have device times, expected %d", completedCount, counts[trace.Timed])
	}
}
