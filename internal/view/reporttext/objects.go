package reporttext

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"cltap/internal/analysis/report"
	"cltap/internal/text"
)

// This file words the sections that list objects.

// buildLeaksSection leaves out groups of fewer than minCount objects.
func buildLeaksSection(r *report.Report, rows int, minCount uint64) Section {
	s := Section{
		ID: "leaks", Title: "Never released",
		Table: newTable("<Kind", "Count", "Size", "<Made by", "<"+callSiteTitle, "<Called from?1",
			"<Example?2", "At call", "PID"),
	}
	for _, leak := range takeTop(&s, selectGroups(r.Leaks, minCount), rows) {
		var pid string
		if len(r.Processes) > 1 && len(leak.Objects) > 0 {
			pid = strconv.Itoa(leak.Objects[0].PID)
		}
		s.Table.add(append(formatObjectGroup(leak, rows), pid)...)
		s.Table.setSubject(getExampleSubject(leak))
		s.addFrameNote(leak.CallSite)
	}
	return s
}

func selectGroups(groups []report.ObjectGroup, minCount uint64) []report.ObjectGroup {
	return slices.DeleteFunc(slices.Clone(groups), func(group report.ObjectGroup) bool { return group.Count < minCount })
}

// buildLiveObjectsSection leaves out groups of fewer than minCount objects.
func buildLiveObjectsSection(r *report.Report, rows int, minCount uint64) Section {
	s := Section{
		ID: "live", Title: "Live objects",
		Table: newTable("<Kind", "Count", "Size", "<Made by", "<"+callSiteTitle, "<Called from?1",
			"<Example?3", "At call?2", "PID", "<Growth"),
	}
	var cells [][]string
	var subjects []Subject
	for _, p := range r.Processes {
		var pid string
		if len(r.Processes) > 1 {
			pid = strconv.Itoa(p.PID)
		}
		for _, group := range selectGroups(p.LiveObjects, minCount) {
			cells = append(cells, append(formatObjectGroup(group, rows), pid, describeGrowth(group, &p)))
			subjects = append(subjects, getExampleSubject(group))
		}
	}
	for index, row := range takeTop(&s, cells, rows) {
		s.Table.add(row...)
		s.Table.setSubject(subjects[index])
	}
	return s
}

func getExampleSubject(group report.ObjectGroup) Subject {
	subject := Subject{Stack: group.Stack, FullTexts: getFullSiteText(group.CallSite)}
	if len(group.Objects) > 0 {
		subject.Call, subject.PID = group.Objects[0].Call, group.Objects[0].PID
	}
	return subject
}

// formatObjectGroup returns the kind, the count, the size, the creator, the call site, its caller, an example and its call.
func formatObjectGroup(group report.ObjectGroup, rows int) []string {
	var example, call string
	if len(group.Objects) > 0 {
		first := group.Objects[0]
		if example = first.Object; group.Count > 1 && first.Bytes > 0 {
			example += " (" + text.Bytes(first.Bytes) + ")"
		}
		call = formatNonzero(first.Call, func(number uint64) string { return strconv.FormatUint(number, 10) })
	}
	creator := cmp.Or(group.Function, "(too many to follow)")
	if len(group.Kernels) > 0 {
		creator += " of " + formatNames(group.Kernels, rows)
	}
	return []string{
		cmp.Or(group.Kind, "(others)"), text.Count(group.Count), formatNonzero(group.Bytes, text.Bytes),
		creator, group.CallSite.String(), group.Caller.String(), example, call,
	}
}

// describeGrowth compares a group with what it was in the middle of its history, by when start-up is usually over.
// It returns "" unless the group has since reached a new maximum several times.
func describeGrowth(group report.ObjectGroup, p *report.Process) string {
	const minRiseCount = 3
	if len(group.History) == 0 {
		return ""
	}
	middle := group.History[0]
	middleTime := (middle.Time + group.History[len(group.History)-1].Time) / 2
	var maxCount, riseCount uint64
	for _, size := range group.History {
		if size.Time <= middleTime {
			middle = size
		} else if size.Count > maxCount {
			riseCount++
		}
		maxCount = max(maxCount, size.Count)
	}
	if riseCount < minRiseCount || group.Count <= middle.Count {
		return ""
	}
	growth := "+" + text.Count(group.Count-middle.Count)
	if group.Bytes > middle.Bytes {
		growth += " (" + text.Bytes(group.Bytes-middle.Bytes) + ")"
	}
	return fmt.Sprintf("%s in the last %s", growth, text.Duration(p.Wall-middle.Time))
}
