package pipeline

import (
	"os"
	"slices"
	"time"

	"cltap/exporters/metrics"
	"cltap/exporters/redact"
	"cltap/exporters/spans"
	"cltap/internal/analysis/model"
	"cltap/trace"
)

const (
	// minSnapshotSpacing is the resolution of Prometheus's timestamps.
	minSnapshotSpacing = int64(time.Millisecond)
	// spanGracePeriod is how long the last totals of a process wait for its spans, to take exemplars from them.
	spanGracePeriod = time.Second
)

// metricConsumer takes a snapshot of one process at each interval of the trace's time, and at its end.
type metricConsumer struct {
	meter     *meter
	model     *model.Model
	collector *metrics.Collector
	sender    *metricSender
	spanFeed  *spanFeed // nil if no spans go to a collector

	latestTime   int64 // until which the process is known to have lived
	snapshotTime int64 // of the last snapshot, of this export or an earlier one
	dueTime      int64 // of the next
	isFinal      bool  // the last snapshot has been taken
	// needsBaseline is set while reading up to a checkpoint of release 0.1.0, which has a time and no totals.
	needsBaseline   bool
	unfinishedCalls []*trace.Call // since the last call that returned
	clock           traceClock
}

func (m *meter) open(traced *model.Model) (consumer, error) {
	reader := traced.Reader
	c := &metricConsumer{
		meter: m, model: traced, collector: metrics.New(traced, spans.Resource(reader.Process, os.Getenv)),
		latestTime: reader.Process.Start,
	}
	c.collector.IsDelta = m.isDelta
	c.collector.GetProgramID = redact.NewFilter(traced, !m.isRemote() || readExportValues()).GetProgramID
	var state metricState
	var checkpoint *checkpointFile
	if m.isRemote() {
		var err error
		if checkpoint, err = m.exporter.openCheckpoint(reader, "metrics "+m.client.Address(), &state); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(m.exporter.destinations, isSpanCollector) {
		c.spanFeed = m.findSpanFeed(reader.Path)
		c.collector.SpanLog = c.spanFeed.log
	}
	c.isFinal = state.isFinalTaken()
	if snapshot := state.getLatestSnapshot(); snapshot != nil {
		c.collector.Resume(snapshot)
		c.setSnapshotTime(snapshot.Time)
	} else {
		c.needsBaseline = state.Time != 0
		c.setSnapshotTime(max(state.Time, reader.Process.Start))
	}
	c.sender = startMetricSender(m, c.collector.Encoder, checkpoint, state)
	return c, nil
}

func (c *metricConsumer) setSnapshotTime(at int64) {
	interval, elapsed := c.meter.interval, at+minSnapshotSpacing-c.model.Reader.Process.Start
	c.snapshotTime, c.dueTime = at, at+minSnapshotSpacing+interval-elapsed%interval
}

func (c *metricConsumer) add(event trace.Event) error {
	call, isCall := event.(*trace.Call)
	if !isCall {
		c.collector.Add(event)
		return nil
	}
	if call.End > c.snapshotTime {
		c.takeBaseline()
	}
	if call.End > c.dueTime+c.meter.interval && c.latestTime > c.snapshotTime && c.isSnapshotAllowed() {
		// The calls before a long pause are reported in their own interval.
		c.enqueue(c.collector.TakeTotals(max(c.dueTime, c.latestTime), call), false)
	}
	c.latestTime = max(c.latestTime, call.End)
	if call.Unfinished {
		c.unfinishedCalls = append(c.unfinishedCalls, call.Clone())
		return nil
	}
	c.clock.lastCallEnd, c.unfinishedCalls = call.End, c.unfinishedCalls[:0]
	c.collector.Add(call)
	if call.End < c.dueTime || c.model.HasQueuedCancellations() {
		return nil
	}
	if c.isSnapshotAllowed() {
		c.enqueue(c.collector.TakeSnapshot(c.latestTime), false)
	} else {
		c.setSnapshotTime(c.latestTime)
	}
	return c.sender.checkStopped()
}

// isSnapshotAllowed is false while the destination is too far behind a process that runs. Waiting for it would let
// the size limit retire uncounted calls, whereas the next snapshot includes whatever a skipped one would have had.
func (c *metricConsumer) isSnapshotAllowed() bool {
	return !c.isFinal && (!c.sender.isFull() || c.meter.exporter.isStopped() || !c.model.Reader.Running())
}

func (c *metricConsumer) takeBaseline() {
	if c.needsBaseline {
		c.needsBaseline = false
		c.sender.enqueue(metricRequest{Snapshot: c.collector.TakeTotals(c.snapshotTime), isBaseline: true})
	}
}

func (c *metricConsumer) enqueue(snapshot *metrics.Snapshot, isFinal bool) {
	c.setSnapshotTime(snapshot.Time)
	c.isFinal = isFinal
	c.sender.enqueue(metricRequest{Snapshot: snapshot, IsFinal: isFinal, isLive: c.model.Reader.Running()})
}

func (c *metricConsumer) tick(now time.Time, idle bool) error {
	if !idle {
		return c.sender.checkStopped()
	}
	c.takeBaseline()
	if at := c.clock.toTraceTime(now); at >= c.dueTime && c.isSnapshotAllowed() {
		c.latestTime = max(c.latestTime, at)
		c.enqueue(c.collector.TakeSnapshot(c.latestTime), false)
	}
	return c.sender.checkStopped()
}

func (c *metricConsumer) pause(ended bool) error {
	if !ended && c.model.Reader.IsIdle() {
		c.latestTime = max(c.latestTime, c.clock.toTraceTime(time.Now()))
	}
	hasNewEvents := c.latestTime > c.snapshotTime && !c.model.HasQueuedCancellations()
	if c.isFinal || !ended && !hasNewEvents {
		return nil
	}
	c.takeBaseline()
	getNextTime := func() int64 { return max(c.latestTime, c.snapshotTime+minSnapshotSpacing) }
	areSpansDone := c.waitForSpans(time.After(spanGracePeriod))
	if !ended || !areSpansDone || len(c.unfinishedCalls) > 0 && hasNewEvents {
		c.enqueue(c.collector.TakeSnapshot(getNextTime(), c.unfinishedCalls...), false)
	}
	if ended {
		c.waitForSpans(nil)
		c.enqueue(c.collector.TakeFinalSnapshot(getNextTime()), true)
	}
	return nil
}

// waitForSpans reports whether the export of the trace's spans ended before the timeout.
func (c *metricConsumer) waitForSpans(timeout <-chan time.Time) bool {
	if c.spanFeed == nil {
		return true
	}
	select {
	case <-c.spanFeed.done:
		return true
	case <-timeout:
	case <-c.meter.exporter.ctx.Done():
	}
	return false
}

func (c *metricConsumer) finish(trace.Losses) error { return c.pause(true) }

func (c *metricConsumer) close() {
	c.sender.close()
	if c.spanFeed != nil {
		c.meter.releaseSpanFeed(c.model.Reader.Path)
	}
}
