package otel_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"

	"cltap/internal/testenv"
	"cltap/trace/tracetest"
)

const temporalityVariable = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE="

// metricPoint is one point. For a histogram, value is its count.
type metricPoint struct {
	series          string // "METRIC VALUE…" of its attributes, without the device, the program and opencl.estimated
	value, sum      float64
	startTime, time int64
	isDelta         bool
	exemplars       []pmetric.Exemplar
}

func formatSeries(metric pmetric.Metric, attributes pcommon.Map) string {
	parts := []string{metric.Name()}
	for key, value := range attributes.All() {
		if key != "opencl.device.name" && key != "opencl.estimated" && key != "opencl.kernel.program" {
			parts = append(parts, value.AsString())
		}
	}
	return strings.Join(parts, " ")
}

func decodePoints(t *testing.T, requests ...pmetric.Metrics) (points []metricPoint) {
	for _, request := range requests {
		for _, metric := range request.ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().All() {
			switch metric.Type() {
			case pmetric.MetricTypeSum:
				isDelta := metric.Sum().AggregationTemporality() == pmetric.AggregationTemporalityDelta
				points = append(points, decodeNumbers(metric, metric.Sum().DataPoints(), isDelta)...)
			case pmetric.MetricTypeGauge:
				points = append(points, decodeNumbers(metric, metric.Gauge().DataPoints(), false)...)
			default:
				points = append(points, decodeHistograms(t, metric)...)
			}
		}
	}
	return points
}

func decodeNumbers(metric pmetric.Metric, numbers pmetric.NumberDataPointSlice, isDelta bool) (points []metricPoint) {
	for _, p := range numbers.All() {
		points = append(points, metricPoint{
			series: formatSeries(metric, p.Attributes()), value: float64(p.IntValue()) + p.DoubleValue(),
			startTime: int64(p.StartTimestamp()), time: int64(p.Timestamp()), isDelta: isDelta,
		})
	}
	return points
}

func decodeHistograms(t *testing.T, metric pmetric.Metric) (points []metricPoint) {
	for _, p := range metric.Histogram().DataPoints().All() {
		point := metricPoint{
			series: formatSeries(metric, p.Attributes()), value: float64(p.Count()), sum: p.Sum(),
			startTime: int64(p.StartTimestamp()), time: int64(p.Timestamp()),
			isDelta: metric.Histogram().AggregationTemporality() == pmetric.AggregationTemporalityDelta,
		}
		var countInBuckets uint64
		for _, count := range p.BucketCounts().All() {
			countInBuckets += count
		}
		if countInBuckets != p.Count() || p.BucketCounts().Len() != p.ExplicitBounds().Len()+1 || point.time <= point.startTime {
			t.Errorf("%s is malformed", point.series)
		}
		for _, exemplar := range p.Exemplars().All() {
			point.exemplars = append(point.exemplars, exemplar)
		}
		points = append(points, point)
	}
	return points
}

func selectSeries(points []metricPoint, series string) []metricPoint {
	return slices.DeleteFunc(slices.Clone(points), func(p metricPoint) bool { return p.series != series })
}

// sumBySeries adds up the values of the points, in the form that has takes.
func sumBySeries(points []metricPoint) map[string]string {
	sums, formatted := map[string]float64{}, map[string]string{}
	for _, p := range points {
		sums[p.series] += p.value
		formatted[p.series] = strconv.FormatFloat(sums[p.series], 'f', -1, 64)
	}
	return formatted
}

// metricReceiver is an OTLP/HTTP receiver of metrics alone.
type metricReceiver struct {
	// respond may be nil. It returns whether to store a request, and the HTTP status. It may block.
	respond func(requestNumber int) (isStored bool, status int)

	url          string
	mu           sync.Mutex
	requestCount int
	requests     []pmetric.Metrics
}

func (r *metricReceiver) start(t *testing.T) *metricReceiver {
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.url = server.URL + "/v1/metrics"
	return r
}

