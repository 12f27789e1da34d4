package differential

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// This file holds the state that the generator tracks in order to emit programs that cannot
// deadlock and have no data race. Two rules ensure that:
//
//   - A command that uses a buffer is ordered after the buffer's previous command.
//   - Before a call that can block, every user event that it may depend on is set.

// object is an OpenCL object of the script.
type object struct {
	id             int
	referenceCount int // the references that the script holds
}

func (o *object) isHeld() bool { return o != nil && o.referenceCount > 0 }

type userEvent struct {
	*object
	isSet bool
}

type queue struct {
	*object
	outOfOrder bool
	userEvents []*userEvent // those that any of its commands may depend on
}

type command struct {
	queue *queue
	event *object // nil if the script requested none
}

type buffer struct {
	*object
	lastCommand *command
}

// script is the text that is being generated for one seed.
type script struct {
	strings.Builder
	random      *rand.Rand
	driver      driverProfile
	objectCount int
}

func (s *script) allocateID() int {
	s.objectCount++
	return s.objectCount
}

func (s *script) drawChance(percent int) bool { return s.random.IntN(100) < percent }

// scope is the objects that one thread uses in one context.
type scope struct {
	*script
	thread int // 0 for the main thread
	// sharesQueues marks a thread whose queues other threads use at the same time.
	sharesQueues bool

	context, program *object
	queues           []*queue
	buffers          []*buffer
	kernels          []*object
	commands         []*command
	userEvents       []*userEvent
	owned            []*object // those that this thread may retain and release
}

// pickHeld returns a random item that the script still holds, or nil.
func pickHeld[T interface{ isHeld() bool }](s *scope, items []T) (item T) {
	held := slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !item.isHeld() })
	if len(held) == 0 {
		return item
	}
	return held[s.random.IntN(len(held))]
}

// A command is held for as long as its event is.
func (c *command) isHeld() bool { return c.event.isHeld() }

func (s *scope) emitStep(format string, operands ...any) {
	fmt.Fprintf(s, format, operands...)
	if s.thread != 0 {
		fmt.Fprintf(s, " thread=%d", s.thread)
	}
	s.WriteByte('\n')
}

func (s *scope) allocateObject() *object {
	created := &object{id: s.allocateID(), referenceCount: 1}
	s.owned = append(s.owned, created)
	return created
}

func (s *scope) setUserEvents(events []*userEvent) {
	for _, event := range events {
		if !event.isSet {
			event.isSet = true
			s.emitStep("set_user_event id=%d", event.id)
		}
	}
}

func (s *scope) flushQueue(q *queue) {
	if !q.isHeld() {
		return // its release has flushed it
	}
	if s.driver.flushBlocks {
		s.setUserEvents(q.userEvents)
	}
	s.emitStep("flush queue=%d", q.id)
}

func (s *scope) finishQueue(q *queue) {
	s.setUserEvents(q.userEvents)
	s.emitStep("finish queue=%d", q.id)
}

func (s *scope) waitForCommand(c *command) {
	s.setUserEvents(c.queue.userEvents)
	s.flushQueue(c.queue)
	s.emitStep("wait id=%d", c.event.id)
}

func (s *scope) releaseObject(o *object) {
	for _, event := range s.userEvents {
		if event.object == o && o.referenceCount == 1 {
			s.setUserEvents([]*userEvent{event})
		}
	}
	for _, q := range s.queues {
		if q.object == o && s.driver.flushBlocks {
			s.setUserEvents(q.userEvents)
		}
	}
	o.referenceCount--
	s.emitStep("release id=%d", o.id)
}

// request describes a command to enqueue.
type request struct {
	text       string // the operation, and its own operands
	queue      *queue
	buffers    []*buffer
	userEvent  *userEvent // waited for, if not nil
	needsEvent bool
	blocking   bool
}

// canOrder reports whether a new command can be ordered after the last command of b.
func canOrder(b *buffer) bool {
	return b.lastCommand == nil || b.lastCommand.isHeld() || b.lastCommand.queue.isHeld()
}

// findPredecessor returns the command whose event a command on q must wait for in order to use b, or nil.
func (s *scope) findPredecessor(b *buffer, q *queue) *command {
	last := b.lastCommand
	switch {
	case last == nil, last.queue == q && !q.outOfOrder:
		return nil
	case last.isHeld():
		return last
	}
	return s.enqueueCommand(request{text: "marker", queue: last.queue, needsEvent: true})
}

func (s *scope) enqueueCommand(r request) *command {
	text := fmt.Sprintf("%s queue=%d", r.text, r.queue.id)
	var predecessors []*command
	for _, b := range r.buffers {
		if c := s.findPredecessor(b, r.queue); c != nil && !slices.Contains(predecessors, c) {
			predecessors = append(predecessors, c)
		}
	}
	for _, c := range predecessors {
		text += fmt.Sprintf(" wait=%d", c.event.id)
		if c.queue != r.queue {
			s.flushQueue(c.queue)
			r.queue.addUserEvents(c.queue.userEvents...)
		}
	}
	if r.userEvent != nil {
		text += fmt.Sprintf(" wait=%d", r.userEvent.id)
		r.queue.addUserEvents(r.userEvent)
	}
	if r.blocking {
		text += " blocking=1"
		s.setUserEvents(r.queue.userEvents)
	}
	enqueued := &command{queue: r.queue}
	if r.needsEvent || s.drawChance(40) {
		enqueued.event = s.allocateObject()
		text += fmt.Sprintf(" event=%d", enqueued.event.id)
	}
	s.emitStep("%s", text)
	s.commands = append(s.commands, enqueued)
	for _, b := range r.buffers {
		b.lastCommand = enqueued
	}
	return enqueued
}

func (q *queue) addUserEvents(events ...*userEvent) {
	for _, event := range events {
		if !slices.Contains(q.userEvents, event) {
			q.userEvents = append(q.userEvents, event)
		}
	}
}
