package model

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"cltap/trace"
)

// This file walks the dependency graph from a blocked call to the commands and events at its root.

// CommandKind tells apart the commands that have no Shape.
type CommandKind uint8

// The kinds of command.
const (
	OtherCommand CommandKind = iota
	MarkerCommand
	BarrierCommand
)

// PendingCommand is a command that is not known to have ended.
type PendingCommand struct {
	Origin
	Queue      *Queue
	Shape      *Shape // nil for a command that does no work of its own, such as a marker
	Kind       CommandKind
	EnqueuedAt int64
	// IsTimed says that the trace would show the command's end. Otherwise it may have ended.
	IsTimed bool
}

// UnsetUserEvent is a user event that keeps a call waiting.
type UnsetUserEvent struct {
	Origin // of its creation
	Number uint64
	// Path has the commands whose wait lists lead from the call to the event, the event's own waiter last. It is
	// empty if the call itself names the event.
	Path []PendingCommand
}

// UnflushedCommand is a command that waits for no other, on a queue that has not been flushed since it was enqueued.
type UnflushedCommand struct {
	PendingCommand
	Path     []PendingCommand // as in UnsetUserEvent
	Callback *Callback        // that awaits it or a later command of its queue; may be nil
}

// Wait is what keeps a call waiting, or a whole process.
type Wait struct {
	// UserEvent is the oldest that is awaited, or nil. Unflushed is the oldest that is awaited, or failing that the
	// oldest that a callback awaits, or nil.
	UserEvent *UnsetUserEvent
	Unflushed *UnflushedCommand
	// Ready has the awaited commands that do work, and wait for nothing that is known to be unfinished, oldest first.
	// The commands that are running are among them.
	Ready []PendingCommand
	// QueuedCalls has the call numbers of the awaited commands that wait for something that is known to be unfinished.
	QueuedCalls map[uint64]bool
	// LatestCompleted is the latest timed command to have completed on the queue of Ready[0], or nil.
	LatestCompleted *Command
}

// entryKey is the part of a Position that identifies a command.
type entryKey struct {
	queue  *Queue
	serial uint64
}

// walk is the commands that some calls wait for, directly or not.
type walk struct {
	model *Model
	// waiters has, for each awaited command, the one whose wait list led to it. That is zero for the call itself.
	waiters     map[entryKey]entryKey
	scannedTo   map[*Queue]uint64 // all commands with lower serials are in waiters
	worklist    []entryKey
	unsetEvents map[uint64]Origin // all user events of the process that have not been set
	userEvents  []uint64          // those that the call itself names
}

// FindWait returns what a call in progress waits for, or nil if it is no call that waits for commands. For a nil call,
// it returns what holds up all pending commands. Its time is proportional to their number.
func (m *Model) FindWait(call *trace.Call) *Wait {
	w := &walk{
		model: m, waiters: map[entryKey]entryKey{}, scannedTo: map[*Queue]uint64{}, unsetEvents: m.findUnsetUserEvents(),
	}
	if call == nil {
		for _, q := range m.graph.queues {
			w.addQueue(q, q.tail, entryKey{})
		}
	} else if call.Blocking() {
		w.addCall(call)
	} else {
		return nil
	}
	w.followDependencies()

	wait := &Wait{QueuedCalls: map[uint64]bool{}}
	gatingEvents := w.findGatingEvents()
	wait.UserEvent = w.findUserEvent(gatingEvents)
	flushedQueues := m.findFlushedQueues(call)
	w.classifyCommands(wait, gatingEvents, flushedQueues)
	if wait.Unflushed == nil {
		wait.Unflushed = m.findUnflushedCallback(flushedQueues)
	}
	if len(wait.Ready) > 0 {
		wait.LatestCompleted = wait.Ready[0].Queue.latestCompleted
	}
	return wait
}

// getWaitTargets returns the queue that a blocking call is on or nil, and the numbers of the events that it names.
func (m *Model) getWaitTargets(call *trace.Call) (q *Queue, eventNumbers []uint64) {
	for _, event := range call.ArgAt(call.Function.FindParam("event_wait_list", "event_list")).Objects(nil) {
		if event.Kind == "event" {
			eventNumbers = append(eventNumbers, event.Number)
		}
	}
	if queue := call.Queue(); queue.Kind == "queue" {
		q = m.graph.queues[queue.Number]
	}
	return q, eventNumbers
}

