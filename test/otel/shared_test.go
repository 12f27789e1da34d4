package otel_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"cltap/internal/testenv"
)

// lockedBuffer takes the output of a process while a test reads it.
type lockedBuffer struct {
	mu     sync.Mutex
	buffer strings.Builder
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// findExporters returns the ids of the background processes whose environment names the collector.
func (c *collector) findExporters() (supervisors, workers []int) {
	directories, _ := filepath.Glob("/proc/[0-9]*")
	for _, directory := range directories {
		commandLine, _ := os.ReadFile(directory + "/cmdline")
		if !bytes.Contains(commandLine, []byte("\x00--detached\x00")) {
			continue
		}
		if environment, _ := os.ReadFile(directory + "/environ"); !bytes.Contains(environment, []byte("//"+c.address+"\x00")) {
			continue
		}
		pid, _ := strconv.Atoi(filepath.Base(directory))
		if bytes.HasSuffix(commandLine, []byte("\x00-\x00")) {
			workers = append(workers, pid)
		} else {
			supervisors = append(supervisors, pid)
		}
	}
	return supervisors, workers
}

func (c *collector) waitForExporters(t *testing.T, expectedCount int) (supervisors, workers []int) {
	t.Helper()
	waitUntil(t, fmt.Sprint(expectedCount, " exporters"), func() bool {
		supervisors, workers = c.findExporters()
		return len(supervisors) == expectedCount && len(workers) == expectedCount
	})
	return supervisors, workers
}

func (c *collector) waitForSpanCount(t *testing.T, name string, expectedCount int) {
	t.Helper()
	waitUntil(t, fmt.Sprint(expectedCount, " spans named ", name), func() bool { return len(c.received().named(name)) >= expectedCount })
}

func TestProcessesShareAnExporter(t *testing.T) {
	t.Parallel()
	const secret = "SECRET-API-KEY"
	c := new(collector).start(t)
	var processes []*testenv.Process
	for index, env := range [][]string{
		{"OTEL_SERVICE_NAME=first", "OTEL_RESOURCE_ATTRIBUTES=team=a", "TRACEPARENT=" + appParent},
		{"OTEL_SERVICE_NAME=second"},
		{},
	} {
		setup := testenv.Setup{Attach: testenv.Proxy, Env: append(c.env("OTEL_EXPORTER_OTLP_HEADERS=x-api-key="+secret), env...)}
		processes = append(processes, start(t, setup, script(t, "calls=1", "await=go")))
		c.waitForSpanCount(t, "clRetainContext", index+1)
	}
	c.waitForExporters(t, 1)
	other := start(t, testenv.Setup{Attach: testenv.Proxy, Env: c.env("OTEL_SERVICE_NAME=other")}, script(t, "calls=1", "await=go"))
	c.waitForSpanCount(t, "clRetainContext", 4)
	c.waitForExporters(t, 2)

	// Finish reads both pipes to their end, which the exporter must not delay for the other processes' sake.
	for _, p := range append(processes, other) {
		release(t, p, "go")
		if result := p.Finish(t).Succeeded(t); result.Stderr != "" && !strings.Contains(result.Stderr, "still sending") {
			t.Errorf("unexpected output: %v", result)
		}
		testenv.Must(t, filepath.WalkDir(p.Home, func(path string, _ fs.DirEntry, _ error) error {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(secret)) {
				t.Errorf("%s has the header's value", path)
			}
			return nil
		}))
	}
	c.waitForExporters(t, 0)
	descriptions := map[string]string{}
	for _, s := range c.received().whole(t).named("script") {
		descriptions[s.resource["service.name"]] = s.resource["team"] + "," + s.parent
	}
	has(t, descriptions, "first=a,"+appSpan, "second=,", "script=,", "other=,")
}

// Each process may find the exporter running, starting or exiting.
func TestNoTraceIsLostAtStartOrExit(t *testing.T) {
	t.Parallel()
	const parentCount, forkCount = 3, 15
	c := new(collector).start(t)
	var processes []*testenv.Process
	for range parentCount {
		processes = append(processes, start(t, testenv.Setup{Attach: testenv.Proxy, Env: c.env()}, script(t, fmt.Sprint("forks=", forkCount))))
	}
	for _, p := range processes {
		p.Finish(t).Succeeded(t)
	}
	c.waitForSpanCount(t, "script", parentCount*(forkCount+1))
	c.waitForExporters(t, 0)
	c.received().whole(t).count(t, "clRetainContext", parentCount*forkCount)
}

