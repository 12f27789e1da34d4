package guest

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"cltap/internal/testenv"
)

func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	const timeout = time.Minute
	for start := time.Now(); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > timeout {
			t.Fatalf("timed out after %v waiting until %s", timeout, description)
		}
	}
}

// isExporterRunning reports whether the command line of any process names a path under directory.
func isExporterRunning(directory string) bool {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	return slices.ContainsFunc(paths, func(path string) bool {
		commandLine, _ := os.ReadFile(path)
		return bytes.Contains(commandLine, []byte(directory))
	})
}

// Orphans are reparented to these programs, so a detached exporter would become their child.
func TestSupervisorReapsOnlyItsOwnChildren(t *testing.T) {
	const callCount = 10
	testenv.Cltap(t) // the exporter
	for scenario, prefix := range map[string][]string{
		"subreaper": nil,
		"init":      {"unshare", "--pid", "--fork", "--mount-proc", "--kill-child"},
	} {
		t.Run(scenario, func(t *testing.T) {
			if prefix != nil {
				requireRoot(t, "create a PID namespace")
			}
			argv := slices.Concat(prefix, buildScenario(t, "reaper", scenario, callCount))
			runOnStub(t, func(t *testing.T, setup testenv.Setup) {
				var receivedSpans atomic.Bool
				collector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if body, _ := io.ReadAll(r.Body); r.URL.Path == "/v1/traces" && len(body) > 0 {
						receivedSpans.Store(true)
					}
					w.Header().Set("Content-Type", "application/x-protobuf")
				}))
				defer collector.Close()
				baseline := untraced(t, setup, argv...)
				setup.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL}
				result := setup.Run(t, argv...)
				waitUntil(t, "the exporter exits", func() bool { return !isExporterRunning(result.TraceDir) })
				wantCalls(t, result.Like(t, baseline).Succeeded(t), marker, callCount)
				if !receivedSpans.Load() {
					t.Error("the collector received no spans")
				}
			})
		})
	}
}
