package reporttext

import (
	"fmt"
	"slices"
	"strings"

	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/report"
	"cltap/internal/text"
)

// This file words the sections that say what went wrong.

func buildNoticesSection(r *report.Report, rows int) Section {
	s := Section{ID: "notices", Title: "The trace is incomplete"}
	var notices []string
	for _, p := range r.Processes {
		for _, notice := range p.Notices {
			if len(r.Processes) > 1 {
				notice = p.GetTitle() + ": " + notice
			}
			notices = append(notices, notice)
		}
	}
	for _, notice := range takeTop(&s, notices, rows) {
		s.addItem(notice)
	}
	return s
}

func buildEndingSection(r *report.Report, rows int) Section {
	s := Section{ID: "ending", Title: "Where it stopped"}
	stopped := listStoppedProcesses(r)
	if !slices.ContainsFunc(stopped, func(p report.Process) bool { return !p.Running }) {
		s.Title = "Where it is now"
	}
	// Those that were cut short come before those that merely left work behind.
	interrupted := slices.DeleteFunc(slices.Clone(stopped), func(p report.Process) bool { return !p.Interrupted() })
	others := slices.DeleteFunc(stopped, func(p report.Process) bool { return p.Interrupted() })
	stopped = append(interrupted, others...)
	for _, p := range takeTop(&s, stopped, rows) {
		var body []string
		for _, in := range takeTop(&s, p.InCalls, rows) {
			body = append(append(body, describeInCall(in, p.Running)), s.describeLocation("Called from", in.Location)...)
			if in.Misuse != "" {
				body = append(body, "Misuse: "+in.Misuse+".")
			}
			body = append(body, describeCause(in.Cause, p.Running)...)
		}
		if len(p.InCalls) == 0 && p.Interrupted() {
			body = append(body, "No thread "+getTense(p.Running)+" in an OpenCL call.")
		}
		body = append(body, describeCause(p.Cause, p.Running)...)
		for _, in := range takeTop(&s, p.InCallbacks, rows) {
			body = append(body, describeInCallback(in, p.Running))
		}
		if len(p.Pending) > 0 {
			body = append(body, "Enqueued, and not known to have finished, oldest first:")
		}
		var lines []string
		for _, pending := range takeTop(&s, p.Pending, rows) {
			lines = append(lines, text.Line(describePending(pending)))
			if pending.Misuse != "" {
				lines = append(lines, text.Line("  "+pending.Misuse))
			}
		}
		item := s.addItem(p.GetTitle()+" "+p.DescribeState(), body...)
		if item.Log = strings.Join(lines, "\n"); len(p.InCalls) > 0 {
			item.Stack = p.InCalls[0].Stack
		}
		const syncNote = "cltap run --sync waits after each enqueue, which singles out the command at fault."
		if p.Interrupted() && !p.Running && p.CountPendingKernels() > 1 && !hasFix(p) && !slices.Contains(s.Notes, syncNote) {
			s.addNote(syncNote)
		}
	}
	return s
}

// hasFix reports whether a cause already says what to change.
func hasFix(p report.Process) bool {
	return p.Cause != nil && p.Cause.Fix != "" ||
		slices.ContainsFunc(p.InCalls, func(in report.InCall) bool { return in.Cause != nil && in.Cause.Fix != "" })
}

// describeLocation returns a paragraph, or none for a call without a stack.
func (s *Section) describeLocation(prefix string, location report.Location) []string {
	if location.CallSite.IsZero() {
		return nil
	}
	s.addFrameNote(location.CallSite)
	return []string{prefix + " " + location.CallSite.String()}
}

func describeCause(cause *explain.Cause, running bool) (paragraphs []string) {
	switch {
	case cause == nil:
		return nil
	case running:
		paragraphs = []string{"Now: " + cause.Evidence}
	default:
		paragraphs = []string{"At that moment: " + cause.Evidence}
	}
	if cause.Fix != "" {
		paragraphs = append(paragraphs, "Fix: "+cause.Fix)
	}
	return paragraphs
}

func describeInCallback(in report.InCallback, running bool) string {
	sentence := fmt.Sprintf("Thread %d %s in a callback", in.Thread, getTense(running))
	if in.Elapsed >= minNotableTime {
		sentence += ", for at least " + text.Duration(in.Elapsed)
	}
	sentence += ", registered by " + in.Function
	if in.Call != 0 {
		sentence += fmt.Sprintf(" at call %d", in.Call)
	}
	if !in.CallSite.IsZero() {
		sentence += ", from " + in.CallSite.String()
	}
	return sentence
}

func listStoppedProcesses(r *report.Report) []report.Process {
	return slices.DeleteFunc(slices.Clone(r.Processes), func(p report.Process) bool { return !p.HasStoppedEarly() })
}

func getTense(running bool) string {
	if running {
		return "is"
	}
	return "was"
}

