package report

import (
	"cmp"
	"maps"
	"slices"

	"cltap/internal/analysis/model"
	"cltap/internal/analysis/stats"
	"cltap/internal/analysis/symbolize"
	"cltap/internal/container"
	"cltap/trace"
)

const (
	// MaxCallSites bounds Report.CallSites.
	MaxCallSites = 1000
	// MaxSiteNames is the most names in a list of functions or kernels of one call site.
	MaxSiteNames = 4
	// Beyond these many stacks of a process, or call sites of all processes, calls are counted as those of other sites.
	maxStacks      = 1 << 17
	maxMergedSites = 1 << 17
)

// CallSite is the calls that one line of the program made, itself or through libraries, and that have a stack.
type CallSite struct {
	// Frame is zero in the last CallSite if that stands for all the rest.
	Frame symbolize.Frame `json:"call_site,omitzero"`
	// Stack is the stack with the most time, and FirstCall and PID identify its first call.
	Stack     *trace.Stack `json:"-"`
	FirstCall uint64       `json:"call,omitzero"`
	PID       int          `json:"pid,omitzero"`
	// Functions has the few with the most host time, and Kernels the few that were launched most often.
	Functions []string `json:"functions"`
	Kernels   []string `json:"kernels,omitempty"`
	CallContents
}

// nameTotals has a sum for each name.
type nameTotals map[string]int64

// listLargest returns up to MaxSiteNames names.
func (t nameTotals) listLargest() []string {
	names := slices.SortedFunc(maps.Keys(t), func(a, b string) int {
		return cmp.Or(cmp.Compare(t[b], t[a]), cmp.Compare(a, b))
	})
	return slices.Clone(names[:min(len(names), MaxSiteNames)])
}

// stackTotals is the calls of one function from one stack.
type stackTotals struct {
	CallContents
	function  *trace.Function
	stack     *trace.Stack // nil for the stacks beyond maxStacks
	firstCall uint64
	next      *stackTotals // of another function

	launchCounts map[*model.Operation]*int64
	latestKernel *model.Operation
	latestCount  *int64 // of latestKernel
}

// processSites adds up the calls of one trace by their stacks, which are symbolized only at the end.
type processSites struct {
	totals      []*stackTotals // by stack number, and at 0 for the rest
	attribution model.Attribution[stackTotals]
}

func (s *processSites) findTotals(call *trace.Call) *stackTotals {
	index := int(call.StackNumber)
	if index >= maxStacks {
		index = 0
	}
	link := container.GrowTo(&s.totals, index)
	for *link != nil && (*link).function != call.Function {
		link = &(*link).next
	}
	if *link == nil {
		*link = &stackTotals{function: call.Function, firstCall: call.Number}
		if index != 0 {
			(*link).stack = call.GetStack()
		}
	}
	return *link
}

// addCall takes a call that has a stack, and what it enqueued, which may be nil.
func (s *processSites) addCall(call *trace.Call, command *model.Command) {
	totals := s.findTotals(call)
	if !totals.addCall(call, command) {
		return
	}
	if call.Timing == trace.Skipped {
		s.attribution.CountSkipped(command.Shape, totals, 1)
	}
	if command.Shape.IsKernel() {
		totals.countLaunch(command.Shape.Operation)
	}
}

func (t *stackTotals) countLaunch(kernel *model.Operation) {
	const maxKernelsPerStack = 64
	if kernel != t.latestKernel {
		if t.launchCounts == nil {
			t.launchCounts = map[*model.Operation]*int64{}
		} else if len(t.launchCounts) >= maxKernelsPerStack && t.launchCounts[kernel] == nil {
			return
		}
		t.latestKernel, t.latestCount = kernel, container.FindOrCreate(t.launchCounts, kernel)
	}
	*t.latestCount++
}

func (s *processSites) addOutcome(command *model.Command) {
	if command.Shape == nil || command.Call.StackNumber == 0 {
		return
	}
	totals := s.findTotals(command.Call)
	totals.addOutcome(command)
	if command.Call.Timing == trace.Skipped { // It was cancelled.
		s.attribution.CountSkipped(command.Shape, totals, -1)
	}
}

func (s *processSites) addEstimates(estimates []stats.Estimate) {
	for totals, duration := range s.attribution.Divide(estimates) {
		totals.addEstimate(duration)
	}
}

// siteTotals is one CallSite.
type siteTotals struct {
	CallSite
	stackTime          int64 // of Stack
	functions, kernels nameTotals
}

// siteTable holds call sites by their Frame.
type siteTable map[symbolize.Frame]*siteTotals

func (t siteTable) add(site *siteTotals) {
	frame := site.Frame
	if len(t) >= maxMergedSites && t[frame] == nil {
		frame = symbolize.Frame{}
	}
	all := t[frame]
	if all == nil {
		all = &siteTotals{CallSite: CallSite{Frame: frame}, functions: nameTotals{}, kernels: nameTotals{}}
		t[frame] = all
	}
	all.merge(site)
}

func (t *siteTotals) merge(other *siteTotals) {
	isLonger := cmp.Or(cmp.Compare(other.stackTime, t.stackTime), t.PID-other.PID) > 0
	if !t.Frame.IsZero() && (t.Stack == nil || isLonger) {
		t.Stack, t.FirstCall, t.PID, t.stackTime = other.Stack, other.FirstCall, other.PID, other.stackTime
	}
	t.add(&other.CallContents)
	for name, time := range other.functions {
		t.functions[name] += time
	}
	for name, count := range other.kernels {
		t.kernels[name] += count
	}
}

// groupBySite symbolizes the stacks.
func (s *processSites) groupBySite(pid int) siteTable {
	sites := siteTable{}
	site := siteTotals{functions: nameTotals{}, kernels: nameTotals{}}
	for _, first := range s.totals {
		for totals := first; totals != nil; totals = totals.next {
			site.CallSite = CallSite{
				Frame: symbolize.FindCallSite(totals.stack), Stack: totals.stack, FirstCall: totals.firstCall, PID: pid,
				CallContents: totals.CallContents,
			}
			site.stackTime = totals.getTime()
			clear(site.functions)
			clear(site.kernels)
			site.functions[totals.function.Name] = totals.HostTime
			for kernel, count := range totals.launchCounts {
				site.kernels[kernel.Name] += *count
			}
			sites.add(&site)
		}
	}
	return sites
}

func (t siteTable) rank() []CallSite {
	rest := t[symbolize.Frame{}]
	delete(t, symbolize.Frame{})
	sites := slices.SortedFunc(maps.Values(t), func(a, b *siteTotals) int {
		return cmp.Or(cmp.Compare(b.getTime(), a.getTime()), compareFrames(a.Frame, b.Frame))
	})
	if rest != nil || len(sites) > MaxCallSites {
		rest = cmp.Or(rest, &siteTotals{functions: nameTotals{}, kernels: nameTotals{}})
		keptCount := min(len(sites), MaxCallSites-1)
		for _, site := range sites[keptCount:] {
			rest.merge(site)
		}
		sites = append(sites[:keptCount], rest)
	}
	list := []CallSite{}
	for _, site := range sites {
		site.Functions, site.Kernels = site.functions.listLargest(), site.kernels.listLargest()
		list = append(list, site.CallSite)
	}
	return list
}

func compareFrames(a, b symbolize.Frame) int {
	return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, cmp.Compare(a.Module, b.Module),
		cmp.Compare(a.Address, b.Address), cmp.Compare(a.Function, b.Function))
}
