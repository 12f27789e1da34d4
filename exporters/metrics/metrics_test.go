package metrics

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"cltap/exporters/spans"
	"cltap/internal/analysis/model"
	"cltap/internal/testenv"
	"cltap/trace"
	"cltap/trace/tracetest"
)

// collect reads a trace to its end. It calls prepare before the first event, if that is not nil.
func collect(t testing.TB, writer *tracetest.Writer, prepare func(*Collector)) (snapshot *Snapshot, c *Collector) {
	testenv.Must(t, model.ReadFile(writer.WriteFile(t), nil, func(m *model.Model) {
		c = New(m, attribute.NewSet())
		if prepare != nil {
			prepare(c)
		}
		for event := range m.Events() {
			// A follower gets no outcome for a timed command that has no record, unless it was cancelled.
			if command, isCommand := event.(*model.Command); !isCommand ||
				command.Outcome != model.Unfinished && command.Outcome != model.Untimed {
				c.Add(event)
			}
		}
		snapshot = c.TakeSnapshot(writer.Now)
	}))
	return snapshot, c
}

func copyThroughJSON(t *testing.T, snapshot *Snapshot) (copied *Snapshot) {
	content, err := json.Marshal(snapshot)
	testenv.Must(t, err)
	testenv.Must(t, json.Unmarshal(content, &copied))
	return copied
}

// listCounts returns each point of a sum or a histogram as "METRIC ATTRIBUTES", with its value or count.
func listCounts(t *testing.T, data *metricdata.ResourceMetrics) map[string]int64 {
	t.Helper()
	counts := map[string]int64{}
	add := func(metric string, attributes attribute.Set, count int64) {
		name := metric
		for _, a := range attributes.ToSlice() {
			if a.Key != "opencl.device.name" && a.Key != "opencl.kernel.program" {
				name += " " + a.Value.String()
			}
		}
		if _, exists := counts[name]; exists || !utf8.ValidString(name) {
			t.Errorf("duplicate or invalid series %q", name)
		}
		counts[name] = count
	}
	for _, metric := range data.ScopeMetrics[0].Metrics {
		switch aggregation := metric.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range aggregation.DataPoints {
				add(metric.Name, p.Attributes, p.Value)
			}
		case metricdata.Histogram[float64]:
			for _, p := range aggregation.DataPoints {
				add(metric.Name, p.Attributes, int64(p.Count))
			}
		}
	}
	return counts
}

func assertCounts(t *testing.T, actual, expected map[string]int64) {
	t.Helper()
	for name, count := range expected {
		if actualCount, exists := actual[name]; !exists || actualCount != count {
			t.Errorf("%s is %d (present: %t), expected %d", name, actualCount, exists, count)
		}
	}
}

// workload writes random calls on two threads, and keeps the counts that the metrics must have.
type workload struct {
	*tracetest.Writer
	random         *rand.Rand
	threads        [2]*tracetest.Thread
	queue, kernel  trace.Object
	timedCalls     []trace.ID
	expectedCounts map[string]int64
}

func newWorkload(seed uint64) *workload {
	w := &workload{Writer: tracetest.NewWriter(), random: rand.New(rand.NewPCG(seed, 0)), expectedCounts: map[string]int64{}}
	w.threads = [2]*tracetest.Thread{w.NewThread(), w.NewThread()}
	w.queue = w.threads[0].CreateQueue(true)
	w.kernel = w.NewObject("kernel", "blur")
	return w
}

func (w *workload) countLaunch(series ...string) {
	w.expectedCounts["opencl.call.duration clEnqueueNDRangeKernel"]++
	for _, name := range series {
		w.expectedCounts[name]++
	}
}

func (w *workload) addStep() {
	thread, launch := w.threads[w.random.IntN(2)], tracetest.NewLaunch(w.queue, w.kernel, 64)
	switch w.random.IntN(6) {
	case 0:
		launch.Status = -54
		thread.AddCall(launch)
		w.countLaunch("opencl.call.errors CL_INVALID_WORK_GROUP_SIZE clEnqueueNDRangeKernel")
	case 1:
		launch.Timing, launch.SamplePeriod = trace.Timed, 2
		w.timedCalls = append(w.timedCalls, thread.AddCall(launch))
		w.countLaunch()
	case 2:
		w.completeCommands(thread, 1)
	case 3:
		launch.Timing = trace.Skipped
		thread.AddCall(launch)
		w.countLaunch("opencl.kernel.duration true blur", "opencl.queue.wait true")
	case 4:
		gate := thread.CreateUserEvent()
		thread.Enqueue(launch, []trace.Timing{trace.Untimed, trace.Timed}[w.random.IntN(2)], gate) // it gets no record
		thread.AddCall(tracetest.NewSetUserEventStatus(gate, -5))
		w.countLaunch("opencl.command.errors CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST blur")
	case 5: // a call from a callback, which ends before the call that ran it
		flush := tracetest.Call{Function: "clFlush", Args: tracetest.Args{"command_queue": w.queue}}
		thread.BeginCall(flush)
		thread.AddCall(flush)
		thread.EndCall(flush)
		w.expectedCounts["opencl.call.duration clFlush"] += 2
	}
}

