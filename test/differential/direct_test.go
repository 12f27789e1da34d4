package differential

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

func TestDirectlyLinkedProgramsBehaveAsUntraced(t *testing.T) {
	// Each vendor library has the profile of the driver that does its work.
	for driver, library := range map[testenv.Driver]string{
		testenv.Oclgrind: testenv.OclgrindRuntime(t), testenv.PoCL: testenv.TablelessDriver(t),
	} {
		profile := driverProfiles[slices.IndexFunc(driverProfiles, func(p driverProfile) bool { return p.driver == driver })]
		for seeds := range slices.Chunk(listSeeds(t), seedsPerProcess) {
			t.Run(fmt.Sprintf("%s/seeds=%d-%d", driver, seeds[0], seeds[len(seeds)-1]), func(t *testing.T) {
				t.Parallel()
				var script strings.Builder
				for _, seed := range seeds {
					script.WriteString(generateScript(seed, profile))
				}
				setup := testenv.WithoutLoader(library)
				setup.Stdin = script.String()
				compareDirectRuns(t, setup, testenv.Compile(t, "testdata/interpreter.c", library))
			})
		}
	}
}

func compareDirectRuns(t *testing.T, setup testenv.Setup, interpreter string) {
	untraced := setup.Run(t, interpreter)
	assertValidStepsSucceeded(t, untraced)
	for _, deviceTime := range []string{"sample", "all"} {
		traced := setup.Run(t, testenv.Cltap(t), "run", "--device-time", deviceTime, "--", interpreter)
		traced.Stderr, _, _ = strings.Cut(traced.Stderr, "cltap: ") // the summary
		if differences := findDifferences(traced, untraced); differences != "" {
			t.Fatalf("with --device-time %s, the traced run differs from the untraced run:\n%s", deviceTime, differences)
		}
		assertCommandsWereTimed(t, traced)
	}
	checked := setup.Run(t, testenv.InstrumentedCltap(t), "check", "--report", "report.txt",
		"--only", "overrun,race,nan,host-memory-changed,mapped", "--", interpreter)
	if differences := findDifferences(removeReferenceCounts(checked), removeReferenceCounts(untraced)); differences != "" {
		t.Fatalf("the checked run differs from the unchecked run:\n%s", differences)
	}
}
