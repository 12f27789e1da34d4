package report

import (
	"fmt"
	"math/bits"
	"time"

	"cltap/internal/analysis/stats"
	"cltap/internal/text"
	"cltap/trace"
)

// A pattern gets advice when it is frequent, and costs both minTimeAtStake and a hundredth of the
// process's working time. docs/report.md states these bounds.
const (
	minTimeAtStake = int64(time.Millisecond)

	minRebuilds      = 2
	minWaits         = 100
	minReplacements  = 100
	minTinyTransfers = 500
	minPolls         = 1000

	maxTinyTransferBytes = 4096
	maxBusyPollGap       = int64(20 * time.Microsecond) // shorter than any sleep

	minIdleTime     = int64(200 * time.Millisecond)
	minIdleCommands = 10
)

// adviceCounters is the evidence for advice that one trace's calls give.
type adviceCounters struct {
	// unreplacedCounts has, for each power of two, the buffers of about that size that were released and have not
	// been replaced yet.
	unreplacedCounts [65]uint64
	frees            patternCounter
	replacements     patternCounter // creating a buffer like one that was released
	tinyTransfers    patternCounter // a tiny transfer straight after another of its function
	polls            patternCounter // asking again, at once, about an event that was not complete
	// cycleTimes holds, for each launch that was waited for at once, the time to the end of the wait.
	cycleTimes stats.Histogram
}

type patternCounter struct {
	count, bytes uint64
	time         int64
	// stackNumber is the stack of most of the calls, if one is. stackLead counts its votes in Boyer and Moore's algorithm.
	stackNumber uint32
	stackLead   uint64
}

func (c *patternCounter) add(bytes uint64, time int64, stackNumber uint32) {
	c.count++
	c.bytes += bytes
	c.time += time
	if c.stackLead == 0 || c.stackNumber == stackNumber {
		c.stackNumber = stackNumber
		c.stackLead++
	} else {
		c.stackLead--
	}
}

// threadHistory is what one thread has just done.
type threadHistory struct {
	// launch is the only command since the last wait, and waitEnd the end of a wait for it.
	launch               *shapeTotals
	launchStart, waitEnd int64
	hasUnawaitedLaunch   bool

	tinyFunction *trace.Function // of the last command, if that was a tiny transfer
	tinyCount    int             // how many such in a row

	pollEnd      int64
	polledEvents [16]uint64 // that were lately found incomplete
}

func (h *threadHistory) addWait(call *trace.Call) { h.hasUnawaitedLaunch, h.waitEnd = false, call.End }

func (c *adviceCounters) addEnqueue(h *threadHistory, call *trace.Call, shape *shapeTotals) {
	isLaunch := shape.IsKernel()
	// The wait served no purpose that the trace shows if the next command is a launch again.
	if isLaunch && h.launch != nil && !h.hasUnawaitedLaunch {
		h.launch.waitedCount++
		h.launch.waitedTime += h.waitEnd - h.launchStart
		c.cycleTimes.Add(h.waitEnd-h.launchStart, 1)
	}
	h.launch = nil
	if isLaunch && !h.hasUnawaitedLaunch {
		h.launch, h.launchStart = shape, call.Start
	}
	h.hasUnawaitedLaunch = isLaunch

	switch {
	case shape.Role != trace.RoleTransfer || call.Bytes == 0 || call.Bytes > maxTinyTransferBytes:
		h.tinyFunction = nil
	case h.tinyFunction != call.Function:
		h.tinyFunction, h.tinyCount = call.Function, 1
	default:
		// A step that writes a few small inputs is ordinary.
		if h.tinyCount++; h.tinyCount > 8 {
			c.tinyTransfers.add(call.Bytes, call.End-call.Start, call.StackNumber)
		}
	}
}

func (c *adviceCounters) addPoll(h *threadHistory, call *trace.Call, event uint64) {
	polled := &h.polledEvents[event%uint64(len(h.polledEvents))]
	if *polled == event && call.Start-h.pollEnd < maxBusyPollGap {
		c.polls.add(0, call.End-h.pollEnd, call.StackNumber)
	}
	*polled, h.pollEnd = event, call.End
}

