package trace

import "bytes"

// Inputs returns the call's inputs as they were recorded, to serve as a key. Calls of one function
// in one trace that have equal Inputs were given the same arguments.
func (c *Call) Inputs() []byte { return c.entry }

// InputsBefore returns the part of Inputs that precedes the input parameter Function.Params[index].
func (c *Call) InputsBefore(index int) []byte {
	_, rest := c.seek(index)
	return c.entry[:max(len(c.entry)-len(rest), 0)]
}

// Repeats reports whether two calls of one trace have the same function, arguments, status and facts.
func (c *Call) Repeats(other *Call) bool {
	return c.Function == other.Function && c.Status == other.Status &&
		bytes.Equal(c.entry, other.entry) && bytes.Equal(c.exit, other.exit) && bytes.Equal(c.facts, other.facts)
}
