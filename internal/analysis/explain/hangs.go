package explain

import (
	"fmt"
	"strings"
	"time"

	"cltap/internal/analysis/model"
	"cltap/internal/analysis/symbolize"
	"cltap/internal/text"
	"cltap/trace"
)

const (
	// A wait, a callback or an unflushed command is taken to have stalled from this age on.
	minStallTime = int64(250 * time.Millisecond)
	// These bound the commands that a sentence names.
	maxPathLength     = 3
	maxListedCommands = 4
)

// The codes of a Cause.
const (
	ForkCause      = "fork"
	CallbackCause  = "callback"
	UserEventCause = "user-event"
	UnflushedCause = "unflushed-queue"
	RunningCause   = "running-command"
	// CandidatesCause has several commands that may be running, or one whose end the trace would not show.
	CandidatesCause = "candidate-commands"
)

// Cause is the root of a wait. Its texts are sentences that hold no value of a kernel argument. They may hold whatever
// the traced program put in a name, so they must be escaped for display.
type Cause struct {
	Code     string `json:"code"`
	Evidence string `json:"evidence"`
	Fix      string `json:"fix,omitempty"`
	// Call is the number of the call at the root, which created the user event, registered the callback or enqueued
	// the command. It is 0 if there is none.
	Call     uint64          `json:"call,omitempty"`
	CallSite symbolize.Frame `json:"call_site,omitzero"`
	Stack    *trace.Stack    `json:"-"`
}

func newCause(code string, root model.Origin, evidence, fix string) *Cause {
	return &Cause{code, evidence, fix, root.CallNumber, symbolize.FindCallSite(root.Stack), root.Stack}
}

// FindCause returns why a call in progress has not returned by the time now, or nil if the trace does not show it.
// For a nil call, it returns why the process's pending commands have not ended. The model may be following a live
// trace. The time that it takes is proportional to the number of pending commands.
func FindCause(m *model.Model, call *trace.Call, now int64) *Cause {
	h := hang{model: m, call: call, now: now, isEndKnown: m.Exit != nil || m.Reader.Running()}
	cause := h.findCause()
	// A wait that has just begun, or that a crash has cut short, may be in order.
	if cause != nil && cause.Code != ForkCause && (m.HasCrashed() || call != nil && !h.hasStalled(call.Start)) {
		cause.Fix = ""
	}
	return cause
}

// hang is a call in progress, or with a nil call a whole process.
type hang struct {
	model *model.Model
	call  *trace.Call
	now   int64
	// isEndKnown is false for a process that ended at an unknown time after its last record.
	isEndKnown bool
}

// hasStalled reports whether what began at the time start may have lasted for minStallTime.
func (h hang) hasStalled(start int64) bool { return h.now-start >= minStallTime || !h.isEndKnown }

func (h hang) findStalledCallback() *model.Callback {
	if h.call == nil && !h.isEndKnown { // A program may exit as soon as a callback has signalled it.
		return nil
	}
	for _, callback := range h.model.ListRunningCallbacks() {
		if h.hasStalled(callback.Start) {
			return callback
		}
	}
	return nil
}

// isForkAtFault takes a nil wait for a call that waits for no command.
func (h hang) isForkAtFault(wait *model.Wait) bool {
	switch {
	case h.model.GetFork() == nil:
		return false
	case h.call != nil:
		return h.hasStalled(h.call.Start) || h.model.HasCrashed()
	}
	return len(wait.Ready) > 0 && h.hasStalled(wait.Ready[0].EnqueuedAt) ||
		wait.Unflushed != nil && h.hasStalled(wait.Unflushed.EnqueuedAt)
}

