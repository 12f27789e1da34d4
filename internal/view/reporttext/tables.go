package reporttext

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"cltap/internal/analysis/report"
	"cltap/internal/analysis/stats"
	"cltap/internal/text"
)

// This file words the sections that say where the time went.

func buildFunctionsSection(r *report.Report, rows int) Section {
	_, time := report.SumFunctions(r.Functions)
	s := Section{
		ID: "functions", Title: "Host time by function: " + text.Duration(time) + ", apart from start-up and builds",
		Table: newTable("<Function", "Calls", "Errors", "Total", "Share?1", "p50", "p90?3", "p99", "Max?2"),
	}
	for _, f := range takeTop(&s, r.Functions, rows) {
		cells := []string{
			f.Name, text.Count(f.Calls), formatNonzero(f.Failures, text.Count), formatTotal(f), text.Percent(f.Share),
		}
		for _, duration := range []int64{f.P50, f.P90, f.P99, f.Max} {
			cells = append(cells, formatNonzero(f.Calls-f.Unfinished, func(uint64) string {
				return text.Duration(duration)
			}))
		}
		s.Table.add(cells...)
		s.Table.setSubject(Subject{Name: f.Name, MaxDuration: f.Max})
	}
	return s
}

// formatTotal returns a function's time, which is a lower bound if a call had not returned.
func formatTotal(f report.Function) string {
	switch {
	case f.Unfinished == 0:
		return text.Duration(f.Total)
	case f.Total == 0:
		return "unknown"
	}
	return "at least " + text.Duration(f.Total)
}

func buildStartupSection(r *report.Report, rows int) Section {
	s := Section{ID: "startup", Title: "Start-up", Table: newTable("<Step", "Count", "Errors", "Total")}
	var processes int
	var before int64
	for _, p := range r.Processes {
		if p.Calls > 0 && p.FirstCall > 0 {
			processes, before = processes+1, before+p.FirstCall
		}
	}
	if processes > 0 {
		s.Table.add("from process start to the first call", text.Count(processes), "", text.Duration(before))
	}
	timed := false
	for _, d := range takeTop(&s, r.Drivers, rows) {
		if d.Error != "" {
			s.addNote("%s was not used: %s", d.Name, d.Error)
		}
		if d.Time > 0 {
			timed = true
			s.Table.add("  loading "+d.Name, text.Count(d.Loads), "", text.Duration(d.Time))
		}
	}
	if calls, time := report.SumFunctions(r.Discovery); calls > 0 {
		s.Table.add("  the loader's own calls", text.Count(calls), "", text.Duration(time))
	}
	for _, f := range r.Startup {
		s.Table.add(f.Name, text.Count(f.Calls), formatNonzero(f.Failures, text.Count), formatTotal(f))
		s.Table.setSubject(Subject{Name: f.Name})
	}
	if processes > 0 && !timed {
		s.addNote("Drivers load before the first call. On Linux, cltap run --mode proxy times each one.")
	}
	return s
}

func buildBuildsSection(r *report.Report, rows int) Section {
	_, time := report.SumFunctions(r.Building)
	s := Section{
		ID: "builds", Title: "Builds: " + text.Duration(time),
		Table: newTable("<Program", "<PID?3", "<Id", "<From?2", "Builds", "Errors", "Total", "<Kernels", "<Options?1"),
	}
	isInLabel := map[string]bool{}
	for _, k := range r.Kernels {
		isInLabel[k.Program] = isInLabel[k.Program] || k.Label != k.Name
	}
	for _, b := range takeTop(&s, r.Builds, rows) {
		from, kernels, options := b.From, strings.Join(b.Kernels, ", "), b.Options
		if b.Size > 0 {
			from += ", " + text.Bytes(b.Size)
		}
		if len(b.Kernels) == report.MaxBuildKernels || rows > 0 && len(b.Kernels) > 1 && len(kernels) > 32 {
			kernels = b.Kernels[0] + ", …"
		}
		if rows > 0 {
			options = shortenName(options, 28)
		}
		var id string
		if isInLabel[b.ID] || len(r.Processes) > 1 {
			id = b.ID
		}
		s.Table.add(b.Object, formatBuildProcesses(r, b), id, from, text.Count(b.Count),
			formatNonzero(b.Failures, text.Count), text.Duration(b.Time), kernels, options)
		s.Table.setSubject(Subject{FullTexts: map[string]string{"Options": text.Line(b.Options)}})
	}
	for _, f := range r.Building {
		if f.Name == "clGetProgramInfo" && f.Total >= minNotableTime {
			s.addNote("Fetching binaries with clGetProgramInfo took %s of this. Some drivers compile then.",
				text.Duration(f.Total))
		}
	}
	return s
}

func formatBuildProcesses(r *report.Report, build report.Program) string {
	switch {
	case len(r.Processes) < 2:
		return ""
	case build.Processes > 1:
		return strconv.Itoa(build.PID) + " and " + text.Count(build.Processes-1) + " more"
	}
	return strconv.Itoa(build.PID)
}

