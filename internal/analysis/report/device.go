package report

import (
	"cmp"
	"slices"
	"time"

	"cltap/internal/analysis/model"
	"cltap/trace"
)

// maxIntervals is how many busy intervals a device keeps apart, to find where they overlap.
const maxIntervals = 1 << 14

// minBlockingWait is the duration from which a wait is taken to have blocked until the device finished.
const minBlockingWait = int64(100 * time.Microsecond)

// deviceTotals is one process's use of one device.
type deviceTotals struct {
	*model.Device
	commandCount, timedCount uint64
	firstLaunchWait          int64
	// estimatedTime covers estimatedCount of the skippedCount commands that sampling skipped.
	skippedCount, estimatedCount uint64
	estimatedTime                int64
	lastSkipped                  model.Position

	deviceSpan
}

// deviceSpan is a device's activity since the last gap in the trace.
type deviceSpan struct {
	first, last int64 // 0 until a command is enqueued
	lastEnd     int64 // of a timed command
	lastWaitEnd int64 // of a call that showed commands to be finished
	// These are the process's time in OpenCL calls, as of first and of last.
	hostTimeAtFirst, hostTimeAtLast int64
	intervals                       []interval
	compactedTime                   int64 // the length of the intervals that are no longer kept
	spanSkippedCount                uint64
}

type interval struct{ start, end int64 }

func (d *deviceTotals) restartSpan() { d.deviceSpan = deviceSpan{} }

func (d *deviceTotals) addEnqueue(call *trace.Call, position model.Position, hostTime int64) {
	d.commandCount++
	if d.first == 0 {
		d.first, d.hostTimeAtFirst = call.Start, hostTime-(call.End-call.Start)
	}
	if call.Timing == trace.Skipped {
		d.skippedCount++
		d.spanSkippedCount++
		d.lastSkipped = position
	}
	d.extendSpan(call.End, hostTime)
}

// extendSpan notes that the device may have had work until then.
func (d *deviceTotals) extendSpan(until, hostTime int64) {
	d.last, d.hostTimeAtLast = max(d.last, until), hostTime
}

// addWait takes a call that showed commands to be finished. If it did not block, they may have ended long before it.
func (d *deviceTotals) addWait(call *trace.Call, hostTime int64) {
	if d.first == 0 {
		return
	}
	d.lastWaitEnd = max(d.lastWaitEnd, call.End)
	if call.End-call.Start >= minBlockingWait || call.Start-d.last < minBlockingWait || d.timedCount == 0 {
		d.extendSpan(call.End, hostTime)
	}
}

func (d *deviceTotals) addInterval(start, end int64) {
	d.timedCount++
	if d.first == 0 || end <= d.first {
		return
	}
	d.last, d.lastEnd = max(d.last, end), max(d.lastEnd, end)
	if d.intervals = append(d.intervals, interval{max(start, d.first), end}); len(d.intervals) >= maxIntervals {
		d.compactIntervals(maxIntervals / 2)
	}
}

// compactIntervals joins the intervals that overlap, and adds up all but the latest keptCount.
func (d *deviceTotals) compactIntervals(keptCount int) {
	slices.SortFunc(d.intervals, func(a, b interval) int { return cmp.Compare(a.start, b.start) })
	joined := d.intervals[:0]
	for _, next := range d.intervals {
		if last := len(joined) - 1; last >= 0 && next.start <= joined[last].end {
			joined[last].end = max(joined[last].end, next.end)
		} else {
			joined = append(joined, next)
		}
	}
	oldCount := max(len(joined)-keptCount, 0)
	for _, old := range joined[:oldCount] {
		d.compactedTime += old.end - old.start
	}
	d.intervals = slices.Delete(joined, 0, oldCount)
}

// getSpan includes the time that skipped commands must have run after the last known activity.
func (d *deviceTotals) getSpan() int64 { return max(d.last-d.first, d.getBusyTime()) }

// getBusyTime takes skipped commands to overlap no other, within the time in which they can have run.
func (d *deviceTotals) getBusyTime() int64 {
	d.compactIntervals(0)
	estimatedTime := d.estimatedTime
	if d.spanSkippedCount < d.skippedCount {
		estimatedTime = int64(float64(estimatedTime) * float64(d.spanSkippedCount) / float64(d.skippedCount))
	}
	return min(d.compactedTime+estimatedTime, max(d.last, d.lastWaitEnd)-d.first)
}
