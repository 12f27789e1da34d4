package top

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"cltap/internal/analysis/live"
	"cltap/internal/analysis/symbolize"
	"cltap/internal/text"
	"cltap/internal/view/reporttext"
)

// unknown stands for a figure that the part of the trace that was read cannot give.
const unknown = "-"

var (
	titleStyle    = ansi.Style{}.Bold()
	faintStyle    = ansi.Style{}.Faint()
	alertStyle    = ansi.Style{}.ForegroundColor(ansi.Red)
	selectedStyle = ansi.Style{}.Reverse(true)
)

// screen collects lines of at most width columns, or of any length for 0.
type screen struct {
	width     int
	isColored bool
	lines     []string
}

func (s *screen) addLine(style ansi.Style, line string) {
	if s.width > 0 {
		line = ansi.Truncate(line, s.width, "…")
	}
	if s.isColored && style != nil {
		line = style.Styled(line)
	}
	s.lines = append(s.lines, line)
}

// addParagraph escapes and wraps text.
func (s *screen) addParagraph(style ansi.Style, indent, paragraph string) {
	if paragraph = text.Line(paragraph); s.width > 0 {
		paragraph = ansi.Wrap(paragraph, max(s.width-len(indent), 1), "")
	}
	for line := range strings.SplitSeq(paragraph, "\n") {
		s.addLine(style, indent+line)
	}
}

func (s *screen) addTitle(title string) {
	s.addLine(nil, "")
	s.addLine(titleStyle, title)
}

// addTable adds the first maxRowCount rows, unless there are none.
func (s *screen) addTable(title string, table *reporttext.Table, maxRowCount int) {
	if table.Rows = table.Rows[:min(len(table.Rows), max(maxRowCount, 0))]; len(table.Rows) == 0 {
		return
	}
	table.DropBlankColumns()
	s.addTitle(title)
	lines := table.FormatLines(s.width - 2)
	s.addLine(faintStyle, "  "+lines[0])
	for _, line := range lines[1:] {
		s.addLine(nil, "  "+line)
	}
}

func formatRate(perSecond float64) string {
	if perSecond == 0 || math.Abs(perSecond) >= 9.95 {
		return text.Count(int64(math.Round(perSecond)))
	}
	return strconv.FormatFloat(perSecond, 'f', 1, 64)
}

func formatShare(t live.DeviceTime) string {
	if t.Share == nil {
		return unknown
	}
	return text.MarkEstimate(t.IsEstimated, text.Percent(*t.Share))
}

func formatSite(frame symbolize.Frame) string {
	if frame.IsZero() {
		return ""
	}
	return frame.String()
}

// formatHeld returns the bytes and the objects, each followed by its growth.
func formatHeld(held *live.Held) []string {
	if held == nil {
		return []string{unknown, "", unknown, ""}
	}
	formatGrowth := func(rate float64, magnitude string) string {
		switch {
		case rate >= 0.05:
			return "+" + magnitude + "/s"
		case rate <= -0.05:
			return "-" + magnitude + "/s"
		}
		return ""
	}
	return []string{
		text.Bytes(held.Bytes), formatGrowth(held.ByteRate, text.Bytes(uint64(math.Abs(held.ByteRate)))),
		text.Count(held.Count), formatGrowth(held.CountRate, formatRate(math.Abs(held.CountRate))),
	}
}

func formatElapsed(ns int64) string { return time.Duration(ns).Truncate(time.Second).String() }

func formatState(p *live.Process) string {
	switch {
	case len(p.Blocked) > 0:
		return "blocked"
	case p.CallRate == 0:
		return "idle"
	}
	return "running"
}