// formatTimes returns the share, the total, three percentiles and the median wait. They are empty for
// work that was not timed.
func formatTimes(w report.Work) (share, total, p50, p99, maximum, wait string) {
	if w.Timed == 0 {
		return
	}
	return text.Percent(w.Share), text.MarkEstimate(w.Estimated, text.Duration(w.Device.Total)),
		text.Duration(w.Device.P50), text.Duration(w.Device.P99), text.Duration(w.Device.Max), text.Duration(w.Wait.P50)
}

// formatMargin returns the confidence interval of an estimated total, as a share of that total.
func formatMargin(w report.Work) string {
	return formatNonzero(w.Margin, func(margin int64) string {
		return text.Percent(stats.Ratio(margin, w.Device.Total))
	})
}

// formatUntimed counts the commands that the device time leaves out, where it has some of them.
func formatUntimed(w report.Work) string {
	if w.Timed == 0 {
		return ""
	}
	var coveredCount uint64 // measured or estimated
	for _, bucket := range w.Device.Histogram {
		coveredCount += bucket.Count
	}
	return formatNonzero(w.Count-min(max(coveredCount, w.Timed)+w.Failed, w.Count), text.Count)
}

// addTimingNotes says what the device times of a list leave out.
func (s *Section) addTimingNotes(list []report.Work, devices []report.Device) {
	var count, timed, sampledCount, sampledTimed uint64
	for _, w := range list {
		if count, timed = count+w.Count, timed+w.Timed; w.Estimated {
			sampledCount, sampledTimed = sampledCount+w.Count, sampledTimed+w.Timed
		}
	}
	if sampledCount > 0 {
		s.addNote("~ estimated from the %s of %s that were timed; ± is the 95%% confidence interval. "+
			"cltap run --device-time all times each.", text.Count(sampledTimed), text.Count(sampledCount))
	}
	var withoutClock []string
	for _, d := range devices {
		if name := cmp.Or(d.Name, d.Object); d.NoClock && !slices.Contains(withoutClock, name) {
			withoutClock = append(withoutClock, name)
		}
	}
	if count > 0 && len(withoutClock) > 0 {
		s.addNote("No device times for %s: its driver has no real clock, and gives placeholders for timestamps.",
			strings.Join(withoutClock, ", "))
	} else if count > 0 && timed == 0 {
		s.addNote("No device times: device timing was off, the driver keeps none, or none of these was seen to finish.")
	}
}

func buildKernelsSection(r *report.Report, rows int, isDetailed bool) Section {
	const sizeRows = 3
	s := Section{
		ID: "kernels", Title: "Kernels, by device time",
		Table: newTable("<Kernel", "Launches", "Failed", "Untimed", "Total", "±?2", "First launch", "Share?1",
			"p50", "p99?4", "Max?3", "Wait p50?2", "Local?3", "Private?5", "Multiple?3", "<Global / local size"),
	}
	hasResources := false
	for _, k := range takeTop(&s, r.Kernels, rows) {
		size := ""
		if len(k.Sizes) > 0 {
			size = formatWorkSize(k.Sizes[0].Global, k.Sizes[0].Local)
		}
		if len(k.Sizes) > 1 {
			size += " and others"
		}
		several := isDetailed && len(k.Sizes) > 1
		if several {
			size = ""
		}
		share, total, p50, p99, maximum, wait := formatTimes(k)
		var local, private, multiple string
		if isDetailed {
			local, private, multiple = formatResources(k.Resources)
			hasResources = hasResources || len(k.Resources) > 0
		}
		s.Table.add(k.Label, text.Count(k.Count), formatNonzero(k.Failed, text.Count), formatUntimed(k), total,
			formatMargin(k), formatNonzero(k.FirstLaunch, text.Duration), share, p50, p99, maximum, wait,
			local, private, multiple, size)
		s.Table.setWorkSubject(k)
		if !several {
			continue
		}
		sizes := k.Sizes
		if rows > 0 && len(sizes) > sizeRows {
			sizes = append(slices.Clone(sizes[:sizeRows-1]), report.Size{})
			for _, size := range k.Sizes[sizeRows-1:] {
				sizes[sizeRows-1].Count += size.Count
				sizes[sizeRows-1].Time += size.Time
			}
		}
		for _, size := range sizes {
			time := formatNonzero(size.Time, func(ns int64) string {
				return text.MarkEstimate(k.Estimated, text.Duration(ns))
			})
			s.Table.add("  of which", text.Count(size.Count), "", "", time, "", "", "", "", "", "", "", "", "", "",
				cmp.Or(formatWorkSize(size.Global, size.Local), "other sizes"))
		}
	}
	s.addTimingNotes(r.Kernels, r.Devices)
	if hasResources {
		s.addNote("Local and Private memory, without local arguments, and the preferred work-group Multiple " +
			"are the driver's figures.")
	}
	if slices.ContainsFunc(r.Kernels, func(k report.Work) bool { return k.FirstLaunch > 0 }) {
		s.addNote("A first launch that took over 10 times as long as later ones may include compilation. " +
			"It is part of Total, but not of Share or the order.")
	}
	if slices.ContainsFunc(r.Kernels, func(k report.Work) bool { return k.Label != k.Name }) {
		s.addNote("Kernels of one name are told apart by an id for their program's code and options.")
	}
	var wait, span int64
	for _, d := range r.Devices {
		wait, span = wait+d.FirstLaunchWait, span+d.Span
	}
	if wait >= max(20*minNotableTime, span/20) {
		s.addNote("First launches waited %s on an idle device. Some drivers compile a kernel then.",
			text.Duration(wait))
	}
	return s
}

