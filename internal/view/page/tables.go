package page

import (
	"html/template"
	"net/url"
	"strconv"
	"strings"

	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/internal/view/reporttext"
)

type section struct {
	reporttext.Section
	Findings []finding
	Rows     [][]cell
}

type finding struct {
	reporttext.Item
	StackID int // in the stackTable, or 0
}

type cell struct {
	Text     string
	FullText string // if Text is abbreviated
	StackID  int    // in the stackTable, or 0
	IsRight  bool
	Link     template.URL // a fragment that assets/location.js handles
}

func newSection(source reporttext.Section, stacks *stackTable, limits limits) section {
	s := section{Section: source}
	for _, item := range source.Items {
		s.Findings = append(s.Findings, finding{item, stacks.findID(item.Stack)})
	}
	if source.Table == nil {
		return s
	}
	for rowIndex, texts := range source.Table.Rows {
		subject := source.Table.Subjects[rowIndex]
		cells := make([]cell, len(texts))
		for index, column := range source.Table.Columns {
			cells[index] = cell{Text: texts[index], IsRight: column.Right}
			if fullText := subject.FullTexts[column.Title]; fullText != texts[index] {
				cells[index].FullText = fullText
			}
			if column.Title == "Call site" {
				cells[index].StackID = stacks.findID(subject.Stack)
			}
			if parameters := getLinkParameters(subject, index, column.Title, limits); parameters != nil {
				cells[index].Link = template.URL("#" + parameters.Encode())
			}
		}
		s.Rows = append(s.Rows, cells)
	}
	return s
}

var rowKinds = map[reporttext.SubjectKind]rowKind{
	reporttext.FunctionSubject: threadRow, reporttext.CommandSubject: queueRow, reporttext.RangeSubject: rangeRow,
}

// getLinkParameters returns nil for a cell that is no link.
func getLinkParameters(subject reporttext.Subject, columnIndex int, columnTitle string, limits limits) url.Values {
	if columnTitle == "At call" && subject.Call != 0 {
		return url.Values{"call": {strconv.FormatUint(subject.Call, 10)}, "pid": {strconv.Itoa(subject.PID)}}
	}
	isMax := columnTitle == "Max" && subject.MaxDuration > 0
	if subject.Name == "" || columnIndex != 0 && !isMax {
		return nil
	}
	kind := rowKinds[subject.Kind]
	parameters := url.Values{"row": {string(kind)}, "key": {formatKey(subject.Name, subject.ProgramID, limits)}}
	if isMax {
		parameters.Set("duration", strconv.FormatInt(subject.MaxDuration, 10))
	}
	return parameters
}

// formatKey identifies a function, kernel, transfer or range in both the tables and the timeline.
func formatKey(name, programID string, limits limits) string {
	return model.FormatLabel(text.Truncate(text.Line(name), limits.label), programID)
}

// Link is the title without its qualifications.
func (s section) Link() string { return s.Title[:strings.IndexAny(s.Title+",", ",:")] }

// Narrow reports whether the section can stand beside another.
func (s section) Narrow() bool { return s.Table != nil && len(s.Table.Columns) <= 6 }
