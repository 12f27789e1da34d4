package reporttext

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"cltap/internal/analysis/diff"
	"cltap/internal/analysis/stats"
	"cltap/internal/text"
)

func formatRatio(before, after int64) string {
	switch factor := stats.Ratio(after, before); {
	case before == 0:
		return ""
	case factor >= 10:
		return fmt.Sprintf("%s×", text.Count(int64(math.Round(factor))))
	default:
		return fmt.Sprintf("%+.1f%%", (factor-1)*100)
	}
}

// formatRelativeChange words the change as a share of what was.
func formatRelativeChange(c diff.Change) string {
	switch {
	case c.Before.Count == 0:
		return "new"
	case c.After.Count == 0:
		return "gone"
	}
	return formatRatio(c.Before.Time, c.After.Time)
}

// DescribeVerdict says in one sentence what the gate found. It is "" without a gate.
func DescribeVerdict(d *diff.Diff) string {
	if d.Gate == nil {
		return ""
	}
	var failures []string
	for _, f := range d.Findings {
		if cells := formatFinding(f); f.Regressed && (f.Kind == diff.ExitFinding || f.Kind == diff.KernelFinding) {
			failures = append(failures, f.Name)
		} else if f.Regressed {
			failures = append(failures, fmt.Sprintf("%s (%s → %s)", f.Name, cells[1], cells[2]))
		}
	}
	doubtfulCount := 0
	for _, c := range d.Changes {
		switch {
		case c.Regressed && c.Shift != nil:
			failures = append(failures, fmt.Sprintf("%s (%s at p%d)", c.Name, formatRatio(c.Shift.Before, c.Shift.After), c.Shift.Percentile))
		case c.Regressed:
			failures = append(failures, fmt.Sprintf("%s (%s)", c.Name, formatRelativeChange(c)))
		case c.IsDoubtful:
			doubtfulCount++
		}
	}
	const maxNamedCount = 3
	if len(failures) > maxNamedCount {
		failures = append(failures[:maxNamedCount], fmt.Sprintf("and %d more", len(failures)-maxNamedCount))
	}
	limit := fmt.Sprintf("%.6g%%", d.Gate.Over*100)
	switch {
	case len(d.Incomparable) > 0:
		return "The runs cannot be compared. " + d.Incomparable[0]
	case len(failures) > 0:
		return "The gate fails at " + limit + ": " + strings.Join(failures, "; ")
	case doubtfulCount > 0:
		return "The gate passes at " + limit + ", with " + text.Plural(doubtfulCount, "doubtful row")
	}
	return "The gate passes at " + limit
}

func formatDiffHeadline(d *diff.Diff, a, b string) string {
	formatSide := func(path string, runCount int) string {
		if runCount > 1 {
			return path + " (median of " + text.Plural(runCount, "run") + ")"
		}
		return path
	}
	return text.Line("From A, " + formatSide(a, d.RunCountBefore) + ", to B, " + formatSide(b, d.RunCountAfter))
}

// WriteDiff prints the changes, with about that many rows to a section, or all of them for 0.
func WriteDiff(w io.Writer, d *diff.Diff, a, b string, rows int) error {
	return writeSections(w, getTerminalWidth(w), formatDiffHeadline(d, a, b), buildDiffSections(d, rows))
}

func buildDiffSections(d *diff.Diff, rows int) []Section {
	incomparable := Section{ID: "errors", Title: "The times cannot be compared"}
	for _, reason := range takeTop(&incomparable, d.Incomparable, rows) {
		incomparable.addItem(reason)
	}
	notices := Section{ID: "notices", Title: "Take care"}
	for _, notice := range takeTop(&notices, d.Notices, rows) {
		notices.addItem(notice)
	}
	findings := Section{ID: "findings", Title: "Behavior", Table: newTable("<What", "A", "B", "", "<")}
	for _, f := range takeFailuresAndTop(&findings, d.Findings, rows, func(f diff.Finding) bool { return f.Regressed }) {
		findings.Table.add(formatFinding(f)...)
	}
	sections := []Section{incomparable, notices, findings}
	for _, kind := range []struct{ name, title, column string }{
		{"total", "Totals", "Total"},
		{"kernel", "Kernels, device time", "Kernel"},
		{"transfer", "Transfers and maps, device time", "Command"},
		{"range", "Ranges", "Range"},
		{"function", "Host time by function", "Function"},
		{"setup", "Start-up and builds", "Function"},
	} {
		s := Section{ID: kind.name, Title: kind.title, Table: newTable(
			"<"+kind.column, "A", "±", "B", "±", "Change?3", "", "<", "p?4", "Count?1", "p50?2")}
		changes := slices.DeleteFunc(slices.Clone(d.Changes), func(c diff.Change) bool { return c.Kind != kind.name })
		changes = takeFailuresAndTop(&s, changes, rows, func(c diff.Change) bool { return c.Regressed })
		for _, c := range changes {
			s.Table.add(formatChange(c)...)
			if c.Shift != nil && (c.Regressed || isNotable(c.Shift.Before, c.Shift.After, c.After.Count)) {
				s.addNote("%s: steady launches went from %s to %s at p%d (%s).", c.Name, text.Duration(c.Shift.Before),
					text.Duration(c.Shift.After), c.Shift.Percentile, formatRatio(c.Shift.Before, c.Shift.After))
			}
		}
		if kind.name == "total" {
			addDiffLegend(&s, d)
		}
		sections = append(sections, s)
	}
	for _, s := range sections {
		if len(s.Notes) > 0 && strings.HasPrefix(s.Notes[0], "…") {
			s.Notes[0] = strings.Replace(s.Notes[0], "report", "diff", 1)
		}
	}
	return dropEmpty(sections...)
}

