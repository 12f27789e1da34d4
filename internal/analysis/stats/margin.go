package stats

import "math"

// spread accumulates what the variance of a weighted mean needs.
//
// A command is sampled with probability p and has the weight w = 1/p-1. The variance of the error in the total of
// the skipped commands is estimated by the sum over the samples of w(w+1)(duration-mean)².
type spread struct {
	weight, squaredWeight, weightedSum float64
	// These are sums of w(w+1) times the zeroth, first and second power of the duration.
	moments [3]float64
}

func (s *spread) add(ns int64, weight float64) {
	duration, factor := float64(ns), weight*(weight+1)
	s.weight += weight
	s.squaredWeight += weight * weight
	s.weightedSum += weight * duration
	s.moments[0] += factor
	s.moments[1] += factor * duration
	s.moments[2] += factor * duration * duration
}

// computeMargin returns half the width of a 95% confidence interval for the total of skippedCount commands. It is
// not known with fewer than two samples.
func (s *spread) computeMargin(skippedCount uint64) (margin float64, isKnown bool) {
	if s.weight == 0 {
		return 0, false
	}
	sampleCount := s.weight * s.weight / s.squaredWeight // the effective number, given unequal weights
	if sampleCount < 1.5 {
		return 0, false
	}
	mean := s.weightedSum / s.weight
	variance := max(s.moments[2]-2*mean*s.moments[1]+mean*mean*s.moments[0], 0) * sampleCount / (sampleCount - 1)
	return getStudentQuantile(sampleCount-1) * math.Sqrt(variance) * float64(skippedCount) / s.weight, true
}

// getStudentQuantile approximates the 97.5th percentile of Student's t distribution to within 3%.
func getStudentQuantile(degreesOfFreedom float64) float64 {
	switch rounded := math.Round(degreesOfFreedom); rounded {
	case 0, 1:
		return 12.71
	case 2:
		return 4.30
	default:
		return 1.96 + 2.4/rounded + 3/(rounded*rounded)
	}
}

// computeMargin uses the weighted samples, or if they are too few, the latest measurements.
func (s *stratum) computeMargin(skippedCount uint64) int64 {
	margin, isKnown := s.spread.computeMargin(skippedCount)
	if !isKnown {
		measurements := s.recent
		if s.measuredCount > 2 && s.measuredCount <= recentCount {
			measurements = measurements[1:] // a first launch may include compilation
		}
		var recent spread
		for _, times := range measurements {
			recent.add(times.duration, float64(skippedCount)/float64(len(measurements)))
		}
		margin, _ = recent.computeMargin(skippedCount)
	}
	return roundToInt64(margin)
}

// AddMargins returns the margin of the sum of two independent estimates.
func AddMargins(a, b int64) int64 { return roundToInt64(math.Hypot(float64(a), float64(b))) }