func (h hang) findCause() *Cause {
	wait := h.model.FindWait(h.call)
	if cause := explainOwnCallback(h.model, h.call, wait); cause != nil {
		return cause
	}
	if (wait == nil || wait.UserEvent == nil) && h.isForkAtFault(wait) {
		return newCause(ForkCause, model.Origin{}, capitalize(describeFork(h.model))+".",
			"Initialize OpenCL only after fork(), or start the child with exec (in Python, the start method \"spawn\").")
	}
	if wait == nil {
		return nil
	}
	callback, unflushed := h.findStalledCallback(), wait.Unflushed
	if unflushed != nil && len(unflushed.Path) == 0 && !h.hasStalled(unflushed.EnqueuedAt) {
		unflushed = nil
	}
	switch {
	case wait.UserEvent != nil && (h.call != nil || h.hasStalled(wait.UserEvent.Path[0].EnqueuedAt)):
		return explainUserEvent(wait.UserEvent, unflushed, callback, h.call, h.now)
	case callback != nil:
		return newCause(CallbackCause, callback.Origin, describeRunningCallback(callback, h.now)+
			" Until it returns, the driver may complete no command and run no other callback.", callbackFix)
	case unflushed != nil && (len(unflushed.Path) > 0 || h.call == nil && len(wait.Ready) == 0):
		return explainUnflushed(unflushed, h.call)
	case len(wait.Ready) > 0:
		return explainRunning(wait)
	}
	return nil
}

const callbackFix = "Return from a callback promptly. Take no lock in it that a thread holds across an OpenCL call."

// explainOwnCallback covers a call that blocks inside a callback.
func explainOwnCallback(m *model.Model, call *trace.Call, wait *model.Wait) *Cause {
	if call == nil || wait == nil && call.Function.Role != trace.RoleBuild {
		return nil
	}
	for _, callback := range m.ListRunningCallbacks() {
		if callback.Lane == call.Lane && callback.Start <= call.Start && callback.Registration != call.ID {
			evidence := fmt.Sprintf("It blocks inside %s. OpenCL leaves that undefined: the driver may need this "+
				"thread to finish the work.", describeCallback(callback))
			return newCause(CallbackCause, callback.Origin, evidence, "Have the callback hand that work to another thread.")
		}
	}
	return nil
}

// describeFork takes a model whose GetFork is not nil.
func describeFork(m *model.Model) string {
	progress := "listed devices"
	if contextCount := m.GetFork().ContextCount; contextCount > 0 {
		progress = "created " + text.Plural(contextCount, "context")
	}
	return fmt.Sprintf("this process was forked from pid %d after OpenCL was initialized there (it had %s), so it lacks "+
		"the driver's threads, and no command has completed in it", m.Reader.Process.ParentPID, progress)
}

func explainUserEvent(event *model.UnsetUserEvent, unflushed *model.UnflushedCommand, callback *model.Callback,
	call *trace.Call, now int64,
) *Cause {
	evidence := fmt.Sprintf("%s the user event `event#%d`%s, which has never been set.", describePath(call, event.Path),
		event.Number, formatOrigin("created at ", event.Origin))
	switch {
	case callback != nil:
		return newCause(CallbackCause, callback.Origin, evidence+" "+describeRunningCallback(callback, now), callbackFix)
	case unflushed != nil && unflushed.Callback != nil:
		return newCause(UnflushedCause, unflushed.Origin, evidence+" "+describeWaitingCallback(unflushed),
			formatFlushFix(unflushed))
	}
	return newCause(UserEventCause, event.Origin, evidence,
		"Call clSetUserEventStatus on it on every path, before this wait or from another thread.")
}

func explainUnflushed(command *model.UnflushedCommand, call *trace.Call) *Cause {
	evidence := fmt.Sprintf("%s %s. %s has not been flushed since, and until then a driver need not start it.",
		describePath(call, command.Path), describeCommand(command.PendingCommand), formatName(command.Queue.Object))
	if call == nil && command.Callback != nil {
		evidence = describeWaitingCallback(command)
	}
	return newCause(UnflushedCause, command.Origin, evidence, formatFlushFix(command))
}

func formatFlushFix(command *model.UnflushedCommand) string {
	return "Call clFlush on " + formatName(command.Queue.Object) + " after that enqueue."
}

func describeWaitingCallback(command *model.UnflushedCommand) string {
	return fmt.Sprintf("%s has not run: %s has not been flushed since %s, and until then a driver need not start it.",
		capitalize(describeCallback(command.Callback)), formatName(command.Queue.Object),
		describeCommand(command.PendingCommand))
}