func (c *adviceCounters) addAllocation(call *trace.Call) {
	if unreplacedCount := &c.unreplacedCounts[bits.Len64(call.Bytes)]; *unreplacedCount > 0 {
		*unreplacedCount--
		c.replacements.add(call.Bytes, call.End-call.Start, call.StackNumber)
	}
}

func (c *adviceCounters) addFree(call *trace.Call, bytes uint64) {
	if bytes > 0 {
		c.unreplacedCounts[bits.Len64(bytes)]++
		c.frees.add(bytes, call.End-call.Start, call.StackNumber)
	}
}

func (p *processTotals) listAdvice() (list []Advice) {
	start, end := max(p.model.GetFirstCallTime(), p.model.CompleteFrom), p.latestTime
	if window := p.model.GetWindow(); window != nil {
		if len(window.Ranges) > 0 { // The evidence is in sequences of calls, which are then incomplete.
			return nil
		}
		start, end = max(start, window.Start), min(end, window.End)
	}
	workingTime := end - start - p.setupTime
	for _, advice := range []Advice{
		p.checkRebuilds(), p.checkWaitsPerLaunch(), p.checkBufferChurn(), p.checkTinyTransfers(), p.checkPolling(),
		p.checkIdleDevices(), p.checkLocalSizes(), p.checkStalls(workingTime), p.checkUnusedPrograms(),
	} {
		if advice.AtStake >= max(minTimeAtStake, workingTime/100) {
			advice.PID, advice.Processes, advice.Location = p.process.PID, 1, locate(advice.Stack)
			list = append(list, advice)
		}
	}
	return list
}

// findLocation leaves the call site to be resolved once the advice is known to be given.
func (p *processTotals) findLocation(stackNumber uint32) Location {
	return Location{Stack: p.model.Reader.FindStack(stackNumber)}
}

func (p *processTotals) checkWaitsPerLaunch() Advice {
	var launchCount, waitedCount uint64
	var cycleTime, deviceTime int64
	var worst *shapeTotals
	var isEstimated bool
	for _, shape := range p.commands.shapes {
		if shape.IsKernel() {
			launchCount += shape.Count
		}
		// Without device times there is no telling a slow wait from a long kernel.
		if shape.waitedCount == 0 || shape.coveredCount == 0 {
			continue
		}
		waitedCount += shape.waitedCount
		cycleTime += shape.waitedTime
		deviceTime += shape.deviceTime / int64(shape.coveredCount) * int64(shape.waitedCount)
		isEstimated = isEstimated || shape.operation.isEstimated
		if worst == nil || shape.waitedTime > worst.waitedTime {
			worst = shape
		}
	}
	if waitedCount < minWaits || waitedCount < launchCount/2 || deviceTime > cycleTime/2 {
		return Advice{}
	}
	// If the longest 1% of the cycles hold most of the time, they may be launches that no sample saw.
	if isEstimated && p.counters.cycleTimes.GetPercentile(99)*int64(waitedCount) < cycleTime/2 {
		return Advice{}
	}
	return Advice{
		Code: "wait-per-launch", Title: "The host waits after every launch", AtStake: cycleTime - deviceTime,
		Evidence: fmt.Sprintf("%s of %s, chiefly of `%s`, were waited for at once, with no transfer before the next. "+
			"Each took %s from launch to the end of the wait, and ran for %s of that.",
			text.Count(waitedCount), text.Plural(launchCount, "launch"), worst.Name,
			text.Duration(cycleTime/int64(waitedCount)),
			text.MarkEstimate(isEstimated, text.Duration(deviceTime/int64(waitedCount)))),
		Fix:      "Enqueue many launches and wait once. An in-order queue keeps them in order by itself.",
		Location: p.findLocation(worst.stackNumber),
	}
}

