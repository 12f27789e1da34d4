package report

import (
	"cmp"
	"fmt"
	"slices"

	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/model"
	"cltap/internal/analysis/stats"
	"cltap/internal/container"
	"cltap/internal/text"
	"cltap/trace"
)

// maxThreads is how many threads of a process are told apart.
const maxThreads = 4096

// processTotals adds up the events of one trace. Most calls only add to a histogram and to their thread.
type processTotals struct {
	model       *model.Model
	explainer   explain.Explainer
	process     Process
	isTruncated bool  // the trace lacks some of its latest calls
	latestTime  int64 // of any event
	setupTime   int64 // in start-up and builds, since the last gap
	callNumber  uint64
	// unfinishedCalls has a call for each of process.InCalls.
	unfinishedCalls []*trace.Call

	functions     []*function // by Function.Index, nil until called; then those split from them
	discovery     map[string]*callTotals
	threads       map[int]*thread
	latestThread  *thread
	threadsByLane []*thread // the thread last seen on each lane

	failures failures
	commands commandTotals
	ranges   processRanges
	sites    processSites
	builds   map[model.Build]*buildTotals
	counters adviceCounters

	replacements replacementTotals
}

// callTotals is the calls of one function.
type callTotals struct {
	durations    stats.Histogram // of the calls that returned
	failureCount uint64
	// unfinishedTime is the least that the calls took that did not return.
	unfinishedCount uint64
	unfinishedTime  int64
}

func (t *callTotals) add(call *trace.Call) {
	if call.Unfinished {
		t.unfinishedCount++
		t.unfinishedTime += call.End - call.Start
		return
	}
	t.durations.Add(call.End-call.Start, 1)
	if call.Status != 0 {
		t.failureCount++
	}
}

func (t *callTotals) merge(other *callTotals) {
	t.durations.Merge(&other.durations)
	t.failureCount += other.failureCount
	t.unfinishedCount += other.unfinishedCount
	t.unfinishedTime += other.unfinishedTime
}

// phase says which of a Report's lists a function belongs in.
type phase int

const (
	working phase = iota
	starting
	building
	discovering
	phaseCount
)

// function is the totals of one function, with what is worked out once about it.
type function struct {
	callTotals
	*trace.Function
	phase phase
	// addEffects is what more there is to do for a successful call, or nil.
	addEffects func(*processTotals, *trace.Call, *thread)
	// binaryFetches takes the calls of clGetProgramInfo that fetch binaries. Some drivers compile then.
	binaryFetches *function
}

type thread struct {
	Thread
	history threadHistory
	stalls  stallCounters
	cpu     cpuUsage
}

// readProcess reads a trace. If it is damaged part of the way through, the error comes with the totals of what went
// before.
func readProcess(path string, window *model.Window, progress model.Progress) (p *processTotals, err error) {
	err = model.ReadFile(path, progress, func(m *model.Model) {
		m.Restrict(window)
		p = newProcessTotals(m)
		for event := range m.Events() {
			if call, isCall := event.(*trace.Call); isCall {
				p.addCall(call)
			} else {
				p.addOtherEvent(event)
			}
		}
		p.finish()
	})
	return p, err
}

func newProcessTotals(m *model.Model) *processTotals {
	m.TrackObjects()
	traced := &m.Reader.Process
	return &processTotals{
		model:     m,
		explainer: explain.Explainer{Model: m},
		process: Process{
			Trace: m.Reader.Path, PID: traced.PID, Name: traced.Name, Host: traced.Host, Rank: traced.Rank,
			Start: traced.Start, Running: m.Reader.Running(),
		},
		latestTime: traced.Start,
		functions:  make([]*function, len(m.Reader.Schema.Functions)),
		discovery:  map[string]*callTotals{},
		threads:    map[int]*thread{},
		failures:   failures{},
		commands:   commandTotals{model: m},
		builds:     map[model.Build]*buildTotals{},

		replacements: replacementTotals{},
	}
}

