package diff

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"cltap/internal/analysis/report"
	"cltap/internal/analysis/stats"
)

// The names of the changes of kind "total".
const (
	wallTimeName     = "wall time"
	cpuTimeName      = "CPU time"
	backgroundName   = "background CPU time"
	hostTimeName     = "host time in calls"
	deviceTimePrefix = "device time in "
)

// measurement is the total time of one thing in one run.
type measurement struct {
	count       uint64
	time, p50   int64
	isEstimated bool
	variance    float64 // of time, by the spread within the run
	deciles     []int64 // of a kernel's launches, or nil
}

type rowKey struct{ kind, name string }

// estimateVariance returns the variance of the sum of count independent durations.
func estimateVariance(latency stats.Latency, count uint64) float64 {
	if count < 2 || latency.Max == 0 {
		return 0
	}
	mean := float64(latency.Total) / float64(count)
	bounds := []int64{latency.Min, latency.P50, latency.P90, latency.P99, latency.Max}
	var variance float64
	for i, share := range []float64{0.5, 0.4, 0.09, 0.01} {
		// The durations between two percentiles are taken to lie at their geometric mean, as the tail is long.
		deviation := math.Sqrt(float64(max(bounds[i], 0))*float64(max(bounds[i+1], 0))) - mean
		variance += share * float64(count) * deviation * deviation
	}
	return max(variance, math.Pow(float64(latency.Max)-mean, 2))
}

type measurementTable map[rowKey]measurement

func (t measurementTable) add(kind, name string, m measurement) {
	if sum := t[rowKey{kind, name}]; sum.count > 0 { // Percentiles do not add up.
		m = measurement{
			count: sum.count + m.count, time: sum.time + m.time, variance: sum.variance + m.variance,
			isEstimated: sum.isEstimated || m.isEstimated,
		}
	}
	t[rowKey{kind, name}] = m
}

// addWithTotal also adds the measurement to a row of kind "total".
func (t measurementTable) addWithTotal(kind, name, totalName string, m measurement) {
	t.add(kind, name, m)
	m.p50, m.deciles = 0, nil
	t.add("total", totalName, m)
}

func measureLatency(latency stats.Latency, count uint64) measurement {
	return measurement{count: count, time: latency.Total, p50: latency.P50, variance: estimateVariance(latency, count)}
}

func measureWork(work report.Work) measurement {
	m := measureLatency(work.Device, work.Count)
	m.isEstimated, m.deciles = work.Estimated, work.Deciles
	if work.FirstLaunch > 0 { // Whether a first launch compiles depends on the driver's cache.
		steady := work.Device
		steady.Total, steady.P99, steady.Max = steady.Total-work.FirstLaunch, steady.P90, steady.P90
		m.time, m.variance = steady.Total, estimateVariance(steady, work.Count)
	}
	m.variance += math.Pow(float64(work.Margin)/2, 2)
	return m
}

func (d *Diff) measureRun(run *report.Report, kernels *kernelMatching, includesDevice, includesCPU bool) measurementTable {
	table := measurementTable{}
	for _, f := range run.Functions {
		table.addWithTotal("function", f.Name, hostTimeName, measureLatency(f.Latency, f.Calls))
	}
	for _, f := range slices.Concat(run.Startup, run.Building) {
		table.add("setup", f.Name, measureLatency(f.Latency, f.Calls))
	}
	var path []string
	for _, r := range run.Ranges {
		path = append(path[:min(max(r.Depth, 0), len(path))], r.Name)
		table.add("range", strings.Join(path, " / "), measureLatency(r.Latency, r.Count))
	}
	if run.Window.Describe() == "" { // These two are known only for a whole run.
		if wallTime := getWallTime(run); wallTime > 0 {
			hostVariance := table[rowKey{"total", hostTimeName}].variance
			table.add("total", wallTimeName, measurement{count: 1, time: wallTime, variance: hostVariance})
		}
		if includesCPU {
			table.add("total", cpuTimeName, measurement{count: 1, time: run.RunResult.CPUTime})
			table.add("total", backgroundName, measurement{count: 1, time: getBackgroundCPUTime(run)})
		}
	}
	if !includesDevice {
		return table
	}
	for _, kernel := range run.Kernels {
		table.addWithTotal("kernel", kernels.getRowName(kernel), deviceTimePrefix+"kernels", measureWork(kernel))
	}
	for _, transfer := range run.Transfers {
		m := measureWork(transfer)
		m.deciles = nil // A copy's speed depends on the state of the caches, so its launches are not steady.
		table.addWithTotal("transfer", transfer.Name, deviceTimePrefix+"transfers", m)
	}
	return table
}

// getBackgroundCPUTime takes a run with a RunResult. It returns the CPU time without what the threads that enqueue had
// used. On a CPU device that is mostly the kernels' work, free of both preemption and the drift of builds.
func getBackgroundCPUTime(run *report.Report) int64 {
	time := run.RunResult.CPUTime
	for _, process := range run.Processes {
		for _, thread := range process.Threads {
			time -= thread.CPUTime
		}
	}
	return max(time, 0)
}

// getWallTime returns the time in which at least one of the run's processes lived.
func getWallTime(run *report.Report) (total int64) {
	processes := slices.Clone(run.Processes)
	slices.SortFunc(processes, func(a, b report.Process) int { return cmp.Compare(a.Start, b.Start) })
	end := int64(math.MinInt64)
	for _, p := range processes {
		total += max(p.Start+p.Wall-max(p.Start, end), 0)
		end = max(end, p.Start+p.Wall)
	}
	return total
}

func (d *Diff) addChanges(kernels *kernelMatching) {
	includesDevice := d.hasTimedRun(true) && !d.hasTimedRun(false)
	includesCPU := !slices.ContainsFunc(slices.Concat(d.before, d.after), func(run *report.Report) bool {
		return run.RunResult == nil
	})
	// The first release's reports have no list of ranges.
	includesRanges := !slices.ContainsFunc(slices.Concat(d.before, d.after), func(run *report.Report) bool {
		return run.Ranges == nil
	})
	measure := func(run *report.Report) measurementTable {
		return d.measureRun(run, kernels, includesDevice, includesCPU)
	}
	tablesBefore, tablesAfter := mapSlice(d.before, measure), mapSlice(d.after, measure)
	d.noise = newNoiseModel(d.before, d.after)
	isAdded := map[rowKey]bool{}
	for _, table := range slices.Concat(tablesBefore, tablesAfter) {
		for key := range table {
			if isAdded[key] || key.kind == "range" && !includesRanges {
				continue
			}
			isAdded[key] = true
			getMeasurement := func(table measurementTable) measurement { return table[key] }
			change := Change{
				Kind: key.kind, Name: key.name,
				before: mapSlice(tablesBefore, getMeasurement), after: mapSlice(tablesAfter, getMeasurement),
			}
			d.Changes = append(d.Changes, change)
		}
	}
	d.noise.kernelTime, d.noise.kernelGrowth = sumKernelGrowth(d.Changes)
	for i := range d.Changes {
		d.analyzeChange(&d.Changes[i])
	}
}
