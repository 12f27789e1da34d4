// Package check finds the mistakes that give an OpenCL program wrong results. It reads a trace, with the observations
// of the instrumentation if the trace has them.
//
// A finding needs evidence. What a command may do keeps other findings silent, and only what it certainly does
// causes one.
package check

import (
	"cmp"
	"fmt"
	"slices"

	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/trace"
)

// checker is the state of the check of one process.
type checker struct {
	report *Report
	codes  []Code
	model  *model.Model
	title  string

	evidence     evidence
	order        ordering
	memory       memoryTable
	kernels      kernelTable
	races        raceDetector
	uploads      map[trace.ID]*upload
	pendingReads []*access // non-blocking reads that the program may not have waited for
	latestMap    *command  // that was non-blocking
	setters      setterTable
	objects      objectTable
	// lateFindings are reported at the end, if the evidence for them has held.
	lateFindings []lateFinding

	hasRefusedImage  bool
	uninspectedCount uint64 // of launches that have memory arguments
}

type lateFinding struct {
	*Finding
	isValid func() bool
}

// Check reads traces and reports the findings that have one of the codes. progress may be nil.
func Check(paths []string, codes []Code, progress model.Progress) *Report {
	report := &Report{Findings: []*Finding{}, findingsByKey: map[findingKey]*Finding{}}
	for _, path := range paths {
		evidence, err := collectEvidence(path)
		if err == nil {
			err = model.ReadFile(path, progress, func(m *model.Model) { newChecker(report, codes, m, evidence).run() })
		}
		if err != nil {
			report.Errors = append(report.Errors, err.Error())
		}
	}
	if report.CallCount == 0 && len(report.Errors) == 0 {
		report.Errors = append(report.Errors, "the trace has no OpenCL calls")
	}
	slices.SortStableFunc(report.Findings, func(a, b *Finding) int {
		return cmp.Or(cmp.Compare(a.Process, b.Process), cmp.Compare(a.Calls[0].Number, b.Calls[0].Number))
	})
	return report
}

func newChecker(report *Report, codes []Code, m *model.Model, evidence evidence) *checker {
	m.TrackArguments()
	return &checker{
		report: report, codes: codes, model: m, title: m.Reader.Process.GetTitle(), evidence: evidence,
		order: newOrdering(), memory: newMemoryTable(), kernels: newKernelTable(), uploads: map[trace.ID]*upload{},
		setters: setterTable{}, objects: newObjectTable(),
	}
}

func (c *checker) run() {
	c.report.ProcessCount++
	if losses := c.evidence.losses; losses.Dropped > 0 {
		c.report.Errors = append(c.report.Errors, fmt.Sprintf("%s was not checked: its trace lacks %s (%s)",
			c.title, text.Plural(losses.Dropped, "call"), losses.Reason))
		return
	}
	if c.evidence.completeFrom != 0 {
		c.addNote("only the calls that the size limit has kept were checked")
	}
	for event := range c.model.Events() {
		switch event := event.(type) {
		case *trace.Call:
			if !event.Discovery && event.Start >= c.evidence.completeFrom {
				c.applyCall(event)
			}
		case *trace.Observation:
			c.checkHostMemory(event)
		}
	}
	for _, late := range c.lateFindings {
		if late.isValid() {
			c.addFinding(late.Finding)
		}
	}
	c.checkUnawaitedReads()
	c.checkLeaks()
	c.addCoverageNotes()
}

func (c *checker) applyCall(call *trace.Call) {
	c.report.CallCount++
	c.checkReleased(call)
	launch := c.model.FindLaunch(call)
	if launch != nil {
		c.checkBoundObjects(call, launch)
	}
	c.applyWait(call)
	if call.Status != 0 || call.Unfinished {
		c.checkRefusedImage(call, launch)
		return
	}
	c.trackObjects(call)
	switch role := call.Function.Role; {
	case c.model.Effects.Command != nil:
		c.applyCommand(call, launch)
	case role == trace.RoleCreate || role == trace.RoleAlloc:
		c.applyCreation(call)
	case role == trace.RoleSetArg:
		c.recordSetter(call)
	case role == trace.RoleRelease && call.Freed:
		c.applyRelease(call.KeyAt(0))
	case role == trace.RoleFree:
		c.memory.freeAllocations(call)
	default:
		c.applyOtherCall(call, launch)
	}
}

