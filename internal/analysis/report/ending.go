package report

import (
	"slices"
	"strings"

	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/model"
	"cltap/internal/analysis/symbolize"
	"cltap/internal/text"
	"cltap/trace"
)

// This file says where a process was when its trace ended, and why.

const (
	// maxPending bounds the groups in Process.Pending.
	maxPending = 256
	// maxCauses bounds the calls of one process whose waits are traced to their roots.
	maxCauses = 64
)

// The values of Pending.State.
const (
	RunningState = "running"
	QueuedState  = "queued"
)

// Location is where the program made a call. It is zero if the call has no stack.
type Location struct {
	CallSite symbolize.Frame `json:"call_site,omitzero"`
	Stack    *trace.Stack    `json:"-"`
}

func locate(stack *trace.Stack) Location { return Location{symbolize.FindCallSite(stack), stack} }

// FormatLifetime returns Wall, which is a lower bound for a process that ended inside a call at an unknown time.
func (p *Process) FormatLifetime() string {
	if !p.Running && p.Exit == nil && len(p.InCalls) > 0 {
		return "at least " + text.Duration(p.Wall)
	}
	return text.Duration(p.Wall)
}

// InCallback is a callback of the program's that had not returned.
type InCallback struct {
	Thread  int   `json:"thread"`
	Elapsed int64 `json:"elapsed_ns"` // at least
	// These describe the call that registered it. Call is 0 if that is not known.
	Function string `json:"function"`
	Call     uint64 `json:"call"`
	Location
}

func (p *processTotals) addUnfinishedCall(call *trace.Call) {
	if len(p.process.InCalls) >= maxThreads {
		return
	}
	var arguments []string
	for i, value := range call.Args(nil) {
		if value.Form() != trace.Absent {
			arguments = append(arguments, call.Function.Params[i].Name+"="+text.Truncate(value.String(), 60))
		}
	}
	in := InCall{
		Thread: call.Thread, Call: call.Number, Function: call.Function.Name, Arguments: strings.Join(arguments, ", "),
		Misuse: p.explainer.Misuse(call), Elapsed: call.End - call.Start, RecursionDepth: call.RecursionDepth,
		Location: locate(call.GetStack()),
	}
	if call.Function.Enqueues() {
		in.Command = text.Truncate(call.CommandName(), model.MaxNameLength)
	} else {
		in.Kernel = text.Truncate(call.Arg("kernel").Object().Label, model.MaxNameLength)
	}
	p.unfinishedCalls = append(p.unfinishedCalls, call.Clone())
	p.process.InCalls = append(p.process.InCalls, in)
}

// describeEnding comes after the last event.
func (p *processTotals) describeEnding() {
	process := &p.process
	// A skipped command leaves no record when it ends, so it is no evidence that the process was cut short. Given
	// other evidence, it may be the command at fault.
	groups := p.model.ListPending()
	if process.Pending = p.listPending(groups, false); !process.HasStoppedEarly() {
		return
	}
	process.Pending, process.LiveObjects = p.listPending(groups, true), p.listLiveObjects()
	p.addRunningCallbacks()
	p.addCauses()
	p.describePending()
}

func (p *processTotals) addRunningCallbacks() {
	process := &p.process
	for _, callback := range p.model.ListRunningCallbacks() {
		if len(process.InCallbacks) < maxThreads {
			process.InCallbacks = append(process.InCallbacks, InCallback{
				Thread: callback.Thread, Elapsed: max(p.getEndTime()-callback.Start, 0), Function: callback.Function.Name,
				Call: callback.CallNumber, Location: locate(callback.Stack),
			})
		}
	}
}

// getEndTime returns the last time at which the process is known to have lived.
func (p *processTotals) getEndTime() int64 { return max(p.latestTime, p.model.Reader.GetLatestTime()) }

func (p *processTotals) addCauses() {
	process, hasCause := &p.process, false
	for i, call := range p.unfinishedCalls[:min(len(p.unfinishedCalls), maxCauses)] {
		process.InCalls[i].Cause = explain.FindCause(p.model, call, p.getEndTime())
		hasCause = hasCause || process.InCalls[i].Cause != nil
	}
	if !hasCause && process.Interrupted() {
		process.Cause = explain.FindCause(p.model, nil, p.getEndTime())
	}
}

func (p *processTotals) describePending() {
	wait := p.model.FindWait(nil)
	launches := p.replayCrashedLaunches()
	for i := range p.process.Pending {
		pending := &p.process.Pending[i]
		pending.Location = locate(pending.Stack)
		pending.Misuse = explain.DescribeReleasedArgument(p.model, launches[pending.Call], pending.Call)
		if wait.QueuedCalls[pending.Call] {
			pending.State = QueuedState
		} else if p.isRunning(pending) {
			pending.State = RunningState
		}
	}
}

// isRunning reports whether a cause has singled the command out.
func (p *processTotals) isRunning(pending *Pending) bool {
	namesIt := func(cause *explain.Cause) bool {
		return cause != nil && cause.Code == explain.RunningCause && cause.Call == pending.Call
	}
	return namesIt(p.process.Cause) || slices.ContainsFunc(p.process.InCalls, func(in InCall) bool { return namesIt(in.Cause) })
}

// replayCrashedLaunches returns the arguments of the pending kernels, if one may have crashed on a released buffer.
func (p *processTotals) replayCrashedLaunches() map[uint64]*model.Launch {
	hasAborted := p.process.Exit.GetKind() == trace.ExitAbort
	if !p.model.HasCrashed() && !hasAborted || !p.model.HasReleasedMemory() {
		return nil
	}
	var callNumbers []uint64
	for _, pending := range p.process.Pending {
		if pending.Kernel {
			callNumbers = append(callNumbers, pending.Call)
		}
	}
	return p.model.ReplayLaunches(callNumbers)
}

func (p *processTotals) listPending(groups []model.PendingGroup, includesSkipped bool) (list []Pending) {
	for _, group := range groups {
		commands := group.Unskipped
		if includesSkipped {
			commands = group.All
		}
		if commands.Count == 0 {
			continue
		}
		pending := Pending{
			Name: group.Shape.Name, Kernel: group.Shape.IsKernel(), Queue: group.Queue.Object.String(),
			Device: group.Queue.Device.Object.Label, Count: commands.Count, Call: commands.FirstCall,
			Location: Location{Stack: p.model.Reader.FindStack(commands.FirstStackNumber)},
		}
		pending.Global, pending.Local = group.Shape.Extents.Lists()
		list = append(list, pending)
	}
	if len(list) <= maxPending {
		return list
	}
	rest := Pending{Name: "(others)", Call: list[maxPending-1].Call}
	for _, pending := range list[maxPending-1:] {
		rest.Count += pending.Count
	}
	return append(slices.Clone(list[:maxPending-1]), rest)
}
