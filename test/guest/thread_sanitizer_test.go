package guest

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"cltap/internal/testenv"
)

// Only the program is instrumented, but the sanitizer also tracks the descriptors, locks and memory
// that the library uses through libc.
func TestThreadSanitizerHostReportsNothing(t *testing.T) {
	const threadCount, callsPerThread, runCount = 4, 100_000, 3
	program := host(t, "growth", "-fsanitize=thread")
	argv := []string{program, "threads", strconv.Itoa(threadCount), strconv.Itoa(callsPerThread)}
	runOnStub(t, func(t *testing.T, setup testenv.Setup) {
		setup.Env = []string{"TSAN_OPTIONS=log_path=report"}
		for range runCount {
			result := setup.Run(t, argv...)
			reports, err := filepath.Glob(filepath.Join(result.Home, "report.*"))
			testenv.Must(t, err)
			for _, path := range reports {
				report, err := os.ReadFile(path)
				testenv.Must(t, err)
				t.Errorf("ThreadSanitizer wrote:\n%s", report)
			}
			wantCalls(t, result.Succeeded(t), marker, 1+threadCount*callsPerThread)
		}
	})
}

// The child starts the driver's threads, which the sanitizer allows only if the parent had no others.
func TestThreadSanitizerHostMayFork(t *testing.T) {
	program := host(t, "process", "-fsanitize=thread")
	runOnDriver(t, testenv.PoCL, func(t *testing.T, setup testenv.Setup) {
		setup.Env = []string{"TSAN_OPTIONS=report_bugs=0"} // the driver's
		wantCalls(t, unharmed(t, setup, program, "fork").Succeeded(t), marker, 15, 30, 100000)
	})
}