// takeFailuresAndTop is takeTop that also keeps whatever fails the gate, however far down it ranks.
func takeFailuresAndTop[T any](s *Section, list []T, rows int, isFailure func(T) bool) []T {
	var first, rest []T
	for index, item := range list {
		if index < rows || isFailure(item) {
			first = append(first, item)
		} else {
			rest = append(rest, item)
		}
	}
	if rows <= 0 {
		return list
	}
	return takeTop(s, append(first, rest...), len(first))
}

func addDiffLegend(s *Section, d *diff.Diff) {
	hasChange := func(isMatch func(diff.Change) bool) bool { return slices.ContainsFunc(d.Changes, isMatch) }
	if len(d.Changes) == 0 {
		return
	}
	if max(d.RunCountBefore, d.RunCountAfter) > 1 {
		s.addNote("± is the 90%% confidence interval of the median, or the range of two to four runs.")
	}
	if min(d.RunCountBefore, d.RunCountAfter) == 1 {
		s.addNote("For a single run, ± follows from the spread within it. cltap run --repeat 5 measures the noise between runs.")
	}
	if hasChange(func(c diff.Change) bool { return c.IsDoubtful && c.RunsNeeded > 0 }) {
		s.addNote("A doubtful row is over the limit but within the noise. So many runs on each side would settle it.")
	}
	if hasChange(func(c diff.Change) bool { return c.IsDoubtful && c.RunsNeeded == 0 }) {
		s.addNote("A disturbed row is over the limit, but B's waits for a CPU, or its start-up and builds, can explain that. " +
			"5 runs on each side of an idle machine would settle it.")
	}
	if hasChange(func(c diff.Change) bool { return c.Before.Estimated || c.After.Estimated }) {
		s.addNote("~ estimated from a sample. cltap run --device-time all times each command.")
	}
}

func formatFinding(f diff.Finding) []string {
	format, ratio, verdict := text.Count[uint64], formatRatio(int64(f.Before), int64(f.After)), ""
	switch f.Kind {
	case diff.BytesFinding, diff.MemoryFinding, diff.LeakSizeFinding:
		format = text.Bytes
	case diff.ExitFinding:
		format = func(runCount uint64) string { return text.Plural(runCount, "run") }
	}
	if f.Before == 0 {
		ratio = "new"
	} else if f.After == 0 {
		ratio = "gone"
	}
	if f.Regressed {
		verdict = "FAILS"
	}
	return []string{f.Name, format(f.Before), format(f.After), ratio, verdict}
}

// isNotable reports whether count durations differ enough for a remark.
func isNotable(before, after int64, count uint64) bool {
	difference := math.Abs(float64(after - before))
	return difference*float64(count) >= float64(minNotableTime) && difference >= float64(before)/20
}

func formatChangeVerdict(c diff.Change) string {
	switch {
	case c.Regressed:
		return "FAILS"
	case c.IsDoubtful && c.RunsNeeded > 0:
		return "doubtful: " + text.Plural(c.RunsNeeded, "run")
	case c.IsDoubtful:
		return "disturbed"
	case c.Shift != nil && isNotable(c.Shift.Before, c.Shift.After, c.After.Count):
		return "slower"
	case c.Before.Count == 0 || c.After.Count == 0 || !c.IsSignificant || !isNotable(c.Before.Time, c.After.Time, 1):
		return ""
	case c.GetGrowth() > 0:
		return "slower"
	}
	return "faster"
}

func formatSide(s diff.Side) (time, margin string) {
	if s.Count == 0 {
		return "", ""
	}
	if halfWidth := max(s.High-s.Time, s.Time-s.Low); halfWidth > 0 && s.Time > 0 {
		margin = fmt.Sprintf("%.0f%%", 100*stats.Ratio(halfWidth, s.Time))
	}
	return text.MarkEstimate(s.Estimated, text.Duration(s.Time)), margin
}

func formatChange(c diff.Change) []string {
	growth, count, p50, pValue := text.Duration(c.GetGrowth()), text.Count(c.After.Count), "", ""
	if c.GetGrowth() > 0 {
		growth = "+" + growth
	}
	if c.Before.Count != c.After.Count {
		count = text.Count(c.Before.Count) + " → " + count
	} else if c.Kind == "total" && c.After.Count == 1 {
		count = ""
	}
	if c.Before.P50 > 0 && c.After.P50 > 0 {
		p50 = text.Duration(c.Before.P50) + " → " + text.Duration(c.After.P50)
	}
	if c.P > 0 {
		pValue = fmt.Sprintf("%.3f", c.P)
	}
	timeBefore, marginBefore := formatSide(c.Before)
	timeAfter, marginAfter := formatSide(c.After)
	return []string{
		c.Name, timeBefore, marginBefore, timeAfter, marginAfter, growth, formatRelativeChange(c), formatChangeVerdict(c),
		pValue, count, p50,
	}
}
