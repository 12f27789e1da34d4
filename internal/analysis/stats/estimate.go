package stats

// minOwnSamples is how many weighted samples a shape needs for its own mean to decide its share.
const minOwnSamples = 10

// Estimate covers the skipped commands of one stratum, which share a device and a name.
type Estimate struct {
	Count, Bytes uint64       // exact
	Duration     Distribution // from start to end
	Wait         Distribution // from being queued to the start
	// Margin is half the width of a 95% confidence interval for Duration.Total. It follows from the spread of the
	// samples, so it does not allow for outliers that none of them hit.
	Margin int64
	// Shares divides Count and Duration.Total among the shapes. It is not empty.
	Shares []Share
}

// Share is the part of an Estimate that belongs to one shape.
type Share struct {
	Shape    *Shape
	Count    uint64
	Duration int64
}

// ComputeEstimates returns the estimates for the commands skipped so far, in a deterministic order.
// It leaves out a stratum for which nothing comparable has been measured. It does not change the
// Estimator, so it may be called while a trace grows.
func (e *Estimator) ComputeEstimates() []Estimate {
	var strata []*stratum
	shapesByStratum := map[*stratum][]*Shape{}
	for _, shape := range e.shapes {
		if shape.skippedCount == 0 {
			continue
		}
		if shapesByStratum[shape.stratum] == nil {
			strata = append(strata, shape.stratum)
		}
		shapesByStratum[shape.stratum] = append(shapesByStratum[shape.stratum], shape)
	}
	var estimates []Estimate
	for _, s := range strata {
		if basis := s.findBasis(); basis != nil {
			estimates = append(estimates, estimateShapes(shapesByStratum[s], basis))
		}
	}
	return estimates
}

func estimateShapes(shapes []*Shape, basis *stratum) Estimate {
	var estimate Estimate
	for _, shape := range shapes {
		estimate.Count += shape.skippedCount
		estimate.Bytes += shape.skippedBytes
	}
	durations, waits := basis.getDistributions()
	estimate.Margin = basis.computeMargin(estimate.Count)
	estimate.Duration = durations.scaleTo(estimate.Count)
	estimate.Wait = waits.scaleTo(estimate.Count)

	stratumMean := float64(estimate.Duration.Total) / float64(estimate.Count)
	weights := make([]float64, len(shapes))
	for i, shape := range shapes {
		mean := stratumMean
		if shape.samples.count >= minOwnSamples && shape.samples.sum > 0 {
			mean = shape.samples.getMean()
		}
		weights[i] = mean * float64(shape.skippedCount)
	}
	for i, duration := range Apportion(estimate.Duration.Total, weights) {
		estimate.Shares = append(estimate.Shares, Share{shapes[i], shapes[i].skippedCount, duration})
	}
	return estimate
}
