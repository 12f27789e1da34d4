package check

import (
	"slices"
	"strings"

	"cltap/internal/container"
	"cltap/trace"
)

// This file works out which commands the program has ordered, with vector clocks. The model's graph says what has
// finished in this run, which includes what only device timing has shown. A race depends on what the program knows.
//
// Whatever one thread learns counts as known to all, since the trace does not show how threads synchronize.

const (
	// maxChainCount bounds the commands that are unordered at once, and maxGateCount the unset user events that one
	// command waits for. Beyond either, all earlier commands count as finished.
	maxChainCount = 512
	maxGateCount  = 64
)

// clock is a set of commands that is closed under "finishes before". A chain is a sequence of commands of which each
// finishes before the next begins.
type clock struct {
	counts []uint64 // of each chain's commands
	gates  []*gate  // whose commands are not in counts yet
}

// gate is a user event. What waits for it also follows whatever the program knew when it set it.
type gate struct {
	isSet  bool
	counts []uint64
}

func (c *clock) joinCounts(counts []uint64) {
	if missing := len(counts) - len(c.counts); missing > 0 {
		c.counts = append(c.counts, make([]uint64, missing)...)
	}
	for chain, count := range counts {
		c.counts[chain] = max(c.counts[chain], count)
	}
}

func (c *clock) join(other *clock) {
	other.resolveGates()
	c.joinCounts(other.counts)
	c.resolveGates()
	for _, g := range other.gates {
		if len(c.gates) <= maxGateCount && !slices.Contains(c.gates, g) {
			c.gates = append(c.gates, g)
		}
	}
}

// resolveGates reports whether every gate is set.
func (c *clock) resolveGates() bool {
	c.gates = slices.DeleteFunc(c.gates, func(g *gate) bool {
		c.joinCounts(g.counts)
		return g.isSet
	})
	return len(c.gates) == 0
}

func (c *clock) contains(command *command) bool {
	return command.chain < len(c.counts) && c.counts[command.chain] >= command.serial
}

// command is what a call put on a queue.
type command struct {
	origin
	queueNumber uint64
	chain       int
	serial      uint64 // within the chain, from 1
	clock       clock  // itself, and what finishes before it begins
	accesses    []*access
}

type queue struct {
	isOutOfOrder bool
	all          clock // its commands so far
	barrier      clock // what a new command on an out-of-order queue follows
}

type ordering struct {
	chainLengths  []uint64
	known         clock // what the program knows to have finished
	queues        map[uint64]*queue
	events        map[uint64]*clock
	gates         map[uint64]*gate // that are unset, by the number of the event
	hasOverflowed bool
	hasFailures   bool // a command may have been cancelled
}

func newOrdering() ordering {
	return ordering{queues: map[uint64]*queue{}, events: map[uint64]*clock{}, gates: map[uint64]*gate{}}
}

func (o *ordering) addQueue(call *trace.Call, object trace.Object) {
	o.queues[object.Number] = &queue{isOutOfOrder: strings.Contains(call.Arg("properties").String(), "OUT_OF_ORDER")}
}

func (o *ordering) addUserEvent(number uint64) {
	o.gates[number] = new(gate)
	o.events[number] = &clock{gates: []*gate{o.gates[number]}}
}

func (o *ordering) observe(finished *clock) {
	finished.resolveGates()
	o.known.joinCounts(finished.counts)
}

func (o *ordering) observeEverything() { o.known.joinCounts(o.chainLengths) }

// observeEvent takes an event that is not in the trace to stand for every command.
func (o *ordering) observeEvent(event trace.Object) {
	if finished := o.events[event.Number]; finished != nil && event.Kind == "event" {
		o.observe(finished)
	} else {
		o.observeEverything()
	}
}

func getWaitList(call *trace.Call) []trace.Object {
	return call.ArgAt(call.Function.FindParam("event_wait_list", "event_list")).Objects(nil)
}

