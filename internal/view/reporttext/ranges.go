package reporttext

import (
	"cmp"
	"slices"
	"strings"

	"cltap/internal/analysis/report"
	"cltap/internal/text"
)

func buildRangesSection(r *report.Report, rows int) Section {
	s := Section{
		ID: "ranges", Title: "Ranges, with the device time of the commands enqueued in them",
		Table: newTable("<Range", "Count", "Total", "p50?3", "Max?2", "Calls?1", "Errors", "In calls?4", "Commands?1",
			"Device"),
	}
	// No range is longer than the one around it, so the longest rows form a tree too.
	indexes := make([]int, len(r.Ranges))
	for index := range indexes {
		indexes[index] = index
	}
	slices.SortStableFunc(indexes, func(a, b int) int { return cmp.Compare(r.Ranges[b].Total, r.Ranges[a].Total) })
	for _, index := range slices.Sorted(slices.Values(takeTop(&s, indexes, rows))) {
		row := r.Ranges[index]
		total, p50, maximum := text.Duration(row.Total), "", ""
		if row.Unfinished > 0 {
			total = "at least " + total
		}
		if row.Count > row.Unfinished {
			p50, maximum = text.Duration(row.P50), text.Duration(row.Max)
		}
		s.Table.add(strings.Repeat("  ", row.Depth)+row.Name, text.Count(row.Count), total, p50, maximum,
			text.Count(row.Calls), formatNonzero(row.Failures, text.Count), text.Duration(row.HostTime),
			formatNonzero(row.Commands, text.Count), formatDeviceTime(row.CallContents))
		s.Table.setSubject(Subject{Kind: RangeSubject, Name: row.Name, MaxDuration: row.Max})
	}
	if slices.ContainsFunc(r.Ranges, func(row report.Range) bool { return row.Estimated }) {
		s.addNote("%s", meanEstimateNote)
	}
	return s
}
