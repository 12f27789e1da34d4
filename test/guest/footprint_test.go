package guest

import (
	"fmt"
	"testing"

	"cltap/internal/testenv"
)

const limitTo4GiB = "-v 4194304"

// measureOverhead returns a measurement of the traced program minus that of the untraced one.
func measureOverhead(t *testing.T, setup testenv.Setup, name string, argv []string) (int, testenv.Result) {
	t.Helper()
	traced := setup.Run(t, argv...).Succeeded(t)
	return getMeasurement(t, traced, name) - getMeasurement(t, untraced(t, setup, argv...), name), traced
}

func TestQuietProgramGainsOneThread(t *testing.T) {
	runOnStub(t, func(t *testing.T, setup testenv.Setup) {
		added, result := measureOverhead(t, setup, "threads", buildScenario(t, "footprint", "count-threads"))
		if added > 1 {
			t.Errorf("the library added %d threads, expected at most 1", added)
		}
		wantCalls(t, result, "clEnqueueNDRangeKernel", 1)
	})
}

func TestRealDriverIsTracedIn4GiBOfAddressSpace(t *testing.T) {
	runOnDriver(t, testenv.PoCL, func(t *testing.T, setup testenv.Setup) {
		setup.Env = []string{"POCL_MAX_PTHREAD_COUNT=2"} // each of its threads takes a stack and a malloc arena
		argv := limited(limitTo4GiB, buildScenario(t, "footprint", "run-kernel")...)
		wantCalls(t, unharmed(t, setup, argv...).Succeeded(t), "clEnqueueNDRangeKernel", 1)
	})
}

func TestAddressSpaceOverhead(t *testing.T) {
	const overheadLimitMiB, callsBefore, callsAfter = 200, 100_000, 100_000
	for _, limitGiB := range []int{4, 8} {
		t.Run(fmt.Sprint(limitGiB, "GiB"), func(t *testing.T) {
			runOnStub(t, func(t *testing.T, setup testenv.Setup) {
				argv := buildScenario(t, "footprint", "exhaust-address-space", callsBefore, callsAfter)
				argv = limited(fmt.Sprint("-v ", limitGiB<<20), argv...)
				change, result := measureOverhead(t, setup, "mapped_mib", argv)
				if -change >= overheadLimitMiB {
					t.Errorf("the library took %d MiB of address space, expected under %d", -change, overheadLimitMiB)
				}
				// With no address space left, calls may be dropped, but each is counted.
				recorded := result.Trace(t)
				kept, dropped := recorded.Calls[marker], int(recorded.Losses.Dropped)
				if kept < callsBefore || kept+dropped != callsBefore+callsAfter {
					t.Errorf("%d calls were kept and %d dropped, of %d", kept, dropped, callsBefore+callsAfter)
				}
			})
		})
	}
}

func TestResidentOverheadUnderMlockall(t *testing.T) {
	const overheadLimitMiB, callCount = 64, 100_000
	requireRoot(t, "lock memory beyond RLIMIT_MEMLOCK")
	for _, scenario := range []string{"lock-before-first-call", "lock-after-first-call"} {
		t.Run(scenario, func(t *testing.T) {
			runOnStub(t, func(t *testing.T, setup testenv.Setup) {
				argv := buildScenario(t, "footprint", scenario, callCount)
				added, result := measureOverhead(t, setup, "resident_mib", argv)
				if added >= overheadLimitMiB {
					t.Errorf("the library added %d MiB of resident memory, expected under %d", added, overheadLimitMiB)
				}
				wantCalls(t, result, marker, callCount)
			})
		})
	}
}
