// Package differential runs random OpenCL programs with and without the library, and demands the
// same statuses, results, reference counts, queue properties, event states and callbacks.
//
// A seed determines a script, which testdata/interpreter.c runs. CLTAP_TEST_SEEDS selects other
// seeds than the default ones: one, as in 17, or a range, as in 1-500.
package differential

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

const (
	defaultSeeds    = "1-10"
	seedsPerProcess = 10
)

func listSeeds(t *testing.T) (seeds []uint64) {
	setting := cmp.Or(os.Getenv("CLTAP_TEST_SEEDS"), defaultSeeds)
	firstText, lastText, _ := strings.Cut(setting, "-")
	first, firstError := strconv.ParseUint(firstText, 10, 32)
	last, lastError := strconv.ParseUint(cmp.Or(lastText, firstText), 10, 32)
	if firstError != nil || lastError != nil || last < first {
		t.Fatalf("invalid CLTAP_TEST_SEEDS %q, expected SEED or FIRST-LAST", setting)
	}
	for seed := first; seed <= last; seed++ {
		seeds = append(seeds, seed)
	}
	return seeds
}

func TestRandomProgramsBehaveAsUntraced(t *testing.T) {
	for _, profile := range driverProfiles {
		for seeds := range slices.Chunk(listSeeds(t), seedsPerProcess) {
			t.Run(fmt.Sprintf("%s/seeds=%d-%d", profile.driver, seeds[0], seeds[len(seeds)-1]), func(t *testing.T) {
				t.Parallel()
				compareSeeds(t, profile, seeds)
			})
		}
	}
}

func compareSeeds(t *testing.T, profile driverProfile, seeds []uint64) {
	var script strings.Builder
	for _, seed := range seeds {
		script.WriteString(generateScript(seed, profile))
	}
	interpreter := testenv.Compile(t, "testdata/interpreter.c", "-lOpenCL")
	runScript := func(t *testing.T, setup testenv.Setup) testenv.Result {
		setup.Drivers = []testenv.Driver{profile.driver}
		setup.Stdin = script.String()
		return setup.Run(t, interpreter)
	}

	untraced := runScript(t, testenv.Setup{Loader: testenv.SystemLoader})
	assertValidStepsSucceeded(t, untraced)
	repeated := runScript(t, testenv.Setup{Loader: testenv.Layerless})
	if differences := findDifferences(repeated, untraced); differences != "" {
		t.Fatalf("two untraced runs differ, so the driver's profile is wrong:\n%s", differences)
	}

	for name, setting := range map[string]string{"default": "CLTAP_DEVICE_TIME", "all": "CLTAP_DEVICE_TIME=all"} {
		t.Run("device_time="+name, func(t *testing.T) {
			testenv.RunInAttachModes(t, func(t *testing.T, setup testenv.Setup) {
				setup.Env = []string{setting}
				traced := runScript(t, setup)
				if differences := findDifferences(traced, untraced); differences != "" {
					t.Fatalf("the traced run differs from the untraced run:\n%s", differences)
				}
				assertCommandsWereTimed(t, traced)
			})
		})
	}
}

// assertValidStepsSucceeded checks the generator: a script whose steps fail exercises nothing.
func assertValidStepsSucceeded(t *testing.T, untraced testenv.Result) {
	t.Helper()
	if untraced.Status != 0 {
		lines := strings.Split(untraced.Stdout, "\n")
		lastLines := strings.Join(lines[max(0, len(lines)-contextLineCount):], "\n")
		t.Fatalf("the untraced run ended with status %d, signal %d, in %s after:\n%s\n%s",
			untraced.Status, untraced.Signal, findLastSeed(lines), lastLines, untraced.Stderr)
	}
	for line := range strings.Lines(untraced.Stdout) {
		if strings.Contains(line, " -> -") && !strings.HasPrefix(line, "invalid_") {
			t.Fatalf("a valid step failed in the untraced run: %s", line)
		}
	}
}

func assertCommandsWereTimed(t *testing.T, traced testenv.Result) {
	t.Helper()
	timedCount := 0
	traced.Trace(t, func(event trace.Event) {
		if command, ok := event.(*trace.Command); ok && !command.Unfinished && command.Status == 0 {
			timedCount++
		}
	})
	if timedCount == 0 {
		t.Error("the trace has no timed command, so device timing was not tested")
	}
}