func (r *metricReceiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	decoded := pmetricotlp.NewExportRequest()
	if err := decoded.UnmarshalProto(body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.mu.Lock()
	r.requestCount++
	requestNumber := r.requestCount
	r.mu.Unlock()
	isStored, status := true, http.StatusOK
	if r.respond != nil {
		isStored, status = r.respond(requestNumber)
	}
	if isStored {
		r.mu.Lock()
		r.requests = append(r.requests, decoded.Metrics())
		r.mu.Unlock()
	}
	w.Header().Set("Content-Type", "application/x-protobuf")
	w.WriteHeader(status)
}

func (r *metricReceiver) getEnvironment(more ...string) []string {
	return append(more, "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT="+r.url)
}

func (r *metricReceiver) getPoints(t *testing.T, series string) []metricPoint {
	r.mu.Lock()
	defer r.mu.Unlock()
	return selectSeries(decodePoints(t, r.requests...), series)
}

// waitForLatest returns once the latest point of a series satisfies the condition.
func (r *metricReceiver) waitForLatest(t *testing.T, series string, condition func(value float64) bool) {
	t.Helper()
	waitUntil(t, "a point of "+series, func() bool {
		points := r.getPoints(t, series)
		return len(points) > 0 && condition(points[len(points)-1].value)
	})
}

func equalTo(expected float64) func(float64) bool {
	return func(value float64) bool { return value == expected }
}

func compileService(t *testing.T) string {
	return testenv.Compile(t, "testdata/service.c", "-lOpenCL", "-lpthread")
}

// writeFailures returns a trace with one failed call in each minute.
func writeFailures(t *testing.T, minuteCount int) string {
	writer := tracetest.NewWriter()
	thread := writer.NewThread()
	for range minuteCount {
		thread.AddCall(tracetest.Call{Function: "clFlush", Status: -36})
		writer.Now += int64(time.Minute)
	}
	return writer.WriteFile(t)
}

const flushErrors = "opencl.call.errors CL_INVALID_COMMAND_QUEUE clFlush"

func TestMetricsAreExact(t *testing.T) {
	t.Parallel()
	path := record(t, script(t, "calls=777", "launch=3000", "fail", "fail", "memory=100000", "memory=5000"))
	var totalDuration int64
	for _, s := range spansOf(t, path).named("clRetainContext") {
		totalDuration += s.end - s.start
	}
	for _, variable := range []string{"OTEL_TRACES_SAMPLER=always_off", "OTEL_TRACES_EXPORTER=none"} {
		forEachProtocol(t, func(t *testing.T, c *collector) {
			export(t, c.start(t).env(variable), "--format", "otlp", "--resend", path).Succeeded(t)
			points := decodePoints(t, c.metrics[len(c.metrics)-1])
			has(t, sumBySeries(points),
				"opencl.call.duration clRetainContext=777",
				"opencl.call.duration clEnqueueNDRangeKernel=3002",
				"opencl.call.errors CL_INVALID_WORK_GROUP_SIZE clEnqueueNDRangeKernel=2",
				"opencl.kernel.duration idle=3000",
				"opencl.command.duration WriteBuffer=2",
				"opencl.queue.wait=3002",
				"opencl.transfer.bytes WriteBuffer=512",
				"opencl.object.count mem=1",
				"opencl.memory.usage=256",
				"opencl.memory.peak=200256")
			if sum := selectSeries(points, "opencl.call.duration clRetainContext")[0].sum; sum != float64(totalDuration)/1e9 {
				t.Errorf("the calls took %v s, and their spans %d ns", sum, totalDuration)
			}
			if expectsSpans := !strings.HasSuffix(variable, "none"); expectsSpans != (len(c.received()) > 0) {
				t.Errorf("with %s, %d spans arrived", variable, len(c.received()))
			}
		})
	}
}

func TestMetricsArriveWhileTheProgramRuns(t *testing.T) {
	t.Parallel()
	receiver := new(metricReceiver).start(t)
	setup := testenv.Setup{Attach: testenv.Proxy, Env: receiver.getEnvironment("OTEL_METRIC_EXPORT_INTERVAL=100")}
	p := start(t, setup, script(t, "calls=5", "await=go", "calls=6"))
	receiver.waitForLatest(t, "opencl.call.duration clRetainContext", equalTo(5))
	release(t, p, "go")
	p.Finish(t).Succeeded(t)
	receiver.waitForLatest(t, "opencl.call.duration clRetainContext", equalTo(11))
	awaitExporter(t, p)
}

func TestHangIsVisibleWhileItLasts(t *testing.T) {
	t.Parallel()
	const age = "opencl.call.unfinished.age clFinish"
	for _, isKilled := range []bool{false, true} {
		receiver := new(metricReceiver).start(t)
		setup := testenv.Setup{Attach: testenv.Beside, Env: receiver.getEnvironment("OTEL_METRIC_EXPORT_INTERVAL=100")}
		p := start(t, setup, []string{compileService(t), "hang", "3"})
		receiver.waitForLatest(t, age, func(seconds float64) bool { return seconds > 0 })
		receiver.waitForLatest(t, age, func(seconds float64) bool { return seconds > 1 })
		receiver.waitForLatest(t, "opencl.command.pending", equalTo(1))
		receiver.waitForLatest(t, "opencl.object.count event", equalTo(1))
		if isKilled {
			testenv.Must(t, p.Process.Kill())
		} else {
			release(t, p, "stop")
		}
		p.Finish(t)
		receiver.waitForLatest(t, age, equalTo(0))
		receiver.waitForLatest(t, "opencl.command.pending", equalTo(0))
		awaitExporter(t, p)
	}
}

func TestCancelledCommandsAreCountedWhileTheProgramRuns(t *testing.T) {
	t.Parallel()
	const series = "opencl.command.errors CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST idle"
	receiver := new(metricReceiver).start(t)
	setup := testenv.Setup{Attach: testenv.Beside, Env: receiver.getEnvironment("OTEL_METRIC_EXPORT_INTERVAL=100")}
	p := start(t, setup, script(t, "doomed", "doomed", "await=go", "calls=1"))
	receiver.waitForLatest(t, series, equalTo(2))
	if len(receiver.getPoints(t, "opencl.call.duration clRetainContext")) > 0 {
		t.Error("the errors were counted only after the program went on")
	}
	release(t, p, "go")
	p.Finish(t).Succeeded(t)
	awaitExporter(t, p)
	receiver.waitForLatest(t, series, equalTo(2))
}

func TestLaterExportShowsAHang(t *testing.T) {
	t.Parallel()
	writer := tracetest.NewWriter()
	blocked, busy := writer.NewThread(), writer.NewThread()
	blocked.BeginCall(tracetest.Call{Function: "clFinish"})
	for range 3 {
		writer.Now += int64(70 * time.Second)
		busy.AddCall(tracetest.Call{Function: "clFlush"})
	}
	receiver := new(metricReceiver).start(t)
	export(t, receiver.getEnvironment(), "--format", "otlp", writer.WriteFile(t)).Succeeded(t)
	var ages []int
	for _, p := range receiver.getPoints(t, "opencl.call.unfinished.age clFinish") {
		ages = append(ages, int(p.value))
	}
	if expected := []int{70, 140, 210, 0}; !slices.Equal(ages, expected) {
		t.Errorf("the ages are %v s, expected %v", ages, expected)
	}
}

func TestCounterStartsAtZero(t *testing.T) {
	t.Parallel()
	writer := tracetest.NewWriter()
	thread := writer.NewThread()
	writer.Now += int64(3*time.Hour + time.Second)
	thread.AddCall(tracetest.Call{Function: "clFinish"})
	thread.AddCall(tracetest.Call{Function: "clFlush", Status: -36})
	failureTime := writer.Now
	writer.Now += int64(3 * time.Hour)
	thread.AddCall(tracetest.Call{Function: "clFinish"})
	receiver := new(metricReceiver).start(t)
	export(t, receiver.getEnvironment(), "--format", "otlp", writer.WriteFile(t)).Succeeded(t)
	points := receiver.getPoints(t, flushErrors)
	zero, first := points[0], points[1]
	if zero.value != 0 || first.value != 1 || zero.time > failureTime || first.time < failureTime ||
		first.time-zero.time > int64(2*time.Minute) {
		t.Errorf("the call failed at %d, and the points are %+v", failureTime, points)
	}
}

// assertDeltasAddUp checks that the points cover time without a gap or an overlap, apart from exact repeats.
func assertDeltasAddUp(t *testing.T, points []metricPoint, expectedTotal float64) {
	t.Helper()
	points = slices.CompactFunc(points, func(a, b metricPoint) bool {
		return a.startTime == b.startTime && a.time == b.time && a.value == b.value
	})
	var total float64
	for i, p := range points {
		if total += p.value; !p.isDelta || i > 0 && p.startTime != points[i-1].time {
			t.Fatalf("point %d does not continue the deltas: %+v", i, points)
		}
	}
	if total != expectedTotal {
		t.Errorf("the deltas add up to %v, expected %v", total, expectedTotal)
	}
}

func TestTemporalityPreference(t *testing.T) {
	t.Parallel()
	for preference, isDelta := range map[string]bool{"cumulative": false, "Delta": true, "lowmemory": true, "bogus": false} {
		receiver := new(metricReceiver).start(t)
		environment := receiver.getEnvironment(temporalityVariable + preference)
		result := export(t, environment, "--format", "otlp", writeFailures(t, 5)).Succeeded(t)
		points := receiver.getPoints(t, flushErrors)
		if last := points[len(points)-1]; isDelta {
			assertDeltasAddUp(t, points, 5)
		} else if last.isDelta || last.value != 5 || last.startTime != tracetest.Start {
			t.Errorf("%s: the last point is %+v", preference, last)
		}
		if receiver.getPoints(t, "opencl.memory.usage")[0].isDelta {
			t.Errorf("%s: an up-down counter is not cumulative", preference)
		}
		if strings.Contains(result.Stderr, "ignoring") != (preference == "bogus") {
			t.Errorf("%s: %v", preference, result)
		}
	}
}

func TestDeltasSurviveFailedExports(t *testing.T) {
	t.Parallel()
	var isRecovered atomic.Bool
	receiver := &metricReceiver{respond: func(requestNumber int) (bool, int) {
		if requestNumber >= 5 && !isRecovered.Load() {
			return requestNumber == 5, http.StatusServiceUnavailable // request 5 arrives, and its response is lost
		} else if requestNumber == 2 {
			return false, http.StatusBadRequest
		}
		return true, http.StatusOK
	}}
	path := writeFailures(t, 10)
	environment := receiver.start(t).getEnvironment(temporalityVariable+"delta", "OTEL_EXPORTER_OTLP_TIMEOUT=2000")
	if result := export(t, environment, "--format", "otlp", "--retry-for", "1s", path); result.Status != 1 {
		t.Fatalf("the first export did not fail: %v", result)
	}
	isRecovered.Store(true)
	environment = receiver.getEnvironment(temporalityVariable+"delta", "OTEL_METRIC_EXPORT_INTERVAL=170000")
	for range 2 {
		export(t, environment, "--format", "otlp", path).Succeeded(t)
		assertDeltasAddUp(t, receiver.getPoints(t, flushErrors), 10)
	}
}

func TestCheckpointOfRelease010IsResumed(t *testing.T) {
	t.Parallel()
	path, receiver := writeFailures(t, 10), new(metricReceiver).start(t)
	export(t, receiver.getEnvironment(), "--format", "otlp", path).Succeeded(t)
	checkpoints, _ := filepath.Glob(path + ".*.sent")
	content, err := json.Marshal(map[string]any{"time": tracetest.Start + int64(4*time.Minute), "final": false})
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(checkpoints[0], content, 0o600))
	earlierCount := len(receiver.getPoints(t, flushErrors))
	export(t, receiver.getEnvironment(temporalityVariable+"delta"), "--format", "otlp", path).Succeeded(t)
	assertDeltasAddUp(t, receiver.getPoints(t, flushErrors)[earlierCount:], 6)
}

