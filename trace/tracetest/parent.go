package tracetest

import "cltap/trace/format"

// SetParent sets the thread's W3C traceparent, as cltap.h does. "" clears it.
func (t *Thread) SetParent(traceParent string) {
	t.lane.appendRecord(format.OpParent, t.Now, []byte(traceParent))
}