func (w *walk) addCall(call *trace.Call) {
	q, eventNumbers := w.model.getWaitTargets(call)
	switch {
	case q == nil:
	case q.isOutOfOrder && call.Function.Enqueues():
		w.addPosition(q.lastBarrier, entryKey{})
	default:
		end := q.tail
		for end > q.head && q.getEntry(end-1).callEnd > call.Start { // another thread enqueued it meanwhile
			end--
		}
		w.addQueue(q, end, entryKey{})
	}
	for _, number := range eventNumbers {
		if _, isUnset := w.unsetEvents[number]; isUnset {
			w.userEvents = append(w.userEvents, number)
		} else if event := w.model.events.find(number); event != nil {
			w.addPosition(event.position, entryKey{})
		}
	}
}

// addQueue adds the commands of a queue whose serials are below end.
func (w *walk) addQueue(q *Queue, end uint64, waiter entryKey) {
	start := w.scannedTo[q]
	w.scannedTo[q] = max(start, end)
	for serial := max(start, q.head); serial < end; serial++ {
		w.addEntry(entryKey{q, serial}, waiter)
	}
	if start == 0 && end > 0 && q.backlog != nil {
		for _, dependency := range q.backlog.dependencies {
			w.addPosition(dependency, waiter)
		}
	}
}

func (w *walk) addEntry(key, waiter entryKey) {
	if _, isAdded := w.waiters[key]; !isAdded && key.queue.getEntry(key.serial).isPending {
		w.waiters[key], w.worklist = waiter, append(w.worklist, key)
	}
}

func (w *walk) addPosition(position Position, waiter entryKey) {
	switch q := position.queue; {
	case !position.IsPending():
	case q.isOutOfOrder && position.serial >= q.head:
		w.addEntry(entryKey{q, position.serial}, waiter)
	case !q.isOutOfOrder:
		w.addQueue(q, position.serial+1, waiter)
	}
}

func (w *walk) followDependencies() {
	for i := 0; i < len(w.worklist); i++ {
		key := w.worklist[i]
		entry := key.queue.getEntry(key.serial)
		if entry.followsAll {
			w.addQueue(key.queue, key.serial, w.waiters[key])
		}
		for _, dependency := range entry.dependencies {
			w.addPosition(dependency, key)
		}
	}
}

func (m *Model) describeEntry(key entryKey) PendingCommand {
	entry := key.queue.getEntry(key.serial)
	return PendingCommand{
		Origin: Origin{entry.callNumber, m.Reader.FindStack(entry.stackNumber)}, Queue: key.queue, Shape: entry.shape,
		Kind: entry.kind, EnqueuedAt: entry.callEnd, IsTimed: entry.timing == trace.Timed,
	}
}

// listPath returns the commands whose wait lists lead from the call to a command.
func (w *walk) listPath(key entryKey) (path []PendingCommand) {
	for key = w.waiters[key]; key.queue != nil; key = w.waiters[key] {
		path = append(path, w.model.describeEntry(key))
	}
	slices.Reverse(path)
	return path
}

// gatingEvent is a user event in the wait list of an awaited command.
type gatingEvent struct {
	number uint64
	waiter *Command
}

func (w *walk) findGatingEvents() map[entryKey]gatingEvent {
	events := map[entryKey]gatingEvent{}
	for _, number := range slices.Sorted(maps.Keys(w.unsetEvents)) {
		for _, command := range w.model.graph.waiters[number] {
			key := entryKey{command.Position.queue, command.Position.serial}
			_, isAwaited := w.waiters[key]
			isInBacklog := key.serial < key.queue.head && key.serial < w.scannedTo[key.queue]
			if (isAwaited || isInBacklog) && command.Position.IsPending() && events[key].waiter == nil {
				events[key] = gatingEvent{number, command}
			}
		}
	}
	return events
}

func (w *walk) findUserEvent(gatingEvents map[entryKey]gatingEvent) *UnsetUserEvent {
	if len(w.userEvents) > 0 {
		return &UnsetUserEvent{Origin: w.unsetEvents[w.userEvents[0]], Number: w.userEvents[0]}
	}
	if len(gatingEvents) == 0 {
		return nil
	}
	key := slices.MinFunc(slices.Collect(maps.Keys(gatingEvents)), func(a, b entryKey) int {
		return cmp.Compare(gatingEvents[a].waiter.Call.Number, gatingEvents[b].waiter.Call.Number)
	})
	event := gatingEvents[key]
	call := event.waiter.Call
	waiter := PendingCommand{Origin: getOrigin(call), Queue: key.queue, Shape: event.waiter.Shape, EnqueuedAt: call.End}
	if key.serial >= key.queue.head {
		waiter = w.model.describeEntry(key)
	}
	return &UnsetUserEvent{Origin: w.unsetEvents[event.number], Number: event.number, Path: append(w.listPath(key), waiter)}
}