func TestManyProcessesDuringAnOutage(t *testing.T) {
	t.Parallel()
	const forkCount = 40
	c := &collector{answer: func(int) reply { return reply{status: http.StatusServiceUnavailable} }}
	p := start(t, testenv.Setup{Attach: testenv.Proxy, Env: c.start(t).env()}, script(t, fmt.Sprint("forks=", forkCount)))
	if stderr := p.Finish(t).Succeeded(t).Stderr; stderr == "" || strings.Count(stderr, "\n") > 10 {
		t.Errorf("expected 1 to 10 lines on stderr, got:\n%s", stderr)
	}
	c.waitForExporters(t, 1)
	c.mu.Lock()
	c.answer = nil
	c.mu.Unlock()
	c.waitForExporters(t, 0)
	c.received().whole(t).count(t, "clRetainContext", forkCount)
}

func TestFullExporterLeavesProcessesToAnother(t *testing.T) {
	t.Parallel()
	const forkCount = 70
	c := &collector{answer: func(int) reply { return reply{status: http.StatusServiceUnavailable} }}
	argv := append([]string{"prlimit", "--nofile=128"}, script(t, fmt.Sprint("forks=", forkCount))...)
	testenv.Setup{Attach: testenv.Proxy, Env: c.start(t).env()}.Run(t, argv...).Succeeded(t)
	c.mu.Lock()
	c.answer = nil
	c.mu.Unlock()
	c.waitForExporters(t, 0)
	c.received().whole(t).count(t, "clRetainContext", forkCount)
}

func TestExporterDies(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		killsSupervisor, killsWorker bool
		expectedMessage              string
	}{
		"worker":     {false, true, "the exporter ended (signal: killed), and a new one has resumed the export"},
		"supervisor": {true, false, ""},
		"both":       {true, true, "the exporter has ended, so the rest of the trace is left for cltap export"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := new(collector).start(t)
			p := start(t, testenv.Setup{Attach: testenv.Proxy, Env: c.env()}, script(t, "calls=10", "await=go", "calls=20"))
			c.waitForSpanCount(t, "clRetainContext", 10)
			supervisors, workers := c.waitForExporters(t, 1)
			if test.killsSupervisor {
				testenv.Must(t, syscall.Kill(supervisors[0], syscall.SIGKILL))
			}
			if test.killsWorker {
				testenv.Must(t, syscall.Kill(workers[0], syscall.SIGKILL))
			}
			isStopped := test.killsSupervisor && test.killsWorker
			if isStopped {
				waitUntil(t, "the lock to be released", func() bool { return !isAlive(supervisors[0]) && !isAlive(workers[0]) })
			}
			release(t, p, "go")
			result := p.Finish(t).Succeeded(t)
			if mentions(t, result.Stderr, test.expectedMessage); !isStopped && strings.Contains(result.Stderr, "has ended") {
				t.Errorf("a false warning: %s", result.Stderr)
			}
			if isStopped {
				export(t, c.env(), "--format", "otlp", p.TraceDir).Succeeded(t)
			}
			// A request that was accepted just before the kill is sent again.
			ids := map[string]bool{}
			for _, s := range c.await(t, "script").named("clRetainContext") {
				ids[s.id] = true
			}
			if len(ids) != 30 {
				t.Errorf("%d calls have arrived, expected 30", len(ids))
			}
			c.waitForExporters(t, 0)
		})
	}
}

// isAlive reports whether any thread of a process is still alive.
func isAlive(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return len(threads) > 1 || len(status) > 0 && !bytes.Contains(status, []byte("(zombie)"))
}

func TestContainerWaitsForTheSpansOfChildren(t *testing.T) {
	t.Parallel()
	c := new(collector).start(t)
	unshare := []string{"unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"}
	testenv.Setup{Attach: testenv.Proxy, Env: c.env()}.Run(t, append(unshare, script(t, "forks=5")...)...).Succeeded(t)
	c.received().whole(t).count(t, "script", 6)
}

func TestExportOff(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, launch func(env, argv []string) *testenv.Process) {
		c := new(collector).start(t)
		env := c.env("CLTAP_EXPORT=off")
		p := launch(env, script(t, "calls=3"))
		path := p.Finish(t).Succeeded(t).Traces[0]
		awaitExporter(t, p)
		if len(c.received())+len(c.metrics) > 0 {
			t.Error("something was sent")
		}
		export(t, env, "--format", "otlp", path).Succeeded(t)
		c.received().count(t, "clRetainContext", 3)
	})
}