func describeInCall(in report.InCall, running bool) string {
	sentence := fmt.Sprintf("Thread %d %s in call %d", in.Thread, getTense(running), in.Call)
	if in.Command != "" {
		sentence += ", enqueueing `" + in.Command + "`"
	} else if in.Kernel != "" {
		sentence += ", on kernel `" + in.Kernel + "`"
	}
	if in.RecursionDepth > 0 {
		sentence += ", which had called itself to a depth of " + text.Count(in.RecursionDepth)
	}
	if in.Elapsed >= minNotableTime {
		sentence += ", for at least " + text.Duration(in.Elapsed)
	}
	return fmt.Sprintf("%s: %s(%s)", sentence, in.Function, in.Arguments)
}

func describePending(p report.Pending) string {
	line := p.Name
	if p.Kernel {
		line = "kernel `" + p.Name + "`"
	}
	if len(p.Global) > 0 {
		line += ", size " + formatWorkSize(p.Global, p.Local)
	}
	if p.Queue != "" {
		line += ", on " + p.Queue
	}
	if p.Count > 1 {
		line += fmt.Sprintf(", %s from call %d", text.Plural(p.Count, "time"), p.Call)
	} else {
		line += fmt.Sprintf(", call %d", p.Call)
	}
	if !p.CallSite.IsZero() {
		line += ", " + p.CallSite.String()
	}
	switch {
	case p.State == report.RunningState && p.Count > 1:
		return line + ": the first is RUNNING"
	case p.State == report.RunningState:
		return line + ": RUNNING"
	case p.State != "":
		return line + ": " + p.State
	}
	return line
}

func formatWorkSize(global, local []uint64) string {
	if len(local) == 0 {
		return explain.Extent(global)
	}
	return explain.Extent(global) + " / " + explain.Extent(local)
}

func buildErrorsSection(r *report.Report, rows int) Section {
	s := Section{ID: "errors", Title: "Errors"}
	// One function's many ways of failing must not crowd out the others.
	const maxOfOneKind = 3
	var list []report.Error
	seen := map[[2]string]int{}
	for _, e := range r.Errors {
		kind := [2]string{e.Function, e.Status}
		if seen[kind]++; rows == 0 || seen[kind] <= maxOfOneKind {
			list = append(list, e)
		}
	}
	if rows > 0 {
		list = list[:min(len(list), rows)]
	}
	for _, e := range list {
		when := "at " + formatCall(r, e.Call, e.PID)
		if e.Count > 1 {
			when = text.Plural(e.Count, "time") + ", first " + when
		}
		if e.Cancelled {
			e.Status = "its command was cancelled"
		} else if e.OnDevice {
			e.Status = "its command ended with " + e.Status
		} else if e.InSync {
			e.Status = "the wait after it failed with " + e.Status
		}
		if !e.CallSite.IsZero() {
			when += ", from " + e.CallSite.String()
			s.addFrameNote(e.CallSite)
		}
		sentence, log, _ := strings.Cut(e.Explanation, "\n")
		item := s.addItem(fmt.Sprintf("%s: %s, %s", e.Function, e.Status, when), sentence)
		item.Log, item.Stack = text.Lines(abridgeLog(log, rows*4)), e.Stack
	}
	if left := len(r.Errors) - len(list); left > 0 {
		s.addNote("… and %s more (cltap report --all)", text.Count(left))
	}
	if len(list) > 0 && list[0].IsQuery() {
		s.addNote("Only queries failed, which is often harmless: programs use them to probe for features.")
	}
	var codes []string
	for _, p := range r.Processes {
		if d := p.Diagnosis; d != nil && !slices.Contains(codes, d.Code) {
			codes = append(codes, d.Code)
			body := slices.Clone(d.Evidence)
			if d.Fix != "" {
				body = append(body, "Fix: "+d.Fix)
			}
			s.addItem("Diagnosis: "+d.Cause, body...)
		}
	}
	return s
}

// abridgeLog cuts a compiler's log to that many lines, or not at all for 0. Warnings often fill the
// head of a log, so what is kept starts at the first error if that would be lost.
func abridgeLog(log string, limit int) string {
	lines := strings.Split(log, "\n")
	if limit == 0 || len(lines) <= limit {
		return log
	}
	from := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "error") })
	if from < limit/2 {
		from = 0
	}
	kept := lines[from:min(from+limit, len(lines))]
	return fmt.Sprintf("%s\n… %s left out (cltap report --all)",
		strings.Join(kept, "\n"), text.Plural(len(lines)-len(kept), "line"))
}

func buildAdviceSection(r *report.Report) Section {
	s := Section{ID: "advice", Title: "Advice"}
	for _, a := range r.Advice {
		evidence := a.Evidence
		if a.Processes > 1 {
			evidence = fmt.Sprintf("In %s, and most in pid %d: %s",
				text.Plural(a.Processes, "process"), a.PID, evidence)
		} else if len(r.Processes) > 1 {
			evidence = fmt.Sprintf("In pid %d: %s", a.PID, evidence)
		}
		s.addItem(formatAdviceTitle(a), evidence, a.Fix).Stack = a.Stack
		s.addFrameNote(a.CallSite)
	}
	return s
}

func formatAdviceTitle(a report.Advice) string {
	title := fmt.Sprintf("%s: %s at stake", a.Title, text.Duration(a.AtStake))
	if !a.CallSite.IsZero() {
		title += ", at " + a.CallSite.String()
	}
	return title
}
