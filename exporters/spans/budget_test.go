package spans

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	oteltrace "go.opentelemetry.io/otel/trace"

	"cltap/internal/analysis/model"
	"cltap/trace"
	"cltap/trace/tracetest"
)

const (
	testRate             = 100
	invalidWorkGroupSize = -54
	outOfResources       = -5
	millisecond          = int64(time.Millisecond)
	second               = int64(time.Second)
)

// exportedSpan is what the tests compare of a Span.
type exportedSpan struct {
	Ref
	parent         oteltrace.SpanID
	isRemoteParent bool
	name           string
	start, end     int64
	isFailed       bool
	mark           Mark
	repeatCount    int64
	selectionTime  int64 // of the latest call when it was written
}

type export struct {
	spans        []exportedSpan
	omittedCount uint64
	delivered    DeliveredSet
}

// convert converts a trace, and keeps its first maxCount spans. It checks that the omitted count never decreases.
func convert(t *testing.T, path string, options Options, maxCount int) (result *export) {
	t.Helper()
	result = new(export)
	err := model.ReadFile(path, nil, func(m *model.Model) {
		var now int64
		converter := NewConverter(m, options, func(s *Span) error {
			if len(result.spans) == maxCount {
				return nil
			}
			exported := exportedSpan{
				Ref: s.Ref, parent: s.Parent, isRemoteParent: s.RemoteParent, name: s.Name, start: s.Start, end: s.End,
				isFailed: s.Failed, mark: s.Mark, selectionTime: now,
			}
			for _, attribute := range s.Attributes {
				if attribute.Key == "opencl.error.repeats" {
					exported.repeatCount = attribute.Int
				}
			}
			result.spans = append(result.spans, exported)
			result.delivered.Add(s)
			return nil
		})
		eventCount := 0
		for event := range m.Events() {
			if call, isCall := event.(*trace.Call); isCall {
				now = call.End
			}
			if err := converter.Add(event); err != nil {
				t.Fatal(err)
			}
			if eventCount++; eventCount%997 == 0 {
				converter.CountOmitted() // An overestimate here would stay, and show in the final count.
			}
		}
		if converter.CloseWindow() != nil || converter.Finish(trace.Losses{}) != nil {
			t.Fatal("the conversion failed")
		}
		result.omittedCount = converter.CountOmitted()
	})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

const allSpans = -1

func (e *export) filter(matches func(exportedSpan) bool) []exportedSpan {
	return slices.DeleteFunc(slices.Clone(e.spans), func(s exportedSpan) bool { return !matches(s) })
}

func assertNoOrphanOrDuplicate(t *testing.T, spans []exportedSpan) {
	t.Helper()
	refs := map[Ref]bool{}
	for _, s := range spans {
		if refs[s.Ref] {
			t.Fatalf("%+v was sent twice", s)
		}
		refs[s.Ref] = true
	}
	for _, s := range spans {
		if s.parent.IsValid() && !s.isRemoteParent && !refs[Ref{s.Trace, s.parent}] {
			t.Fatalf("the parent of %+v was not sent", s)
		}
	}
}

// assertWithinBudget checks the bound at each span. The process's own span is outside of it.
func assertWithinBudget(t *testing.T, spans []exportedSpan, rate int) {
	t.Helper()
	const maxBoundaryCost = 10 // of the call that takes the last initial token
	if len(spans) <= InitialSpanCount {
		t.Fatalf("only %d spans were sent, expected more than the initial %d", len(spans), InitialSpanCount)
	}
	// The initial tokens also pay for spans that end later.
	startTime := spans[InitialSpanCount-200].selectionTime
	for index, s := range spans[InitialSpanCount:] {
		if windowCount := int((s.selectionTime-startTime)/second) + 1; index > windowCount*rate+maxBoundaryCost {
			t.Fatalf("%d spans were sent in %d windows at a rate of %d", index, windowCount, rate)
		}
	}
}

type service struct {
	*tracetest.Thread
	queue, kernel trace.Object
}

func newService(w *tracetest.Writer) service {
	thread := w.NewThread()
	return service{thread, thread.CreateQueue(false), thread.CreateKernel(thread.BuildProgram("source", ""), "infer")}
}

// newLimitedService returns a service that has spent its initial spans, and the time at which it had.
func newLimitedService() (service, int64) {
	s := newService(tracetest.NewWriter())
	for range InitialSpanCount {
		s.Finish(s.queue)
	}
	s.Now += 2 * second
	return s, s.Now
}

// serveRequest makes setterCount + 2 calls, and a command unless status is an error.
func (s service) serveRequest(setterCount int, status int32) {
	for range setterCount {
		s.AddCall(tracetest.Call{Function: "clSetKernelArg", Args: tracetest.Args{"kernel": s.kernel}})
	}
	if launch := tracetest.NewLaunch(s.queue, s.kernel, 64); status == 0 {
		s.RunTimed(launch, 5000)
	} else {
		launch.Status = status
		s.AddCall(launch)
	}
	s.Finish(s.queue)
}

func formatTraceParent(number int) string { return fmt.Sprintf("00-%032x-%016x-01", number, 1) }

func TestFailingServiceForTenMinutes(t *testing.T) {
	const requestCount = 30_000
	s := newService(tracetest.NewWriter())
	for range requestCount {
		s.serveRequest(1, invalidWorkGroupSize)
		s.Now += 20 * millisecond
	}
	path := s.WriteFile(t)
	result := convert(t, path, Options{SpanRate: testRate}, allSpans)
	assertNoOrphanOrDuplicate(t, result.spans)
	assertWithinBudget(t, result.spans, testRate)
	if expected := len(convert(t, path, Options{}, allSpans).spans); len(result.spans)+int(result.omittedCount) != expected {
		t.Errorf("%d spans were sent and %d omitted, expected %d in all", len(result.spans), result.omittedCount, expected)
	}

	// The initial spans last for 167 s. One error follows for each whole minute of the rest.
	lateErrors := (&export{spans: result.spans[InitialSpanCount+10:]}).filter(func(s exportedSpan) bool { return s.isFailed })
	if len(lateErrors) != 7 {
		t.Fatalf("%d errors were sent after the initial spans, expected 7", len(lateErrors))
	}
	for index, failure := range lateErrors[1:] {
		requestTime := 20*millisecond + 3*tracetest.DefaultDuration
		if expected := (failure.end-lateErrors[index].end)/requestTime - 1; failure.repeatCount != expected {
			t.Errorf("error %d counts %d repeats, expected %d", index+1, failure.repeatCount, expected)
		}
	}
}

func TestBudgetHoldsBoundedState(t *testing.T) {
	s, _ := newLimitedService()
	for number := range 12_000 {
		s.SetParent(formatTraceParent(number + 1))
		s.kernel = s.NewObject("kernel", fmt.Sprint("kernel", number))
		s.serveRequest(0, int32(number%2)*invalidWorkGroupSize)
		s.Now += millisecond
	}
	err := model.ReadFile(s.WriteFile(t), nil, func(m *model.Model) {
		converter := NewConverter(m, Options{SpanRate: testRate}, func(*Span) error { return nil })
		for event := range m.Events() {
			_ = converter.Add(event)
			b := converter.budget
			stateSize := len(b.heldErrors) + b.requests.heldCount + len(b.requests.held) + len(converter.exportState.pending)
			if tableSize := len(b.errors.current) + len(b.requests.byTrace.current); stateSize > 1500 || tableSize > 8192 {
				t.Fatalf("the budget holds %d spans and %d table entries", stateSize, tableSize)
			}
		}
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestBudgetKeepsWhatExplainsAnIncident(t *testing.T) {
	s, startTime := newLimitedService()
	otherKernel := s.CreateKernel(s.BuildProgram("other", ""), "rare")
	for number := range 5000 {
		s.BeginRange("request")
		s.serveRequest(3, int32(number%2)*invalidWorkGroupSize)
		switch launch := tracetest.NewLaunch(s.queue, otherKernel, 64); number {
		case 1500:
			launch.Status = invalidWorkGroupSize
			s.AddCall(launch)
		case 2500:
			s.AddCall(tracetest.Call{Function: "clFlush", Args: tracetest.Args{"command_queue": s.queue}, Duration: millisecond})
		case 3500:
			s.RunTimed(launch, millisecond)
		case 4500:
			id, _ := s.Enqueue(tracetest.NewWrite(s.queue, 8), trace.Timed)
			s.AddCompletion(id, tracetest.Completion{Status: outOfResources})
		}
		s.EndRange()
		s.Now += millisecond
	}
	s.BeginCall(tracetest.Call{Function: "clWaitForEvents"})
	result := convert(t, s.WriteFile(t), Options{SpanRate: testRate}, allSpans)
	assertNoOrphanOrDuplicate(t, result.spans)
	assertWithinBudget(t, result.spans, testRate)
	for _, expected := range []struct {
		name               string
		isFailed           bool
		minCount, maxCount int
	}{
		{"clEnqueueNDRangeKernel", true, 2, 2}, // one for each kernel
		{"clFlush", false, 1, 1},
		{"rare", false, 1, 1},
		{"WriteBuffer", true, 1, 1},
		{"clWaitForEvents", true, 1, 1},
		{"request", false, 20, 300},
	} {
		count := len(result.filter(func(s exportedSpan) bool {
			return s.start >= startTime && s.name == expected.name && s.isFailed == expected.isFailed
		}))
		if count < expected.minCount || count > expected.maxCount {
			t.Errorf("%d spans match %+v", count, expected)
		}
	}
}

func TestBudgetSamplesWholeRequests(t *testing.T) {
	const duration = 30 * second
	for _, setterCount := range []int{5, 400} {
		s, _ := newLimitedService()
		// Two requests are in progress at any time, and the thread returns to each.
		for number, endTime := 1, s.Now+duration; s.Now < endTime; number++ {
			for _, current := range []int{number + 1, number} {
				s.SetParent(formatTraceParent(current))
				s.serveRequest(setterCount/2, 0)
			}
			s.Now += int64(setterCount) * millisecond / 2
		}
		result := convert(t, s.WriteFile(t), Options{SpanRate: testRate}, allSpans)
		assertWithinBudget(t, result.spans, testRate)
		sizes, wholeSpanCount := map[oteltrace.TraceID]int{}, 0
		for _, span := range result.spans {
			if sizes[span.Trace]++; span.Trace[0] == 0 && sizes[span.Trace] == 2*(setterCount/2+3) {
				wholeSpanCount += sizes[span.Trace]
			}
		}
		if expected := testRate * int(duration/second) / 3; wholeSpanCount < expected {
			t.Errorf("with %d setters, %d spans are in whole requests, expected at least %d", setterCount, wholeSpanCount, expected)
		}
	}
}

func TestProcessBelowTheRateLosesNothing(t *testing.T) {
	s, _ := newLimitedService()
	for number := range 300 {
		switch number % 3 {
		case 0:
			s.serveRequest(2, 0)
		case 1:
			s.BeginRange("request")
			s.serveRequest(2, 0)
			s.EndRange()
		case 2:
			s.SetParent(formatTraceParent(number))
			s.serveRequest(2, 0)
			s.SetParent("")
		}
		s.Now += 150 * millisecond
	}
	if result := convert(t, s.WriteFile(t), Options{SpanRate: testRate}, allSpans); result.omittedCount != 0 {
		t.Errorf("%d spans were omitted, expected none", result.omittedCount)
	}
}

// writeRandomTrace has threads with ranges, parents, errors, pauses, and commands that end much later.
func writeRandomTrace(t *testing.T, random *rand.Rand) string {
	w := tracetest.NewWriter()
	services := []service{newService(w), newService(w), newService(w)}
	var pending []trace.ID
	for range 38_000 {
		s := services[random.IntN(len(services))]
		launch := tracetest.NewLaunch(s.queue, s.kernel, 64)
		launch.Duration = 1 + random.Int64N(10_000)
		switch choice := random.IntN(1000); {
		case choice < 60:
			s.BeginRange("range")
		case choice < 140:
			s.EndRange()
		case choice < 160:
			s.SetParent(formatTraceParent(1 + random.IntN(500)))
		case choice < 220:
			s.SetParent("")
		case choice < 240:
			launch.Status = -30 - random.Int32N(30)
			s.AddCall(launch)
		case choice < 300:
			id, _ := s.Enqueue(launch, trace.Timed)
			pending = append(pending, id)
		case choice < 360 && len(pending) > 0:
			index := random.IntN(len(pending))
			s.AddCompletion(pending[index], tracetest.Completion{
				Status: outOfResources * (random.Int32N(50) / 49), Queued: s.Now - 10, Start: s.Now - 9, End: s.Now + random.Int64N(1000),
			})
			pending = slices.Delete(pending, index, index+1)
		case choice < 450:
			s.Finish(s.queue)
		case choice == 450 && random.IntN(10) == 0:
			w.Now += 40 * second
		default:
			s.AddCall(launch)
		}
		w.Now += random.Int64N(4 * millisecond)
	}
	services[0].BeginCall(tracetest.Call{Function: "clFinish"})
	return w.WriteFile(t)
}

func assertSameSpans(t *testing.T, actual, expected []exportedSpan) {
	t.Helper()
	normalize := func(s exportedSpan) exportedSpan {
		s.repeatCount, s.selectionTime = 0, 0
		return s
	}
	byMark := map[Mark]exportedSpan{}
	for _, s := range expected {
		byMark[s.mark] = normalize(s)
	}
	for _, s := range actual {
		if normalize(s) != byMark[s.mark] {
			t.Fatalf("got %+v, expected %+v", s, byMark[s.mark])
		}
		delete(byMark, s.mark)
	}
	if len(byMark) > 0 {
		t.Fatalf("%d spans are missing", len(byMark))
	}
}

func TestBudgetProperties(t *testing.T) {
	for seed, rate := range []int{1, 100, 20_000} {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			path := writeRandomTrace(t, random)
			full, limited := convert(t, path, Options{}, allSpans), convert(t, path, Options{SpanRate: rate}, allSpans)
			assertNoOrphanOrDuplicate(t, limited.spans)
			assertWithinBudget(t, limited.spans, rate)
			rest := convert(t, path, Options{Delivered: &limited.delivered}, allSpans)
			assertSameSpans(t, slices.Concat(limited.spans, rest.spans), full.spans)
			if int(limited.omittedCount) != len(rest.spans) {
				t.Errorf("%d spans are counted as omitted, expected %d", limited.omittedCount, len(rest.spans))
			}

			// An exporter dies, and another resumes from its journal.
			first := convert(t, path, Options{SpanRate: rate}, InitialSpanCount+random.IntN(len(limited.spans)-InitialSpanCount))
			resumed := convert(t, path, Options{SpanRate: rate, Delivered: &first.delivered}, allSpans)
			both := slices.Concat(first.spans, resumed.spans)
			assertNoOrphanOrDuplicate(t, both)
			duration := int((full.spans[len(full.spans)-1].end-both[InitialSpanCount-200].selectionTime)/second) + 1
			if len(both) > InitialSpanCount+10+rate*duration || len(both)+int(resumed.omittedCount) != len(full.spans) {
				t.Errorf("after a restart, %d spans were sent in %d s and %d omitted, of %d",
					len(both), duration, resumed.omittedCount, len(full.spans))
			}
		})
	}
}

func TestBudgetObeysTheSampler(t *testing.T) {
	path := writeRandomTrace(t, rand.New(rand.NewPCG(9, 0)))
	sampler := sdktrace.TraceIDRatioBased(0.85)
	limited := convert(t, path, Options{SpanRate: testRate, Sampler: sampler}, allSpans)
	assertNoOrphanOrDuplicate(t, limited.spans)
	assertWithinBudget(t, limited.spans, testRate)
	sampled := convert(t, path, Options{Sampler: sampler}, allSpans)
	for _, s := range limited.spans {
		isAncestor := s.name == "range" || s.mark.Part == RootPart
		if !isAncestor && !sampled.delivered.Contains(s.mark) {
			t.Fatalf("the sampler drops %+v, but it was sent", s)
		}
	}
}

func TestBlockedCallIsReportedOnce(t *testing.T) {
	s := newService(tracetest.NewWriter())
	s.SetParent(strings.TrimSuffix(formatTraceParent(7), "1") + "0")
	s.BeginCall(tracetest.Call{Function: "clFinish", Args: tracetest.Args{"command_queue": s.queue}})
	var reports []*Span
	err := model.ReadFile(s.WriteFile(t), nil, func(m *model.Model) {
		converter := NewConverter(m, Options{SpanRate: 1, Sampler: sdktrace.NeverSample()}, func(span *Span) error {
			reports = append(reports, span.clone())
			return nil
		})
		for event := range m.Events() {
			if call, isCall := event.(*trace.Call); isCall && call.Unfinished {
				for _, age := range []time.Duration{BlockedThreshold - 1, BlockedThreshold, 2 * BlockedThreshold} {
					_ = converter.AddBlockedCall(call, time.Unix(0, call.Start).Add(age))
				}
			}
		}
	})
	if err != nil || len(reports) != 1 {
		t.Fatalf("got %d reports and error %v, expected 1 report", len(reports), err)
	}
	if r := reports[0]; r.Name != "blocked in clFinish" || r.End-r.Start != int64(BlockedThreshold) || r.Trace[15] != 7 || !r.RemoteParent {
		t.Errorf("the report is %+v", r)
	}
}

func TestDeliveredSetSurvivesEncoding(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var merged DeliveredSet
	expected := map[Mark]bool{}
	for range 20 {
		var batch DeliveredSet
		for range 30 {
			mark := Mark{random.Uint32N(2), random.Uint64N(200), Part(random.IntN(2))}
			batch.Add(&Span{Mark: mark})
			expected[mark] = true
		}
		if data, err := json.Marshal(&batch); err != nil || merged.MergeJSON(data) != nil {
			t.Fatalf("cannot merge %s: %v", data, err)
		}
		for number := range uint64(800) {
			if mark := (Mark{uint32(number % 2), number / 4, Part(number / 2 % 2)}); merged.Contains(mark) != expected[mark] {
				t.Fatalf("Contains(%v) is %v", mark, !expected[mark])
			}
		}
	}
}

func FuzzDeliveredSet(f *testing.F) {
	f.Add([]byte(`{"latest_end":5,"runs":[[1,0,3,2,0,0,7,1],[1,0,4,9]]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var set DeliveredSet
		if err := set.MergeJSON(data); err != nil && len(set.indexes) > 0 {
			t.Errorf("spans were added despite the error %v", err)
		}
		for _, indexes := range set.indexes {
			if !indexes.isOrdered() {
				t.Errorf("the intervals %v are out of order", *indexes)
			}
		}
	})
}
