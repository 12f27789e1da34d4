package replay

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"cltap/internal/text"
	"cltap/internal/view/reporttext"
)

type printer struct{ strings.Builder }

func (p *printer) printLine(format string, arguments ...any) {
	p.WriteString(text.Line(fmt.Sprintf(format, arguments...)) + "\n")
}

func (p *printer) printBlock(lines string) {
	for line := range strings.SplitSeq(text.Lines(lines), "\n") {
		p.WriteString(strings.TrimRight("  "+line, " ") + "\n")
	}
}

// WriteText prints a result for a person, except for the Error of its main trial.
func (r *Result) WriteText(output io.Writer) error {
	var p printer
	if r.Device.Library != "" {
		p.printLine("%s, global size %s, local size %s, on %s", r.Kernel, formatSize(r.GlobalSize), formatSize(r.LocalSize), r.Device)
		if captured := r.CapturedDevice; captured.Name != "" && !isCapturedDevice(r.Device, captured) {
			p.printLine("It was captured on %s (%s).", captured.Name, captured.Platform)
		}
	}
	if r.Output != "" {
		p.printLine("The driver or the kernel printed:")
		p.printBlock(r.Output)
	}
	p.printVerdict(r)
	p.printTimes(r)
	p.printLocalSizes(r)
	for _, note := range r.Notes {
		p.printLine("Note: %s.", strings.TrimSuffix(note, "."))
	}
	_, err := io.WriteString(output, p.String())
	return err
}

func (p *printer) printVerdict(r *Result) {
	switch {
	case r.Verdict == Equal && r.Tolerance != Tolerance{}:
		p.printLine("Outputs: equal to the capture, within the tolerance")
	case r.Verdict == Equal:
		p.printLine("Outputs: equal to the capture")
	case r.Verdict == Uncompared:
		p.printLine("Outputs: not compared. The launch completed, but the capture has no outputs")
	case r.Verdict == Different:
		p.printLine("Outputs: different from the capture")
	}
	for _, difference := range r.Differences {
		p.printLine("  %s", difference.format())
		if difference.MaxAbsoluteError > 0 {
			p.printLine("    The largest finite errors are %.3g absolute (--absolute-tolerance) and %.3g relative (--tolerance).",
				difference.MaxAbsoluteError, difference.MaxRelativeError)
		}
	}
	switch original := r.Original; {
	case original == nil:
	case original.Verdict == Different:
		p.printLine("Without the edit, the outputs are different from the capture: %s", original.Differences[0].format())
	case original.Verdict == Failed:
		p.printLine("Without the edit, the launch could not run:")
		p.printBlock(original.Error)
	}
}

func (d Difference) format() string {
	position := fmt.Sprintf("index %d", d.FirstIndex)
	if d.Pixel != nil {
		position += fmt.Sprintf(", in the pixel (%d, %d, %d)", d.Pixel[0], d.Pixel[1], d.Pixel[2])
	}
	return fmt.Sprintf("%s differs in %s of %s, first at %s: expected %s, actual %s", formatArgument(d.Argument, d.Name),
		text.Count(d.Count), text.Plural(d.Total, d.Type), position, d.Expected, d.Actual)
}

func (t *Timing) format() string {
	return fmt.Sprintf("%s (median of %s, from %s to %s)",
		text.Duration(t.Median), text.Plural(len(t.Samples), "launch"), text.Duration(t.Min), text.Duration(t.Max))
}

func formatChange(trial *Trial) string {
	switch change := trial.Change; {
	case change == nil:
		return ""
	case len(trial.Timing.Samples) < minTestSampleCount:
		return fmt.Sprintf("unknown: a test needs --repeat %d or more", minTestSampleCount)
	case !change.IsSignificant:
		return "no significant difference"
	case change.Speedup > 1:
		return fmt.Sprintf("%.2f times faster", change.Speedup)
	default:
		return fmt.Sprintf("%.2f times slower", 1/change.Speedup)
	}
}

func (p *printer) printTimes(r *Result) {
	if r.Timing != nil {
		p.printLine("Time: %s", r.Timing.format())
	}
	if r.Change != nil {
		p.printLine("Without the edit: %s", r.Original.Timing.format())
		p.printLine("Effect of the edit: %s (p = %.2g)", formatChange(&r.Trial), r.Change.P)
	}
	if r.Clock == "host" {
		p.printLine("The driver's timestamps do not come from a clock. Times are the host's, and include the enqueue and the wait.")
	}
}

func (p *printer) printLocalSizes(r *Result) {
	if len(r.LocalSizes) == 0 {
		return
	}
	table := reporttext.NewTable("<Local size", "Median", "Min", "Max", "<Against the captured size")
	var rejections []string
	for _, trial := range r.LocalSizes {
		size, change := formatSize(trial.LocalSize), formatChange(trial)
		if slices.Equal(trial.LocalSize, r.LocalSize) {
			change = "captured"
		}
		switch timing := trial.Timing; {
		case trial.Verdict == Different:
			rejections = append(rejections, size+": "+trial.Differences[0].format())
		case trial.Verdict == Failed:
			rejections = append(rejections, size+": "+trial.Error)
		case timing == nil:
			table.AddRow(size, "", "", "", change)
		default:
			table.AddRow(size, text.Duration(timing.Median), text.Duration(timing.Min), text.Duration(timing.Max), change)
		}
	}
	if len(table.Rows) > 0 {
		table.DropBlankColumns()
		p.WriteString("\nLocal sizes with equal outputs, fastest first:\n")
		p.printBlock(strings.Join(table.FormatLines(0), "\n"))
	}
	if len(rejections) > 0 {
		p.WriteString("\nRejected local sizes:\n")
	}
	for _, rejection := range rejections {
		p.printLine("  %s", rejection)
	}
}