// TestStalledCollectorLosesNoCount lets the size limit retire calls while no request is answered.
func TestStalledCollectorLosesNoCount(t *testing.T) {
	t.Parallel()
	const roundCount, callsPerRound = 30, 11_000
	stalled, unblocked := make(chan struct{}), make(chan struct{})
	receiver := &metricReceiver{respond: func(requestNumber int) (bool, int) {
		if requestNumber == 1 {
			close(stalled)
		}
		<-unblocked
		return true, http.StatusOK
	}}
	environment := receiver.start(t).getEnvironment("OTEL_METRIC_EXPORT_INTERVAL=10", "CLTAP_TRACE_LIMIT=2M")
	var steps []string
	for round := range roundCount {
		steps = append(steps, fmt.Sprint("await=round", round), fmt.Sprint("calls=", callsPerRound))
	}
	p := start(t, testenv.Setup{Attach: testenv.Proxy, Env: environment}, script(t, steps...))
	<-stalled
	for round := range roundCount {
		release(t, p, fmt.Sprint("round", round))
		time.Sleep(300 * time.Millisecond)
	}
	close(unblocked)
	if losses := p.Finish(t).Succeeded(t).Trace(t).Losses; losses.Retired == 0 {
		t.Error("the size limit retired no call")
	}
	receiver.waitForLatest(t, "opencl.call.duration clRetainContext", equalTo(roundCount*callsPerRound))
	awaitExporter(t, p)
}

