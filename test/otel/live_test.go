package otel_test

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

func run(t *testing.T, argv ...string) []string {
	t.Helper()
	return append([]string{testenv.Cltap(t), "run", "--"}, argv...)
}

func start(t *testing.T, setup testenv.Setup, argv []string) *testenv.Process {
	t.Helper()
	p := setup.Command(t, argv...)
	testenv.Must(t, p.Start())
	return p
}

// release lets a script go on from its step "await=name".
func release(t *testing.T, p *testenv.Process, name string) {
	t.Helper()
	testenv.Write(t, filepath.Join(p.Home, name), "")
}

// isExporting reports whether a background exporter has the path of one of the program's traces, or has one open.
func isExporting(p *testenv.Process) bool {
	directories, _ := filepath.Glob("/proc/[0-9]*")
	for _, directory := range directories {
		commandLine, _ := os.ReadFile(directory + "/cmdline")
		if !bytes.Contains(commandLine, []byte("--detached")) {
			continue
		}
		links, _ := filepath.Glob(directory + "/fd/*")
		if bytes.Contains(commandLine, []byte(p.Home)) || slices.ContainsFunc(links, func(link string) bool {
			target, _ := os.Readlink(link)
			return strings.HasPrefix(target, p.Home+"/")
		}) {
			return true
		}
	}
	return false
}

// awaitExporter waits until the export of the program's traces has ended. One scan can miss a trace that is handed over.
func awaitExporter(t *testing.T, p *testenv.Process) {
	t.Helper()
	for range 2 {
		waitUntil(t, "the export to end", func() bool { return !isExporting(p) })
	}
}

// bothWays runs a test under cltap run, and under a bare layer.icd.
func bothWays(t *testing.T, test func(t *testing.T, launch func(env []string, argv []string) *testenv.Process)) {
	t.Run("run", func(t *testing.T) {
		t.Parallel()
		test(t, func(env, argv []string) *testenv.Process { return start(t, testenv.Setup{Env: env}, run(t, argv...)) })
	})
	t.Run("bare", func(t *testing.T) {
		t.Parallel()
		test(t, func(env, argv []string) *testenv.Process {
			return start(t, testenv.Setup{Attach: testenv.Beside, Env: env}, argv)
		})
	})
}

func TestLiveIsLikeAfterwards(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, launch func(env, argv []string) *testenv.Process) {
		c := new(collector).start(t)
		p := launch(c.env("OTEL_BSP_SCHEDULE_DELAY=20"), script(t, "calls=1", "await=go", "wander=4x5000"))
		c.await(t, "clRetainContext")
		release(t, p, "go")
		result := p.Finish(t).Succeeded(t)
		awaitExporter(t, p)
		c.received().whole(t).outline().same(t, spansOf(t, result.Traces[0]).outline())
		if result.Stdout != "done\n" {
			t.Errorf("the program's output: %v", result)
		}
	})
}

func TestCollectorRestartsDuringAMillionCalls(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, c *collector) {
		c.brief = true
		p := start(t, testenv.Setup{Env: c.start(t).env()}, run(t, script(t, "calls=400000", "await=down", "calls=300000", "await=up", "calls=300000")...))
		c.await(t, "clRetainContext")
		c.stop()
		release(t, p, "down")
		waitUntil(t, "the program to go on while the collector is down", func() bool { return callsIn(t, p.TraceDir) >= 700000 })
		c.start(t)
		release(t, p, "up")
		mentions(t, p.Finish(t).Succeeded(t).Stderr, "sent 1,000,")
		c.received().whole(t).count(t, "clRetainContext", 1000000)
	})
}

func callsIn(t *testing.T, dir string) (calls int) {
	paths, err := trace.Find(dir)
	testenv.Must(t, err)
	r, err := trace.Open(paths[0])
	testenv.Must(t, err)
	defer r.Close()
	for event, err := r.Next(); err == nil; event, err = r.Next() {
		if call, ok := event.(*trace.Call); ok && call.Function.Name == "clRetainContext" {
			calls++
		}
	}
	return calls
}

func TestCrash(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, launch func(env, argv []string) *testenv.Process) {
		c := (&collector{protocol: "grpc"}).start(t)
		p := launch(c.env(), script(t, "calls=5000", "hang"))
		p.Finish(t)
		all := c.await(t, "script").whole(t)
		awaitExporter(t, p)
		all.count(t, "clRetainContext", 5000)
		has(t, all.only(t, "clWaitForEvents").attributes, "opencl.unfinished=true", "error.type=unfinished")
		if process := all.only(t, "script"); process.resource["opencl.run.id"] != "" {
			has(t, process.attributes, "error.type=SIGALRM")
		}
	})
}

