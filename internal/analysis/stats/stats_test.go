package stats

import (
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"cltap/trace"
)

const seedCount = 40

// addCommand passes one command to the estimator. A period of 0 is format 1's.
func addCommand(e *Estimator, size uint64, duration int64, timing trace.Timing, period uint64) *Shape {
	shape := e.FindShape(GroupKey{}, Extents{Global: [3]uint64{size}, Dimensions: 1})
	call := &trace.Call{Timing: timing, SamplePeriod: period, Bytes: size}
	if timing == trace.Skipped {
		shape.AddSkipped(call)
	} else {
		shape.StartSample(call).Finish(&trace.Command{Queued: 0, Start: 2 * duration, End: 3 * duration})
	}
	return shape
}

// experiment samples commands as the recorder does, and keeps their true totals.
type experiment struct {
	Estimator
	random       *rand.Rand
	countByClass map[int]int
	countBySize  map[uint64]int
	trueTotals   map[*Shape]int64
	measured     map[*Shape]int64
	skippedCount uint64
	traceFormat  int
}

func newExperiment(seed uint64, format int) *experiment {
	return &experiment{
		random: rand.New(rand.NewPCG(seed, 0)), traceFormat: format,
		countByClass: map[int]int{}, countBySize: map[uint64]int{},
		trueTotals: map[*Shape]int64{}, measured: map[*Shape]int64{},
	}
}

// launch runs a command for meanDuration ±10%. Format 1 ignores period.
func (x *experiment) launch(size uint64, meanDuration float64, period uint64) {
	duration := int64(meanDuration * (0.9 + 0.2*x.random.Float64()))
	sizeClass := Extents{Global: [3]uint64{size}}.getSizeClass()
	x.countByClass[sizeClass]++
	x.countBySize[size]++
	recordedPeriod := period
	switch {
	case x.traceFormat == 1 && (x.countBySize[size] <= 1000 || meanDuration >= 20_000):
		period, recordedPeriod = 1, 0
	case x.traceFormat == 1:
		period, recordedPeriod = 128, 0
	case x.countByClass[sizeClass] <= 6:
		period, recordedPeriod = 1, 1
	}
	if x.random.Uint64N(period) != 0 {
		x.trueTotals[addCommand(&x.Estimator, size, duration, trace.Skipped, 0)] += duration
		x.skippedCount++
		return
	}
	shape := addCommand(&x.Estimator, size, duration, trace.Timed, recordedPeriod)
	x.trueTotals[shape] += duration
	x.measured[shape] += duration
}

// computeTotals returns each shape's estimated total, and checks that the parts of each estimate add up.
func (x *experiment) computeTotals(t *testing.T) map[*Shape]int64 {
	t.Helper()
	totals := map[*Shape]int64{}
	for shape, duration := range x.measured {
		totals[shape] = duration
	}
	var estimatedCount uint64
	for _, estimate := range x.ComputeEstimates() {
		var shareCount, binCount uint64
		var shareTotal int64
		for _, share := range estimate.Shares {
			totals[share.Shape] += share.Duration
			shareCount += share.Count
			shareTotal += share.Duration
		}
		for _, bin := range estimate.Duration.Bins {
			binCount += bin.Count
		}
		if shareCount != estimate.Count || binCount != estimate.Count || shareTotal != estimate.Duration.Total {
			t.Fatalf("shares of %d commands and %d ns, and bins of %d commands; expected %d commands and %d ns",
				shareCount, shareTotal, binCount, estimate.Count, estimate.Duration.Total)
		}
		estimatedCount += estimate.Count
	}
	if estimatedCount != x.skippedCount || estimatedCount == 0 {
		t.Fatalf("%d commands are estimated, and %d were skipped", estimatedCount, x.skippedCount)
	}
	return totals
}

func sumValues(totals map[*Shape]int64) (sum float64) {
	for _, total := range totals {
		sum += float64(total)
	}
	return sum
}

