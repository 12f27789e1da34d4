package main

// This file compares two series round by round, which cancels changes of the machine's speed that
// last longer than a round.

import (
	"fmt"
	"math"
	"slices"
)

// getRoundRatios returns a figure of s divided by that of baseline, for each round that both have run.
func getRoundRatios(s, baseline *series, figure string) (ratios []float64) {
	for round := range min(len(s.runs), len(baseline.runs)) {
		ratios = append(ratios, s.runs[round][figure]/baseline.runs[round][figure])
	}
	return ratios
}

// getRoundDifferences returns a figure of s less that of baseline, for each round that both have run.
func getRoundDifferences(s, baseline *series, figure string) (differences []float64) {
	for round := range min(len(s.runs), len(baseline.runs)) {
		differences = append(differences, s.runs[round][figure]-baseline.runs[round][figure])
	}
	return differences
}

// getMedian returns NaN for no values.
func getMedian(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// getMedianMargin returns half the width of the median's 95% confidence interval, or +Inf if there
// are too few values. The interval is between two order statistics, whose ranks come from the normal
// approximation of the binomial distribution. It assumes no distribution of the values.
func getMedianMargin(values []float64) float64 {
	const normalQuantile = 1.96
	count := float64(len(values))
	lowerRank := int((count - normalQuantile*math.Sqrt(count)) / 2)
	if lowerRank < 1 {
		return math.Inf(1)
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)-lowerRank] - sorted[lowerRank-1]) / 2
}

func formatRatio(ratio float64) string { return fmt.Sprintf("%.3f", ratio) }
func formatShare(share float64) string { return number(100*share) + "%" }

func formatRange(values []float64, format func(float64) string) string {
	if len(values) == 0 {
		return ""
	}
	return format(slices.Min(values)) + " to " + format(slices.Max(values))
}
