package model

import (
	"cmp"

	"cltap/trace"
)

// maxQueues is the number of queues beyond which a released one is dropped, even if it has pending commands.
const maxQueues = 4096

// graph works out which commands have finished. A command has once the trace holds its record, or a wait or a status
// query that covers it. So has every command that it waited for: those of its wait list, the earlier ones of an
// in-order queue, and on an out-of-order queue those that a barrier or a marker orders before it.
type graph struct {
	queues    map[uint64]*Queue
	lastQueue *Queue
	waiters   map[uint64][]*Command // by the number of a gated event
	worklist  []Position            // finished, but not yet processed
}

func (m *Model) findQueue(object trace.Object) *Queue {
	g := &m.graph
	if g.lastQueue != nil && g.lastQueue.Object.Number == object.Number {
		return g.lastQueue
	}
	g.lastQueue = g.queues[object.Number]
	if g.lastQueue == nil {
		g.lastQueue = &Queue{Object: object, Device: m.findDevice(object), head: 1, tail: 1}
		g.queues[object.Number] = g.lastQueue
	}
	return g.lastQueue
}

func (m *Model) findDevice(queue trace.Object) *Device {
	device := m.devices[queue.Device]
	if device == nil {
		device = &Device{Index: len(m.devices), Object: trace.Object{Kind: "device", Number: queue.Device}}
		m.devices[queue.Device] = device
	}
	device.Object.Label = cmp.Or(device.Object.Label, queue.Label)
	return device
}

func (g *graph) releaseQueue(number uint64) {
	if q := g.queues[number]; q != nil && (q.isEmpty() || len(g.queues) > maxQueues) {
		delete(g.queues, number)
	}
}

// finish marks a command as finished, with all that must have finished before it.
func (g *graph) finish(position Position) {
	for {
		q := position.queue
		if !q.isOutOfOrder || position.followsAll {
			q.finishedUntil = max(q.finishedUntil, position.callStart)
		}
		if position.serial >= q.head {
			g.clearEntry(q.getEntry(position.serial))
		}
		g.advanceHead(q)
		last := len(g.worklist) - 1
		if last < 0 {
			return
		}
		position, g.worklist = g.worklist[last], g.worklist[:last]
	}
}

// clearEntry puts the entry's dependencies on the worklist.
func (g *graph) clearEntry(entry *queueEntry) {
	if entry.dependencies != nil {
		g.worklist = append(g.worklist, entry.dependencies...)
	}
	if entry.gatedEvent != 0 {
		delete(g.waiters, entry.gatedEvent)
	}
	*entry = queueEntry{}
}

// advanceHead drops the oldest commands of a queue, as far as they have ended.
func (g *graph) advanceHead(q *Queue) {
	if q.backlog != nil && q.backlog.lastCallEnd <= q.finishedUntil {
		for _, dependency := range q.backlog.dependencies {
			g.worklist = append(g.worklist, dependency)
		}
		q.backlog = nil
	}
	for ; q.head < q.tail; q.head++ {
		entry := q.getEntry(q.head)
		if entry.callEnd > q.finishedUntil {
			return
		}
		g.clearEntry(entry)
	}
}

// remove takes a command that failed or was cancelled off its queue. That says nothing about what it waited for.
func (g *graph) remove(command *Command) {
	g.removeFromBacklog(command)
	if q, serial := command.Position.queue, command.Position.serial; serial >= q.head {
		q.getEntry(serial).dependencies = nil
		g.finish(Position{queue: q, serial: serial})
	}
}

// removeFromBacklog stops counting a command that has ended, if it is in its queue's backlog.
func (g *graph) removeFromBacklog(command *Command) {
	position := command.Position
	if position.serial >= position.queue.head || !position.IsPending() {
		return
	}
	if group := position.queue.backlog.groups[command.Shape]; group != nil && group.All.Count > 0 {
		group.All.Count--
		if command.Call.Timing != trace.Skipped && group.Unskipped.Count > 0 {
			group.Unskipped.Count--
		}
	}
}

// discardBefore drops the commands that were enqueued before a gap in the trace, which may have hidden their ends.
func (g *graph) discardBefore(time int64) {
	for _, q := range g.queues {
		g.finish(Position{queue: q, callStart: time, followsAll: true})
	}
}
