package show

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/model"
	"cltap/internal/container"
	"cltap/internal/text"
	"cltap/trace"
)

// palette holds terminal escapes. The zero palette prints no colour.
type palette struct{ dim, name, bad, odd, reset string }

var colorPalette = palette{dim: "\x1b[2m", name: "\x1b[1m", bad: "\x1b[1;31m", odd: "\x1b[33m", reset: "\x1b[0m"}

// CallFormatter formats the calls of one trace. The zero value is ready for use.
type CallFormatter struct {
	palette
	arguments trace.ArgumentFormatter
	// separators holds, for each function, the text before each of its arguments and after the last.
	separators [][]string
}

const resultParam = "result"

func (f *CallFormatter) getSeparators(function *trace.Function) []string {
	separators := container.GrowTo(&f.separators, function.Index)
	if *separators == nil {
		before := f.name + function.Name + f.reset + "("
		for i, param := range function.Params {
			if param.Name != resultParam || i < len(function.Params)-1 {
				*separators, before = append(*separators, before+f.dim+param.Name+"="+f.reset), ", "
			}
		}
		*separators = append(*separators, strings.TrimPrefix(before, ", ")+") = ")
	}
	return *separators
}

// Append appends a call with its arguments and outcome: "clFinish(command_queue=queue#1) = CL_SUCCESS".
func (f *CallFormatter) Append(dst []byte, call *trace.Call) []byte {
	separators := f.getSeparators(call.Function)
	argumentCount := len(separators) - 1
	dst = append(f.arguments.AppendText(dst, call, separators[:argumentCount]), separators[argumentCount]...)
	hasResult := len(call.Function.Params) > argumentCount
	switch {
	case call.Unfinished:
		return appendColored(dst, f.bad, "? (unfinished)", f.reset)
	case call.Status != 0:
		if hasResult {
			dst = append(call.ArgAt(argumentCount).AppendText(dst), ' ')
		}
		return appendColored(dst, f.bad, call.StatusName(), f.reset)
	case hasResult:
		return call.ArgAt(argumentCount).AppendText(dst)
	}
	return append(dst, "CL_SUCCESS"...)
}

func appendColored(dst []byte, colour, message, reset string) []byte {
	return append(append(append(dst, colour...), message...), reset...)
}

// textFormat prints as strace does: calls plain, other events between "---", the exit between "+++".
type textFormat struct {
	CallFormatter
	origin          int64
	schema          *trace.Schema
	pid, thread     int
	threadColumn    []byte // the column for pid and thread
	number          uint64
	numberColumn    []byte // the column for number
	microseconds    int64
	timeColumn      []byte // the column for microseconds
	lastExplanation string
	launches        launchCache
	showsStacks     bool
	stacks          stackCache
	stackNotes      *noteList
}

func newTextFormat(origin int64, options *Options, stackNotes *noteList) *textFormat {
	format := &textFormat{origin: origin, showsStacks: options.Stacks, stackNotes: stackNotes}
	if options.Colour {
		format.palette = colorPalette
	}
	return format
}

func (f *textFormat) appendProcess(dst []byte, reader *trace.Reader, hasHeading bool) []byte {
	process := &reader.Process
	if f.schema != reader.Schema {
		f.schema, f.CallFormatter = reader.Schema, CallFormatter{palette: f.palette}
	}
	f.pid, f.threadColumn, f.lastExplanation, f.launches = process.PID, nil, "", launchCache{}
	if !hasHeading {
		return dst
	}
	dst = f.appendMargin(dst, 0, process.Start, 0)
	return fmt.Appendf(dst, "%s+++ %s +++%s\n", f.name, text.Line(process.GetTitle()), f.reset)
}

// appendMargin appends the columns that begin a line. A number or thread of 0 is left out.
func (f *textFormat) appendMargin(dst []byte, number uint64, time int64, thread int) []byte {
	if f.threadColumn == nil || f.thread != thread {
		f.thread, f.threadColumn = thread, strconv.AppendInt(append(f.threadColumn[:0], ' '), int64(f.pid), 10)
		if thread != 0 {
			f.threadColumn = strconv.AppendInt(append(f.threadColumn, '/'), int64(thread), 10)
		}
		f.threadColumn = append(append(f.threadColumn, f.reset...), ' ')
	}
	dst = append(dst, f.dim...)
	if number == 0 {
		dst = append(dst, "       "...)
	} else {
		dst = append(dst, f.formatNumber(number)...)
	}
	if microseconds := (time - f.origin) / 1000; f.timeColumn == nil || microseconds != f.microseconds {
		f.microseconds, f.timeColumn = microseconds, text.AppendFixed(append(f.timeColumn[:0], ' '), microseconds, 6, 10)
	}
	return append(append(dst, f.timeColumn...), f.threadColumn...)
}

// formatNumber changes one digit for most numbers that follow the previous one.
func (f *textFormat) formatNumber(number uint64) []byte {
	if last := len(f.numberColumn) - 1; number == f.number+1 && last >= 0 && f.numberColumn[last] != '9' {
		f.numberColumn[last]++
	} else {
		f.numberColumn = text.AppendFixed(f.numberColumn[:0], int64(number), 0, 7)
	}
	f.number = number
	return f.numberColumn
}

