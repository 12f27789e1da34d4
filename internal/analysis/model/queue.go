package model

import (
	"cmp"
	"slices"

	"cltap/internal/container"
	"cltap/trace"
)

// maxQueueEntries is how many pending commands a queue holds singly. Older ones are counted in its backlog.
const maxQueueEntries = 1 << 15

// Queue is a command queue.
type Queue struct {
	Object trace.Object
	Device *Device

	isOutOfOrder bool
	lastBarrier  Position
	// ring holds the commands with serials from head up to tail. Its length is a power of two.
	ring       []queueEntry
	head, tail uint64
	backlog    *backlog // or nil
	// finishedUntil is a time such that every command enqueued by then has finished.
	finishedUntil int64
	// flushedUntil is when the latest call began that flushes the queue, explicitly or by waiting.
	flushedUntil    int64
	latestCompleted *Command // of the timed commands, or nil
}

// queueEntry is a node of the dependency graph. It is zero once its command is known to have ended.
type queueEntry struct {
	shape                 *Shape
	callNumber            uint64
	callEnd               int64
	dependencies          []Position
	gatedEvent            uint64 // its key in graph.waiters, or 0
	stackNumber           uint32
	timing                trace.Timing
	kind                  CommandKind
	isPending, followsAll bool
}

// backlog is the pending commands that no longer fit in the ring. They count as finished when the latest does.
type backlog struct {
	groups       map[*Shape]*PendingGroup
	dependencies map[*Queue]Position // the latest on each queue
	firstSerial  uint64
	lastCallEnd  int64
}

// PendingGroup is the commands of one shape on one queue that are not known to have ended.
type PendingGroup struct {
	Queue *Queue
	Shape *Shape
	// Unskipped leaves out the commands that sampling skipped, whose end leaves no record.
	All, Unskipped CommandCount
}

// CommandCount is a number of commands, and the number and the stack of the call that enqueued the first.
type CommandCount struct {
	Count, FirstCall uint64
	FirstStackNumber uint32
}

func (c *CommandCount) add(entry *queueEntry) {
	if c.Count++; c.FirstCall == 0 {
		c.FirstCall, c.FirstStackNumber = entry.callNumber, entry.stackNumber
	}
}

// Position identifies a command by its queue. The zero Position is no command.
type Position struct {
	queue              *Queue
	serial             uint64
	callStart, callEnd int64
	followsAll         bool // it waits for all earlier commands, even on an out-of-order queue
}

// IsPending reports whether nothing so far shows that the command has ended.
func (p Position) IsPending() bool {
	switch q := p.queue; {
	case q == nil || p.serial == 0 || p.callEnd <= q.finishedUntil:
		return false
	case p.serial >= q.head:
		return q.getEntry(p.serial).isPending
	default:
		return q.backlog != nil && p.serial >= q.backlog.firstSerial
	}
}

// IsOnQueueOf reports whether two commands are on the same queue.
func (p Position) IsOnQueueOf(other Position) bool { return p.queue == other.queue }

func (q *Queue) isEmpty() bool { return q.head == q.tail && q.backlog == nil }

func (q *Queue) getEntry(serial uint64) *queueEntry { return &q.ring[serial&uint64(len(q.ring)-1)] }

func (q *Queue) push(call *trace.Call, shape *Shape, dependencies []Position) (serial uint64) {
	switch isFull := q.tail-q.head == uint64(len(q.ring)); {
	case isFull && len(q.ring) == 0:
		q.ring = make([]queueEntry, 4)
	case isFull && len(q.ring) < maxQueueEntries:
		// Two copies of a ring, end to end, have each command at the index that the doubled mask gives.
		q.ring = slices.Concat(q.ring, q.ring)
	case isFull:
		q.moveHeadToBacklog()
	}
	if q.isOutOfOrder && q.lastBarrier.IsPending() {
		dependencies = append(dependencies, q.lastBarrier)
	}
	entry := q.getEntry(q.tail)
	entry.shape, entry.callNumber, entry.callEnd, entry.dependencies = shape, call.Number, call.End, dependencies
	entry.gatedEvent, entry.stackNumber, entry.timing = 0, call.StackNumber, call.Timing
	entry.kind, entry.isPending, entry.followsAll = OtherCommand, true, false
	q.tail++
	return q.tail - 1
}

// orderEntry takes a marker or a barrier that has just been pushed.
func (q *Queue) orderEntry(position Position, isBarrier bool) {
	entry := q.getEntry(position.serial)
	entry.followsAll, entry.kind = position.followsAll, MarkerCommand
	if isBarrier {
		q.lastBarrier, entry.kind = position, BarrierCommand
	}
}

func (q *Queue) moveHeadToBacklog() {
	entry := q.getEntry(q.head)
	if entry.isPending {
		if q.backlog == nil {
			q.backlog = &backlog{
				groups: map[*Shape]*PendingGroup{}, dependencies: map[*Queue]Position{}, firstSerial: q.head,
			}
		}
		q.backlog.lastCallEnd = entry.callEnd
		q.countEntry(q.backlog.groups, entry)
		for _, dependency := range entry.dependencies {
			if dependency.serial > q.backlog.dependencies[dependency.queue].serial {
				q.backlog.dependencies[dependency.queue] = dependency
			}
		}
	}
	q.head++
}

func (q *Queue) countEntry(groups map[*Shape]*PendingGroup, entry *queueEntry) {
	if !entry.isPending || entry.shape == nil {
		return
	}
	group := container.FindOrCreate(groups, entry.shape)
	group.Queue, group.Shape = q, entry.shape
	group.All.add(entry)
	if entry.timing != trace.Skipped {
		group.Unskipped.add(entry)
	}
}

// ListPending returns the commands that are not known to have ended, oldest first.
func (m *Model) ListPending() (list []PendingGroup) {
	for _, q := range m.graph.queues {
		groups := map[*Shape]*PendingGroup{}
		if q.backlog != nil {
			for shape, group := range q.backlog.groups {
				groups[shape] = new(*group)
			}
		}
		for serial := q.head; serial < q.tail; serial++ {
			q.countEntry(groups, q.getEntry(serial))
		}
		for _, group := range groups {
			if group.All.Count > 0 {
				list = append(list, *group)
			}
		}
	}
	slices.SortFunc(list, func(a, b PendingGroup) int { return cmp.Compare(a.All.FirstCall, b.All.FirstCall) })
	return list
}