func explainRunning(wait *model.Wait) *Cause {
	first := wait.Ready[0]
	code, evidence := CandidatesCause, capitalize(describeCommand(first))
	switch {
	case len(wait.Ready) > 1:
		evidence = "These wait for nothing that is known to be unfinished, so what is running is among them: " +
			listCommands(wait.Ready) + "."
	case first.IsTimed:
		code = RunningCause
		evidence += " is the running command: it waits for nothing, and the driver has not reported its end."
	default:
		evidence += " waits for nothing, so it is running unless it has ended."
	}
	if completed := wait.LatestCompleted; completed != nil {
		evidence += fmt.Sprintf(" `%s` (call %d) is complete.", completed.Name, completed.Call.Number)
	}
	return newCause(code, first.Origin, evidence, "")
}

// describePath returns the start of a sentence, up to the object of its last "waits for".
func describePath(call *trace.Call, path []model.PendingCommand) string {
	var steps []string
	for i, command := range path {
		if i < maxPathLength-1 || i == len(path)-1 {
			steps = append(steps, describeCommand(command))
		} else if i == maxPathLength-1 {
			steps = append(steps, "a chain of "+text.Plural(len(path)-maxPathLength, "more command"))
		}
	}
	switch {
	case call == nil && len(steps) == 0:
		return "The oldest pending command is"
	case call == nil && len(steps) == 1:
		return capitalize(steps[0]) + " waits for"
	case call == nil:
		return capitalize(steps[0]) + " waits for " + strings.Join(steps[1:], ", which waits for ") + ", which waits for"
	}
	return strings.TrimSuffix("It waits for "+strings.Join(append(steps, ""), ", which waits for "), " ")
}

var nameByCommandKind = map[model.CommandKind]string{
	model.OtherCommand: "a command", model.MarkerCommand: "a marker", model.BarrierCommand: "a barrier",
}

func describeCommand(command model.PendingCommand) string {
	name := nameByCommandKind[command.Kind]
	if shape := command.Shape; shape != nil && shape.IsKernel() {
		name = "kernel `" + shape.Name + "`"
	} else if shape != nil {
		name = shape.Name
	}
	if command.Queue != nil {
		name += " on " + formatName(command.Queue.Object)
	}
	return name + formatOrigin("", command.Origin)
}

// listCommands names the first few commands that differ in shape or queue.
func listCommands(commands []model.PendingCommand) string {
	type group struct {
		shape *model.Shape
		queue *model.Queue
	}
	var names []string
	isSeen := map[group]bool{}
	for _, command := range commands {
		key := group{command.Shape, command.Queue}
		if !isSeen[key] && len(names) < maxListedCommands {
			names = append(names, describeCommand(command))
		}
		isSeen[key] = true
	}
	if len(commands) > len(names) {
		names = append(names, text.Count(len(commands)-len(names))+" more")
	}
	return formatList(names)
}

func describeCallback(callback *model.Callback) string {
	name := "the callback of " + callback.Function.Name
	if subject := callback.Subject; subject.Kind != "" {
		name = fmt.Sprintf("the callback of `%s#%d`", subject.Kind, subject.Number)
	}
	return name + formatOrigin("registered at ", callback.Origin)
}

func describeRunningCallback(callback *model.Callback, now int64) string {
	var duration string
	if now-callback.Start >= int64(time.Millisecond) {
		duration = " for " + text.Duration(now-callback.Start)
	}
	return fmt.Sprintf("Thread %d is inside %s, which has not returned%s.", callback.Thread, describeCallback(callback),
		duration)
}

// formatOrigin returns " (created at call 12, app.c:40)", or "" if the call is not known.
func formatOrigin(prefix string, origin model.Origin) string {
	if origin.CallNumber == 0 {
		return ""
	}
	if site := symbolize.FindCallSite(origin.Stack); !site.IsZero() {
		return fmt.Sprintf(" (%scall %d, %s)", prefix, origin.CallNumber, site.FormatLocation())
	}
	return fmt.Sprintf(" (%scall %d)", prefix, origin.CallNumber)
}

// capitalize takes a phrase that starts with an ASCII character.
func capitalize(phrase string) string { return strings.ToUpper(phrase[:1]) + phrase[1:] }