// classifyCommands visits the awaited commands in the order of their calls, in which dependencies come first.
func (w *walk) classifyCommands(wait *Wait, gatingEvents map[entryKey]gatingEvent, flushedQueues map[*Queue]bool) {
	slices.SortFunc(w.worklist, func(a, b entryKey) int {
		return cmp.Compare(a.queue.getEntry(a.serial).callNumber, b.queue.getEntry(b.serial).callNumber)
	})
	isUnfinished, hasUnfinished := map[entryKey]bool{}, map[*Queue]bool{}
	for key := range gatingEvents {
		hasUnfinished[key.queue] = hasUnfinished[key.queue] || key.serial < key.queue.head
	}
	for _, key := range w.worklist {
		q, entry := key.queue, key.queue.getEntry(key.serial)
		isQueued := gatingEvents[key].waiter != nil || hasUnfinished[q] && (!q.isOutOfOrder || entry.followsAll) ||
			slices.ContainsFunc(entry.dependencies, func(p Position) bool { return isUnfinished[entryKey{p.queue, p.serial}] })
		isUnflushed := !isQueued && !flushedQueues[q] && entry.callEnd > q.flushedUntil
		if isQueued || entry.timing == trace.Timed {
			isUnfinished[key], hasUnfinished[q] = true, true
		}
		switch {
		case isQueued:
			wait.QueuedCalls[entry.callNumber] = true
		case isUnflushed && wait.Unflushed == nil:
			wait.Unflushed = &UnflushedCommand{
				PendingCommand: w.model.describeEntry(key), Path: w.listPath(key), Callback: w.model.findQueueCallback(q),
			}
		case entry.shape != nil && !isUnflushed:
			wait.Ready = append(wait.Ready, w.model.describeEntry(key))
		}
	}
}

// findFlushedQueues returns the queues whose commands need no further flush: those that the calls in progress have
// flushed, and those of a device that has completed a command without one. call may be nil.
func (m *Model) findFlushedQueues(call *trace.Call) map[*Queue]bool {
	queues := map[*Queue]bool{}
	add := func(call *trace.Call) {
		for q := range m.getFlushedQueues(call) {
			queues[q] = true
		}
	}
	if call != nil {
		add(call)
	}
	for _, open := range m.listOpenCalls() {
		add(open)
	}
	needsNoFlush := map[*Device]bool{}
	for _, q := range m.graph.queues {
		if !queues[q] && q.latestCompleted != nil && q.latestCompleted.Call.Start > q.flushedUntil {
			needsNoFlush[q.Device] = true
		}
	}
	for _, q := range m.graph.queues {
		queues[q] = queues[q] || needsNoFlush[q.Device]
	}
	return queues
}

// getFlushedQueues yields the queues that a call flushes by waiting.
func (m *Model) getFlushedQueues(call *trace.Call) iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		if !call.Blocking() && call.Function.Name != "clFlush" {
			return
		}
		q, eventNumbers := m.getWaitTargets(call)
		if q != nil {
			yield(q)
			return
		}
		for _, number := range eventNumbers {
			if event := m.events.find(number); event != nil && event.position.queue != nil && !yield(event.position.queue) {
				return
			}
		}
	}
}

// listWaitingCallbacks returns the callbacks that have not run, and whose commands are pending.
func (m *Model) listWaitingCallbacks() []*Callback {
	return m.listCallbacks(func(c *Callback) bool {
		return c.Start == 0 && c.position.IsPending() && c.position.serial >= c.position.queue.head
	})
}

func (m *Model) findQueueCallback(q *Queue) *Callback {
	for _, callback := range m.listWaitingCallbacks() {
		if callback.position.queue == q {
			return callback
		}
	}
	return nil
}

func (m *Model) findUnflushedCallback(flushedQueues map[*Queue]bool) *UnflushedCommand {
	for _, callback := range m.listWaitingCallbacks() {
		position := callback.position
		key := entryKey{position.queue, position.serial}
		isGated := m.graph.isGated(callback.Subject.Number)
		if !isGated && !flushedQueues[key.queue] && position.callEnd > key.queue.flushedUntil {
			return &UnflushedCommand{PendingCommand: m.describeEntry(key), Callback: callback}
		}
	}
	return nil
}
