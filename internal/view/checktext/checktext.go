// Package checktext prints the report of cltap check.
package checktext

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"cltap/internal/analysis/check"
	"cltap/internal/text"
)

// Write prints the findings, the notes, the errors, and then one line with the verdict.
func Write(output io.Writer, report *check.Report) error {
	var page strings.Builder
	var symbolNotes []string
	for _, finding := range report.Findings {
		writeFinding(&page, finding, report.ProcessCount > 1)
		for _, call := range finding.Calls {
			if note := call.CallSite.Note; note != "" && !slices.Contains(symbolNotes, note) {
				symbolNotes = append(symbolNotes, note)
			}
		}
	}
	for _, note := range slices.Concat(report.Notes, symbolNotes) {
		fmt.Fprintf(&page, "Note: %s\n", text.Line(note))
	}
	for _, message := range report.Errors {
		fmt.Fprintf(&page, "Error: %s\n", text.Line(message))
	}
	page.WriteString(formatVerdict(report) + "\n")
	_, err := io.WriteString(output, page.String())
	return err
}

func writeFinding(page *strings.Builder, finding *check.Finding, namesProcess bool) {
	fmt.Fprintf(page, "[%s] %s\n", finding.Code, text.Line(finding.Message))
	var rows [][2]string
	for _, call := range finding.Calls {
		rows = append(rows, [2]string{call.Role, formatCall(call)})
		if len(call.Callers) > 0 {
			rows = append(rows, [2]string{"", formatCallers(call)})
		}
	}
	if namesProcess {
		rows = append(rows, [2]string{"process", finding.Process})
	}
	if finding.Count > 1 && finding.Code != check.Leak {
		rows = append(rows, [2]string{"count", text.Count(finding.Count) + " times; this is the first"})
	}
	rows = append(rows, [2]string{"fix", finding.Fix})
	labelWidth := 0
	for _, row := range rows {
		labelWidth = max(labelWidth, len(row[0])+1)
	}
	for _, row := range rows {
		label := row[0]
		if label != "" {
			label += ":"
		}
		fmt.Fprintf(page, "  %-*s %s\n", labelWidth, label, text.Line(row[1]))
	}
	page.WriteString("\n")
}

func formatCall(call check.Call) string {
	line := call.Function
	if call.Kernel != "" {
		line += " of " + call.Kernel
	}
	if !call.CallSite.IsZero() {
		line += " at " + call.CallSite.String()
	}
	return fmt.Sprintf("%s, call %d", line, call.Number)
}

func formatCallers(call check.Call) string {
	var callers []string
	for _, frame := range call.Callers {
		callers = append(callers, "from "+frame.String())
	}
	return strings.Join(callers, ", ")
}

func formatVerdict(report *check.Report) string {
	scope := text.Plural(report.CallCount, "call") + " and " + text.Plural(report.LaunchCount, "launch")
	if report.ProcessCount > 1 {
		scope += " of " + text.Plural(report.ProcessCount, "process")
	}
	switch {
	case report.OmittedCount > 0:
		return fmt.Sprintf("%s in %s, and %s more that are not shown.", text.Plural(len(report.Findings), "finding"), scope,
			text.Count(report.OmittedCount))
	case len(report.Findings) > 0:
		return fmt.Sprintf("%s in %s.", text.Plural(len(report.Findings), "finding"), scope)
	case len(report.Errors) > 0:
		return fmt.Sprintf("The check is incomplete. No findings in %s.", scope)
	}
	return fmt.Sprintf("No findings in %s.", scope)
}
