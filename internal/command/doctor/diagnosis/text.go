package diagnosis

import (
	"fmt"
	"io"
	"strings"

	"cltap/internal/text"
	"cltap/internal/view/progress"
)

type printer struct {
	strings.Builder
	isColoured bool
}

// WriteText prints the sections, the notes, the faults and the verdict. The faults follow the
// notes so that they remain on the screen.
func (r *Report) WriteText(writer io.Writer) error {
	p := &printer{isColoured: progress.Coloured(writer)}
	for _, section := range r.Sections {
		p.printLine("", section.Style, section.Text)
		p.printChildren(section, "")
		p.endParagraph()
	}
	for _, severity := range []Severity{Note, Fault} {
		for _, finding := range r.Findings {
			if finding.Severity == severity {
				p.printFinding(finding)
			}
		}
	}
	p.endParagraph()
	p.printVerdict(r.ListFaults())
	_, err := io.WriteString(writer, p.String())
	return err
}

func (p *printer) printLine(indent string, style Style, line string) {
	line = text.Line(line)
	if p.isColoured && style != Plain {
		line = "\x1b[" + string(style) + "m" + line + "\x1b[0m"
	}
	p.WriteString(indent + line + "\n")
}

func (p *printer) endParagraph() {
	if p.Len() > 0 && !strings.HasSuffix(p.String(), "\n\n") {
		p.WriteString("\n")
	}
}

func (p *printer) printChildren(node *Node, indent string) {
	for index, child := range node.Children {
		branch, continuation := "├─ ", "│  "
		if index == len(node.Children)-1 {
			branch, continuation = "└─ ", "   "
		}
		p.printLine(indent+branch, child.Style, child.Text)
		p.printChildren(child, indent+continuation)
	}
}

// isMinor reports whether a finding is a note on an idle driver, which most healthy machines have.
func isMinor(finding *Finding) bool {
	isIdleDriver := finding.Code == NoDevice || finding.Code == DeviceHidden
	return isIdleDriver && finding.Severity == Note && finding.Tried == "" && finding.Advice == ""
}

var fixHeadings = map[TrialResult]string{
	"":         "Fix:",
	TrialWorks: "Fix (tried, and it works):",
	TrialFails: "Fix (tried, and it is not enough by itself):",
}

func (p *printer) printFinding(finding *Finding) {
	style, heading := Red, fmt.Sprintf("Fault [%s]: %s", finding.Code, finding.Cause)
	if finding.Severity == Note {
		style, heading = Yellow, fmt.Sprintf("Note [%s]: %s", finding.Code, finding.Cause)
	}
	if isMinor(finding) {
		if finding.Fix != "" {
			heading += " Try: " + finding.Fix
		}
		p.printLine("", Faint, heading)
		return
	}
	p.endParagraph()
	p.printLine("", style, heading)
	for _, evidence := range finding.Evidence {
		p.printLine("  - ", Plain, evidence)
	}
	if finding.Fix != "" {
		p.printLine("  ", Plain, fixHeadings[finding.Tried])
		for command := range strings.SplitSeq(finding.Fix, "\n") {
			p.printLine("      ", Bold, command)
		}
	}
	if finding.Advice != "" {
		p.printLine("  ", Plain, finding.Advice)
	}
	p.endParagraph()
}

func (p *printer) printVerdict(faults []*Finding) {
	if len(faults) == 0 {
		p.printLine("", Green, "Verdict: healthy.")
		return
	}
	codes := make([]string, len(faults))
	for index, fault := range faults {
		codes[index] = string(fault.Code)
	}
	p.printLine("", Red, fmt.Sprintf("Verdict: %s (%s).", text.Plural(len(faults), "fault"), strings.Join(codes, ", ")))
}
