package stats

import "slices"

// recentCount is how many measurements a stratum keeps for when it has no weighted sample.
const recentCount = 31

// stratum is the commands that were sampled together.
type stratum struct {
	group     *nameGroup // nil for the stratum of one size in format 1
	sizeClass int
	overflow  *Shape // for the sizes beyond the limits

	durations, waits weightedHistogram // of the samples with a weight above 0
	spread           spread            // likewise
	recent           []measurement     // a ring of at most recentCount
	measuredCount    int

	measured          Histogram // of all measured durations
	deciles           [9]int64  // of measured, when it had decileSampleCount durations
	decileSampleCount uint64
}

// measurement is a command's time from start to end, and from being queued to the start.
type measurement struct{ duration, wait int64 }

func (s *stratum) addMeasurement(times measurement, weight float64) {
	if len(s.recent) < recentCount {
		s.recent = append(s.recent, times)
	} else {
		s.recent[s.measuredCount%recentCount] = times
	}
	s.measuredCount++
	s.measured.Add(times.duration, 1)
	if weight > 0 {
		s.durations.add(times.duration, weight)
		s.waits.add(times.wait, weight)
		s.spread.add(times.duration, weight)
	}
}

// findBasis returns the stratum whose samples stand for this one's skipped commands. One that has too few, as when a
// trace has lost its start, uses an adjacent size class. More distant sizes say too little, so the result is then nil.
func (s *stratum) findBasis() *stratum {
	if s.isBasis() {
		return s
	} else if s.group == nil {
		return nil
	}
	for _, sizeClass := range []int{s.sizeClass - 1, s.sizeClass + 1} {
		if adjacent := s.group.strata[sizeClass]; adjacent != nil && adjacent.isBasis() {
			return adjacent
		}
	}
	return nil
}

// isBasis is false for a single measurement of weight 0, because a first launch may include compilation.
func (s *stratum) isBasis() bool { return s.durations != nil || s.measuredCount >= 2 }

// getDistributions returns the weighted samples, or else the lower median of the latest measurements.
func (s *stratum) getDistributions() (durations, waits weightedHistogram) {
	if s.durations != nil {
		return s.durations, s.waits
	}
	median := s.getRecentMedian()
	durations.add(median.duration, 1)
	waits.add(median.wait, 1)
	return durations, waits
}

func (s *stratum) getRecentMedian() measurement {
	var durations, waits []int64
	for _, times := range s.recent {
		durations = append(durations, times.duration)
		waits = append(waits, times.wait)
	}
	return measurement{findLowerMedian(durations), findLowerMedian(waits)}
}

func findLowerMedian(values []int64) int64 {
	slices.Sort(values)
	return values[(len(values)-1)/2]
}