func (p *processTotals) addOtherEvent(event trace.Event) {
	switch event := event.(type) {
	case *trace.CallGroup:
		p.addCallGroup(event)
	case *model.Command:
		p.addOutcome(event)
		p.ranges.addOutcome(event)
		p.sites.addOutcome(event)
	case *trace.Range:
		p.ranges.addRange(event)
		p.latestTime = max(p.latestTime, event.End)
	case *trace.SyncFailure:
		p.addSyncFailure(event)
	case *trace.CPUTime:
		if t := p.threads[event.Thread]; t != nil {
			t.cpu.addSample(event, t.HostTime)
			t.CPUTime = event.UsedTime
		}
	case *trace.Observation:
		p.replacements.addObservation(event.Replacement)
	case *trace.Gap:
		p.addGap(event)
	case *trace.Note:
		if event.Exit != nil {
			p.latestTime = max(p.latestTime, event.Time)
		}
	}
}

func (p *processTotals) addCall(call *trace.Call) {
	p.callNumber = call.Number
	p.latestTime = max(p.latestTime, call.End)
	if call.Unfinished {
		p.addUnfinishedCall(call)
	}
	if call.Discovery {
		container.FindOrCreate(p.discovery, call.Function.Name).add(call)
		return
	}
	if call.Range != nil {
		p.ranges.addCall(call, p.model.Effects.Command)
	}
	if call.StackNumber != 0 {
		p.sites.addCall(call, p.model.Effects.Command)
	}
	f := p.functions[call.Function.Index]
	if f == nil {
		f = p.addFunction(call.Function)
	}
	if f.binaryFetches != nil && isBinaryFetch(call) {
		f = f.binaryFetches
	}
	t, elapsed := p.latestThread, call.End-call.Start
	if t == nil || t.ID != call.Thread {
		t = p.findThread(call.Lane, call.Thread)
		p.latestThread = t
	}
	if call.Status == 0 && !call.Unfinished {
		f.durations.Add(elapsed, 1)
	} else {
		f.add(call)
	}
	t.Calls++
	t.HostTime += elapsed
	p.process.HostTime += elapsed
	if f.phase != working {
		p.setupTime += elapsed
	}
	if f.phase == building {
		p.addBuildTime(call)
	}
	switch {
	case call.Status != 0:
		t.Failures++
		p.addFailedCall(call)
	case f.addEffects != nil && !call.Unfinished:
		f.addEffects(p, call, t)
	}
}

func (p *processTotals) addCallGroup(group *trace.CallGroup) {
	p.callNumber, p.latestTime = group.LastNumber, max(p.latestTime, group.End)
	var hostTime int64
	for _, call := range group.Calls {
		p.functions[call.FunctionIndex].durations.Add(int64(call.Duration), 1)
		hostTime += int64(call.Duration)
	}
	if group.Range != nil {
		p.ranges.addCallGroup(group, hostTime)
	}
	t := p.findThread(group.Lane, group.Thread)
	t.Calls += uint64(len(group.Calls))
	t.HostTime += hostTime
	p.process.HostTime += hostTime
}

var startupFunctions = []string{
	"clGetPlatformIDs", "clIcdGetPlatformIDsKHR", "clGetDeviceIDs", "clCreateContext", "clCreateContextFromType",
}

func (p *processTotals) addFunction(described *trace.Function) *function {
	f := &function{Function: described}
	p.functions[f.Index] = f
	switch {
	case f.Enqueues():
		f.addEffects = (*processTotals).addEnqueue
	case slices.Contains(startupFunctions, f.Name):
		f.phase = starting
	case f.Role == trace.RoleBuild:
		f.phase = building
	case f.Name == "clGetProgramInfo":
		f.binaryFetches = &function{Function: described, phase: building}
		p.functions = append(p.functions, f.binaryFetches)
	case f.Name == "clCreateKernel", f.Name == "clCreateKernelsInProgram":
		f.addEffects = (*processTotals).addKernelNames
	case f.Role == trace.RoleCreate, f.Role == trace.RoleAlloc:
		f.addEffects = func(p *processTotals, call *trace.Call, _ *thread) { p.counters.addAllocation(call) }
	case f.Role == trace.RoleRelease, f.Role == trace.RoleFree:
		f.addEffects = func(p *processTotals, call *trace.Call, _ *thread) {
			p.counters.addFree(call, p.model.Effects.FreedBytes)
		}
	case f.Role == trace.RoleWait, f.Name == "clGetEventInfo":
		f.addEffects = (*processTotals).addWait
	default:
		p.model.GroupCalls(described)
	}
	return f
}

