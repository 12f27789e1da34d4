package model

import (
	"cltap/internal/analysis/stats"
	"cltap/internal/text"
	"cltap/trace"
)

// Outcome says what became of a command.
type Outcome uint8

// The outcomes.
const (
	Pending    Outcome = iota // none yet
	Measured                  // it completed, and has device times
	Untimed                   // it ended, or its end was retired by the size limit, and it has no device times
	Failed                    // on the device
	Cancelled                 // it waited for an event that failed
	Unfinished                // nothing in the trace shows that it ended
)

// statusCancelled is CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST.
const statusCancelled = -14

// Command is what a call put on a queue. As an event it has an Outcome, and stays valid.
type Command struct {
	// Command is set together with Outcome. Its Status and Unfinished agree with Outcome.
	trace.Command
	Outcome Outcome
	// StatusName names the Status of a command that is Failed or Cancelled.
	StatusName string
	// FailedEvent is the number of the event whose failure cancelled the command, or 0 if that is not known.
	FailedEvent uint64

	Shape    *Shape // nil for a command that does no work of its own, such as a marker
	Position Position
	// IsFirstLaunch marks the first launch of a shape, at which some drivers compile.
	IsFirstLaunch bool
	// Launch is set for a kernel, with Model.TrackArguments. It is valid for as long as the command is.
	Launch *Launch
	// UserData is for the reader. What it stores in Effects.Command, it finds again in the event.
	UserData any

	eventNumber uint64
	sample      stats.Sample
	isExcluded  bool // its call is outside the model's Window
}

// GetProgramID returns the id of a kernel's program, or "".
func (c *Command) GetProgramID() string {
	if c.Shape == nil {
		return ""
	}
	return c.Shape.ProgramID
}

// GetLabel returns the command's name, with its program's id once another kernel of that name has been launched.
func (c *Command) GetLabel() string {
	if c.Shape == nil || !c.Shape.hasNamesakes() {
		return c.Name
	}
	return c.Shape.GetLabel()
}

// target is what the inputs of an enqueue determine.
type target struct {
	queue                   *Queue
	shape                   *Shape
	kernel                  *kernelObject
	isBlocking, hasWaitList bool
	waitListOffset          int // in the call's inputs
}

func (m *Model) decodeTarget(h *handler, call *trace.Call, hasWaitList bool) target {
	to := target{queue: m.findQueue(call.Queue()), isBlocking: call.Blocking(), hasWaitList: hasWaitList}
	if hasWaitList {
		to.waitListOffset = len(call.InputsBefore(h.waitList))
	}
	if call.Function.Role != trace.RoleEnqueue {
		var operation *Operation
		operation, to.kernel = m.findOperation(h, call)
		to.shape = m.findShape(h, call, operation, to.queue.Device)
	}
	return to
}

func (m *Model) enqueueCommand(h *handler, call *trace.Call) {
	to := m.findTarget(h, call)
	var waits waitList
	if to.hasWaitList {
		m.resolveWaitList(&waits, to.queue, m.decodeEventNumbers(call, h.waitList, to.waitListOffset))
	}
	mayBeCancelled := len(waits.gatedEvents) > 0 || waits.failedEvent != 0
	command := &m.latestCommand
	if call.Timing == trace.Timed {
		command = new(Command)
		command.Call, call.UserData = call, command
	} else if mayBeCancelled {
		command = new(Command)
		command.Call = call.Clone()
	}
	m.Effects.Command = command
	m.countCommand(command, to, call)
	if m.tracksArguments {
		m.setLaunch(command, to.kernel, h, call)
	}

	position := &command.Position
	position.queue, position.serial = to.queue, to.queue.push(call, to.shape, waits.dependencies)
	position.callStart, position.callEnd = call.Start, call.End
	position.followsAll = (h.isMarker || h.isBarrier) && !to.hasWaitList
	if h.isBarrier || h.isMarker {
		to.queue.orderEntry(*position, h.isBarrier)
	}
	command.eventNumber = 0
	if key := call.KeyAt(h.event); key.Kind != "" {
		command.eventNumber = key.Number
		m.events.add(key.Number).position = *position
		m.objects.add(key, call, 0, to.shape)
	}
	switch {
	case to.isBlocking:
		m.graph.finish(*position)
		m.recordWait(to.queue, call)
	case waits.failedEvent != 0:
		m.cancelCommands([]*Command{command}, waits.failedEvent)
	case mayBeCancelled:
		m.graph.addWaiter(command, waits.gatedEvents)
	}
	if to.shape == nil {
		m.freeMemory(h, call)
	}
}