func (c *checker) applyCreation(call *trace.Call) {
	switch result := call.Arg("result").Object(); {
	case call.Function.Role == trace.RoleAlloc:
		c.memory.addAllocation(call)
	case result.Kind == "mem":
		c.memory.addObject(call, result)
	case result.Kind == "queue":
		c.order.addQueue(call, result)
	case call.Function.Name == "clCreateUserEvent":
		c.order.addUserEvent(result.Number)
	case result.Kind == "program":
		c.kernels.addSource(call, c.evidence.sources[call.ID])
	}
}

func (c *checker) applyRelease(key trace.Key) {
	switch key.Kind {
	case "event":
		delete(c.order.events, key.Number)
	case "queue":
		delete(c.order.queues, key.Number)
	case "kernel":
		delete(c.setters, key.Number)
	case "mem":
		if view := c.memory.views[key.Number]; view != nil && view.allocation.hasDestructor {
			c.order.observeEverything()
		}
		c.memory.releaseObject(key.Number)
	}
}

func (c *checker) applyCommand(call *trace.Call, launch *model.Launch) {
	c.report.CommandCount++
	command := c.order.addCommand(call)
	if launch != nil {
		c.applyLaunch(call, command, launch)
	} else {
		c.memory.decodeAccesses(call, command)
		c.checkCommand(command)
		c.memory.applyMapping(call, command)
		c.trackTransfer(call, command)
		c.memory.freeAllocations(call)
	}
	if call.Blocking() || runsHostCode(call) {
		c.order.observe(&command.clock)
	}
}

// checkCommand takes a command whose accesses are known.
func (c *checker) checkCommand(command *command) {
	for _, a := range command.accesses {
		if a.view.isAllocation {
			c.objects.markUsed(trace.Key{Kind: model.AllocationKind, Number: a.view.bounds.start})
		}
	}
	c.checkMapped(command)
	c.checkUnwritten(command)
	c.taintUploads(command)
	c.checkRacesOrDefer(command)
}

func (c *checker) applyOtherCall(call *trace.Call, launch *model.Launch) {
	switch name := call.Function.Name; {
	case call.Function.Role == trace.RoleBuild:
		c.kernels.addSavedSource(call, c.model.Effects.Program)
	case name == "clSetMemObjectDestructorCallback" || name == "clSetMemObjectDestructorAPPLE":
		if view := c.memory.views[call.KeyAt(0).Number]; view != nil {
			view.allocation.hasDestructor = true
		}
	case isOpaqueCall(call):
		c.memory.applyOpaqueCall(call, launch)
	}
}

func (c *checker) addFinding(finding *Finding) {
	if slices.Contains(c.codes, finding.Code) {
		finding.Process, finding.PID = c.title, c.model.Reader.Process.PID
		c.report.addFinding(finding)
	}
}

// addLateFinding takes a finding whose evidence later commands may invalidate.
func (c *checker) addLateFinding(finding *Finding, isValid func() bool) {
	const maxLateFindingCount = 100_000
	if len(c.lateFindings) < maxLateFindingCount {
		c.lateFindings = append(c.lateFindings, lateFinding{finding, isValid})
	}
}

func (c *checker) addNote(note string) {
	const maxNoteCount = 50
	if len(c.report.Notes) < maxNoteCount {
		c.report.Notes = append(c.report.Notes, c.title+": "+note)
	}
}

func (c *checker) addCoverageNotes() {
	if len(c.kernels.kernels) > 0 && !c.evidence.isInstrumented {
		c.report.UninstrumentedProcesses = append(c.report.UninstrumentedProcesses, c.title)
	}
	if c.order.hasOverflowed && slices.Contains(c.codes, Race) {
		c.addNote("it had too many unordered commands at once, so some were not checked for races")
	}
	if count := c.races.undecidedCount; count > 0 && slices.Contains(c.codes, Race) {
		c.addNote(text.Plural(count, "pair") + " of unordered commands shared memory, with no evidence that one wrote " +
			"bytes that the other used")
	}
	if count := c.uninspectedCount; count > 0 && c.evidence.isInstrumented && slices.Contains(c.codes, Overrun) {
		c.addNote("the memory of " + text.Plural(count, "launch") + " was not read on the device")
	}
	if count := len(c.kernels.unguarded); count > 0 && slices.Contains(c.codes, Overrun) {
		c.addNote(text.Plural(count, "buffer") + " that kernels may write had no guard bytes")
	}
}
