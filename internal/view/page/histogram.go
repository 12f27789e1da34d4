package page

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"cltap/internal/analysis/report"
	"cltap/internal/analysis/stats"
	"cltap/internal/text"
)

const (
	openChartCount = 8  // shown at first, in each group
	maxChartCount  = 48 // in each group
)

// chartGroup is the histograms of one kind of duration.
type chartGroup struct {
	Title, Class string
	Open, Folded []chart
	OmittedCount int
}

// buildChart is a histogram of durations on a logarithmic axis. Positions and sizes are percentages.
type chart struct {
	Name, Summary string
	Bars          []bar
	Ticks         []tick
}

type bar struct {
	X, Y, Width, Height string
	Title               string
}

type tick struct{ X, Label, Anchor string }

type namedLatency struct {
	name string
	report.Latency
}

func buildChartGroups(r *report.Report) []chartGroup {
	var host, device []namedLatency
	for _, function := range slices.Concat(r.Functions, r.Startup, r.Building) {
		host = append(host, namedLatency{function.Name, function.Latency})
	}
	for _, work := range slices.Concat(r.Kernels, r.Transfers) {
		device = append(device, namedLatency{work.Label, work.Device})
	}
	groups := []chartGroup{buildChartGroup("Time in each call", "host", host), buildChartGroup("Time on the device", "device", device)}
	return slices.DeleteFunc(groups, func(group chartGroup) bool { return len(group.Open) == 0 })
}

func buildChartGroup(title, class string, all []namedLatency) chartGroup {
	all = slices.DeleteFunc(all, func(m namedLatency) bool { return len(m.Histogram) == 0 })
	// A histogram of a handful says little, however long they took.
	hasFewSamples := func(m namedLatency) uint64 { return getFlag(m.countSamples() < 10, 1) }
	slices.SortStableFunc(all, func(a, b namedLatency) int {
		return cmp.Or(cmp.Compare(hasFewSamples(a), hasFewSamples(b)), cmp.Compare(b.Total, a.Total))
	})
	var drawn []chart
	for _, m := range all[:min(len(all), maxChartCount)] {
		drawn = append(drawn, m.buildChart())
	}
	open := min(len(drawn), openChartCount)
	return chartGroup{title, class, drawn[:open], drawn[open:], len(all) - len(drawn)}
}

func (m namedLatency) countSamples() (count uint64) {
	for _, bucket := range m.Histogram {
		count += bucket.Count
	}
	return count
}

func (m namedLatency) buildChart() chart {
	decade := func(ns int64) float64 { return math.Log10(float64(max(ns, 1))) }
	low := math.Floor(decade(m.Histogram[0].Low))
	high := max(math.Ceil(decade(m.Histogram[len(m.Histogram)-1].High)), low+2)
	getPosition := func(decade float64) float64 { return 100 * (decade - low) / (high - low) }
	percent := func(value float64) string { return fmt.Sprintf("%.2f%%", value) }
	maxCount := slices.MaxFunc(m.Histogram, func(a, b stats.Bucket) int { return cmp.Compare(a.Count, b.Count) }).Count

	c := chart{Name: text.Line(m.name), Summary: fmt.Sprintf("p50 %s · p99 %s · max %s", text.Duration(m.P50), text.Duration(m.P99), text.Duration(m.Max))}
	for _, bucket := range m.Histogram {
		// On a square-root scale, and never under 3%, one slow call shows beside a million quick ones.
		height := max(100*math.Sqrt(float64(bucket.Count)/float64(maxCount)), 3)
		x := getPosition(decade(bucket.Low))
		c.Bars = append(c.Bars, bar{percent(x), percent(100 - height), percent(max(getPosition(decade(bucket.High))-x-0.3, 0.5)), percent(height),
			fmt.Sprintf("%s from %s to %s", text.Count(bucket.Count), text.Duration(bucket.Low), text.Duration(bucket.High))})
	}
	for power, step := low, math.Ceil((high-low)/4); power <= min(high, 18); power += step {
		anchor := "middle"
		switch power {
		case low:
			anchor = "start"
		case high:
			anchor = "end"
		}
		c.Ticks = append(c.Ticks, tick{percent(getPosition(power)), text.Duration(int64(math.Pow(10, power))), anchor})
	}
	return c
}
