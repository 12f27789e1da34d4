package reporttext

import (
	"strings"
	"testing"

	"cltap/internal/analysis/diff"
	"cltap/internal/analysis/report"
	"cltap/internal/testenv"
)

func TestMarkdownKeepsNamesLiteral(t *testing.T) {
	const name = "a|b\n<img src=x> [link](x) `code` @team #12 https://example.invalid"
	d := diff.Compare(&report.Report{Kernels: []report.Work{{Name: name, Count: 1}}}, &report.Report{})
	d.Judge(0.1, 1)
	var output strings.Builder
	testenv.Must(t, WriteDiffMarkdown(&output, d, name, "b", 12))
	if !strings.Contains(output.String(), "| **FAILS** |") {
		t.Errorf("no row fails in:\n%s", &output)
	}
	for _, markup := range []string{"a|b", "\n<img", " <img", " [link", "`code`", "@team", "#12", "://"} {
		if strings.Contains(output.String(), markup) {
			t.Errorf("%q is in:\n%s", markup, &output)
		}
	}
}

func TestDiffMarksSignificantChanges(t *testing.T) {
	newReport := func(total int64) *report.Report {
		return &report.Report{Functions: []report.Function{{Name: "clFinish", Calls: 1, Latency: report.Latency{Total: total}}}}
	}
	for expected, totals := range map[string][2]int64{"slower": {1e7, 9e7}, "faster": {9e7, 1e7}, "doubtful: 5 runs": {1e7, 1.3e7}} {
		d := diff.Compare(newReport(totals[0]), newReport(totals[1]))
		if expected != "slower" { // With a gate, that row fails.
			d.Judge(0.1, 1)
		}
		var output strings.Builder
		if testenv.Must(t, WriteDiff(&output, d, "a", "b", 12)); !strings.Contains(output.String(), expected) {
			t.Errorf("expected %q in:\n%s", expected, &output)
		}
	}
}
