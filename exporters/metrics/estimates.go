package metrics

// getSkippedCountKey returns the key of an internal counter: the commands of a series that sampling skipped.
func getSkippedCountKey(duration seriesKey) seriesKey {
	return duration.withMetric(duration.metric + ".skipped")
}

// updateEstimates brings c.Estimates as close to the estimator's results as it can.
func (c *Collector) updateEstimates() {
	targets := c.estimateRetiredCommands()
	for _, estimate := range c.model.ComputeEstimates() {
		series := c.findCommandSeries(c.model.Shapes[estimate.Shares[0].Shape.Index])
		durationKey, waitKey := series.key.toEstimated(), series.getWaitKey().toEstimated()
		duration, wait := targets[durationKey], targets[waitKey]
		duration.addDistribution(estimate.Duration)
		wait.addDistribution(estimate.Wait)
		targets[durationKey], targets[waitKey] = duration, wait
	}
	for key, target := range targets {
		value := c.Estimates[key]
		// A delta with a count of 0 cannot have a sum.
		if !c.IsDelta || target.Count > value.Histogram.Count {
			value.Histogram.advanceTo(target)
		}
		if !value.isZero() {
			c.Estimates[key] = value
		}
	}
}

// estimateRetiredCommands returns the part of the resumed snapshot's estimates that covers commands which the size
// limit has since retired, and which the estimator therefore has not seen.
func (c *Collector) estimateRetiredCommands() map[seriesKey]histogram {
	estimates := map[seriesKey]histogram{}
	if c.resumedFrom == nil {
		return estimates
	}
	retiredCounts := map[seriesKey]uint64{}
	for key := range c.resumedFrom.Series {
		if !key.isEstimated || key.metric == queueWait {
			continue
		}
		measured := commandSeries{key: key}
		measured.key.isEstimated = false
		retiredCount := c.resumedFrom.Series[getSkippedCountKey(measured.key)].Number
		if series := c.commands[measured.key]; series != nil {
			retiredCount -= series.replayedSkippedCount
		}
		if retiredCount > 0 {
			retiredCounts[key] += uint64(retiredCount)
			retiredCounts[measured.getWaitKey().toEstimated()] += uint64(retiredCount)
		}
	}
	for key, retiredCount := range retiredCounts {
		estimates[key] = c.resumedFrom.Series[key].Histogram.scaleDown(retiredCount)
	}
	return estimates
}
