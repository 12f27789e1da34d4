package report_test

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"cltap/exporters/metrics"
	"cltap/exporters/pprof"
	"cltap/internal/analysis/model"
	"cltap/internal/analysis/report"
	"cltap/internal/analysis/stats"
	"cltap/internal/testenv"
	"cltap/trace"
	"cltap/trace/tracetest"
)

func assertWithin(t *testing.T, what string, got, expected int64, tolerance float64) {
	t.Helper()
	if math.Abs(stats.Ratio(got, expected)-1) > tolerance {
		t.Errorf("%s: got %d, expected %d within %g%%", what, got, expected, 100*tolerance)
	}
}

func countUntimed(work report.Work) uint64 {
	count := work.Count
	for _, bucket := range work.Device.Histogram {
		count -= bucket.Count
	}
	return count
}

func getAdviceCodes(r *report.Report) (codes []string) {
	for _, advice := range r.Advice {
		codes = append(codes, advice.Code)
	}
	return codes
}

func TestFiguresUnderSparseSampling(t *testing.T) {
	t.Parallel()
	t.Run("percentiles, sizes and busy time", func(t *testing.T) {
		s := newSimulation(1, 250)
		s.runManySizes()
		r := s.buildReport(t)
		bump := findByName(t, r.Kernels, "bump")
		assertWithin(t, "p50", bump.Device.P50, s.durations.GetPercentile(50), 0.1)
		assertWithin(t, "p90", bump.Device.P90, s.durations.GetPercentile(90), 0.1)
		assertWithin(t, "p50 of waits", bump.Wait.P50, s.waits.GetPercentile(50), 0.25)
		assertWithin(t, "busy", r.Devices[0].Busy, s.durations.Total, 0.05)
		assertEqual(t, "untimed", countUntimed(bump), 0)
		assertEqual(t, "first launches' wait", r.Devices[0].FirstLaunchWait, simulatedCallTime)
		assertEqual(t, "advice", getAdviceCodes(r), nil)
		var sum report.Size
		for _, size := range bump.Sizes {
			sum.Count += size.Count
			sum.Time += size.Time
		}
		assertEqual(t, "sum of the sizes", sum, report.Size{Count: bump.Count, Time: bump.Device.Total})
	})

	t.Run("bandwidth", func(t *testing.T) {
		const writeCount, writeSize = 10_000, 4096
		s := newSimulation(1, 250)
		for range writeCount {
			s.enqueue(tracetest.NewWrite(s.queue, writeSize), 0, 10_000)
			s.advanceClock(s.deviceEnd)
		}
		expected := stats.Ratio(int64(writeCount*writeSize), s.durations.Total) * 1e9
		writes := findByName(t, s.buildReport(t).Transfers, "WriteBuffer")
		assertWithin(t, "bandwidth", int64(writes.Bandwidth), int64(expected), 0.05)
	})

	// The host enqueues all at once, so no sample is near the end of the device's work.
	for name, test := range map[string]struct {
		delay          time.Duration // before the wait
		waitsWithEvent bool
	}{
		"span ends at a wait for an event":   {0, true},
		"span does not reach a late wait":    {10 * time.Second, false},
		"span does not reach a late request": {10 * time.Second, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSimulation(1, 500)
			for range 2000 {
				s.launch(0, 500_000)
			}
			last, event := tracetest.NewLaunch(s.queue, s.kernel, 4), s.NewObject("event", "")
			last.Args["event"] = event
			s.enqueue(last, 3, 500_000)
			s.advanceClock(s.Now + int64(test.delay))
			if test.waitsWithEvent {
				s.wait(tracetest.Call{Function: "clWaitForEvents", Args: tracetest.Args{"event_list": event}})
			} else {
				s.finishQueue()
			}
			r := s.buildReport(t)
			assertWithin(t, "span", r.Devices[0].Span, s.durations.Total, 0.05)
			assertWithin(t, "busy", r.Devices[0].Busy, s.durations.Total, 0.05)
			assertEqual(t, "advice", getAdviceCodes(r), nil)
		})
	}

	t.Run("commands without an estimate", func(t *testing.T) {
		s := newSimulation(1, 1<<40)
		const largeSizeIndex, largeSizeClass = 999, 12
		s.countByClass[largeSizeClass] = certainCommandCount // as in a trace that has lost its start
		for range 1000 {
			s.launch(0, 1000)
			s.launch(largeSizeIndex, 1e6)
			s.advanceClock(s.deviceEnd)
		}
		r := s.buildReport(t)
		assertEqual(t, "untimed", countUntimed(findByName(t, r.Kernels, "bump")), 1000)
		assertEqual(t, "advice", getAdviceCodes(r), nil)
	})

	t.Run("pending only in an interrupted process", func(t *testing.T) {
		for exit, expected := range map[*trace.Exit][]string{nil: nil, {}: nil, {Signal: "SIGSEGV"}: {"bump 4"}} {
			s := newSimulation(1, 1<<40)
			for range 100 {
				s.launch(0, 1000)
			}
			s.AddNote(trace.Note{Exit: exit})
			assertEqual(t, "pending", listPending(s.buildReport(t)), expected)
		}
	})
}

