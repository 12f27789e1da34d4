package diff

// This file decides whether a difference in time is outside the noise. There are three sources of noise:
//
//   - Variation from run to run. With enough runs a U test covers it, and with fewer the spread within each run.
//   - Waits for a CPU. A test cannot cover these, because the load may change between the two sides. So the wait that
//     cltap run measured is subtracted from the slower side first.
//   - Compiler caches. Growth in start-up and builds is subtracted from the host's times.
//
// On a loaded machine that leaves little of a total, so shift.go also compares the launches that were not disturbed.

import (
	"math"
	"slices"
	"strings"

	"golang.org/x/perf/benchmath"

	"cltap/internal/analysis/report"
	"cltap/internal/analysis/stats"
)

const (
	// confidence is the highest usual level at which five runs give a finite interval for their median.
	confidence = 0.9
	// minTestRuns is the fewest runs on each side with which a U test can reach benchmath's level of 0.05.
	minTestRuns = 4
	// Without a test, host times and CPU time are taken to vary by these shares between processes. CPU time also
	// drifts by up to hostVariation when other programs share a core or its caches, which no wait shows.
	hostVariation, cpuVariation = 0.5, 0.25
	// maxWaitConcentration bounds the part of a run's CPU wait that falls on one row, relative to the row's share of
	// the wall time. Without it, a long run's wait would excuse any growth of a short row.
	maxWaitConcentration = 4
	// RunsNeeded is within these bounds.
	minAdvisedRuns, maxAdvisedRuns = 5, 50
)

// runNoise is what disturbed one run.
type runNoise struct {
	cpuWait, waitShare float64 // the share is of the wall time
	cpuTime            float64
	backgroundCPUTime  float64
	cacheTime          float64 // in what a compiler's cache can save
}

type noiseModel struct {
	before, after []runNoise
	// These are the time of the kernels' typical launches in A, and what they have added. See sumKernelGrowth.
	kernelTime, kernelGrowth float64
}

func newNoiseModel(before, after runSet) noiseModel {
	return noiseModel{before: mapSlice(before, measureNoise), after: mapSlice(after, measureNoise)}
}

func measureNoise(run *report.Report) (noise runNoise) {
	if result := run.RunResult; result != nil {
		noise.cpuWait, noise.cpuTime = float64(result.CPUWait), float64(result.CPUTime)
		noise.backgroundCPUTime = float64(getBackgroundCPUTime(run))
		noise.waitShare = stats.Ratio(result.CPUWait, getWallTime(run))
	}
	_, cacheTime := report.SumFunctions(slices.Concat(run.Startup, run.Building))
	for _, kernel := range run.Kernels {
		cacheTime += kernel.FirstLaunch
	}
	for _, device := range run.Devices {
		cacheTime += device.FirstLaunchWait
	}
	noise.cacheTime = float64(cacheTime)
	return noise
}

func (c *Change) isDeviceTime() bool {
	return c.Kind == "kernel" || c.Kind == "transfer" || c.Kind == "total" && strings.HasPrefix(c.Name, deviceTimePrefix)
}

func (c *Change) isBackground() bool { return c.Kind == "total" && c.Name == backgroundName }

func (c *Change) isCPUTime() bool {
	return c.Kind == "total" && c.Name == cpuTimeName || c.isBackground()
}

func listTimes(measurements []measurement) []float64 {
	return mapSlice(measurements, func(m measurement) float64 { return float64(m.time) })
}

// newSample copies values, since benchmath sorts them.
func newSample(values []float64) *benchmath.Sample {
	return benchmath.NewSample(slices.Clone(values), &benchmath.DefaultThresholds)
}

func (d *Diff) hasEnoughRuns() bool { return min(len(d.before), len(d.after)) >= minTestRuns }

// isConsistentlyHigher applies a U test, or with too few runs for one, asks that the two sets do not overlap.
func (d *Diff) isConsistentlyHigher(low, high []float64) bool {
	if !d.hasEnoughRuns() {
		return slices.Min(high) > slices.Max(low)
	}
	comparison := benchmath.AssumeNothing.Compare(newSample(low), newSample(high))
	return findMedian(high) > findMedian(low) && comparison.P <= comparison.Alpha
}