func (w *workload) completeCommands(thread *tracetest.Thread, maxCount int) {
	for range min(maxCount, len(w.timedCalls)) {
		w.Now += 1000
		thread.AddCompletion(w.timedCalls[0], tracetest.Completion{Queued: w.Now - 900, Start: w.Now - 800, End: w.Now})
		w.timedCalls = w.timedCalls[1:]
		w.expectedCounts["opencl.kernel.duration false blur"]++
		w.expectedCounts["opencl.queue.wait false"]++
	}
}

// TestResumingCountsEachEventOnce restarts the Collector as a trace grows, and at times after the size limit has
// retired all that was counted.
func TestResumingCountsEachEventOnce(t *testing.T) {
	for seed := range uint64(20) {
		w := newWorkload(seed)
		var previous *Snapshot
		deltaSums := map[string]int64{}
		for range 5 {
			for range 100 {
				w.addStep()
			}
			isRetiring := w.random.IntN(3) == 0
			if isRetiring {
				w.completeCommands(w.threads[0], len(w.timedCalls))
			}
			snapshot, c := collect(t, w.Writer, func(c *Collector) {
				if previous != nil {
					c.Resume(previous)
				}
			})
			assertCounts(t, listCounts(t, c.Encode(snapshot, previous)), w.expectedCounts)
			c.IsDelta = true
			for name, count := range listCounts(t, c.Encode(snapshot, previous)) {
				deltaSums[name] += count
			}
			assertCounts(t, deltaSums, w.expectedCounts)
			if previous = copyThroughJSON(t, snapshot); t.Failed() {
				t.Fatalf("seed %d", seed)
			}
			if isRetiring {
				w.threads[0].RetireRecords()
				w.threads[1].RetireRecords()
			}
		}
	}
}

func TestEachSeriesHasOnePoint(t *testing.T) {
	w := newWorkload(0)
	prefix := strings.Repeat("é", 2000)
	for _, name := range []string{prefix + "a", prefix + "b", "bad\xfe", "bad\xff", "WriteBuffer"} {
		launch := tracetest.NewLaunch(w.queue, w.NewObject("kernel", name), 1)
		w.threads[0].RunTimed(launch, 100)
	}
	for _, call := range []tracetest.Call{
		tracetest.NewLaunch(w.queue, w.NewObject("kernel", "WriteBuffer"), 1), tracetest.NewWrite(w.queue, 1),
	} {
		id, _ := w.threads[0].Enqueue(call, trace.Timed)
		w.threads[0].AddCompletion(id, tracetest.Completion{Status: -5})
	}
	snapshot, c := collect(t, w.Writer, nil)
	counts := listCounts(t, c.Encode(snapshot, nil))
	assertCounts(t, counts, map[string]int64{"opencl.command.errors CL_OUT_OF_RESOURCES WriteBuffer": 2})
	kernelCount := 0
	for series, count := range counts {
		if name, isKernel := strings.CutPrefix(series, "opencl.kernel.duration false "); isKernel {
			if kernelCount++; count != 1 || utf8.RuneCountInString(name) > maxNameLength {
				t.Errorf("kernel %q has the count %d", name, count)
			}
		}
	}
	if kernelCount != 5 {
		t.Errorf("%d kernels have a series, expected 5", kernelCount)
	}
}

func TestSeriesAreBounded(t *testing.T) {
	const count = 2000
	w := newWorkload(0)
	for i := range count {
		w.threads[0].RunTimed(tracetest.NewLaunch(w.queue, w.NewObject("kernel", fmt.Sprint("kernel", i)), 1), 100)
		w.threads[0].AddCall(tracetest.Call{Function: "clFlush", Status: int32(-20000 - i)})
	}
	snapshot, c := collect(t, w.Writer, nil)
	assertCounts(t, listCounts(t, c.Encode(snapshot, nil)), map[string]int64{
		"opencl.kernel.duration false _OTHER": count - maxKernelSeries,
		"opencl.call.errors _OTHER clFlush":   count - maxErrorSeries,
	})
	if len(snapshot.Series) > maxKernelSeries+maxErrorSeries+20 {
		t.Errorf("the snapshot has %d series", len(snapshot.Series))
	}
}

