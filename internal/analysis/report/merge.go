package report

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"cltap/internal/analysis/model"
	"cltap/internal/analysis/stats"
	"cltap/internal/container"
	"cltap/trace"
)

// maxConcurrentReads bounds the traces that are read at once, and so the memory that reading takes.
const maxConcurrentReads = 4

// Build reads the traces, several at once, and returns their report. window and progress may be nil.
//
// A trace that cannot be read does not stop the others. Its error then comes with the report of
// all that could be read, which is nil only if that is nothing.
func Build(paths []string, window *model.Window, progress model.Progress) (*Report, error) {
	m, readErrors := newMerger(), make([]error, len(paths))
	if window != nil {
		m.Window = window.Selection
	}
	var mutex sync.Mutex
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxConcurrentReads))
	for i, path := range paths {
		group.Go(func() error {
			var p *processTotals
			if p, readErrors[i] = readProcess(path, window, progress); p != nil {
				sites := p.sites.groupBySite(p.process.PID) // Symbolizing needs no lock.
				mutex.Lock()
				defer mutex.Unlock()
				m.addProcess(p)
				for _, site := range sites {
					m.sites.add(site)
				}
			}
			return readErrors[i]
		})
	}
	if group.Wait() != nil && len(m.Processes) == 0 {
		return nil, errors.Join(readErrors...)
	}
	m.describeRuns(paths)
	return m.buildReport(), errors.Join(readErrors...)
}

// merger adds up processes, in whatever order their reading finishes.
type merger struct {
	Report
	end        int64
	ranges     rangeTotals // the root
	functions  [phaseCount]map[string]*callTotals
	operations map[model.OperationKey]*operationTotals
	drivers    map[[2]string]*Driver
	builds     map[model.Build]*Program
	sites      siteTable
	leaks      objectGroups
	errors     map[errorKey]*Error
	advice     map[string]*mergedAdvice

	replacements replacementTotals
}

type errorKey struct{ function, status, explanation string }

type mergedAdvice struct {
	worst        Advice
	atStake      int64
	processCount int
}

func newMerger() *merger {
	return &merger{
		functions:  [phaseCount]map[string]*callTotals{{}, {}, {}, {}},
		operations: map[model.OperationKey]*operationTotals{},
		drivers:    map[[2]string]*Driver{},
		builds:     map[model.Build]*Program{},
		sites:      siteTable{},
		leaks:      objectGroups{},
		errors:     map[errorKey]*Error{},
		advice:     map[string]*mergedAdvice{},

		replacements: replacementTotals{},
	}
}

func (m *merger) addProcess(p *processTotals) {
	process := &p.process
	if len(m.Processes) == 0 || process.Start < m.Start {
		m.Start = process.Start
	}
	m.Processes = append(m.Processes, *process)
	m.end = max(m.end, p.latestTime)
	m.Calls += process.Calls
	m.Failures += process.Failures
	m.HostTime += process.HostTime
	m.PeakMemory = max(m.PeakMemory, process.PeakMemory)

	for _, f := range p.functions {
		if f != nil && f.durations.Count+f.unfinishedCount > 0 {
			container.FindOrCreate(m.functions[f.phase], f.Name).merge(&f.callTotals)
		}
	}
	for name, totals := range p.discovery {
		container.FindOrCreate(m.functions[discovering], name).merge(totals)
	}
	for _, vendor := range p.model.Vendors {
		name := cmp.Or(vendor.Library, vendor.File)
		d := container.FindOrCreate(m.drivers, [2]string{name, vendor.Error})
		*d = Driver{name, d.Loads + 1, d.Time + vendor.Duration, max(d.Platforms, vendor.Platforms), vendor.Error}
	}
	m.addAdvice(p.listAdvice())
	m.addErrors(p.failures)
	m.addOperations(&p.commands)
	m.addDevices(p)
	m.addBuilds(p.builds)
	for _, replacement := range p.replacements {
		m.replacements.add(*replacement)
	}
	p.ranges.mergeInto(&m.ranges)
	// A program that did not reach its end had no chance to release anything, and a trace that
	// lacks its end may lack the releases.
	if !process.HasStoppedEarly() && !p.isTruncated {
		p.addObjects(m.leaks, false)
	}
}

func (m *merger) addAdvice(list []Advice) {
	for _, advice := range list {
		merged := container.FindOrCreate(m.advice, advice.Code)
		merged.atStake += advice.AtStake
		merged.processCount++
		if advice.AtStake > merged.worst.AtStake {
			merged.worst = advice
		}
	}
}

