package stats

// These two fill an Estimator from counts and durations that a reader has kept, to estimate a part of a trace.

// AddSkippedCount counts commands that sampling skipped.
func (s *Shape) AddSkippedCount(count uint64) { s.skippedCount += count }

// AddMeasured records the duration of a command whose call had that SamplePeriod.
func (s *Shape) AddMeasured(duration int64, samplePeriod uint64) {
	s.addTimes(measurement{duration: duration}, max(samplePeriod, 1)-1)
}