func TestAdviceUnderSparseSampling(t *testing.T) {
	t.Parallel()
	waitAfterEach := func(duration, rareDuration float64) func(*simulation, int) {
		return func(s *simulation, i int) {
			if i%2500 == 2499 {
				s.launch(i%1000, rareDuration)
			} else {
				s.launch(i%1000, duration)
			}
			s.finishQueue()
		}
	}
	computeAfterEach := func(duration float64) func(*simulation, int) {
		return func(s *simulation, i int) {
			s.launch(i%1000, duration)
			s.AddCPUTime(int64(i) * 102_000)
			s.advanceClock(s.Now + 100_000)
		}
	}
	sleepAfterEach := func(s *simulation, i int) {
		s.launch(i%1000, 2000)
		s.AddCPUTime(int64(i) * 3000)
		s.advanceClock(s.Now + 100_000)
	}
	for name, test := range map[string]struct {
		step     func(*simulation, int)
		expected []string
	}{
		"waits for short kernels":     {waitAfterEach(5000, 5000), []string{"wait-per-launch"}},
		"waits for long kernels":      {waitAfterEach(200_000, 200_000), nil},
		"waits for rare long kernels": {waitAfterEach(5000, 1e9), nil},
		"idle device":                 {computeAfterEach(2000), []string{"idle-device"}},
		"sleeping host":               {sleepAfterEach, nil},
		"busy device":                 {computeAfterEach(80_000), nil},
	} {
		s := newSimulation(1, 250)
		for i := range 10_000 {
			test.step(s, i)
		}
		s.finishQueue()
		assertEqual(t, name, getAdviceCodes(s.buildReport(t)), test.expected)
	}
}

// devicePoints is the points of the histograms of device time.
type devicePoints = []metricdata.HistogramDataPoint[float64]

func collectDevicePoints(collector *metrics.Collector) (points devicePoints) {
	for _, metric := range collector.Collect(time.Now()).ScopeMetrics[0].Metrics {
		if metric.Name == "opencl.kernel.duration" || metric.Name == "opencl.command.duration" {
			points = append(points, metric.Data.(metricdata.Histogram[float64]).DataPoints...)
		}
	}
	return points
}

func sumPoints(points devicePoints) (count, total int64) {
	for _, point := range points {
		count += int64(point.Count)
		total += int64(math.Round(point.Sum * 1e9))
	}
	return count, total
}

// collectMetrics reads a trace, and collects its metrics after every interval events and at its end. The collector
// starts from a checkpoint, and the result has the new one.
func collectMetrics(t *testing.T, path string, interval int, checkpoint []byte) (collections []devicePoints, _ []byte) {
	testenv.Must(t, model.ReadFile(path, nil, func(m *model.Model) {
		collector, eventCount := metrics.New(m, attribute.NewSet()), 0
		testenv.Must(t, json.Unmarshal(checkpoint, &collector.Estimates))
		for event := range m.Events() {
			collector.Add(event)
			if eventCount++; eventCount%interval == 0 {
				collections = append(collections, collectDevicePoints(collector))
			}
		}
		collections = append(collections, collectDevicePoints(collector))
		var err error
		checkpoint, err = json.Marshal(collector.Estimates)
		testenv.Must(t, err)
	}))
	return collections, checkpoint
}

