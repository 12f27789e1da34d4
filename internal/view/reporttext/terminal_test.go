package reporttext

import (
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"cltap/internal/analysis/report"
	"cltap/trace"
	"cltap/trace/tracetest"
)

func formatReport(t *testing.T, r *report.Report, width int) string {
	var out strings.Builder
	if err := writeSections(&out, width, FormatHeadline(r), BuildSections(r, 12)); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestProgramTextStaysText(t *testing.T) {
	const hostile = "a\x1b[2J\r\u202eb"
	r := &report.Report{
		Calls: 1,
		Processes: []report.Process{{
			Name: hostile, Running: true, InCalls: []report.InCall{{Command: hostile}},
			Pending: []report.Pending{{Name: hostile}},
		}},
		Errors:  []report.Error{{Explanation: hostile + "\n" + hostile}},
		Advice:  []report.Advice{{Evidence: hostile}},
		Kernels: []report.Work{{Name: hostile, Label: hostile}},
		Devices: []report.Device{{Name: hostile}},
		Builds:  []report.Program{{Options: hostile, Kernels: []string{hostile}}},
		Drivers: []report.Driver{{Name: hostile, Error: hostile}},
	}
	out := formatReport(t, r, 0)
	if strings.ContainsAny(out, "\x1b\r\u202e") || strings.Count(out, `a\x1b[2J\r\u202eb`) != 13 {
		t.Errorf("%d escaped in %q", strings.Count(out, `a\x1b[2J\r\u202eb`), out)
	}
}

func TestReportFitsATerminal(t *testing.T) {
	var paths []string
	for _, exit := range []trace.Exit{{}, {Signal: "SIGKILL"}} {
		thread := tracetest.NewWriter().NewThread()
		queue := thread.CreateQueue(false)
		for _, options := range []string{"", strings.Repeat("-DOPTION ", 20)} {
			kernel := thread.CreateKernel(thread.BuildProgram("source", options), strings.Repeat("name", 30))
			for i := range 100 {
				thread.CreateBuffer(1 << 20)
				thread.RunTimed(tracetest.NewLaunch(queue, kernel, uint64(1000+i%5)), 1e9/int64(1+1000*i))
				thread.RunTimed(tracetest.NewWrite(queue, 1<<20), 50_000)
			}
		}
		thread.AddNote(trace.Note{Exit: &exit})
		paths = append(paths, thread.WriteFile(t))
	}
	r, err := report.Build(paths, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, width := range []int{80, 100} {
		for line := range strings.Lines(formatReport(t, r, width)) {
			if ansi.StringWidth(line) > width {
				t.Errorf("wider than %d: %s", width, line)
			}
		}
	}
}
