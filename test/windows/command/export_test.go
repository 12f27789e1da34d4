//go:build wine

package command

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"

	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"

	"cltap/internal/testenv"
	"cltap/internal/testenv/wine"
)

// collector is an OTLP/HTTP server that counts spans by name.
type collector struct {
	mutex      sync.Mutex
	spanCounts map[string]int
	hasMetrics bool
}

// startCollector points the machine's later commands at a new collector, until the test ends.
func (m machine) startCollector(t *testing.T) *collector {
	c := &collector{spanCounts: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		if err := c.receive(request); err != nil {
			http.Error(response, err.Error(), http.StatusBadRequest)
		}
	}))
	m.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL, "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf", "OTEL_BSP_SCHEDULE_DELAY=50"}
	t.Cleanup(func() {
		m.Env = nil
		server.Close()
	})
	return c
}

func (c *collector) receive(request *http.Request) (err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if request.URL.Path == "/v1/metrics" {
		c.hasMetrics = true
		return nil
	}
	var body io.Reader = request.Body
	if request.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return err
		}
	}
	content, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	export := ptraceotlp.NewExportRequest()
	if err := export.UnmarshalProto(content); err != nil {
		return err
	}
	for _, resource := range export.Traces().ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				c.spanCounts[span.Name()]++
			}
		}
	}
	return nil
}

func (c *collector) countSpans(name string) int {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.spanCounts[name]
}

// waitForFailureSpans waits for the spans of the script's step "fail".
func (c *collector) waitForFailureSpans(t *testing.T, expectedCount int) {
	t.Helper()
	const name = "clGetPlatformInfo"
	waitUntil(t, "the collector has the spans of "+name, func() bool { return c.countSpans(name) >= expectedCount })
	if count := c.countSpans(name); count != expectedCount {
		t.Errorf("the collector has %d spans of %s, expected %d", count, name, expectedCount)
	}
}

// waitForDelivery waits for a detached exporter, which must not outlive its collector.
func waitForDelivery(t *testing.T, directory string) {
	t.Helper()
	waitUntil(t, "no trace has undelivered spans", func() bool { return len(listFiles(t, directory+"/*.pending")) == 0 })
}

func TestExport(t *testing.T) {
	t.Parallel()
	m := newTracingMachine(t)

	t.Run("run sends spans while the program runs, and each once", func(t *testing.T) {
		c := m.startCollector(t)
		process := m.startScript(t, "call", "fail", "mark", "ready", "await", "resume", "fail")
		c.waitForFailureSpans(t, 1)
		testenv.Write(t, process.Home+"/resume", "")
		result := process.Finish(t).Succeeded(t)
		c.waitForFailureSpans(t, 2)

		directory := wine.ToWindowsPath(result.TraceDir)
		m.runCltap(t, "export", "--format", "otlp", directory).Succeeded(t)
		c.waitForFailureSpans(t, 2)
		m.runCltap(t, "export", "--format", "otlp", "--resend", directory).Succeeded(t)
		c.waitForFailureSpans(t, 4)
		c.mutex.Lock()
		defer c.mutex.Unlock()
		if pending := listFiles(t, result.TraceDir+"/*.pending"); len(pending) > 0 || !c.hasMetrics {
			t.Errorf("expected metrics and no marker of undelivered spans; metrics: %t, markers: %v", c.hasMetrics, pending)
		}
	})

	t.Run("a process that outlives the run is exported in the background", func(t *testing.T) {
		c := m.startCollector(t)
		process := m.prepareScript(t, "daemon", "call fail mark ready await resume fail", "await", "ready")
		// Wine gives every descendant the host's stderr, so a pipe would stay open.
		log, err := os.Create(process.Home + "/stderr")
		testenv.Must(t, err)
		defer log.Close()
		process.Stderr = log
		result := process.Finish(t).Succeeded(t)
		assertContains(t, readFile(t, log.Name()), "the export goes on in the background")
		testenv.Write(t, process.Home+"/resume", "")
		c.waitForFailureSpans(t, 2)
		waitForDelivery(t, result.TraceDir)
	})
}
