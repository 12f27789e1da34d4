package report

import (
	"cltap/internal/analysis/model"
	"cltap/trace"
)

// CallContents is a set of calls, such as those in a range or from a call site, and the commands that they enqueued.
type CallContents struct {
	Calls    uint64 `json:"calls"`
	Failures uint64 `json:"failures"`
	HostTime int64  `json:"host_ns"`
	// Commands counts the kernels and transfers that were enqueued, whenever they ran.
	Commands   uint64 `json:"commands"`
	Timed      uint64 `json:"timed"`
	DeviceTime int64  `json:"device_ns"`
	Estimated  bool   `json:"estimated"`
}

// addCall takes a call and what it enqueued, which may be nil. It reports whether that is a kernel or a transfer.
func (c *CallContents) addCall(call *trace.Call, command *model.Command) (hasShape bool) {
	c.Calls++
	c.HostTime += call.End - call.Start
	if call.Status != 0 {
		c.Failures++
	}
	if command == nil || command.Shape == nil {
		return false
	}
	c.Commands++
	return true
}

func (c *CallContents) addOutcome(command *model.Command) {
	if command.Outcome == model.Measured {
		c.Timed++
		c.DeviceTime += command.End - command.Start
	}
}

func (c *CallContents) addEstimate(duration int64) {
	c.DeviceTime += duration
	c.Estimated = true
}

func (c *CallContents) add(other *CallContents) {
	c.Calls += other.Calls
	c.Failures += other.Failures
	c.HostTime += other.HostTime
	c.Commands += other.Commands
	c.Timed += other.Timed
	c.DeviceTime += other.DeviceTime
	c.Estimated = c.Estimated || other.Estimated
}

func (c *CallContents) getTime() int64 { return c.HostTime + c.DeviceTime }