// addProcessTable adds the processes, and marks the one at selectedIndex unless that is negative.
func (s *screen) addProcessTable(processes []live.Process, selectedIndex int, now int64) {
	table := reporttext.NewTable("PID", "<Program", "<State", "Calls/s", "Errors/s", "Busy", "Memory", "?1", "Objects", "",
		"Uptime?2", "<Top kernel?3", "<Device?4")
	for _, p := range processes {
		busy, device, kernel := unknown, "", ""
		if len(p.Devices) > 0 {
			busy, device = formatShare(p.Devices[0].DeviceTime), p.Devices[0].Name
		}
		if len(p.Kernels) > 0 {
			kernel = p.Kernels[0].Label
		}
		table.AddRow(slices.Concat(
			[]string{strconv.Itoa(p.PID), p.Name, formatState(&p), formatRate(p.CallRate), formatRate(p.ErrorRate), busy},
			formatHeld(p.Held), []string{formatElapsed(now - p.Start), kernel, device})...)
	}
	table.DropBlankColumns()
	lines := table.FormatLines(s.width - 2)
	s.addLine(faintStyle, "  "+lines[0])
	for index, line := range lines[1:] {
		switch p := processes[index]; {
		case index == selectedIndex:
			s.addLine(selectedStyle, "> "+line)
		case len(p.Blocked) > 0 || p.ErrorRate > 0:
			s.addLine(alertStyle, "  "+line)
		default:
			s.addLine(nil, "  "+line)
		}
	}
}

// addBlockedCalls adds up to maxCallCount calls of each process, with their fixes if includesFix.
func (s *screen) addBlockedCalls(processes []live.Process, maxCallCount int, includesFix bool) {
	if slices.ContainsFunc(processes, func(p live.Process) bool { return len(p.Blocked) > 0 }) {
		s.addTitle("Blocked calls")
	}
	for _, p := range processes {
		for _, call := range p.Blocked[:min(len(p.Blocked), maxCallCount)] {
			head := fmt.Sprintf("%s (pid %d), thread %d: %s for %s", p.Name, p.PID, call.Thread, call.Function,
				formatElapsed(call.Elapsed))
			if !call.CallSite.IsZero() {
				head += ", at " + call.CallSite.String()
			}
			s.addParagraph(alertStyle, "  ", head)
			if call.Cause != nil {
				s.addParagraph(nil, "    ", call.Cause.Evidence)
			}
			if call.Cause != nil && call.Cause.Fix != "" && includesFix {
				s.addParagraph(nil, "    ", "Fix: "+call.Cause.Fix)
			}
		}
		if omittedCount := len(p.Blocked) - maxCallCount; omittedCount > 0 {
			s.addLine(faintStyle, fmt.Sprintf("    … and %s of pid %d", text.Plural(omittedCount, "more call"), p.PID))
		}
	}
}

// ownedRow is a row of one process in a table of all.
type ownedRow[T any] struct {
	pid string // empty if there is only one process
	row T
}

func rankRows[T any](processes []live.Process, getRows func(live.Process) []T, compare func(a, b T) int) (rows []ownedRow[T]) {
	for _, p := range processes {
		var pid string
		if len(processes) > 1 {
			pid = strconv.Itoa(p.PID)
		}
		for _, row := range getRows(p) {
			rows = append(rows, ownedRow[T]{pid, row})
		}
	}
	slices.SortStableFunc(rows, func(a, b ownedRow[T]) int { return compare(a.row, b.row) })
	return rows
}

func buildKernelTable(processes []live.Process) *reporttext.Table {
	table := reporttext.NewTable("<Kernel", "PID", "Launches/s", "Device", "Mean")
	for _, owned := range rankRows(processes, func(p live.Process) []live.Kernel { return p.Kernels }, live.CompareKernels) {
		kernel, mean := owned.row, unknown
		if kernel.MeanDuration > 0 {
			mean = text.MarkEstimate(kernel.IsEstimated, text.Duration(kernel.MeanDuration))
		}
		table.AddRow(kernel.Label, owned.pid, formatRate(kernel.LaunchRate), formatShare(kernel.DeviceTime), mean)
	}
	return table
}

func buildSiteTable(processes []live.Process) *reporttext.Table {
	table := reporttext.NewTable("<Call site", "PID", "<Function", "Calls/s", "In calls")
	for _, owned := range rankRows(processes, func(p live.Process) []live.CallSite { return p.CallSites },
		func(a, b live.CallSite) int { return cmp.Compare(b.HostShare, a.HostShare) }) {
		site := owned.row
		table.AddRow(site.Frame.String(), owned.pid, site.Function, formatRate(site.CallRate), text.Percent(site.HostShare))
	}
	return table
}

func buildErrorTable(processes []live.Process) *reporttext.Table {
	table := reporttext.NewTable("<Function", "PID", "<Status", "Errors/s", "<Call site?1")
	for _, owned := range rankRows(processes, func(p live.Process) []live.Error { return p.Errors },
		func(a, b live.Error) int { return cmp.Compare(b.Rate, a.Rate) }) {
		e := owned.row
		if e.IsOnDevice {
			e.Status += " on the device"
		}
		table.AddRow(e.Function, owned.pid, e.Status, formatRate(e.Rate), formatSite(e.CallSite))
	}
	return table
}