func getStandardDeviation(measurements []measurement) float64 {
	return math.Sqrt(findMedian(mapSlice(measurements, func(m measurement) float64 { return m.variance })))
}

func summarize(measurements []measurement) Side {
	times := listTimes(measurements)
	summary := benchmath.AssumeNothing.Summary(newSample(times), confidence)
	if len(times) == 1 {
		margin := 2 * getStandardDeviation(measurements)
		summary.Lo, summary.Hi = max(times[0]-margin, 0), times[0]+margin
	} else if math.IsInf(summary.Lo, 0) || math.IsInf(summary.Hi, 0) {
		summary.Lo, summary.Hi = slices.Min(times), slices.Max(times)
	}
	return Side{
		Count: findMedian(mapSlice(measurements, func(m measurement) uint64 { return m.count })),
		Time:  findMedian(mapSlice(measurements, func(m measurement) int64 { return m.time })),
		P50:   findMedian(mapSlice(measurements, func(m measurement) int64 { return m.p50 })),
		Low:   int64(summary.Lo), High: int64(summary.Hi),
		Estimated: slices.ContainsFunc(measurements, func(m measurement) bool { return m.isEstimated }),
	}
}

// hasColderCache reports whether start-up and builds took much longer than the load explains.
func hasColderCache(noise, otherNoise []runNoise) bool {
	const minColdFactor = 2
	getIdleCacheTime := func(n runNoise) float64 { return n.cacheTime / (1 + n.cpuWait/max(n.cpuTime, 1)) }
	return findMedian(mapSlice(noise, getIdleCacheTime)) > minColdFactor*findMedian(mapSlice(otherNoise, getIdleCacheTime))
}

// subtractDisturbance returns the least times that one side's runs would have taken with an idle machine, and with
// the other side's caches.
func (c *Change) subtractDisturbance(measurements []measurement, noise, otherNoise []runNoise) []float64 {
	getCacheTime := func(n runNoise) float64 { return n.cacheTime }
	cacheGrowth := max(findMedian(mapSlice(noise, getCacheTime))-findMedian(mapSlice(otherNoise, getCacheTime)), 0)
	if c.isCPUTime() && !hasColderCache(noise, otherNoise) {
		cacheGrowth = 0 // Load stretches a build, but adds no CPU time to it.
	}
	times := listTimes(measurements)
	for i, time := range times {
		if !c.isCPUTime() {
			times[i] -= min(noise[i].cpuWait, time*maxWaitConcentration*noise[i].waitShare)
		}
		if !c.isDeviceTime() && c.Kind != "setup" {
			times[i] -= cacheGrowth
		}
	}
	return times
}

// isOutsideNoise reports whether the undisturbed times of the slower side exceed those of the faster by over limit.
func (d *Diff) isOutsideNoise(c *Change, faster, slower []float64, limit float64) bool {
	fasterMedian := findMedian(faster)
	if findMedian(slower)-fasterMedian <= limit*fasterMedian {
		return false
	}
	var margin float64
	switch isHostTime := !c.isDeviceTime() && !c.isCPUTime(); {
	case c.isCPUTime() && !c.isBackground():
		margin = hostVariation * fasterMedian
		if d.hasEnoughRuns() { // Such a drift comes in bursts, which widen the intervals.
			margin = min(margin, float64(c.Before.High-c.Before.Low+c.After.High-c.After.Low))
		}
	case d.hasEnoughRuns() && isHostTime:
		// A program has many of these rows, and they drift together, so the test is against the limit itself.
		margin = limit * fasterMedian
	case d.hasEnoughRuns():
	case c.isCPUTime():
		margin = cpuVariation * fasterMedian
	case isHostTime:
		margin = hostVariation * fasterMedian
		fallthrough
	default:
		margin += 2 * math.Hypot(getStandardDeviation(c.before), getStandardDeviation(c.after))
	}
	return d.isConsistentlyHigher(mapSlice(faster, func(time float64) float64 { return time + margin }), slower)
}

func (d *Diff) hasGrownOutsideNoise(c *Change, limit float64) bool {
	return d.isOutsideNoise(c, listTimes(c.before), c.subtractDisturbance(c.after, d.noise.after, d.noise.before), limit)
}