func (f *textFormat) appendDuration(dst []byte, ns int64) []byte {
	dst = append(append(dst, f.dim...), " <"...)
	switch {
	case ns < 1e3:
		dst = append(text.AppendFixed(dst, ns, 0, 0), " ns>"...)
	case ns < 1e6:
		dst = append(text.AppendFixed(dst, ns, 3, 0), " µs>"...)
	case ns < 1e9:
		dst = append(text.AppendFixed(dst, ns/1e3, 3, 0), " ms>"...)
	default:
		dst = append(text.AppendFixed(dst, ns/1e6, 3, 0), " s>"...)
	}
	return append(dst, f.reset...)
}

// appendDetail appends text that belongs to the line above.
func (f *textFormat) appendDetail(dst []byte, message string) []byte {
	for line := range strings.Lines(text.Lines(message)) {
		dst = append(appendColored(append(dst, "        | "...), f.odd, strings.TrimSuffix(line, "\n"), f.reset), '\n')
	}
	return dst
}

func (f *textFormat) appendCall(dst []byte, call *trace.Call, details *callDetails) []byte {
	dst = f.Append(f.appendMargin(dst, call.Number, call.Start, call.Thread), call)
	if !call.Unfinished {
		dst = f.appendDuration(dst, call.End-call.Start)
	} else if call.End > call.Start {
		dst = appendColored(dst, f.dim, " <at least "+text.Duration(call.End-call.Start)+">", f.reset)
	}
	if details.launch != nil {
		dst = append(append(dst, ' '), f.launches.findText(details.launch, (*model.Launch).AppendText)...)
	} else if details.argument != nil {
		dst = details.argument.AppendText(append(dst, ' '))
	}
	if call.RecursionDepth > 0 {
		dst = appendColored(dst, f.odd, " [recursion to a depth of "+text.Count(call.RecursionDepth)+"]", f.reset)
	}
	if call.Discovery {
		dst = appendColored(dst, f.dim, " [loader]", f.reset)
	}
	dst = append(dst, '\n')
	// A loop that fails in one way is explained once.
	if call.Status != 0 && details.explanation != f.lastExplanation {
		dst, f.lastExplanation = f.appendDetail(dst, details.explanation), details.explanation
	}
	if f.showsStacks {
		dst = append(dst, f.stacks.findText(call, f.formatStack)...)
	}
	return dst
}

func (f *textFormat) appendCommand(dst []byte, command *model.Command) []byte {
	dst = append(f.appendMargin(dst, command.Call.Number, command.Start, command.Call.Thread), "--- "...)
	dst = command.Queue.Append(append(append(dst, text.Line(command.GetLabel())...), " on "...))
	switch command.Outcome {
	case model.Unfinished:
		dst = appendColored(dst, f.odd, " was not seen to finish", f.reset)
	case model.Failed, model.Cancelled:
		dst = appendColored(dst, f.bad, " "+explain.DescribeFailure(command), f.reset)
	case model.Untimed:
		dst = append(dst, " has no device times"...)
	default:
		dst = f.appendDuration(append(dst, " ran"...), command.End-command.Start)
	}
	return append(dst, " ---\n"...)
}

func (f *textFormat) appendRange(dst []byte, span *trace.Range) []byte {
	dst = strconv.AppendQuoteToGraphic(append(f.appendMargin(dst, 0, span.Start, span.Thread), "--- range "...), span.Name)
	if span.Unfinished {
		dst = appendColored(dst, f.odd, " was left open", f.reset)
	} else {
		dst = f.appendDuration(dst, span.End-span.Start)
	}
	return append(dst, " ---\n"...)
}

func (f *textFormat) appendNote(dst []byte, note *trace.Note) []byte {
	line := func(colour, delimiter, message string) []byte {
		return fmt.Appendf(f.appendMargin(dst, 0, note.Time, 0), "%s%s %s %s%s\n", colour, delimiter, text.Line(message), delimiter,
			f.reset)
	}
	switch vendor, exit, diagnosis := note.Vendor, note.Exit, note.Diagnosis; {
	case vendor != nil && vendor.Error != "":
		return line(f.bad, "---",
			fmt.Sprintf("vendor %s was not loaded: %s", cmp.Or(vendor.File, vendor.Library), vendor.Error))
	case diagnosis != nil:
		dst = f.appendDetail(line(f.bad, "---", diagnosis.Cause), strings.Join(diagnosis.Evidence, "\n"))
		if diagnosis.Fix != "" {
			dst = f.appendDetail(dst, "Fix: "+diagnosis.Fix)
		}
	case exit != nil && exit.Signal != "":
		return line(f.bad, "+++", "killed by "+exit.Signal)
	case exit != nil:
		return line(f.name, "+++", fmt.Sprint("exited with ", exit.Status))
	}
	return dst
}
