package guest

import (
	"fmt"
	"testing"

	"cltap/internal/testenv"
)

// threadedDrivers run commands and callbacks on threads of their own.
var threadedDrivers = []testenv.Driver{testenv.PoCL, testenv.Rusticl}

const timeAllCommands = "CLTAP_DEVICE_TIME=all"

// rusticl holds the event's lock during a callback, so a query of the execution status deadlocks there.
func TestEventCallbackMayCallOpenCL(t *testing.T) {
	const profilingEnable = 2
	for _, driver := range threadedDrivers {
		for _, scenario := range []string{"query-times-in-callback", "enqueue-in-callback"} {
			for _, properties := range []int{0, profilingEnable} {
				t.Run(fmt.Sprintf("%s/%s/properties=%d", driver, scenario, properties), func(t *testing.T) {
					runOnDriver(t, driver, func(t *testing.T, setup testenv.Setup) {
						setup.Env = []string{timeAllCommands}
						result := unharmed(t, setup, buildScenario(t, "timing", scenario, properties)...).Succeeded(t)
						if countCompletedCommands(t, result)["WriteBuffer"] == 0 {
							t.Error("no write was timed")
						}
					})
				})
			}
		}
	}
}

func TestDestructorRunsWithoutAnotherCall(t *testing.T) {
	for _, driver := range threadedDrivers {
		for _, scenario := range []string{"release-buffer-in-copy", "release-buffer-in-kernel"} {
			t.Run(string(driver)+"/"+scenario, func(t *testing.T) {
				runOnDriver(t, driver, func(t *testing.T, setup testenv.Setup) {
					setup.Env = []string{timeAllCommands}
					result := unharmed(t, setup, buildScenario(t, "timing", scenario)...).Succeeded(t)
					if getMeasurement(t, result, "destructor_ran") != 1 {
						t.Error("the destructor callback did not run, traced or untraced")
					}
					if timed := countCompletedCommands(t, result); len(timed) != 1 {
						t.Errorf("timed commands: %v, expected one", timed)
					}
				})
			})
		}
	}
}

// A queue that is kept alive holds a reference to its context and, on rusticl, a thread.
func TestReleasedQueuesAreDestroyed(t *testing.T) {
	const jobCount, libraryThreadLimit = 200, 2
	for _, driver := range threadedDrivers {
		t.Run(string(driver), func(t *testing.T) {
			runOnDriver(t, driver, func(t *testing.T, setup testenv.Setup) {
				setup.Env = []string{timeAllCommands}
				argv := buildScenario(t, "timing", "queue-per-job", jobCount)
				traced, baseline := setup.Run(t, argv...).Succeeded(t), untraced(t, setup, argv...)
				for name, tolerance := range map[string]int{"context_references": 0, "threads": libraryThreadLimit} {
					actual, expected := getMeasurement(t, traced, name), getMeasurement(t, baseline, name)
					if actual < expected || actual > expected+tolerance {
						t.Errorf("%s: %d, and %d untraced", name, actual, expected)
					}
				}
				if timed := countCompletedCommands(t, traced)["WriteBuffer"]; timed != jobCount {
					t.Errorf("%d writes on released queues were timed, expected %d", timed, jobCount)
				}
			})
		})
	}
}

func TestEveryLaunchOnSharedQueueIsTimed(t *testing.T) {
	const threadCount, launchesPerThread = 6, 4000
	runOnDriver(t, testenv.PoCL, func(t *testing.T, setup testenv.Setup) {
		setup.Env = []string{timeAllCommands}
		argv := buildScenario(t, "timing", "share-queue", threadCount, launchesPerThread)
		result := setup.Run(t, argv...).Succeeded(t)
		if timed := countCompletedCommands(t, result)[kernelName]; timed != threadCount*launchesPerThread {
			t.Errorf("%d launches were timed, expected %d", timed, threadCount*launchesPerThread)
		}
	})
}