func (m *merger) addErrors(kinds failures) {
	for _, groups := range kinds {
		for _, e := range append(groups.explained, groups.others) {
			if e == nil {
				continue
			}
			all := container.FindOrCreate(m.errors, errorKey{e.Function, e.Status, e.Explanation})
			count := all.Count + e.Count
			if all.Count == 0 || e.Time < all.Time {
				*all = *e
			}
			all.Count = count
		}
	}
}

func (m *merger) addBuilds(builds map[model.Build]*buildTotals) {
	for key, build := range builds {
		all := m.builds[key]
		if all == nil {
			m.builds[key] = &build.Program
			continue
		}
		if cmp.Or(cmp.Compare(build.Object, all.Object), cmp.Compare(build.PID, all.PID)) < 0 {
			all.Object, all.PID = build.Object, build.PID
		}
		all.Processes++
		all.Count += build.Count
		all.Failures += build.Failures
		all.Time += build.Time
		all.FetchTime += build.FetchTime
		for _, kernel := range build.Kernels {
			all.addKernelName(kernel)
		}
	}
}

func (m *merger) addOperations(commands *commandTotals) {
	for _, operation := range commands.operations {
		if operation == nil || operation.count == 0 {
			continue
		} else if all := m.operations[operation.OperationKey]; all != nil {
			all.merge(operation)
			operation.sizes = all.sizes
		} else {
			m.operations[operation.OperationKey], operation.sizes = operation, map[stats.Extents]*Size{}
		}
	}
	for _, shape := range commands.shapes {
		if !shape.IsKernel() || shape.Count == 0 {
			continue
		}
		sizes, key := shape.operation.sizes, shape.Extents
		if key.Dimensions == 0 || len(sizes) >= stats.MaxShapesPerName && sizes[key] == nil {
			key = stats.Extents{}
		}
		size := container.FindOrCreate(sizes, key)
		size.Count += shape.Count
		size.Time += shape.deviceTime
	}
}

func (m *merger) addDevices(p *processTotals) {
	for _, d := range p.commands.devices {
		if d.commandCount == 0 {
			continue
		}
		m.Devices = append(m.Devices, Device{
			Name: d.Object.Label, Object: d.Object.String(), PID: p.process.PID, Commands: d.commandCount,
			Timed: d.timedCount, Busy: d.getBusyTime(), Span: d.getSpan(),
			Share:     stats.Ratio(d.getBusyTime(), d.getSpan()),
			Estimated: d.estimatedCount > 0, FirstLaunchWait: d.firstLaunchWait, NoClock: d.HasNoClock,
		})
	}
}

func (m *merger) buildReport() *Report {
	r := m.Report
	r.Format, r.Wall = Format, m.end-m.Start
	r.Functions, r.Startup = rankFunctions(m.functions[working]), rankFunctions(m.functions[starting])
	r.Building, r.Discovery = rankFunctions(m.functions[building]), rankFunctions(m.functions[discovering])
	r.Kernels = rankOperations(m.operations, trace.RoleLaunch)
	r.Transfers = rankOperations(m.operations, trace.RoleTransfer, trace.RoleMap)
	r.Drivers = sortValues(m.drivers, func(a, b Driver) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Error, b.Error))
	})
	r.Builds = sortValues(m.builds, func(a, b Program) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Object, b.Object), cmp.Compare(a.ID, b.ID))
	})
	r.Ranges, _ = m.ranges.appendInnerRanges([]Range{}, 0)
	r.CallSites, r.Leaks = m.sites.rank(), m.leaks.rank()
	r.Errors = sortValues(m.errors, compareErrors)
	r.Replacements = m.replacements.rank()
	r.Advice = []Advice{}
	for _, merged := range m.advice {
		merged.worst.AtStake, merged.worst.Processes = merged.atStake, merged.processCount
		r.Advice = append(r.Advice, merged.worst)
	}
	slices.SortFunc(r.Advice, func(a, b Advice) int {
		return cmp.Or(cmp.Compare(b.AtStake, a.AtStake), cmp.Compare(a.Code, b.Code))
	})
	r.Devices, r.Processes = ensureList(r.Devices), ensureList(r.Processes)
	slices.SortFunc(r.Devices, func(a, b Device) int {
		return cmp.Or(cmp.Compare(b.Busy, a.Busy), a.PID-b.PID, cmp.Compare(a.Object, b.Object))
	})
	slices.SortFunc(r.Processes, func(a, b Process) int {
		return cmp.Or(cmp.Compare(b.HostTime, a.HostTime), cmp.Compare(a.Trace, b.Trace))
	})
	return &r
}