func (p *processTotals) checkBufferChurn() Advice {
	replacements, frees := p.counters.replacements, p.counters.frees
	if replacements.count < minReplacements {
		return Advice{}
	}
	atStake := replacements.time + frees.time/int64(frees.count)*int64(replacements.count)
	return Advice{
		Code: "buffer-churn", Title: "Buffers are made in a loop", AtStake: atStake,
		Evidence: fmt.Sprintf("%s, of %s on average, each replaced a released one of about the same size. "+
			"Making and releasing them took %s.", text.Plural(replacements.count, "buffer"),
			text.Bytes(replacements.bytes/replacements.count), text.Duration(atStake)),
		Fix: "Make them before the loop and use them again. " +
			"Most drivers also allocate at first use, which adds to this time.",
		Location: p.findLocation(replacements.stackNumber),
	}
}

func (p *processTotals) checkTinyTransfers() Advice {
	transfers := p.counters.tinyTransfers
	if transfers.count < minTinyTransfers {
		return Advice{}
	}
	return Advice{
		Code: "tiny-transfers", Title: "Data moves in many tiny transfers", AtStake: transfers.time,
		Evidence: fmt.Sprintf("%s, of %s on average, came in long runs with no other command between. "+
			"They moved %s in all, and their calls took %s.", text.Plural(transfers.count, "transfer"),
			text.Bytes(transfers.bytes/transfers.count), text.Bytes(transfers.bytes), text.Duration(transfers.time)),
		Fix:      "Gather the pieces and move them in one transfer, or map the buffer once.",
		Location: p.findLocation(transfers.stackNumber),
	}
}

func (p *processTotals) checkPolling() Advice {
	polls := p.counters.polls
	if polls.count < minPolls {
		return Advice{}
	}
	return Advice{
		Code: "polling", Title: "A thread polls events without a pause", AtStake: polls.time,
		Evidence: fmt.Sprintf("clGetEventInfo was asked %s about an event that it had just found incomplete, "+
			"once every %s. That kept a CPU core busy for %s.",
			text.Plural(polls.count, "time"), text.Duration(polls.time/int64(polls.count)), text.Duration(polls.time)),
		Fix:      "Use clWaitForEvents or clSetEventCallback, or sleep between polls.",
		Location: p.findLocation(polls.stackNumber),
	}
}

func (p *processTotals) checkIdleDevices() (advice Advice) {
	if p.model.GetWindow() != nil { // The device may have been busy with commands from before the window.
		return Advice{}
	}
	var computeTime int64
	for _, t := range p.threads {
		computeTime = max(computeTime, t.cpu.computeTime)
	}
	for _, d := range p.commands.devices {
		// Time in OpenCL calls is left out: the host may have been waiting for the driver.
		span, busyTime := d.getSpan(), d.getBusyTime()
		timeOutsideCalls := span - (d.hostTimeAtLast - d.hostTimeAtFirst)
		idleTime := timeOutsideCalls - busyTime
		// Skipped commands without an estimate may account for any of the idle time.
		isCovered := d.timedCount+d.estimatedCount >= minIdleCommands && d.estimatedCount >= d.skippedCount*99/100
		isComputing := computeTime >= idleTime/minComputeDivisor // and not sleeping between jobs
		if !isCovered || !isComputing || idleTime < max(minIdleTime, span*3/4, advice.AtStake) {
			continue
		}
		advice = Advice{
			Code: "idle-device", Title: "The device is idle while the host is busy elsewhere", AtStake: idleTime,
			Evidence: fmt.Sprintf("%s ran commands for %s of the %s from its first to its last (%s). "+
				"The host spent %s of that span outside OpenCL, and computed for %s of it.",
				d.Object.Label, text.MarkEstimate(d.estimatedCount > 0, text.Duration(busyTime)), text.Duration(span),
				text.Percent(stats.Ratio(busyTime, span)), text.Duration(timeOutsideCalls),
				text.Duration(min(computeTime, timeOutsideCalls))),
			Fix: "Faster kernels will gain little. Profile the host's own code, or overlap it with the device's work.",
		}
	}
	return advice
}