var emptyCheckpoint = []byte("{}")

func TestReadersAgreeOnDeviceTime(t *testing.T) {
	t.Parallel()
	setup := testenv.Setup{Attach: testenv.Layer, Env: []string{"POCL_DEVICES=basic"}}
	paths := setup.Run(t, compileProgram(t, "sampling"), "two-sizes", "400").Succeeded(t).Traces
	r := buildReport(t, paths...)
	assertEqual(t, "estimated", findByName(t, r.Kernels, "bump").Estimated, true)
	var expectedCount, expectedTotal int64
	for _, w := range slices.Concat(r.Kernels, r.Transfers) {
		expectedCount += int64(w.Count)
		expectedTotal += w.Device.Total
	}

	collections, _ := collectMetrics(t, paths[0], math.MaxInt, emptyCheckpoint)
	count, total := sumPoints(collections[0])
	assertEqual(t, "count in the metrics", count, expectedCount)
	assertEqual(t, "total in the metrics", total, expectedTotal)

	var encoded bytes.Buffer
	_, err := pprof.Write(&encoded, paths, nil, nil)
	testenv.Must(t, err)
	parsed, err := profile.Parse(&encoded)
	testenv.Must(t, err)
	deviceIndex, err := parsed.SampleIndexByName("device")
	testenv.Must(t, err)
	total = 0
	for _, sample := range parsed.Sample {
		total += sample.Value[deviceIndex]
	}
	assertEqual(t, "total in the profile", total, expectedTotal)
}

func assertNoDecrease(t *testing.T, before, after devicePoints) {
	t.Helper()
	for i, earlier := range before {
		later := after[i]
		var countInBuckets uint64
		for bucket, count := range later.BucketCounts {
			countInBuckets += count
			if count < earlier.BucketCounts[bucket] {
				t.Fatalf("bucket %d fell from %d to %d", bucket, earlier.BucketCounts[bucket], count)
			}
		}
		if later.Sum < earlier.Sum || countInBuckets != later.Count {
			t.Fatalf("%+v follows %+v", later, earlier)
		}
	}
}

func TestMetricsNeverDecrease(t *testing.T) {
	t.Parallel()
	for seed := range uint64(5) {
		s := newSimulation(seed, 250)
		for i := range 10_000 {
			s.launch(0, 1e6/float64(1+i/100)) // each sample lowers the mean
		}
		s.finishQueue()
		path := s.WriteFile(t)
		bump := findByName(t, buildReport(t, path).Kernels, "bump")

		once, _ := collectMetrics(t, path, math.MaxInt, emptyCheckpoint)
		count, total := sumPoints(once[0])
		assertEqual(t, "one collection", [2]int64{count, total}, [2]int64{int64(bump.Count), bump.Device.Total})

		frequent, checkpoint := collectMetrics(t, path, 20, emptyCheckpoint)
		for i := range len(frequent) - 1 {
			assertNoDecrease(t, frequent[i], frequent[i+1])
		}
		count, total = sumPoints(frequent[len(frequent)-1])
		assertEqual(t, "count after many collections", count, int64(bump.Count))
		assertEqual(t, "total after many collections is at least the report's", total >= bump.Device.Total, true)

		resumed, _ := collectMetrics(t, path, math.MaxInt, checkpoint)
		assertNoDecrease(t, frequent[len(frequent)-1], resumed[0])
	}
}

func TestFrequentMetricsStayCloseToTheReport(t *testing.T) {
	t.Parallel()
	s := newSimulation(1, 250)
	s.runManySizes()
	path := s.WriteFile(t)
	collections, _ := collectMetrics(t, path, 500, emptyCheckpoint)
	_, total := sumPoints(collections[len(collections)-1])
	assertWithin(t, "total", total, findByName(t, buildReport(t, path).Kernels, "bump").Device.Total, 0.001)
}
