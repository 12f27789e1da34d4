package guest

import (
	"math"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

// runWithFailingAllocations lets successCount of the library's allocations succeed, and fails the next
// failureLimit. It checks the program's results, and returns how many allocations failed.
func runWithFailingAllocations(t *testing.T, setup testenv.Setup, successCount, failureLimit int) int {
	t.Helper()
	getResults := func(result testenv.Result) string {
		results, _, _ := strings.Cut(result.Stdout, "failed_allocations")
		return results
	}
	setup.Env = []string{timeAllCommands}
	expected := getResults(untraced(t, setup, buildScenario(t, "allocation", "fail", 0, 0)...))
	result := setup.Run(t, buildScenario(t, "allocation", "fail", successCount, failureLimit)...)

	// A call cannot return an object without a proxy for it.
	actual, ranOutOfMemory := strings.CutSuffix(getResults(result), "CL_OUT_OF_HOST_MEMORY\n")
	isAcceptable := actual == expected
	if ranOutOfMemory {
		isAcceptable = setup.Attach == testenv.Proxy && strings.HasPrefix(expected, actual)
	}
	if result.Status != 0 || !isAcceptable {
		t.Fatalf("with up to %d failures after %d allocations: %v\nexpected stdout:\n%s",
			failureLimit, successCount, result, expected)
	}
	result.Trace(t) // which must still be readable
	return getMeasurement(t, result, "failed_allocations")
}

func TestAllocationFailureNeverEndsTheProgram(t *testing.T) {
	for name, failureLimit := range map[string]int{"one failure": 1, "all later allocations fail": math.MaxInt32} {
		t.Run(name, func(t *testing.T) {
			runOnStub(t, func(t *testing.T, setup testenv.Setup) {
				// Each of the first allocations is of another kind. Later ones repeat, so fewer are tried.
				const exhaustiveCount = 24
				successCount := 0
				for runWithFailingAllocations(t, setup, successCount, failureLimit) > 0 {
					if successCount < exhaustiveCount {
						successCount++
					} else {
						successCount += successCount / 2
					}
				}
				if successCount == 0 {
					t.Error("no allocation of the library was intercepted")
				}
			})
		})
	}
	t.Run("on PoCL", func(t *testing.T) {
		runOnDriver(t, testenv.PoCL, func(t *testing.T, setup testenv.Setup) {
			if runWithFailingAllocations(t, setup, 0, math.MaxInt32) == 0 {
				t.Error("no allocation of the library was intercepted")
			}
		})
	})
}
