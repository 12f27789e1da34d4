package trace

// minTimestamp is less than any reading of a real device clock at the end of a command, in nanoseconds.
const minTimestamp = 1000

// deviceClock relates the timestamps of one device to the host's clock.
type deviceClock struct {
	offset        int64 // the host's clock less the device's
	hasOffset     bool
	isPlaceholder bool
	previous      stamps
}

// detectPlaceholder reports whether the device's timestamps are known not to come from a clock: they are small
// constants, such as rusticl's 0, 1, 2 and 3, or they repeat those of a command that had ended before this one was
// enqueued. An end of 0 says only that this command has no times.
func (d *deviceClock) detectPlaceholder(c *Call, s stamps) bool {
	isRepeated := s.start == d.previous.start && s.end == d.previous.end && s.end > s.start && c.Start > d.previous.seen
	if isRepeated || s.end > 0 && s.end < minTimestamp {
		d.isPlaceholder = true
	}
	d.previous = s
	return d.isPlaceholder
}

// updateOffset returns the offset for a command. A command is queued during its call, and has ended when it is seen
// complete. The offset moves only as far as those bounds push it, and so follows any drift.
func (d *deviceClock) updateOffset(c *Call, s stamps) int64 {
	lowerBound, upperBound := c.Start-s.queued, min(c.End-s.queued, s.seen-s.end)
	if !d.hasOffset {
		d.offset, d.hasOffset = lowerBound, true
	}
	d.offset = max(min(d.offset, upperBound), lowerBound)
	return d.offset
}
