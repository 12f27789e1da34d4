package trace

// CloneInputs returns a copy of a call that is in progress. The copy is Unfinished, and has no results.
func (c *Call) CloneInputs() *Call {
	clone := c.Clone()
	clone.End, clone.Unfinished = c.Start, true
	clone.Status, clone.Timing, clone.SamplePeriod, clone.Freed, clone.Bytes, clone.exit = 0, Untimed, 0, false, 0, nil
	return clone
}

// HasReturned reports whether the reader has read ahead to the exit of a call that OpenCalls yielded.
func (c *Call) HasReturned() bool { return c.End > c.Start }
