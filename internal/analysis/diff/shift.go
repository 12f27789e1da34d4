package diff

// Contention scatters the durations of the launches that it hits, and the others repeat theirs within a few percent.
// So a decile that a neighboring decile agrees with is steady: it shows the kernel's work, whatever the load. A kernel
// may have several steady durations, as when a CPU driver runs it on one core or on two, and the load decides how often
// each occurs. It is slower only if B has a steady duration that A does not.

import (
	"math"
	"slices"
	"time"

	"cltap/internal/analysis/stats"
)

const (
	decileCount = 9
	// comparedDecileCount leaves out the top deciles, in which launches that lost one time slice can agree.
	comparedDecileCount = 7
	// steadyTolerance is a little over the width of a histogram's bucket.
	steadyTolerance = 0.035
	// maxQuietWaitShare is the share of the wall time that threads wait for each other's CPU on an idle machine.
	maxQuietWaitShare = 0.25
	// minTimeSlice is about the least time for which Linux runs a thread before it preempts it.
	minTimeSlice = int64(2 * time.Millisecond)
)

// Shift is a decile of a kernel's launches that grew, as the median over each side's runs.
type Shift struct {
	Percentile int   `json:"percentile"`
	Before     int64 `json:"before_ns"`
	After      int64 `json:"after_ns"`
}

func isNear(a, b int64) bool { return math.Abs(float64(a-b)) <= steadyTolerance*float64(min(a, b)) }

func isSteady(deciles []int64, index int) bool {
	return index > 0 && isNear(deciles[index-1], deciles[index]) ||
		index+1 < len(deciles) && isNear(deciles[index], deciles[index+1])
}

// countRunsSteadyAt counts the runs that have a steady decile near duration.
func countRunsSteadyAt(measurements []measurement, duration int64) (runCount int) {
	for _, m := range measurements {
		for index, decile := range m.deciles {
			if isNear(decile, duration) && isSteady(m.deciles, index) {
				runCount++
				break
			}
		}
	}
	return runCount
}

// findShift returns the lowest decile at which B is consistently slower and steady, or nil.
func (d *Diff) findShift(c *Change) *Shift {
	lacksDeciles := func(m measurement) bool { return len(m.deciles) != decileCount }
	if slices.ContainsFunc(slices.Concat(c.before, c.after), lacksDeciles) {
		return nil
	}
	for index := range comparedDecileCount {
		getDecile := func(m measurement) float64 { return float64(m.deciles[index]) }
		before, after := mapSlice(c.before, getDecile), mapSlice(c.after, getDecile)
		shift := &Shift{Percentile: 10 * (index + 1), Before: int64(findMedian(before)), After: int64(findMedian(after))}
		isNewDuration := 2*countRunsSteadyAt(c.after, shift.After) > len(c.after) && countRunsSteadyAt(c.before, shift.After) == 0
		if isNewDuration && d.isConsistentlyHigher(before, after) && !d.isExplainedByLoad(c, shift) {
			return shift
		}
	}
	return nil
}

// isUniform reports whether most runs have nearly all their launches at one duration.
func isUniform(measurements []measurement) bool {
	spreads := mapSlice(measurements, func(m measurement) float64 { return stats.Ratio(m.deciles[decileCount-1], m.deciles[0]) })
	return findMedian(spreads) <= 1+2*steadyTolerance
}

// isExplainedByLoad covers the two cases in which load gives a CPU device a steady duration that A cannot show: A ran
// on an idle machine, or the launches are so long that each loses whole time slices. Neither costs CPU time.
func (d *Diff) isExplainedByLoad(c *Change, shift *Shift) bool {
	getWaitShare := func(n runNoise) float64 { return n.waitShare }
	getCPUTime := func(n runNoise) float64 { return n.backgroundCPUTime }
	shareBefore := findMedian(mapSlice(d.noise.before, getWaitShare))
	shareAfter := findMedian(mapSlice(d.noise.after, getWaitShare))
	isLoadNew := shareBefore <= maxQuietWaitShare && shareAfter > 2*shareBefore
	isPreempted := shift.After > minTimeSlice && !isUniform(c.after)
	if shareAfter <= maxQuietWaitShare || !isLoadNew && !isPreempted {
		return false
	}
	cpuGrowth := findMedian(mapSlice(d.noise.after, getCPUTime)) - findMedian(mapSlice(d.noise.before, getCPUTime))
	return cpuGrowth < float64(shift.After-shift.Before)*float64(c.After.Count)/2
}