func TestConsoleKeepsOutOfStdout(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, launch func(env, argv []string) *testenv.Process) {
		result := launch([]string{"OTEL_TRACES_EXPORTER=console", "OTEL_METRICS_EXPORTER=console"}, script(t, "calls=3")).Finish(t).Succeeded(t)
		if result.Stdout != "done\n" || strings.Count(result.Stderr, `{"Name":"clRetainContext"`) != 3 {
			t.Errorf("%v", result)
		}
		mentions(t, result.Stderr, `{"Name":"script"`, `"Name":"opencl.call.duration"`)
	})
}

func TestDisabled(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, launch func(env, argv []string) *testenv.Process) {
		c := new(collector).start(t)
		p := launch(c.env("OTEL_SDK_DISABLED=true"), script(t))
		result := p.Finish(t).Succeeded(t)
		awaitExporter(t, p)
		if len(c.received())+len(c.metrics) > 0 || len(result.Traces) != 1 {
			t.Errorf("something was sent, or nothing recorded: %v", result)
		}
	})
}

func TestRunGivesUpAndSaysSo(t *testing.T) {
	t.Parallel()
	c := &collector{answer: func(int) reply { return reply{status: http.StatusServiceUnavailable} }}
	result := testenv.Setup{Env: c.start(t).env()}.Run(t, run(t, script(t)...)...).Succeeded(t)
	mentions(t, result.Stderr, "spans did not reach", "busy", "cltap export --format otlp "+result.Traces[0])
}

func TestRunSendsTheDiagnosis(t *testing.T) {
	t.Parallel()
	c := new(collector).start(t)
	testenv.Setup{Drivers: []testenv.Driver{}, Env: c.env()}.Run(t, run(t, script(t)...)...)
	if process := c.received().whole(t).only(t, "script"); !process.failed || process.attributes["opencl.diagnosis.cause"] == "" {
		t.Errorf("no diagnosis: %+v", process)
	}
}

func TestProcessesOfARunShareATrace(t *testing.T) {
	t.Parallel()
	c := new(collector).start(t)
	p := start(t, testenv.Setup{Env: c.env()}, run(t, "sh", "-c",
		`"$0" calls=1 await=go calls=2 >/dev/null 2>&1 & "$0" await=both`, script(t)[0]))
	c.await(t, "clRetainContext")
	release(t, p, "both")
	mentions(t, p.Finish(t).Succeeded(t).Stderr, "1 process outlived the run")
	c.received().count(t, "script", 1)
	release(t, p, "go")
	awaitExporter(t, p)
	all := c.received().whole(t)
	all.count(t, "clRetainContext", 3)
	if two := all.named("script"); len(two) != 2 || two[0].trace != two[1].trace || two[0].resource["process.pid"] == two[1].resource["process.pid"] {
		t.Errorf("the processes: %+v", two)
	}
}

func TestSlowCollectorHoldsNoPipe(t *testing.T) {
	t.Parallel()
	c := &collector{answer: func(int) reply { return reply{status: http.StatusServiceUnavailable} }}
	p := start(t, testenv.Setup{Attach: testenv.Proxy, Env: c.start(t).env()}, script(t))
	mentions(t, p.Finish(t).Succeeded(t).Stderr, "still sending") // Finish reads both pipes to their end
	if !isExporting(p) {
		t.Fatal("the exporter has given up already")
	}
	c.mu.Lock()
	c.answer = nil
	c.mu.Unlock()
	c.await(t, "script").whole(t)
	awaitExporter(t, p)
}

func TestOnlyProcessOfAContainer(t *testing.T) {
	t.Parallel()
	c := new(collector).start(t)
	unshare := []string{"unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"}
	testenv.Setup{Attach: testenv.Proxy, Env: c.env()}.Run(t, append(unshare, script(t, "calls=20000")...)...).Succeeded(t)
	all := c.received().whole(t) // the kernel has killed whatever was left
	all.count(t, "clRetainContext", 20000)
	has(t, all.only(t, "script").resource, "process.pid=1")
}

func TestExportOfARunningProcess(t *testing.T) {
	t.Parallel()
	c := new(collector).start(t)
	p := start(t, testenv.Setup{Attach: testenv.Proxy}, script(t, "calls=10", "await=go", "calls=20"))
	waitUntil(t, "the first calls", func() bool {
		paths, _ := trace.Find(p.TraceDir)
		return len(paths) > 0 && strings.Count(export(t, nil, p.TraceDir).Stdout, `"Name":"clRetainContext"`) == 10
	})
	mentions(t, export(t, c.env(), "--format", "otlp", p.TraceDir).Succeeded(t).Stderr, "had not ended")
	c.received().count(t, "clRetainContext", 10)
	c.received().count(t, "script", 0)

	follower := start(t, testenv.Setup{Env: c.env()}, []string{testenv.Reader(t), "export", "--format", "otlp", "--follow", p.TraceDir})
	release(t, p, "go")
	p.Finish(t).Succeeded(t)
	follower.Finish(t).Succeeded(t)
	c.received().same(t, spansOf(t, p.TraceDir))
}
