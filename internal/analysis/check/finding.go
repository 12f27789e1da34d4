package check

import (
	"cmp"
	"fmt"

	"cltap/internal/analysis/symbolize"
	"cltap/trace"
)

// Code names a kind of finding. Codes never change.
type Code string

// The codes.
const (
	Overrun           Code = "overrun"
	Race              Code = "race"
	Unwritten         Code = "unwritten"
	NaN               Code = "nan"
	HostMemoryChanged Code = "host-memory-changed"
	Mapped            Code = "mapped"
	SharedKernel      Code = "shared-kernel"
	Released          Code = "released"
	Leak              Code = "leak"
	UnawaitedRead     Code = "unawaited-read"
	UnusedDimension   Code = "unused-dimension"
)

// Codes lists every code.
var Codes = []Code{
	Overrun, Race, Unwritten, NaN, HostMemoryChanged, Mapped, SharedKernel, Released, Leak, UnawaitedRead,
	UnusedDimension,
}

// maxFindingCount bounds the groups of one report. Further findings are only counted.
const maxFindingCount = 1000

// Report is the result of a check.
type Report struct {
	Findings []*Finding `json:"findings"`
	// OmittedCount counts the occurrences that fit in none of the Findings.
	OmittedCount uint64 `json:"omitted_count,omitzero"`
	// Errors says why the check is incomplete. Without findings, a report that has any is not clean.
	Errors []string `json:"errors,omitzero"`
	// Notes says what was not checked, and what is no finding but worth knowing.
	Notes []string `json:"notes,omitzero"`

	ProcessCount         int    `json:"process_count"`
	CallCount            uint64 `json:"call_count"`
	CommandCount         uint64 `json:"command_count"`
	LaunchCount          uint64 `json:"launch_count"`
	InspectedLaunchCount uint64 `json:"inspected_launch_count"` // whose memory was read on the device

	// UninstrumentedProcesses launched kernels, and were not run with the instrumentation.
	UninstrumentedProcesses []string `json:"-"`

	findingsByKey map[findingKey]*Finding
}

// Finding is the first occurrence of a mistake, with the count of those that have the same code, kernel, argument and
// call sites.
type Finding struct {
	Code     Code      `json:"code"`
	Message  string    `json:"message"`
	Fix      string    `json:"fix"`
	Count    uint64    `json:"count"`
	Process  string    `json:"process"`
	Kernel   string    `json:"kernel,omitzero"`
	Argument *Argument `json:"argument,omitzero"`
	Object   string    `json:"object,omitzero"`
	// Offset is in bytes from the start of Object, and is negative before it.
	Offset *int64 `json:"offset,omitzero"`
	Calls  []Call `json:"calls"`
	PID    int    `json:"-"`
}

// Argument is an argument of a kernel.
type Argument struct {
	Index int    `json:"index"`
	Name  string `json:"name,omitzero"`
}

func (a *Argument) String() string {
	if a.Name == "" {
		return fmt.Sprintf("argument %d", a.Index)
	}
	return fmt.Sprintf("argument %d (%s)", a.Index, a.Name)
}

// Call is one of the calls that a finding involves.
type Call struct {
	Role     string          `json:"role"`
	Function string          `json:"function"`
	Kernel   string          `json:"kernel,omitzero"`
	Number   uint64          `json:"number"` // as cltap show prints it
	Thread   int             `json:"thread"`
	CallSite symbolize.Frame `json:"call_site,omitzero"`
	// Callers has the program's next frames, innermost first, since a call site is often in a helper.
	Callers []symbolize.Frame `json:"callers,omitzero"`
	ID      trace.ID          `json:"-"`

	stack *trace.Stack
}

func findCallers(stack *trace.Stack) (callers []symbolize.Frame) {
	const maxCallerCount = 3
	resolved := symbolize.ResolveStack(stack)
	if resolved == nil || resolved.CallSiteIndex >= len(resolved.Frames) {
		return nil
	}
	for _, frame := range resolved.Frames[resolved.CallSiteIndex+1:] {
		if len(callers) < maxCallerCount && !frame.IsRuntime() && frame.Function != "_start" {
			callers = append(callers, frame)
		}
	}
	return callers
}

// origin is what is kept of a call that a finding may come to involve.
type origin struct {
	function, kernel string
	id               trace.ID
	number           uint64
	thread           int
	stack            *trace.Stack
}

func newOrigin(call *trace.Call) origin {
	return origin{function: call.Function.Name, id: call.ID, number: call.Number, thread: call.Thread, stack: call.GetStack()}
}

func (o origin) describe(role string) Call {
	return Call{role, o.function, o.kernel, o.number, o.thread, symbolize.FindCallSite(o.stack), nil, o.id, o.stack}
}

// getName returns the kernel's name, or else the function's.
func (o origin) getName() string { return cmp.Or(o.kernel, o.function) }

type findingKey struct {
	code     Code
	argument Argument
	calls    [2]callKey
	callers  string // of a leak, since one helper may create the objects of many owners
}

// callKey is a Call without what differs between repeats.
type callKey struct {
	function, kernel string
	callSite         symbolize.Frame
}

func (f *Finding) makeKey() findingKey {
	key := findingKey{code: f.Code}
	if f.Argument != nil && f.Code != Race {
		key.argument = *f.Argument
	}
	for i, call := range f.Calls[:min(len(f.Calls), len(key.calls))] {
		key.calls[i] = callKey{call.Function, call.Kernel, call.CallSite}
	}
	if f.Code == Leak {
		key.callers = fmt.Sprint(findCallers(f.Calls[0].stack))
	}
	return key
}

func (r *Report) addFinding(finding *Finding) {
	key := finding.makeKey()
	group := r.findingsByKey[key]
	if group == nil && finding.Code == Race { // In a loop, either command may come first.
		group = r.findingsByKey[findingKey{code: Race, calls: [2]callKey{key.calls[1], key.calls[0]}}]
	}
	switch finding.Count = max(finding.Count, 1); {
	case group != nil:
		group.Count += finding.Count
	case len(r.Findings) < maxFindingCount:
		for i := range finding.Calls {
			finding.Calls[i].Callers = findCallers(finding.Calls[i].stack)
		}
		r.findingsByKey[key] = finding
		r.Findings = append(r.Findings, finding)
	default:
		r.OmittedCount += finding.Count
	}
}
