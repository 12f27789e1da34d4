package report

import (
	"fmt"

	"cltap/internal/analysis/model"
	"cltap/internal/analysis/stats"
	"cltap/internal/text"
	"cltap/trace"
)

const (
	minStalls = 10
	// maxStallBytes bounds the transfers whose own duration is negligible beside a wait for a kernel.
	maxStallBytes = 64 << 10
	// Stalls must cost this share of the working time: many programs could overlap a little more.
	minStallDivisor = 20
	// A thread computes if its CPU time is at least this share of an interval. On a busy machine it gets far from all.
	minComputeDivisor = 4
)

// cpuUsage is what a thread does outside OpenCL calls.
type cpuUsage struct {
	// computeTime is the least CPU time that it used. outsideTime covers the intervals that were spent mostly outside
	// calls, since for any other that bound says little.
	computeTime, outsideTime int64
	latestSample             *trace.CPUTime
	latestHostTime           int64
}

// addSample takes the thread's time in calls so far. It may have used the CPU for all of that, as drivers spin.
func (u *cpuUsage) addSample(sample *trace.CPUTime, hostTime int64) {
	if previous := u.latestSample; previous != nil && sample.UsedTime >= previous.UsedTime {
		timeInCalls := hostTime - u.latestHostTime
		if outsideTime := sample.Time - previous.Time - timeInCalls; outsideTime > timeInCalls {
			u.outsideTime += outsideTime
		}
		u.computeTime += max(sample.UsedTime-previous.UsedTime-timeInCalls, 0)
	}
	u.latestSample, u.latestHostTime = sample, hostTime
}

// stallTotals is the stalls of one direction of transfer.
type stallTotals struct {
	patternCounter // its time is that in the calls
	// overlapTime is the host's time that could have run beside the kernels.
	overlapTime int64
	function    *trace.Function
}

// stallCounters follows one thread. A stall is a small blocking transfer that waits for a kernel ahead of it in its
// queue, after which the device has no work until the thread's next launch.
type stallCounters struct {
	writes, reads stallTotals
	launch        model.Position // the latest, unless the thread has waited since

	// These describe the latest stall, until the next launch.
	openTotals                    *stallTotals
	openEnd, openTime, hostTimeAt int64
}

func (c *stallCounters) addWait() { c.launch = model.Position{} }

// addEnqueue takes the thread's time in calls, with this one.
func (c *stallCounters) addEnqueue(call *trace.Call, command *model.Command, hostTime int64) {
	switch {
	case command.Shape.IsKernel():
		if c.launch = command.Position; c.openTotals != nil {
			outsideTime := call.End - c.openEnd - (hostTime - c.hostTimeAt)
			c.openTotals.overlapTime += max(min(c.openTime, outsideTime), 0)
			c.openTotals = nil
		}
	case c.launch.IsOnQueueOf(command.Position) && !command.Position.IsPending(): // The call was blocking.
		c.addWait()
		if call.Bytes > maxStallBytes {
			return
		}
		if c.openTotals = &c.reads; isUpload(call.Function) {
			c.openTotals = &c.writes
		}
		c.openEnd, c.openTime, c.hostTimeAt = call.End, call.End-call.Start, hostTime
		c.openTotals.add(call.Bytes, c.openTime, call.StackNumber)
		c.openTotals.function = call.Function
	}
}

func isUpload(f *trace.Function) bool {
	return f.Name == "clEnqueueWriteBuffer" || f.Name == "clEnqueueWriteBufferRect" || f.Name == "clEnqueueWriteImage"
}

func (p *processTotals) checkStalls(workingTime int64) Advice {
	var worst stallTotals
	for _, t := range p.threads {
		candidates := []stallTotals{t.stalls.writes}
		// A thread that reads a result and then sleeps has finished a job, and has nothing to overlap.
		if t.cpu.outsideTime > 0 && t.cpu.computeTime > t.cpu.outsideTime/minComputeDivisor {
			candidates = append(candidates, t.stalls.reads)
		}
		for _, totals := range candidates {
			if totals.count >= minStalls && totals.overlapTime > worst.overlapTime {
				worst = totals
			}
		}
	}
	if worst.count == 0 || worst.overlapTime < workingTime/minStallDivisor {
		return Advice{}
	}
	fix := "If the host's next work does not need the data at once, do not block: wait for the transfer's event later."
	if isUpload(worst.function) {
		fix = "Do not block, and leave the source unchanged until the write has finished; or pass the values as arguments."
	}
	return Advice{
		Code: "blocking-transfers", Title: "Small blocking transfers drain the queue", AtStake: worst.overlapTime,
		Evidence: fmt.Sprintf("%s of %s, of %s on average, each waited for the kernels ahead of it. They held the host "+
			"for %s (%s of its working time), so its own work and the kernels did not overlap. Overlapping them would "+
			"save about %s.", text.Plural(worst.count, "blocking call"), worst.function.Name,
			text.Bytes(worst.bytes/worst.count), text.Duration(worst.time), text.Percent(stats.Ratio(worst.time, workingTime)),
			text.Duration(worst.overlapTime)),
		Fix: fix, Location: p.findLocation(worst.stackNumber),
	}
}
