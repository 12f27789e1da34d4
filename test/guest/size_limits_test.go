package guest

import (
	"fmt"
	"slices"
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

// runUnderTraceLimit runs a scenario of growth.c whose last argument is a number of repetitions. It
// checks that the trace stays within limit, and that it accounts for every call.
func runUnderTraceLimit(t *testing.T, setup testenv.Setup, limit int, scenario string, numbers ...int) testenv.Result {
	t.Helper()
	last := len(numbers) - 1
	countCalls := func(repetitionCount int) int {
		argv := buildScenario(t, "growth", scenario, slices.Concat(numbers[:last], []int{repetitionCount})...)
		return setup.Run(t, argv...).Succeeded(t).Trace(t).Total
	}
	fixedCount := countCalls(0)
	expectedCount := fixedCount + numbers[last]*(countCalls(1)-fixedCount)

	setup.Env = []string{fmt.Sprint("CLTAP_TRACE_LIMIT=", limit)}
	result := unharmed(t, setup, buildScenario(t, "growth", scenario, numbers...)...).Succeeded(t)
	recorded := result.Trace(t)
	retired := int(recorded.Losses.Retired)
	if retired == 0 || recorded.Total == 0 || recorded.Total+retired != expectedCount {
		t.Errorf("%d of %d calls were kept, with losses %+v", recorded.Total, expectedCount, recorded.Losses)
	}
	// The file system adds blocks of its own to a fragmented file.
	if size := diskSpace(t, result.Traces[0]); size > int64(limit+limit/32) {
		t.Errorf("the trace takes %d bytes on disk, with a limit of %d", size, limit)
	}
	return result
}

func TestTraceLimitHoldsWithManyThreads(t *testing.T) {
	runOnStub(t, func(t *testing.T, setup testenv.Setup) {
		runUnderTraceLimit(t, setup, 8<<20, "threads", 200, 30_000)
	})
}

func TestTraceLimitHoldsWithManySubDevices(t *testing.T) {
	runOnStub(t, func(t *testing.T, setup testenv.Setup) {
		assertLaunchHasNames(t, runUnderTraceLimit(t, setup, 2<<20, "sub-devices", 300_000))
	})
}

func TestTraceLimitHoldsWithManyKernelNames(t *testing.T) {
	runOnStub(t, func(t *testing.T, setup testenv.Setup) {
		result := runUnderTraceLimit(t, setup, 2<<20, "kernel-names", 100_000)
		assertLaunchHasNames(t, result)

		// A kernel may lose its name to the limit, but must never get another kernel's.
		var createdName string
		var releaseCount, misnamedCount int
		result.Trace(t, func(event trace.Event) {
			call, ok := event.(*trace.Call)
			if ok && call.Function.Name == "clCreateKernel" {
				createdName = string(call.Arg("kernel_name").Bytes())
			} else if ok && call.Function.Name == "clReleaseKernel" && createdName != "" {
				releaseCount++
				if label := call.Arg("kernel").Object().Label; label != "" && label != createdName {
					misnamedCount++
				}
			}
		})
		if releaseCount == 0 || misnamedCount > 0 {
			t.Errorf("%d of %d released kernels have the wrong name", misnamedCount, releaseCount)
		}
	})
}

func TestDirectoryLimitHoldsWithManyForks(t *testing.T) {
	const limit, forkCount = 2 << 20, 300
	runOnStub(t, func(t *testing.T, setup testenv.Setup) {
		setup.Env = []string{"CLTAP_DIR", fmt.Sprint("CLTAP_FOLDER_LIMIT=", limit)}
		result := setup.Run(t, buildScenario(t, "growth", "forks", forkCount)...).Succeeded(t)
		var size int64
		for _, path := range result.Traces {
			size += diskSpace(t, path)
		}
		// The directory may exceed its limit by what has been written since it was last pruned.
		if size > 2*limit {
			t.Fatalf("%d traces take %d bytes on disk, with a limit of %d", len(result.Traces), size, limit)
		}
		lastChild := getMeasurement(t, result, "last_child")
		isOfLastChild := func(path string) bool { return testenv.Read(t, path).Process.PID == lastChild }
		if !slices.ContainsFunc(result.Traces, isOfLastChild) {
			t.Errorf("the trace of the last child, process %d, is not among %q", lastChild, result.Traces)
		}
	})
}
