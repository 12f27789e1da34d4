package pipeline

import "time"

// traceClock converts a follower's wall-clock time to the time of a trace. The trace's clock never steps, so it lags
// the wall clock by offset once that has been set.
type traceClock struct {
	offset       int64
	lastPollTime int64 // on the wall clock
	lastCallEnd  int64 // of the calls since then, or 0
}

// toTraceTime converts the time of a poll that found nothing. A call that was read since the previous such poll ended
// between that poll and the present, which bounds the offset between the two clocks.
func (c *traceClock) toTraceTime(pollTime time.Time) int64 {
	if c.lastCallEnd != 0 && c.lastPollTime != 0 {
		c.offset = min(max(c.offset, c.lastPollTime-c.lastCallEnd), time.Now().UnixNano()-c.lastCallEnd)
	}
	c.lastPollTime, c.lastCallEnd = pollTime.UnixNano(), 0
	return c.lastPollTime - c.offset
}