func TestExemplarsLeadToSentSpans(t *testing.T) {
	t.Parallel()
	c := new(collector).start(t)
	setup := testenv.Setup{Attach: testenv.Beside, Env: c.env("OTEL_METRIC_EXPORT_INTERVAL=200")}
	p := start(t, setup, script(t, "launch=100", "memory=1000", "calls=60000"))
	p.Finish(t).Succeeded(t)
	awaitExporter(t, p)
	spansByID := map[string]span{}
	for _, s := range c.received() {
		spansByID[s.id] = s
	}
	points, exemplarCounts := decodePoints(t, c.metrics...), map[string]int{}
	for _, point := range points {
		for _, exemplar := range point.exemplars {
			exemplarCounts[point.series]++
			s, isSent := spansByID[exemplar.SpanID().String()]
			isMatch := strings.HasSuffix(point.series, " "+s.name) && float64(s.end-s.start)/1e9 == exemplar.DoubleValue()
			if point.series == "opencl.queue.wait" {
				isMatch = s.attributes["opencl.command.queued_ns"] == fmt.Sprintf("%.0f", exemplar.DoubleValue()*1e9)
			}
			if !isSent || s.trace != exemplar.TraceID().String() || !isMatch {
				t.Errorf("an exemplar of %s has %v s, and leads to %+v", point.series, exemplar.DoubleValue(), s)
			}
		}
	}
	for _, series := range []string{
		"opencl.call.duration clRetainContext", "opencl.kernel.duration idle", "opencl.command.duration WriteBuffer", "opencl.queue.wait",
	} {
		if exemplarCounts[series] == 0 {
			t.Errorf("%s has no exemplar", series)
		}
	}
	omitted := selectSeries(points, "opencl.span.omitted")
	omittedCalls := 60000 - len(c.received().named("clRetainContext"))
	if count := int(omitted[len(omitted)-1].value); omittedCalls == 0 || count < omittedCalls || count > omittedCalls+100 {
		t.Errorf("opencl.span.omitted is %d, and the spans of %d calls are missing", count, omittedCalls)
	}
}
