package guest

import (
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"cltap/internal/testenv"
)

func TestCallsAreKeptAfterLosingAccessToTheTrace(t *testing.T) {
	const callsBefore, callsAfter, callsInNewThread = 100, 200_000, 50_000
	for _, scenario := range []string{"setuid", "chroot", "descriptor-exhaustion"} {
		t.Run(scenario, func(t *testing.T) {
			if scenario != "descriptor-exhaustion" {
				requireRoot(t, "call "+scenario)
			}
			runOnStub(t, func(t *testing.T, setup testenv.Setup) {
				argv := buildScenario(t, "privileges", scenario, callsBefore, callsAfter, callsInNewThread)
				wantCalls(t, unharmed(t, setup, argv...).Succeeded(t), marker, callsBefore+callsAfter+callsInNewThread)
			})
		})
	}
}

var allocatedUserCount atomic.Int32

// allocateUserID returns a user that has no process, since RLIMIT_NPROC counts all of a user's.
func allocateUserID() int {
	const first, count, countPerProcess = 40000, 20000, 100
	return first + (os.Getpid()*countPerProcess+int(allocatedUserCount.Add(1)))%count
}

// runAsOrdinaryUser runs a scenario of privileges.c whose first argument is the user to switch to.
// That user may be unable to read the source tree, so it gets copies of the library and the driver.
func runAsOrdinaryUser(t *testing.T, setup testenv.Setup, scenario string, numbers ...int) testenv.Result {
	t.Helper()
	requireRoot(t, "switch to another user")
	directory := t.TempDir()
	copyFile := func(path string) string {
		content, err := os.ReadFile(path)
		testenv.Must(t, err)
		return testenv.Write(t, filepath.Join(directory, filepath.Base(path)), string(content))
	}
	setup.Library = copyFile(testenv.Library(t))
	setup.Drivers = []testenv.Driver{testenv.DriverAt(copyFile(setup.Drivers[0].Path(t)))}
	user := allocateUserID()
	process := setup.Command(t, buildScenario(t, "privileges", scenario, append([]int{user}, numbers...)...)...)
	testenv.Must(t, os.Chmod(filepath.Dir(directory), 0o755))
	testenv.Must(t, os.Chown(process.Home, user, user))
	return process.Finish(t)
}

// A write to a mapped page past the end of a file raises SIGBUS.
func TestOwnerCannotTruncateLiveTrace(t *testing.T) {
	const callsBefore, callsAfter = 100, 20_000
	runOnStub(t, func(t *testing.T, setup testenv.Setup) {
		result := runAsOrdinaryUser(t, setup, "truncate-own-trace", callsBefore, callsAfter).Succeeded(t)
		if expected := "mode 0400\ntruncate: EACCES\nopen: EACCES\n"; result.Stdout != expected {
			t.Errorf("the program printed %q, expected %q", result.Stdout, expected)
		}
		wantCalls(t, result, marker, callsBefore+callsAfter)
	})
}

func TestThreadLimitIsLeftToTheProgram(t *testing.T) {
	const callCount = 100_000
	for _, limit := range []int{1, 3, 6} {
		t.Run(fmt.Sprint("limit=", limit), func(t *testing.T) {
			runOnStub(t, func(t *testing.T, setup testenv.Setup) {
				result := runAsOrdinaryUser(t, setup, "thread-limit", limit, callCount).Succeeded(t)
				if started := getMeasurement(t, result, "started_threads"); started != limit-1 || result.Stderr != "" {
					t.Errorf("the program started %d threads, expected %d and no warning: %v", started, limit-1, result)
				}
				wantCalls(t, result, marker, callCount)
			})
		})
	}
}