func TestGaugesFollowTheModel(t *testing.T) {
	w := newWorkload(0)
	thread := w.threads[0]
	thread.Release(thread.CreateBuffer(100))
	gate := thread.CreateUserEvent()
	thread.Enqueue(tracetest.NewLaunch(w.queue, w.kernel, 1), trace.Skipped, gate)
	marker := tracetest.Call{Function: "clEnqueueMarkerWithWaitList", Args: tracetest.Args{"command_queue": w.queue}}
	thread.Enqueue(marker, trace.Untimed)
	snapshot, c := collect(t, w.Writer, nil)
	c.IsDelta = true // which does not apply to them
	assertCounts(t, listCounts(t, c.Encode(snapshot, snapshot)), map[string]int64{
		"opencl.command.pending": 2, "opencl.object.count event": 3, "opencl.object.count mem": 0, "opencl.object.count queue": 1,
	})
	assertCounts(t, listCounts(t, c.Encode(c.TakeFinalSnapshot(w.Now), nil)), map[string]int64{"opencl.command.pending": 0})

	thread.Finish(w.queue)
	snapshot, c = collect(t, w.Writer, nil)
	assertCounts(t, listCounts(t, c.Encode(snapshot, nil)), map[string]int64{"opencl.command.pending": 0})
}

func TestOnlyNewSeriesGetAZero(t *testing.T) {
	w := newWorkload(0)
	previous, _ := collect(t, w.Writer, nil)
	w.threads[0].CreateQueue(false)
	w.threads[0].AddCall(tracetest.Call{Function: "clFlush", Status: -36})
	snapshot, c := collect(t, w.Writer, nil)
	expected := map[string]int64{"opencl.call.duration clFlush": 0, "opencl.call.errors CL_INVALID_COMMAND_QUEUE clFlush": 0}
	if zeros := listCounts(t, c.EncodeZeros(snapshot, previous, previous.Time)); !maps.Equal(zeros, expected) {
		t.Errorf("the zeros are %v, expected %v", zeros, expected)
	}
	if c.EncodeZeros(snapshot, snapshot, snapshot.Time) != nil {
		t.Error("a snapshot with no new series has zeros")
	}
}

func TestExemplarsAreDeliveredSpans(t *testing.T) {
	w, log := newWorkload(0), NewSpanLog()
	w.threads[0].AddCall(tracetest.Call{Function: "clFlush", Duration: 2000})
	addSpan := func(id byte, duration int64, attributes ...spans.Attribute) {
		span := &spans.Span{Name: "clFlush", Start: tracetest.Start, End: tracetest.Start + duration, Attributes: attributes}
		span.Span[0] = id
		log.AddSpan(span)
	}
	addSpan(1, 2000)
	addSpan(2, 2001, spans.Attribute{Key: "opencl.unfinished", Kind: spans.True})
	addSpan(3, 2002, spans.Attribute{Key: "opencl.range", Text: []byte("clFlush")})
	addSpan(4, 50_000) // its bucket is still empty
	log.Commit(true, 0)
	addSpan(5, 2003)
	log.Commit(false, 7)
	addSpan(6, 2004)

	snapshot, c := collect(t, w.Writer, func(c *Collector) { c.SpanLog = log })
	key := seriesKey{metric: callDuration, name: "clFlush"}
	if exemplars := snapshot.exemplars[key]; len(exemplars) != 1 || exemplars[0].span.Span[0] != 1 {
		t.Errorf("the exemplars are %v, expected span 1 alone", exemplars)
	}
	if repeated := c.TakeSnapshot(w.Now).exemplars[key]; repeated != nil {
		t.Errorf("the next snapshot repeats %v", repeated)
	}
	assertCounts(t, listCounts(t, c.Encode(snapshot, nil)), map[string]int64{"opencl.span.omitted": 7})
}

func TestEveryMetricIsDocumented(t *testing.T) {
	page, err := os.ReadFile(testenv.Root(t) + "/docs/spans.md")
	testenv.Must(t, err)
	for _, i := range instruments {
		_, rest, _ := strings.Cut(string(page), "\n| `"+i.name+"` |")
		if row, _, _ := strings.Cut(rest, "\n"); row == "" || !strings.Contains(row, i.nameAttribute) {
			t.Errorf("docs/spans.md has no row for %s with the attribute %q", i.name, i.nameAttribute)
		}
	}
}

func FuzzResume(f *testing.F) {
	w := newWorkload(0)
	for range 30 {
		w.addStep()
	}
	snapshot, _ := collect(f, w.Writer, nil)
	content, err := json.Marshal(snapshot)
	testenv.Must(f, err)
	f.Add(content)
	f.Add([]byte(`{"series":{"\"a\" \"\\xff\" \"\" \"\" \"\" true":{"histogram":{"count":9}}}}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		var resumed Snapshot
		if json.Unmarshal(content, &resumed) != nil {
			return
		}
		if copied := copyThroughJSON(t, &resumed); !maps.Equal(copied.Series, resumed.Series) {
			t.Errorf("the series %v became %v", resumed.Series, copied.Series)
		}
		snapshot, c := collect(t, w.Writer, func(c *Collector) { c.Resume(&resumed) })
		c.IsDelta = true
		c.Encode(snapshot, &resumed)
	})
}
