package replay

import (
	"math"
	"slices"

	"golang.org/x/perf/benchmath"
)

const (
	// A change counts if a U test rejects chance at significanceLevel, and it exceeds minRelativeChange. Two builds of
	// one source can differ by less than that, in the placement of their code.
	significanceLevel = 0.01
	minRelativeChange = 0.02
	// minTestSampleCount is the fewest samples on each side with which a U test can reach significanceLevel.
	minTestSampleCount = 5
)

// Timing describes the timed launches of a Trial.
type Timing struct {
	Median  int64   `json:"median_ns"`
	Min     int64   `json:"min_ns"`
	Max     int64   `json:"max_ns"`
	Samples []int64 `json:"samples_ns"`
}

// Change compares a Timing with that of a reference, whose launches alternated with its own.
type Change struct {
	Speedup       float64 `json:"speedup"` // the reference's median divided by its own
	P             float64 `json:"p"`       // of a Mann-Whitney U test
	IsSignificant bool    `json:"significant"`
}

// summarizeSamples takes at least one sample.
func summarizeSamples(samples []int64) *Timing {
	sorted, count := slices.Sorted(slices.Values(samples)), len(samples)
	return &Timing{(sorted[(count-1)/2] + sorted[count/2]) / 2, sorted[0], sorted[count-1], samples}
}

func (t *Timing) createSample() *benchmath.Sample {
	var values []float64
	for _, sample := range t.Samples {
		values = append(values, float64(sample))
	}
	return benchmath.NewSample(values, &benchmath.DefaultThresholds)
}

// compareTimings returns nil unless both have a positive median.
func compareTimings(reference, timing *Timing) *Change {
	if reference == nil || timing == nil || reference.Median <= 0 || timing.Median <= 0 {
		return nil
	}
	change := &Change{
		Speedup: float64(reference.Median) / float64(timing.Median),
		P:       benchmath.AssumeNothing.Compare(reference.createSample(), timing.createSample()).P,
	}
	change.IsSignificant = change.P <= significanceLevel && math.Abs(change.Speedup-1) > minRelativeChange
	return change
}
