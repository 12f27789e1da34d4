// Package diagnosis holds the doctor's result and prints it as text or JSON. It is the same on
// every operating system. Each system supplies its findings, the JSON values that describe the
// machine, and the trees that the text shows before the findings.
package diagnosis

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"cltap/trace"
)

// Severity says whether a finding makes the machine unhealthy.
type Severity string

// The severities.
const (
	Fault Severity = "fault"
	Note  Severity = "note"
)

// FaultIf returns Fault if isFault is true, and Note otherwise.
func FaultIf(isFault bool) Severity {
	if isFault {
		return Fault
	}
	return Note
}

// TrialResult is the outcome of testing a fix. It is empty for a fix that was not tested.
type TrialResult string

// The outcomes of a trial.
const (
	TrialWorks TrialResult = "works" // the fault is gone, and no platform or device is lost
	TrialFails TrialResult = "fails"
)

// Finding is one cause, with its evidence and its fix.
type Finding struct {
	Code     Code        `json:"code"`
	Severity Severity    `json:"severity"`
	Cause    string      `json:"cause"`
	Evidence []string    `json:"evidence,omitempty"`
	Fix      string      `json:"fix,omitempty"`    // shell commands, one per line
	Advice   string      `json:"advice,omitempty"` // instructions that are not commands
	Tried    TrialResult `json:"tried,omitempty"`
}

// Report is the verdict and the observations that support it. Create it with NewReport.
type Report struct {
	Healthy  bool       `json:"healthy"`
	Findings []*Finding `json:"findings"` // faults first, then in the order of Codes

	// The operating system's doctor chooses the types of these three values.
	Machine any `json:"machine"`
	System  any `json:"system,omitempty"`  // discovery in a process with the doctor's environment
	Program any `json:"program,omitempty"` // discovery in each process of the examined program

	// Sections are the trees that WriteText prints before the findings.
	Sections []*Node `json:"-"`
}

// NewReport sorts findings, drops those that repeat a cause, and derives the verdict. A finding
// without a severity is a fault.
func NewReport(findings []*Finding) *Report {
	report := &Report{Findings: []*Finding{}}
	hasCause := map[string]bool{}
	for _, finding := range findings {
		finding.Severity = cmp.Or(finding.Severity, Fault)
		if !hasCause[finding.Cause] {
			report.Findings = append(report.Findings, finding)
		}
		hasCause[finding.Cause] = true
	}
	slices.SortStableFunc(report.Findings, func(a, b *Finding) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), slices.Index(Codes, a.Code)-slices.Index(Codes, b.Code))
	})
	report.Healthy = len(report.ListFaults()) == 0
	return report
}

// ListFaults returns the findings whose severity is Fault.
func (r *Report) ListFaults() []*Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(finding *Finding) bool { return finding.Severity != Fault })
}

// Summarize returns the record that a trace stores: the first fault, the causes of the other
// faults, and the whole report as JSON. It returns nil for a healthy report.
func (r *Report) Summarize() (*trace.Diagnosis, error) {
	faults := r.ListFaults()
	if len(faults) == 0 {
		return nil, nil
	}
	first := faults[0]
	evidence := slices.Clone(first.Evidence)
	for _, other := range faults[1:] {
		evidence = append(evidence, "also: "+other.Cause)
	}
	if first.Fix != "" && first.Advice != "" {
		evidence = append(evidence, first.Advice)
	}
	encoded, err := json.Marshal(r)
	return &trace.Diagnosis{
		Code: string(first.Code), Cause: first.Cause, Evidence: evidence,
		Fix: cmp.Or(strings.ReplaceAll(first.Fix, "\n", " && "), first.Advice), Report: encoded,
	}, err
}