func (p *processTotals) findThread(lane uint32, id int) *thread {
	cached := container.GrowTo(&p.threadsByLane, int(lane%maxThreads))
	if *cached == nil || (*cached).ID != id {
		if p.threads[id] == nil && len(p.threads) >= maxThreads {
			id = 0
		}
		*cached = container.FindOrCreate(p.threads, id)
		(*cached).ID = id
	}
	return *cached
}

// addGap restarts the figures that relate a time to the interval in which it was spent.
func (p *processTotals) addGap(gap *trace.Gap) {
	p.callNumber += gap.CallCount
	p.process.Wrap = &Wrap{From: p.model.CompleteFrom - p.process.Start, FirstCall: p.callNumber + 1}
	for _, t := range p.threads {
		p.process.Wrap.EarlierCalls += t.Calls
		t.cpu = cpuUsage{}
	}
	p.setupTime = 0
	for _, d := range p.commands.devices {
		d.restartSpan()
	}
}

// finish completes the process's own entry.
func (p *processTotals) finish() {
	m, process := p.model, &p.process
	process.Mode, process.Exit, process.Diagnosis = m.Attach.Mode, m.Exit, m.Diagnosis
	latestTime, unfinishedCalls := m.GetExcludedEnding()
	p.latestTime = max(p.latestTime, latestTime)
	for _, call := range unfinishedCalls {
		p.addUnfinishedCall(call)
	}
	process.Wall = p.latestTime - process.Start
	if firstCallTime := m.GetFirstCallTime(); firstCallTime != 0 {
		process.FirstCall = max(firstCallTime-process.Start, 0)
	}
	process.PeakMemory, _ = m.GetPeakBytes()
	for _, t := range p.threads {
		process.Calls += t.Calls
		process.Failures += t.Failures
		process.Threads = append(process.Threads, t.Thread)
	}
	slices.SortFunc(process.Threads, func(a, b Thread) int {
		return cmp.Or(cmp.Compare(b.HostTime, a.HostTime), a.ID-b.ID)
	})
	p.addNotices()
	estimates := m.ComputeEstimates()
	p.commands.addEstimates(estimates)
	p.ranges.addEstimates(estimates)
	p.sites.addEstimates(estimates)
	p.commands.describeKernels()

	// Where a truncated trace ends is not where the process did.
	if p.isTruncated {
		process.InCalls = nil
	} else {
		p.describeEnding()
	}
	process.Threads, process.InCalls = ensureList(process.Threads), ensureList(process.InCalls)
	process.Pending, process.Notices = ensureList(process.Pending), ensureList(process.Notices)
}

func (p *processTotals) addNotices() {
	losses, isDamaged := p.model.Reader.Losses(), p.model.Reader.Err() != nil
	p.isTruncated = losses.CutOff || losses.Dropped > 0 || isDamaged
	notices := losses.Notices()
	if wrap := p.process.Wrap; wrap != nil {
		wrap.RetiredCalls = losses.Retired
		notice := fmt.Sprintf("counts and times cover the last %s, from %s after the start and call %d on",
			text.Duration(p.process.Wall-wrap.From), text.Duration(wrap.From), wrap.FirstCall)
		if wrap.EarlierCalls > 0 {
			notice += ", and " + text.Plural(wrap.EarlierCalls, "earlier call")
		}
		notices = append(notices, notice)
	}
	if _, isKnown := p.model.GetHeldBytes(); !isKnown {
		notices = append(notices, "the live objects are not known, because the calls that created them are gone")
	}
	if isDamaged {
		notices = append(notices, "the trace is damaged, and was read up to the damage")
	}
	p.process.Notices = notices
}

// ensureList makes an empty list print as [] in JSON, not as null.
func ensureList[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