func buildTransfersSection(r *report.Report, rows int) Section {
	s := Section{
		ID: "transfers", Title: "Transfers and maps, by device time",
		Table: newTable("<Command", "Count", "Failed", "Untimed", "Bytes", "Total", "±?3", "Share?2",
			"Bandwidth", "p50?1", "Max?4", "Wait p50?3"),
	}
	for _, t := range takeTop(&s, r.Transfers, rows) {
		share, total, p50, _, maximum, wait := formatTimes(t)
		bandwidth := formatNonzero(uint64(t.Bandwidth), func(n uint64) string {
			return text.MarkEstimate(t.Estimated, text.Bytes(n)+"/s")
		})
		s.Table.add(t.Name, text.Count(t.Count), formatNonzero(t.Failed, text.Count), formatUntimed(t),
			formatNonzero(t.Bytes, text.Bytes), total, formatMargin(t), share, bandwidth, p50, maximum, wait)
		s.Table.setWorkSubject(t)
	}
	s.addTimingNotes(r.Transfers, r.Devices)
	return s
}

func buildDevicesSection(r *report.Report, rows int) Section {
	s := Section{
		ID: "devices", Title: "Devices",
		Table: newTable("<Device", "PID", "Commands", "Busy", "First to last", "Busy share"),
	}
	for _, d := range takeTop(&s, r.Devices, rows) {
		var pid, busy, share string
		if len(r.Processes) > 1 {
			pid = strconv.Itoa(d.PID)
		}
		if d.Timed > 0 {
			busy, share = text.MarkEstimate(d.Estimated, text.Duration(d.Busy)),
				text.MarkEstimate(d.Estimated, text.Percent(d.Share))
		}
		s.Table.add(strings.TrimSpace(d.Object+" "+d.Name), pid, text.Count(d.Commands), busy, text.Duration(d.Span),
			share)
	}
	if r.PeakMemory > 0 && len(r.Processes) > 1 {
		s.addNote("Peak memory allocated by one process: %s", text.Bytes(r.PeakMemory))
	} else if r.PeakMemory > 0 {
		s.addNote("Peak memory allocated: %s", text.Bytes(r.PeakMemory))
	}
	return s
}

func buildProcessesSection(r *report.Report, rows int) Section {
	s := Section{
		ID: "processes", Title: "Processes",
		Table: newTable("<Process", "PID", "Rank", "<Host?3", "Threads?2", "Calls", "Errors", "In calls", "Lifetime?1",
			"Peak memory?1"),
	}
	if len(r.Processes) < 2 {
		return s
	}
	hosts := slices.ContainsFunc(r.Processes, func(p report.Process) bool { return p.Host != r.Processes[0].Host })
	for _, p := range takeTop(&s, r.Processes, rows) {
		if !hosts {
			p.Host = ""
		}
		s.Table.add(p.Name, strconv.Itoa(p.PID), p.Rank, p.Host, text.Count(len(p.Threads)), text.Count(p.Calls),
			formatNonzero(p.Failures, text.Count), text.Duration(p.HostTime), p.FormatLifetime(),
			formatNonzero(p.PeakMemory, text.Bytes))
	}
	return s
}

func buildThreadsSection(r *report.Report, rows int) Section {
	s := Section{ID: "threads", Title: "Threads", Table: newTable("<Thread", "<Process", "Calls", "Errors", "In calls")}
	type row struct {
		report.Thread
		process string
	}
	var list []row
	for _, p := range r.Processes {
		process := ""
		if len(r.Processes) > 1 {
			process = p.GetTitle()
		}
		if len(p.Threads) > 1 {
			for _, t := range p.Threads {
				list = append(list, row{t, process})
			}
		}
	}
	slices.SortStableFunc(list, func(a, b row) int { return cmp.Compare(b.HostTime, a.HostTime) })
	for _, t := range takeTop(&s, list, rows) {
		s.Table.add(cmp.Or(formatNonzero(t.ID, strconv.Itoa), "(others)"), t.process, text.Count(t.Calls),
			formatNonzero(t.Failures, text.Count), text.Duration(t.HostTime))
	}
	return s
}
