package model

import (
	"time"

	"cltap/internal/text"
	"cltap/trace"
)

// A command is gated while it waits, through any chain of wait lists, for a user event that has not been set. Only
// gated commands have edges from the events that they wait for, along which a failure cancels them.

// maxGatedEvents bounds the events that have such edges.
const maxGatedEvents = 1 << 20

// recordTimeout is how long after its cancellation a timed command's record is awaited. PoCL 3.1 gives it none.
const recordTimeout = int64(2 * time.Second)

// awaitedRecord is a timed command that has been cancelled.
type awaitedRecord struct {
	call     trace.ID
	deadline int64
}

// ExpireAwaitedRecords gives an outcome, as the next events, to the cancelled commands whose records are overdue at
// now. A follower calls it when it has read all that there is, since the process may make no further call.
func (m *Model) ExpireAwaitedRecords(now int64) {
	for len(m.awaitedRecords) > 0 && m.awaitedRecords[0].deadline <= now {
		m.Reader.AbandonCommand(m.awaitedRecords[0].call)
		m.awaitedRecords = m.awaitedRecords[1:]
	}
}

func isSetUserEventStatus(f *trace.Function) bool {
	return f.Name == "clSetUserEventStatus" && len(f.Params) == 2
}

func (g *graph) isGated(eventNumber uint64) (isGated bool) {
	if len(g.waiters) > 0 {
		_, isGated = g.waiters[eventNumber]
	}
	return isGated
}

// addWaiter makes a command wait for gated events, which makes its own event gated.
func (g *graph) addWaiter(command *Command, gatedEvents []uint64) {
	if len(g.waiters) >= maxGatedEvents {
		return
	}
	for _, number := range gatedEvents {
		g.waiters[number] = append(g.waiters[number], command)
	}
	if command.eventNumber != 0 {
		g.waiters[command.eventNumber] = nil
		command.Position.queue.getEntry(command.Position.serial).gatedEvent = command.eventNumber
	}
}

func (m *Model) setUserEvent(_ *handler, call *trace.Call) {
	number := call.KeyAt(0).Number
	if event := m.events.find(number); event != nil {
		event.isUnsetUserEvent = false
	}
	if isFailure(call) {
		m.failEvent(number)
	}
	if len(m.graph.waiters) > 0 {
		delete(m.graph.waiters, number)
	}
}

// isFailure takes clSetUserEventStatus(event, execution_status).
func isFailure(setStatus *trace.Call) bool { return int32(setStatus.UintAt(1)) < 0 }

// applyOpenUserEventFailures takes the calls that are failing a user event now. A command that such a call
// cancels may be reported, or waited for, before the call returns.
func (m *Model) applyOpenUserEventFailures() {
	if len(m.graph.waiters) == 0 {
		return
	}
	for call := range m.Reader.OpenCalls() {
		if isSetUserEventStatus(call.Function) && isFailure(call) {
			m.failEvent(call.KeyAt(0).Number)
		}
	}
}

func (m *Model) failEvent(number uint64) {
	m.cancelCommands(m.markEventFailed(number, number), number)
}

// markEventFailed returns the commands that waited for the event.
func (m *Model) markEventFailed(number, failedEvent uint64) []*Command {
	if event := m.events.find(number); event != nil {
		event.failedEvent = failedEvent
	}
	waiters := m.graph.waiters[number]
	delete(m.graph.waiters, number)
	return waiters
}

// cancelCommands cancels commands, and all that wait for them. A timed command gets its outcome when its record
// comes, which shows whether the driver did cancel it, or after recordTimeout.
func (m *Model) cancelCommands(commands []*Command, failedEvent uint64) {
	for i := 0; i < len(commands); i++ {
		command := commands[i]
		if command.FailedEvent != 0 || command.Outcome != Pending || !command.Position.IsPending() {
			continue
		}
		command.FailedEvent = failedEvent
		commands = append(commands, m.markEventFailed(command.eventNumber, failedEvent)...)
		m.graph.remove(command)
		call := command.Call
		if call.Timing == trace.Timed {
			m.awaitedRecords = append(m.awaitedRecords, awaitedRecord{call.ID, m.latestCallEnd + recordTimeout})
		}
		if call.Timing == trace.Timed || command.Shape == nil {
			continue
		}
		if call.Timing == trace.Skipped && !command.isExcluded {
			command.Shape.RemoveSkipped(call)
		}
		command.Name, command.Queue = text.Truncate(call.CommandName(), MaxNameLength), call.Queue()
		command.Queued, command.Submitted, command.Start, command.End = call.End, call.End, call.End, call.End
		m.setFailure(command, Cancelled, statusCancelled)
		m.cancellations = append(m.cancellations, command)
	}
}
