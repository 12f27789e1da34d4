package metrics

import (
	"cmp"
	"maps"
	"slices"

	"cltap/trace"
)

// Snapshot is the state of a Collector at one time. It shares no memory with it. Its JSON form is part of a checkpoint.
type Snapshot struct {
	Time     int64       `json:"time"`
	Series   seriesTable `json:"series"`
	Position position    `json:"position"`

	exemplars map[seriesKey][]exemplar
}

// Resume makes the Collector go on from a snapshot of the same trace. Call it before the first event.
func (c *Collector) Resume(snapshot *Snapshot) {
	c.resumedFrom = snapshot
	c.position.restore(snapshot.Position)
	for key, value := range snapshot.Series {
		switch {
		case key.isEstimated:
			c.Estimates[key] = value
		case key.metric == unfinishedAge:
			c.ageKeys[key] = true
		case !slices.Contains(modelGauges, key.metric):
			*c.findTotal(key) = value
		}
	}
}

// TakeSnapshot returns the state after the latest event, which must not be later than at. The overlapping calls were
// in progress at that time, though the reader has already returned them.
func (c *Collector) TakeSnapshot(at int64, overlapping ...*trace.Call) *Snapshot {
	snapshot := c.TakeTotals(at, overlapping...)
	c.addModelGauges(snapshot.Series)
	return snapshot
}

// TakeFinalSnapshot is TakeSnapshot for a process that has ended, and so has no pending command.
func (c *Collector) TakeFinalSnapshot(at int64) *Snapshot {
	snapshot := c.TakeSnapshot(at)
	for key := range snapshot.Series {
		if key.metric == pendingCommands || key.metric == unfinishedAge {
			snapshot.Series[key] = seriesValue{}
		}
	}
	return snapshot
}

// TakeTotals is TakeSnapshot without the gauges of the model, for when that is ahead of the Collector.
func (c *Collector) TakeTotals(at int64, overlapping ...*trace.Call) *Snapshot {
	c.updateEstimates()
	snapshot := &Snapshot{Time: at, Series: maps.Clone(c.Estimates), Position: c.position.getPosition()}
	for key, value := range c.totals {
		if !value.isZero() {
			snapshot.Series[key] = *value
		}
	}
	c.addAges(snapshot, slices.AppendSeq(slices.Clone(overlapping), c.model.Reader.UnfinishedCalls()))
	if c.SpanLog != nil {
		key := seriesKey{metric: omittedSpans}
		omitted := c.findTotal(key)
		omitted.Number = max(omitted.Number, int64(c.SpanLog.getOmittedCount()))
		snapshot.Series[key] = *omitted
		c.addExemplars(snapshot)
	}
	return snapshot
}

// addAges gives every function that has been called a point, so that its series returns to 0 when the call returns.
func (c *Collector) addAges(snapshot *Snapshot, calls []*trace.Call) {
	for _, call := range calls {
		key := seriesKey{metric: unfinishedAge, name: formatName(call.Function.Name)}
		c.ageKeys[key] = true
		snapshot.Series[key] = seriesValue{Number: max(snapshot.Series[key].Number, snapshot.Time-call.Start)}
	}
	for key := range c.ageKeys {
		if _, exists := snapshot.Series[key]; !exists {
			snapshot.Series[key] = seriesValue{}
		}
	}
}

// modelGauges are the metrics of addModelGauges.
var modelGauges = []string{pendingCommands, liveObjects, memoryUsage, memoryPeak}

func (c *Collector) addModelGauges(table seriesTable) {
	add := func(key seriesKey, number uint64) {
		table[key] = seriesValue{Number: table[key].Number + int64(number)}
	}
	for device, count := range c.model.CountPendingCommands() {
		add(seriesKey{metric: pendingCommands, device: formatName(device.Object.Label)}, count)
	}
	for kind, count := range c.model.CountLiveObjects() {
		add(seriesKey{metric: liveObjects, name: formatName(cmp.Or(kind, otherName))}, count)
	}
	if heldBytes, isKnown := c.model.GetHeldBytes(); isKnown {
		add(seriesKey{metric: memoryUsage}, heldBytes)
	}
	if peakBytes, isKnown := c.model.GetPeakBytes(); isKnown {
		add(seriesKey{metric: memoryPeak}, peakBytes)
	}
}