// Each tolerance is about four standard errors of its workload. The mean over all seeds must be
// within a fifth of it, which shows that the estimate has no bias.
func TestTotalsAreAccurateAndUnbiased(t *testing.T) {
	drift := func(x *experiment) {
		for i := range 50_000 {
			x.launch(64, 4000+float64(i)*0.16, 100)
		}
	}
	for name, workload := range map[string]struct {
		format    int
		tolerance float64
		run       func(*experiment)
	}{
		"drift": {2, 0.055, drift},
		"two sizes": {2, 0.02, func(x *experiment) {
			for i := range 50_000 {
				if x.launch(1, 1000, 500); i%50 == 0 {
					x.launch(1000, 1_000_000, 5)
				}
			}
		}},
		"1,000 sizes with 200 samples": {2, 0.055, func(x *experiment) {
			for i := range uint64(50_000) {
				x.launch(1+i%1000, 2000+20*float64(i%1000), 250)
			}
		}},
		"bursts of short commands, sampled less often": {2, 0.06, func(x *experiment) {
			for i := range 50_000 {
				if i%5000 < 4500 {
					x.launch(64, 5000, 200)
				} else {
					x.launch(64, 15_000, 4)
				}
			}
		}},
		"a period that varies with each command": {2, 0.03, func(x *experiment) {
			for range 50_000 {
				x.launch(64, 5000, 1<<x.random.IntN(10))
			}
		}},
		"a first launch that compiles": {2, 0.01, func(x *experiment) {
			x.launch(64, 500e6, 1)
			for range 50_000 {
				x.launch(64, 5000, 1000)
			}
		}},
		"format 1, drift": {1, 0.017, drift},
		"format 1, a long and a short size of one class": {1, 0.002, func(x *experiment) {
			for range 1100 {
				x.launch(64, 1000, 0)
				x.launch(65, 100_000, 0)
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var meanError float64
			for seed := range uint64(seedCount) {
				x := newExperiment(seed, workload.format)
				workload.run(x)
				relativeError := sumValues(x.computeTotals(t))/sumValues(x.trueTotals) - 1
				if math.Abs(relativeError) > workload.tolerance {
					t.Errorf("seed %d: error %.4f, expected at most %g", seed, relativeError, workload.tolerance)
				}
				meanError += relativeError / seedCount
			}
			if math.Abs(meanError) > workload.tolerance/5 {
				t.Errorf("mean relative error %.4f, expected at most %g", meanError, workload.tolerance/5)
			}
		})
	}
}

func TestSizesWithEnoughSamplesUseTheirOwn(t *testing.T) {
	for seed := range uint64(seedCount) {
		x := newExperiment(seed, 2)
		for range 10_000 {
			x.launch(64, 1000, 50)
			x.launch(65, 10_000, 50)
		}
		totals := x.computeTotals(t)
		if ratio := float64(totals[x.shapes[1]]) / float64(totals[x.shapes[0]]); math.Abs(ratio-10) > 0.3 {
			t.Errorf("seed %d: the sizes' totals have the ratio %.2f, expected 10", seed, ratio)
		}
	}
}

func TestSizesBeyondTheLimitKeepTheirStrata(t *testing.T) {
	x := newExperiment(1, 2)
	for size := range uint64(4 * MaxShapesPerName) {
		x.launch(1_000_000+size, 1000, 20)
		x.launch(1_000_000_000+size, 1_000_000, 200)
	}
	if expected := MaxShapesPerName + 2; len(x.shapes) != expected {
		t.Errorf("%d shapes, expected %d", len(x.shapes), expected)
	}
	if ratio := sumValues(x.computeTotals(t)) / sumValues(x.trueTotals); math.Abs(ratio-1) > 0.03 {
		t.Errorf("the estimate is %.3f times the true total", ratio)
	}
}

func TestFallbacks(t *testing.T) {
	const skippedSize, skippedCount = 64, 100
	for name, test := range map[string]struct {
		measuredSize  uint64
		durations     []int64
		expectedTotal int64
	}{
		"the median leaves out the first launch": {skippedSize, []int64{500e6, 1000, 1100, 900, 1200, 800}, 100_000},
		"two measurements give the shorter":      {skippedSize, []int64{500e6, 1000}, 100_000},
		"one measurement gives no estimate":      {skippedSize, []int64{500e6}, 0},
		"an adjacent size class is used":         {2 * skippedSize, []int64{1000, 1000}, 100_000},
		"a distant size class is not":            {1000 * skippedSize, []int64{1000, 1000}, 0},
		"commands without times are no samples":  {skippedSize, []int64{0, 0, 0, 1000, 1000}, 100_000},
	} {
		var e Estimator
		for _, duration := range test.durations {
			addCommand(&e, test.measuredSize, duration, trace.Timed, 1)
		}
		for range skippedCount {
			addCommand(&e, skippedSize, 0, trace.Skipped, 0)
		}
		var total, waitTotal int64
		for _, estimate := range e.ComputeEstimates() {
			total += estimate.Duration.Total
			waitTotal += estimate.Wait.Total
			if estimate.Bytes != skippedSize*skippedCount {
				t.Errorf("%s: %d bytes, expected %d", name, estimate.Bytes, skippedSize*skippedCount)
			}
		}
		if total != test.expectedTotal || waitTotal != 2*test.expectedTotal {
			t.Errorf("%s: %d ns and waits of %d ns, expected %d and twice that",
				name, total, waitTotal, test.expectedTotal)
		}
	}
}

func TestSizeClassCountsAllDimensions(t *testing.T) {
	for extents, expected := range map[Extents]int{
		{Global: [3]uint64{4096}}:                               13,
		{Global: [3]uint64{4095}, Dimensions: 1}:                12,
		{Global: [3]uint64{16, 16, 16}, Dimensions: 3}:          13,
		{Global: [3]uint64{1 << 40, 1 << 40, 1}, Dimensions: 3}: 64,
	} {
		if got := extents.getSizeClass(); got != expected {
			t.Errorf("%v has size class %d, expected %d", extents, got, expected)
		}
	}
}

func TestApportionIsExactAndProportional(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		total := rapid.Int64Range(0, 1<<48).Draw(t, "total")
		weights := append(rapid.SliceOf(rapid.Float64Range(0, 1e9)).Draw(t, "weights"), 1)
		var totalWeight float64
		for _, weight := range weights {
			totalWeight += weight
		}
		var sum int64
		for i, share := range Apportion(total, weights) {
			sum += share
			expected := float64(total) * weights[i] / totalWeight
			if share < 0 || math.Abs(float64(share)-expected) > 2 {
				t.Fatalf("share %d is %d, expected %.1f", i, share, expected)
			}
		}
		if sum != total {
			t.Fatalf("the shares add up to %d, expected %d", sum, total)
		}
	})
}

func TestConfidenceIntervalCoversTheTrueTotal(t *testing.T) {
	const runCount = 400
	for name, period := range map[string]uint64{"200 samples": 25, "5 samples": 1000, "no weighted sample": 1 << 40} {
		var coveredCount int
		var relativeMargin float64
		for seed := range uint64(runCount) {
			x := newExperiment(seed, 2)
			for range 5000 {
				x.launch(64, 5000+10_000*x.random.Float64(), period)
			}
			trueTotal, margin := sumValues(x.trueTotals), float64(x.ComputeEstimates()[0].Margin)
			if math.Abs(sumValues(x.computeTotals(t))-trueTotal) <= margin {
				coveredCount++
			}
			relativeMargin += margin / trueTotal / runCount
		}
		t.Logf("%s: %d of %d covered, mean margin %.3f", name, coveredCount, runCount, relativeMargin)
		if coveredCount < runCount*85/100 || coveredCount > runCount*99/100 {
			t.Errorf("%s: %d of %d intervals hold the true total, expected about 95%%", name, coveredCount, runCount)
		}
	}
}