func (m *Model) setLaunch(command *Command, kernel *kernelObject, h *handler, call *trace.Call) {
	if command.Launch = nil; kernel == nil {
		return
	}
	if command.Launch = m.getLaunch(kernel, h, call); command != &m.latestCommand {
		command.Launch = command.Launch.Keep()
	}
}

// countCommand adds a new command to its shape and to the estimator.
func (m *Model) countCommand(command *Command, to *target, call *trace.Call) {
	shape := to.shape
	command.Shape, command.IsFirstLaunch = shape, false
	command.isExcluded = m.isCallExcluded
	if shape == nil {
		return
	}
	if command.isExcluded {
		shape.hasExcludedCommands = true
		return
	}
	shape.Count++
	command.IsFirstLaunch = shape.Count == 1 && !shape.hasExcludedCommands && shape.IsKernel() && m.CompleteFrom == 0
	switch call.Timing {
	case trace.Timed:
		command.sample = shape.StartSample(call)
	case trace.Skipped:
		shape.AddSkipped(call)
	}
}

// completeCommand gives a timed command its outcome.
func (m *Model) completeCommand(record *trace.Command) *Command {
	command, isKnown := record.Call.UserData.(*Command)
	if !isKnown { // its call failed
		command = &Command{Position: Position{queue: m.findQueue(record.Queue)}, isExcluded: m.filter != nil}
	}
	command.Command = *record
	command.Name = text.Truncate(record.Name, MaxNameLength)
	if record.Status < 0 {
		m.applyOpenUserEventFailures()
	}
	isOffQueue := command.FailedEvent != 0
	if !isOffQueue && (record.Status < 0 || record.Unfinished) {
		var waits waitList
		m.resolveWaitList(&waits, command.Position.queue, m.decodeWaitList(record.Call))
		command.FailedEvent = waits.failedEvent
	}
	switch {
	case record.Status == statusCancelled, command.FailedEvent != 0 && (record.Status < 0 || record.Unfinished):
		// Some drivers run no callback for a cancelled command, and some give it a status of their own.
		m.setFailure(command, Cancelled, statusCancelled)
	case record.Status < 0:
		m.setFailure(command, Failed, record.Status)
	case record.Unfinished && command.Position.IsPending():
		command.Outcome = Unfinished
	case record.Unfinished:
		command.Outcome, command.Unfinished = Untimed, false
	default:
		m.graph.removeFromBacklog(command)
		m.graph.finish(command.Position)
		m.recordTimes(command)
	}
	m.recordEnd(command)
	if command.Status < 0 && !isOffQueue {
		m.failEvent(command.eventNumber)
		m.graph.remove(command)
	}
	return command
}

func (m *Model) recordTimes(command *Command) {
	if command.HasNoClock {
		command.Position.queue.Device.HasNoClock = true
	}
	if command.Outcome = Untimed; !command.HasTimes() {
		return
	}
	command.Outcome = Measured
	if command.Shape != nil && !command.isExcluded {
		command.sample.Finish(&command.Command)
	}
	if command.IsFirstLaunch {
		command.Shape.firstDuration = command.End - command.Start
	}
}

func (m *Model) setFailure(command *Command, outcome Outcome, status int32) {
	command.Outcome, command.Status, command.Unfinished = outcome, status, false
	command.StatusName = m.Reader.Schema.StatusName(status)
	if status == -1 { // PoCL's code for any failure, which does not mean CL_DEVICE_NOT_FOUND
		command.StatusName = "-1"
	}
}
