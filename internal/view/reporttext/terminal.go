package reporttext

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"cltap/internal/analysis/report"
	"cltap/internal/text"
	"cltap/internal/view/progress"
)

const (
	// proseWidth is where paragraphs wrap, unless a terminal is narrower.
	proseWidth = 110
	// minCellWidth is how narrow a column of names may be made before optional columns go.
	minCellWidth = 26
	gap          = "  "
)

// WriteReport prints the report, with about that many rows to a section, or all of them for 0.
func WriteReport(w io.Writer, r *report.Report, rows int) error {
	return writeSections(w, getTerminalWidth(w), FormatHeadline(r), BuildSections(r, rows))
}

// Summarize prints the short summary that ends a run.
func Summarize(w io.Writer, paths []string) error {
	bar := progress.New(w, "Summarizing", paths)
	r, err := report.Build(paths, nil, bar)
	bar.Clear()
	if r == nil {
		return err
	}
	if len(paths) == 0 {
		_, err := fmt.Fprintln(w, "cltap: no OpenCL calls were captured")
		return err
	}
	return errors.Join(err, writeSections(w, getTerminalWidth(w), "cltap: "+FormatHeadline(r), buildSummary(r)))
}

func buildSummary(r *report.Report) []Section {
	functions := buildFunctionsSection(r, 8)
	if calls, time := report.SumFunctions(r.Startup); calls > 0 {
		apart := "Start-up calls took " + text.Duration(time)
		if calls, time = report.SumFunctions(r.Building); calls > 0 {
			apart += ", and builds " + text.Duration(time)
		}
		functions.addNote("%s.", apart)
	}
	advice := Section{ID: "advice", Title: "Advice (cltap report has the evidence)"}
	for _, a := range r.Advice {
		advice.addItem(formatAdviceTitle(a))
	}
	// Most programs leave a few objects to the end of the process.
	const minObjectCount = 16
	// What matters most comes last, where the eye is when the program ends.
	return dropEmpty(functions, buildKernelsSection(r, 5, false), buildCallSitesSection(r, 5),
		buildLeaksSection(r, 3, minObjectCount), buildLiveObjectsSection(r, 3, minObjectCount), advice,
		buildNoticesSection(r, 3), buildReplacementsSection(r, 5), buildErrorsSection(r, 5), buildEndingSection(r, 8))
}

// getTerminalWidth returns the width of a terminal, and 0 for anything else.
func getTerminalWidth(w io.Writer) (width int) {
	if file, ok := w.(*os.File); ok {
		width, _, _ = term.GetSize(int(file.Fd()))
	}
	return max(width, 0)
}

// writeSections prints sections within a width. For 0, nothing is cut.
func writeSections(w io.Writer, width int, headline string, sections []Section) error {
	out, coloured := bufio.NewWriter(w), progress.Coloured(w)
	var plain ansi.Style
	bold, faint := plain.Bold(), plain.Faint()
	red, yellow := plain.ForegroundColor(ansi.Red), plain.ForegroundColor(ansi.Yellow)
	colours := map[string]ansi.Style{"errors": red, "ending": red, "notices": yellow, "advice": yellow}
	wrap := func(style ansi.Style, indent, paragraph string, width int) {
		if width > 0 {
			paragraph = ansi.Wrap(paragraph, max(width-len(indent), 20), "")
		}
		for line := range strings.SplitSeq(paragraph, "\n") {
			if coloured {
				line = style.Styled(line)
			}
			fmt.Fprintln(out, indent+line)
		}
	}
	prose := min(cmp.Or(width, proseWidth), proseWidth)
	wrap(bold, "", headline, width)
	for _, s := range sections {
		fmt.Fprintln(out)
		wrap(bold, "", s.Title, width)
		for _, item := range s.Items {
			wrap(colours[s.ID], gap, item.Head, width)
			for _, paragraph := range item.Body {
				// In a file or a pipe an explanation stays on one line, for grep.
				if s.ID == "advice" {
					wrap(plain, gap+gap, paragraph, prose)
				} else {
					wrap(plain, gap+gap, paragraph, width)
				}
			}
			if item.Log != "" {
				wrap(plain, gap+gap+gap, item.Log, 0)
			}
		}
		if s.Table != nil {
			lines := s.Table.formatLines(width - len(gap))
			wrap(faint, gap, lines[0], 0)
			wrap(plain, gap, strings.Join(lines[1:], "\n"), 0)
		}
		for _, note := range s.Notes {
			wrap(faint, gap, note, prose)
		}
	}
	return out.Flush()
}

// formatLines lays the table out. To fit a positive width it cuts long names, then drops optional
// columns, and then cuts names further.
func (t *Table) formatLines(width int) (lines []string) {
	widths := make([]int, len(t.Columns))
	for i, c := range t.Columns {
		widths[i] = ansi.StringWidth(c.Title)
		for _, row := range t.Rows {
			widths[i] = max(widths[i], ansi.StringWidth(row[i]))
		}
	}
	for width > 0 && !t.shrinkColumns(slices.Clone(widths), width, minCellWidth) {
		optionalColumn := slices.MaxFunc(t.Columns, func(a, b Column) int { return a.Optional - b.Optional })
		if optionalColumn.Optional == 0 {
			break
		}
		i := slices.Index(t.Columns, optionalColumn)
		t.dropColumn(i)
		widths = slices.Delete(widths, i, i+1)
	}
	if width > 0 {
		t.shrinkColumns(widths, width, 8)
	}
	var titles []string
	for _, c := range t.Columns {
		titles = append(titles, c.Title)
	}
	for _, row := range slices.Concat([][]string{titles}, t.Rows) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cell = shortenName(cell, widths[i])
			if padding := strings.Repeat(" ", max(widths[i]-ansi.StringWidth(cell), 0)); t.Columns[i].Right {
				cells[i] = padding + cell
			} else {
				cells[i] = cell + padding
			}
		}
		lines = append(lines, strings.TrimRight(strings.Join(cells, gap), " "))
	}
	return lines
}

// shrinkColumns takes space from the widest columns of names, down to minWidth, and reports whether the
// table then fits.
func (t *Table) shrinkColumns(widths []int, width, minWidth int) bool {
	over := len(gap)*(len(widths)-1) - width
	for _, w := range widths {
		over += w
	}
	for ; over > 0; over-- {
		widest := -1
		for i, w := range widths {
			if !t.Columns[i].Right && w > minWidth && (widest < 0 || w > widths[widest]) {
				widest = i
			}
		}
		if widest < 0 {
			return false
		}
		widths[widest]--
	}
	return true
}

// shortenName cuts the middle out of a name, since generated names tend to differ at their ends.
func shortenName(name string, width int) string {
	whole := ansi.StringWidth(name)
	if whole <= width {
		return name
	}
	tail := width / 3
	return ansi.Truncate(name, width-tail-1, "") + "…" + ansi.TruncateLeft(name, whole-tail, "")
}
