package report_test

import (
	"encoding/json"
	"io"
	"path/filepath"
	"slices"
	"testing"

	"cltap/internal/analysis/diff"
	"cltap/internal/analysis/report"
	"cltap/internal/testenv"
	"cltap/internal/view/reporttext"
)

func TestDiffCommand(t *testing.T) {
	t.Parallel()
	cltap := func(args ...string) testenv.Result {
		return testenv.Setup{}.Run(t, append([]string{testenv.Reader(t)}, args...)...)
	}
	short := traced.Run(t, compileProgram(t, "timing"), "plain", "2").Succeeded(t).TraceDir
	long := traced.Run(t, compileProgram(t, "timing"), "plain", "10000").Succeeded(t).TraceDir
	dir := t.TempDir()
	baseline := testenv.Write(t, filepath.Join(dir, "base.JSON"),
		"\uFEFF"+cltap("report", "--json", short).Succeeded(t).Stdout+"\r\n")

	assertContains(t, cltap("diff", short, long).Succeeded(t).Stdout, "spin", "2 → 10,000")
	cltap("diff", "--fail-over", "0%", "--ignore-under", "1h", long, short).Succeeded(t)
	cltap("diff", "--fail-over", "0%", baseline, short).Succeeded(t)

	failed := cltap("diff", "--fail-over", "10%", "--json", baseline, long)
	var compared diff.Diff
	testenv.Must(t, json.Unmarshal([]byte(failed.Stdout), &compared))
	isSpinRegressed := func(f diff.Finding) bool { return f.Name == "launches of spin" && f.Regressed }
	if failed.Status != 1 || !slices.ContainsFunc(compared.Findings, isSpinRegressed) {
		t.Errorf("a slower run: %v", failed)
	}

	for cause, args := range map[string][]string{
		"a percentage such as 10%": {"--fail-over", "0.1", short, long},
		"there is no format":       {"--format", "xml", short, long},
		"two runs":                 {short},
		"missing":                  {short, filepath.Join(dir, "missing")},
		"not the output of":        {testenv.Write(t, filepath.Join(dir, "other.json"), `{"name": 1}`), long},
		"use a newer one":          {testenv.Write(t, filepath.Join(dir, "newer.json"), `{"format": 99}`), long},
	} {
		result := cltap(append([]string{"diff"}, args...)...)
		assertEqual(t, cause, result.Status, 2)
		assertContains(t, result.Stderr, cause)
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(`{"format":1,"calls":1,"processes":[{"running":true}],"devices":[{"timed":1}],` +
		`"kernels":[{"name":"k","count":1}],"functions":[{"total_ns":-5}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := report.Read(data)
		if err != nil {
			return
		}
		compared := diff.Compare(r, r)
		assertEqual(t, "slowdowns from a report to itself", compared.Judge(0, 1), nil)
		testenv.Must(t, reporttext.WriteDiffMarkdown(io.Discard, compared, "a", "b", 3))
		testenv.Must(t, reporttext.WriteDiff(io.Discard, compared, "a", "b", 3))
	})
}