func (o *ordering) addCommand(call *trace.Call) *command {
	name, number := call.Function.Name, call.Queue().Number
	q := o.queues[number]
	if q == nil { // The trace lacks its creation, and so perhaps its order.
		q = new(queue)
		o.queues[number] = q
	}
	command := &command{origin: newOrigin(call), queueNumber: number}
	waitList := getWaitList(call)
	isBarrier := strings.HasPrefix(name, "clEnqueueBarrier") || name == "clEnqueueWaitForEvents"
	if !q.isOutOfOrder || len(waitList) == 0 && (isBarrier || strings.HasPrefix(name, "clEnqueueMarker")) {
		command.clock.join(&q.all)
	} else {
		command.clock.join(&q.barrier)
	}
	for _, event := range waitList {
		if predecessor := o.events[event.Number]; predecessor != nil {
			command.clock.join(predecessor)
		} else {
			command.clock.joinCounts(o.chainLengths)
		}
	}
	if strings.Contains(name, "Semaphore") || strings.Contains(name, "Acquire") || strings.Contains(name, "Pipe") {
		command.clock.joinCounts(o.chainLengths) // It waits for something that the trace does not link to a command.
	}
	o.appendToChain(command)
	q.all.join(&command.clock)
	if isBarrier {
		q.barrier.join(&command.clock)
	}
	if event := call.Arg("event").Object(); event.Kind == "event" {
		o.events[event.Number] = &command.clock
	}
	return command
}

func (o *ordering) appendToChain(command *command) {
	findChain := func() int {
		command.clock.joinCounts(o.known.counts)
		for chain, count := range command.clock.counts {
			if count == o.chainLengths[chain] {
				return chain
			}
		}
		return len(o.chainLengths)
	}
	if command.chain = findChain(); command.chain == maxChainCount || len(command.clock.gates) > maxGateCount {
		o.hasOverflowed = true
		o.observeEverything()
		command.chain = findChain()
	}
	if command.chain == len(o.chainLengths) {
		o.chainLengths = append(o.chainLengths, 0)
	}
	o.chainLengths[command.chain]++
	command.serial = o.chainLengths[command.chain]
	*container.GrowTo(&command.clock.counts, command.chain) = command.serial
}

// runsHostCode reports whether a command calls the program, which may learn from that what has finished.
func runsHostCode(call *trace.Call) bool {
	return call.Function.Name == "clEnqueueNativeKernel" || call.Arg("pfn_free_func").Uint() != 0
}

// applyWait takes any call, and notes what it lets the program know. A wait that fails counts too.
func (c *checker) applyWait(call *trace.Call) {
	const executionStatusQuery, complete = 0x11D3, 0
	o := &c.order
	if call.Unfinished && call.Function.Role == trace.RoleWait {
		return
	}
	switch call.Function.Name {
	case "clFinish":
		if q := o.queues[call.Queue().Number]; q != nil {
			o.observe(&q.all)
		}
	case "clWaitForEvents":
		for _, event := range getWaitList(call) {
			o.observeEvent(event)
		}
	case "clGetEventInfo":
		if status := call.ArgAt(3); call.UintAt(1) == executionStatusQuery && status.Form() == trace.Number &&
			status.Int() <= complete {
			o.observeEvent(call.ObjectAt(0))
		}
	case "clGetEventProfilingInfo", "clSetEventCallback": // A callback may run at any time from now on.
		if call.Status == 0 {
			o.observeEvent(call.ObjectAt(0))
		}
	case "clSetUserEventStatus":
		if g := o.gates[call.KeyAt(0).Number]; g != nil && call.Status == 0 {
			g.isSet, g.counts = true, slices.Clone(o.known.counts)
			delete(o.gates, call.KeyAt(0).Number)
			o.hasFailures = o.hasFailures || call.ArgAt(1).Int() < 0
			c.checkDeferredRaces()
		}
	case "clMemBlockingFreeINTEL":
		o.observeEverything()
	default:
		if call.Status != 0 && call.Function.Enqueues() && call.Blocking() {
			o.observeEverything()
		}
	}
}
