// Package reporttext words reports and diffs for people, and prints them on a terminal.
package reporttext

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"cltap/internal/analysis/report"
	"cltap/internal/text"
	"cltap/trace"
)

// minNotableTime is the shortest duration that gets a note or a verdict.
const minNotableTime = int64(time.Millisecond)

// Section is one part of a report, worded for people. Its strings are safe on a terminal.
type Section struct {
	ID, Title string
	Items     []Item
	Table     *Table
	Notes     []string
}

// Item is one finding.
type Item struct {
	Head string
	Body []string // paragraphs
	Log  string   // lines to be shown as they are
	// Stack is an example of the stacks of the finding's call site, or nil.
	Stack *trace.Stack
}

// Table is ranked rows of cells.
type Table struct {
	Columns []Column
	Rows    [][]string
	// Subjects has what some of the rows stand for, by row index, for a view that has links.
	Subjects map[int]Subject
}

// SubjectKind says what a Subject's Name is the name of.
type SubjectKind int

// The kinds of subject.
const (
	FunctionSubject SubjectKind = iota
	CommandSubject              // a kernel or a transfer
	RangeSubject
)

// Subject is what a row stands for.
type Subject struct {
	Kind SubjectKind
	// Name is not escaped.
	Name, ProgramID string
	MaxDuration     int64
	// Call and PID identify the call in the column "At call".
	Call uint64
	PID  int
	// FullTexts has the text of cells that may be abbreviated, by column title.
	FullTexts map[string]string
	// Stack is an example of the stacks of the row's call site, or nil.
	Stack *trace.Stack
}

// Column heads a column. Where there is no space, those with the highest Optional go first.
type Column struct {
	Title    string
	Right    bool
	Optional int
}

// newTable takes a title for each column. One that starts with < is set to the left, and one
// that ends in ? and a digit is optional.
func newTable(titles ...string) *Table {
	t := &Table{Subjects: map[int]Subject{}}
	for _, title := range titles {
		title, left := strings.CutPrefix(title, "<")
		title, digit, _ := strings.Cut(title, "?")
		optional, _ := strconv.Atoi(digit)
		t.Columns = append(t.Columns, Column{title, !left, optional})
	}
	return t
}

func (t *Table) add(cells ...string) {
	for i, cell := range cells {
		cells[i] = text.Line(cell)
	}
	t.Rows = append(t.Rows, cells)
}

// setSubject describes the latest row.
func (t *Table) setSubject(subject Subject) { t.Subjects[len(t.Rows)-1] = subject }

// setWorkSubject describes the latest row as that of a kernel or a transfer, unless none of its commands was timed.
func (t *Table) setWorkSubject(w report.Work) {
	if w.Timed > 0 {
		t.setSubject(Subject{Kind: CommandSubject, Name: w.Name, ProgramID: w.Program, MaxDuration: w.Device.Max})
	}
}

// dropBlank removes the columns that have nothing in them.
func (t *Table) dropBlank() {
	for i := len(t.Columns) - 1; i > 0; i-- {
		if !slices.ContainsFunc(t.Rows, func(row []string) bool { return row[i] != "" }) {
			t.dropColumn(i)
		}
	}
}

func (t *Table) dropColumn(column int) {
	t.Columns = slices.Delete(t.Columns, column, column+1)
	for i, row := range t.Rows {
		t.Rows[i] = slices.Delete(row, column, column+1)
	}
}

func (s *Section) addNote(format string, args ...any) {
	s.Notes = append(s.Notes, text.Line(fmt.Sprintf(format, args...)))
}

func (s *Section) addItem(head string, body ...string) *Item {
	for i, paragraph := range body {
		body[i] = text.Line(paragraph)
	}
	s.Items = append(s.Items, Item{Head: text.Line(head), Body: body})
	return &s.Items[len(s.Items)-1]
}

// takeTop returns the first rows of a list, or all for 0, and notes how many it left out.
func takeTop[T any](s *Section, list []T, rows int) []T {
	if rows <= 0 || len(list) <= rows+1 {
		return list
	}
	s.addNote("… and %s more (cltap report --all)", text.Count(len(list)-rows))
	return list[:rows]
}

// FormatHeadline says in one line what was traced.
func FormatHeadline(r *report.Report) string {
	who := text.Plural(len(r.Processes), "process")
	if len(r.Processes) == 1 {
		who = r.Processes[0].GetTitle()
	}
	period := "in a run of "
	if r.RunCount > 1 {
		who, period = "The sum of "+text.Plural(r.RunCount, "run")+", "+who, "within "
	}
	if window := r.Window.Describe(); window != "" {
		who += ", " + window
		if r.Calls == 0 {
			return text.Line(who + ": no OpenCL call began there, " + period + text.Duration(r.Wall))
		}
	}
	if r.Calls == 0 {
		return text.Line(who + ": no OpenCL calls were captured")
	}
	var threadCount int
	var retiredCount uint64
	for _, p := range r.Processes {
		threadCount += len(p.Threads)
		if p.Wrap != nil {
			retiredCount += p.Wrap.RetiredCalls
		}
	}
	calls, inCalls := text.Plural(r.Calls, "OpenCL call"), text.Duration(r.HostTime)+" in calls"
	if retiredCount > 0 {
		calls += " (and " + text.Count(retiredCount) + " before them)"
	}
	if threadCount > 1 {
		inCalls += " on " + text.Plural(threadCount, "thread")
	}
	return text.Line(fmt.Sprintf("%s: %s, %s; %s, %s",
		who, calls, text.Plural(r.Failures, "error"), inCalls, period+text.Duration(r.Wall)))
}

// BuildSections words the report, with about that many rows to a section, or all of them for 0.
func BuildSections(r *report.Report, rows int) []Section {
	return dropEmpty(
		buildNoticesSection(r, rows), buildReplacementsSection(r, rows), buildEndingSection(r, rows),
		buildErrorsSection(r, rows), buildAdviceSection(r),
		buildKernelsSection(r, rows, true), buildTransfersSection(r, rows), buildRangesSection(r, rows),
		buildCallSitesSection(r, rows), buildDevicesSection(r, rows),
		buildFunctionsSection(r, rows), buildStartupSection(r, rows), buildBuildsSection(r, rows),
		buildOriginsSection(r, rows), buildProcessesSection(r, rows), buildThreadsSection(r, rows),
		buildLeaksSection(r, rows, 0), buildLiveObjectsSection(r, rows, 0))
}

// dropEmpty returns the sections that have something to say.
func dropEmpty(sections ...Section) (kept []Section) {
	for _, s := range sections {
		if s.Table != nil && len(s.Table.Rows) == 0 {
			s.Table = nil
		}
		if s.Table != nil {
			s.Table.dropBlank()
		}
		if s.Table != nil || len(s.Items)+len(s.Notes) > 0 {
			kept = append(kept, s)
		}
	}
	return kept
}

// formatCall names a call so that it can be found in cltap show.
func formatCall(r *report.Report, call uint64, pid int) string {
	if len(r.Processes) > 1 {
		return fmt.Sprintf("call %d of pid %d", call, pid)
	}
	return fmt.Sprintf("call %d", call)
}

// formatNonzero leaves a cell empty where there is nothing to count.
func formatNonzero[N int | int64 | uint64](n N, format func(N) string) string {
	if n == 0 {
		return ""
	}
	return format(n)
}
