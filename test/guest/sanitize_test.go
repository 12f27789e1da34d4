//go:build sanitize

package guest

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"cltap/internal/testenv"
	"cltap/internal/tools/buildlib"
)

// The library's C is built with a sanitizer, and so is each program. A finding is written on stderr,
// which the untraced run then does not match.
func TestSanitizers(t *testing.T) {
	for sanitizer, symbol := range map[string]string{"address,undefined": "__asan_report_load8", "thread": "__tsan_read8"} {
		t.Run(sanitizer, func(t *testing.T) {
			flag, library := "-fsanitize="+sanitizer, filepath.Join(t.TempDir(), "libcltap.so")
			testenv.Must(t, buildlib.Build(buildlib.Options{Out: library, CFlags: []string{flag, "-g", "-O1"}}))
			if image, _ := os.ReadFile(library); !bytes.Contains(image, []byte(symbol)) {
				t.Fatal("the library is not instrumented")
			}
			process, faults := host(t, "process", flag), host(t, "faults", flag)
			forkScenario := "fork-among-threads"
			if sanitizer != "thread" {
				// GCC 12's AddressSanitizer leaves its allocator locked in a child if another thread was allocating.
				forkScenario = "fork"
			}
			for name, argv := range map[string][]string{
				"pipeline":   {testenv.Compile(t, "../matrix/testdata/exercise.c", flag, "-lOpenCL")},
				"threads":    {host(t, "sharing", flag)},
				"lifetime":   {host(t, "lifetime", flag)},
				"fork":       {process, forkScenario},
				"full disk":  {faults, "fills-up"},
				"growth":     {host(t, "growth", flag), "many-objects", "4", "5000"},
				"many calls": {faults, "many-calls"},
			} {
				t.Run(name, func(t *testing.T) {
					eachWay(t, func(t *testing.T, s testenv.Setup) {
						s.Library = library
						s.Env = []string{
							"CLTAP_TRACE_LIMIT=2M", "CLTAP_DEVICE_TIME=all",
							"ASAN_OPTIONS=detect_leaks=0", // the driver's
							"TSAN_OPTIONS=ignore_noninstrumented_modules=1 report_thread_leaks=0 detect_deadlocks=0 " +
								"die_after_fork=0",
						}
						if name == "full disk" {
							warned(t, s, "no space", argv...)
						} else if result := unharmed(t, s, argv...).Succeeded(t); len(testenv.Count(t, result.Traces...)) == 0 {
							t.Error("nothing was recorded")
						}
					})
				})
			}
		})
	}
}