// isCausedByKernels reports whether kernels that grew by over half the limit account for half of a growth in CPU time,
// as on a CPU device.
func (d *Diff) isCausedByKernels(c *Change) bool {
	return d.noise.kernelGrowth >= max(float64(c.GetGrowth()), d.Gate.Over*d.noise.kernelTime)/2
}

// sumKernelGrowth adds up each kernel's median launches in A, and the growth of its fast or median launches, whichever
// grew more.
func sumKernelGrowth(changes []Change) (timeBefore, totalGrowth float64) {
	getMedian := func(m measurement) float64 { return float64(m.p50) }
	getFirstDecile := func(m measurement) float64 {
		if len(m.deciles) == 0 {
			return getMedian(m)
		}
		return float64(m.deciles[0])
	}
	for _, c := range changes {
		if c.Kind != "kernel" {
			continue
		}
		var growth float64
		for _, getDuration := range []func(measurement) float64{getFirstDecile, getMedian} {
			growth = max(growth, findMedian(mapSlice(c.after, getDuration))-findMedian(mapSlice(c.before, getDuration)))
		}
		count := findMedian(mapSlice(c.after, func(m measurement) float64 { return float64(m.count) }))
		timeBefore += count * findMedian(mapSlice(c.before, getMedian))
		totalGrowth += count * growth
	}
	return timeBefore, totalGrowth
}

// analyzeChange fills in what does not depend on a gate.
func (d *Diff) analyzeChange(c *Change) {
	c.Before, c.After = summarize(c.before), summarize(c.after)
	if d.hasEnoughRuns() {
		c.P = benchmath.AssumeNothing.Compare(newSample(listTimes(c.before)), newSample(listTimes(c.after))).P
	}
	c.Shift = d.findShift(c)
	c.IsSignificant = d.hasGrownOutsideNoise(c, 0) ||
		d.isOutsideNoise(c, listTimes(c.after), c.subtractDisturbance(c.before, d.noise.before, d.noise.after), 0)
}

// judgeChange applies d.Gate. Something new has no share to grow by, so it counts through its total. The times of
// start-up and builds depend on the driver's caches, so they count only where there are more calls as well.
func (d *Diff) judgeChange(c *Change) {
	c.Regressed, c.IsDoubtful, c.RunsNeeded = false, false, 0
	if c.Before.Count == 0 && c.Kind != "total" || c.Kind == "setup" && c.After.Count <= c.Before.Count {
		return
	}
	if c.isBackground() && !d.isCausedByKernels(c) { // It then counts through all CPU time.
		return
	}
	isOverLimit := func(before, after int64, count uint64) bool {
		growth := float64(after - before)
		return growth*float64(count) >= float64(d.Gate.MinGrowth) && growth > d.Gate.Over*float64(before)
	}
	if c.Shift != nil && isOverLimit(c.Shift.Before, c.Shift.After, c.After.Count) {
		c.Regressed = true
	} else if isOverLimit(c.Before.Time, c.After.Time, 1) {
		c.Regressed = d.hasGrownOutsideNoise(c, d.Gate.Over)
		if c.IsDoubtful = !c.Regressed; c.IsDoubtful {
			c.RunsNeeded = d.estimateRunsNeeded(c)
		}
	}
}

// estimateRunsNeeded returns the runs on each side that give a test at 0.05 a power of 80% for the observed growth.
func (d *Diff) estimateRunsNeeded(c *Change) int {
	undisturbed := findMedian(c.subtractDisturbance(c.after, d.noise.after, d.noise.before))
	growth := undisturbed - float64(c.Before.Time)
	if growth <= d.Gate.Over*float64(c.Before.Time) {
		return 0
	}
	// An interval is about four standard deviations wide. The factor is (1.96 + 0.84)², over a U test's efficiency.
	const powerFactor = 7.84 / 0.955
	variance := math.Pow(float64(c.Before.High-c.Before.Low)/4, 2) + math.Pow(float64(c.After.High-c.After.Low)/4, 2)
	runCount := int(min(math.Ceil(powerFactor*variance/(growth*growth)), maxAdvisedRuns))
	if d.hasEnoughRuns() {
		return max(runCount, 2*min(len(d.before), len(d.after)))
	}
	return max(runCount, minAdvisedRuns)
}
