package otel_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"cltap/exporters/spans"
	"cltap/internal/testenv"
)

// getMaxSpanCount returns the budget of a process that began at startTime, with the spans that are outside of it.
func getMaxSpanCount(startTime time.Time, rate int) int {
	const overheadCount = 10
	return spans.InitialSpanCount + rate*(1+int(time.Since(startTime).Seconds())) + overheadCount
}

func TestLaterExportSendsWhatTheBudgetOmitted(t *testing.T) {
	t.Parallel()
	c := (&collector{brief: true}).start(t)
	argv, startTime := script(t, "calls=40000", "fail", "launch=300", "fail", "fail"), time.Now()
	p := start(t, testenv.Setup{Attach: testenv.Beside, Env: c.env()}, argv)
	path := p.Finish(t).Succeeded(t).Traces[0]
	awaitExporter(t, p)
	sent, all := c.received().whole(t), spansOf(t, path)
	if maxCount := getMaxSpanCount(startTime, 100); len(sent) < spans.InitialSpanCount || len(sent) > maxCount {
		t.Errorf("%d spans were sent, expected %d to %d", len(sent), spans.InitialSpanCount, maxCount)
	}
	if errorCount := len(sent.where(func(s span) bool { return s.failed })); errorCount == 0 || errorCount == 3 {
		t.Errorf("%d of 3 equal errors were sent", errorCount)
	}
	sent = sent.where(func(s span) bool { return !strings.HasPrefix(s.name, "blocked in ") })
	values := sumBySeries(decodePoints(t, c.metrics[len(c.metrics)-1]))
	has(t, values, fmt.Sprint("opencl.span.omitted=", len(all)-len(sent)),
		"opencl.call.errors CL_INVALID_WORK_GROUP_SIZE clEnqueueNDRangeKernel=3")

	export(t, c.env(), "--format", "otlp", path).Succeeded(t)
	c.received().whole(t).outline().same(t, all.outline())
}

func TestExportBesideTheBudget(t *testing.T) {
	t.Parallel()
	c := (&collector{brief: true}).start(t)
	p := start(t, testenv.Setup{Attach: testenv.Proxy, Env: c.env()}, script(t, "calls=30000", "block=go"))
	c.await(t, "blocked in clWaitForEvents")
	export(t, c.env(), "--format", "otlp", p.TraceDir).Succeeded(t)
	ids := map[string]bool{}
	for _, s := range c.received().named("clRetainContext") {
		ids[s.id] = true
	}
	if len(ids) != 30000 {
		t.Errorf("%d calls have arrived while the process runs, expected 30000", len(ids))
	}
	release(t, p, "go")
	p.Finish(t).Succeeded(t)
	awaitExporter(t, p)
}

func TestSpanRate(t *testing.T) {
	t.Parallel()
	const callCount = 28000
	for _, rate := range []int{0, 10} {
		argv, startTime := script(t, fmt.Sprint("calls=", callCount)), time.Now()
		env := []string{"OTEL_TRACES_EXPORTER=console", fmt.Sprint("CLTAP_SPAN_RATE=", rate)}
		stderr := testenv.Setup{Attach: testenv.Proxy, Env: env}.Run(t, argv...).Succeeded(t).Stderr
		count := strings.Count(stderr, `{"Name":"clRetainContext"`)
		if rate == 0 && count != callCount || rate != 0 && (count < 24000 || count > getMaxSpanCount(startTime, rate)) {
			t.Errorf("at a rate of %d, %d of %d calls were printed", rate, count, callCount)
		}
	}
}

func TestBlockedCallArrivesBeforeItReturns(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, launch func(env, argv []string) *testenv.Process) {
		c := new(collector).start(t)
		p := launch(c.env("OTEL_TRACES_SAMPLER=always_off"), script(t, "parent="+appParent, "block=go"))
		report := c.await(t, "blocked in clWaitForEvents").only(t, "blocked in clWaitForEvents")
		has(t, report.attributes, "opencl.blocked=true", "opencl.event_list=[event#1]", "opencl.cause.code=user-event")
		if report.trace != appTrace || report.parent != appSpan || report.end-report.start < int64(spans.BlockedThreshold) {
			t.Errorf("the report is %+v", report)
		}
		release(t, p, "go")
		p.Finish(t).Succeeded(t)
		awaitExporter(t, p)
		c.received().whole(t).count(t, "blocked in clWaitForEvents", 1)
	})
}

func TestSlowCollectorShowsProgress(t *testing.T) {
	t.Parallel()
	path := record(t, script(t))
	for name, getArgv := range map[string]func(*testing.T) []string{
		"run":    func(t *testing.T) []string { return run(t, script(t)...) },
		"export": func(t *testing.T) []string { return []string{testenv.Reader(t), "export", "--format", "otlp", path} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var stderr lockedBuffer
			c := &collector{answer: func(int) reply {
				for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
					if strings.Contains(stderr.String(), "still sending") {
						break
					}
				}
				return reply{}
			}}
			p := testenv.Setup{Env: c.start(t).env("OTEL_EXPORTER_OTLP_TIMEOUT=90000")}.Command(t, getArgv(t)...)
			p.Stderr = &stderr
			p.Finish(t).Succeeded(t)
			mentions(t, stderr.String(), "cltap: still sending after ", "cltap: sent ")
		})
	}
}

func TestSampledTraceParentKeepsAllSpans(t *testing.T) {
	t.Parallel()
	path := record(t, script(t, "launch=3"), "TRACEPARENT="+appParent)
	sampled := spansOf(t, path, "OTEL_TRACES_SAMPLER=parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG=0")
	sampled.same(t, spansOf(t, path))
}

func TestTraceStateAndFlagsAreInherited(t *testing.T) {
	t.Parallel()
	const otherTrace = "0af7651916cd43dd8448eb211c80319c"
	argv := script(t, "parent=00-"+appTrace+"-"+appSpan+"-03", "launch=1", "parent=00-"+otherTrace+"-"+appSpan+"-03", "launch=1")
	path := record(t, argv, "TRACEPARENT=00-"+appTrace+"-"+appSpan+"-03", "TRACESTATE=vendor=value,ot=th:8")
	var actual []string
	for line := range strings.Lines(export(t, nil, "--format", "otlp-json", path).Succeeded(t).Stdout) {
		traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces([]byte(line))
		testenv.Must(t, err)
		for _, s := range traces.ResourceSpans().At(0).ScopeSpans().At(0).Spans().All() {
			traceID := s.TraceID().String()
			if traceID != appTrace && traceID != otherTrace {
				traceID = "own"
			}
			actual = append(actual, fmt.Sprintf("%s %02x %s", traceID, uint8(s.Flags()), s.TraceState().AsRaw()))
		}
	}
	slices.Sort(actual)
	expected := []string{otherTrace + " 03 ", appTrace + " 03 vendor=value,ot=th:8", "own 01 "}
	if actual = slices.Compact(actual); !slices.Equal(actual, expected) {
		t.Errorf("the spans have the contexts %q, expected %q", actual, expected)
	}
}