// addOverview fits the processes and their busiest kernels and call sites into height lines.
func (s *screen) addOverview(snapshot *live.Snapshot, selectedIndex, height int) {
	const linesPerTable = 3 // besides its rows
	processes := snapshot.Processes
	s.addLine(titleStyle, fmt.Sprintf("cltap top, %s: %s, over the last %s", time.Unix(0, snapshot.Time).Format(time.TimeOnly),
		text.Plural(len(processes), "traced process"), live.Window))
	for _, notice := range snapshot.Notices {
		s.addLine(alertStyle, text.Line(notice))
	}
	s.addLine(nil, "")
	if len(processes) == 0 {
		s.addParagraph(nil, "", "No traced process is running. cltap run -- COMMAND starts one, and cltap list shows those that have ended.")
		return
	}
	pageSize := max(height/2, 1)
	firstIndex := max(selectedIndex, 0) / pageSize * pageSize
	page := processes[firstIndex:min(firstIndex+pageSize, len(processes))]
	s.addProcessTable(page, selectedIndex-firstIndex, snapshot.Time)
	if len(page) < len(processes) {
		s.addLine(faintStyle, fmt.Sprintf("  %d to %d of %d", firstIndex+1, firstIndex+len(page), len(processes)))
	}
	s.addBlockedCalls(processes, 1, false)
	tables := slices.DeleteFunc([]titledTable{
		{"Errors", buildErrorTable(processes)}, {"Kernels", buildKernelTable(processes)}, {"Call sites", buildSiteTable(processes)},
	}, func(t titledTable) bool { return len(t.table.Rows) == 0 })
	for index, t := range tables {
		remainingHeight := height - len(s.lines)
		if remainingHeight > linesPerTable {
			s.addTable(t.title, t.table, min(max(remainingHeight/(len(tables)-index)-linesPerTable, 1), maxTableRows))
		}
	}
}

// maxTableRows bounds each table of kernels, call sites, errors or objects.
const maxTableRows = 20

type titledTable struct {
	title string
	table *reporttext.Table
}

// addDetails adds all that is known of one process.
func (s *screen) addDetails(p live.Process, now int64) {
	processes := []live.Process{p}
	s.addLine(titleStyle, text.Line(fmt.Sprintf("%s (pid %d), over the last %s", p.Name, p.PID, text.Duration(p.Window))))
	s.addLine(nil, "")
	s.addProcessTable(processes, -1, now)
	s.addBlockedCalls(processes, maxTableRows, true)
	s.addTable("Errors", buildErrorTable(processes), maxTableRows)
	s.addTable("Kernels", buildKernelTable(processes), maxTableRows)
	s.addObjects(p)
	s.addTable("Call sites", buildSiteTable(processes), maxTableRows)
	devices := reporttext.NewTable("<Device", "Commands/s", "Busy")
	for _, device := range p.Devices {
		devices.AddRow(device.Name, formatRate(device.CommandRate), formatShare(device.DeviceTime))
	}
	s.addTable("Devices", devices, maxTableRows)
	s.addLine(nil, "")
	s.addParagraph(faintStyle, "", "Trace: "+p.Trace)
}

func (s *screen) addObjects(p live.Process) {
	const title = "Objects held"
	if p.Held != nil {
		table := reporttext.NewTable("<Kind", "Memory", "", "Objects", "", "<Created by?1", "<Call site")
		for _, group := range p.Held.Groups {
			table.AddRow(slices.Concat([]string{cmp.Or(group.Kind, "other")}, formatHeld(&group.Held),
				[]string{group.Function, formatSite(group.CallSite)})...)
		}
		s.addTable(title, table, maxTableRows)
		return
	}
	s.addTitle(title)
	switch {
	case p.HistoryProgress != nil:
		s.addParagraph(nil, "  ", "Reading the earlier calls: "+text.Percent(*p.HistoryProgress))
	case p.HasSkippedCalls:
		s.addParagraph(nil, "  ", "Not known until the earlier calls have been read.")
	default:
		s.addParagraph(nil, "  ", "Not known: the trace no longer has the calls that created them.")
	}
}
