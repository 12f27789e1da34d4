package diff

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"cltap/internal/analysis/report"
	"cltap/internal/testenv"
)

func TestGate(t *testing.T) {
	const ms = 1_000_000
	run := func(change func(*report.Report)) *report.Report {
		r := &report.Report{
			Functions: []report.Function{{Name: "clFinish", Calls: 10, Latency: report.Latency{Total: 100 * ms}},
				{Name: "clFlush", Calls: 10, Latency: report.Latency{Total: 1000}}},
			Building: []report.Function{{Name: "clBuildProgram", Calls: 1, Latency: report.Latency{Total: 50 * ms}}},
			Kernels: []report.Work{{Name: "blur", Count: 10, Device: report.Latency{Total: 100 * ms}},
				{Name: "sum", Count: 10, Device: report.Latency{Total: 20 * ms}}},
			Devices: []report.Device{{Timed: 20}},
		}
		change(r)
		return r
	}
	for name, test := range map[string]struct {
		change func(*report.Report)
		failed []string
	}{
		"at the limit":   {func(r *report.Report) { r.Kernels[1].Device.Total = 22 * ms }, nil},
		"over the limit": {func(r *report.Report) { r.Kernels[1].Device.Total = 22*ms + 1 }, []string{"sum"}},
		"faster":         {func(r *report.Report) { r.Kernels[0].Device.Total = ms }, nil},
		"slower function": {func(r *report.Report) { r.Functions[0].Total *= 2 },
			[]string{"clFinish", "host time in calls"}},
		"too small to matter": {func(r *report.Report) { r.Functions[1].Total *= 100 }, nil},
		"renamed kernel":      {func(r *report.Report) { r.Kernels[0].Name = "blur2" }, nil},
		"costly new kernel": {func(r *report.Report) {
			r.Kernels = append(r.Kernels, report.Work{Name: "new", Count: 1, Device: report.Latency{Total: 13 * ms}})
		}, []string{"device time in kernels"}},
		"cold compiler cache": {func(r *report.Report) { r.Building[0].Total *= 10 }, nil},
		"more builds": {func(r *report.Report) { r.Building[0].Calls, r.Building[0].Total = 2, 100*ms },
			[]string{"clBuildProgram"}},
		"device timing absent": {func(r *report.Report) {
			r.Devices[0].Timed, r.Kernels[0].Device = 0, report.Latency{}
		}, nil},
	} {
		var failed []string
		for _, c := range Compare(run(func(*report.Report) {}), run(test.change)).Judge(0.1, ms) {
			failed = append(failed, c.Name)
		}
		if !slices.Equal(failed, test.failed) {
			t.Errorf("%s: %q failed, expected %q", name, failed, test.failed)
		}
	}
}

// The stored report is what the first release printed for the stored trace of format 1. Its kernels have no ids.
func TestFirstReleaseIsAValidBaseline(t *testing.T) {
	stored, err := os.ReadFile("testdata/format-1-report.json")
	testenv.Must(t, err)
	baseline, err := report.Read(stored)
	testenv.Must(t, err)
	compressed, err := os.ReadFile("../../../trace/testdata/format-1.cltap.gz")
	testenv.Must(t, err)
	decompressor, err := gzip.NewReader(bytes.NewReader(compressed))
	testenv.Must(t, err)
	content, err := io.ReadAll(decompressor)
	testenv.Must(t, err)
	path := testenv.Write(t, filepath.Join(t.TempDir(), "old.cltap"), string(content))
	current, err := report.Build([]string{path}, nil, nil)
	testenv.Must(t, err)

	d := Compare(baseline, current)
	if len(d.Findings) > 0 {
		t.Errorf("findings: %+v", d.Findings)
	}
	changes := d.Changes
	if !slices.ContainsFunc(changes, func(c Change) bool { return c.Kind == "kernel" }) {
		t.Errorf("no kernel is compared in %+v", changes)
	}
	for _, change := range changes {
		if change.Before.Count != change.After.Count || change.GetGrowth() != 0 {
			t.Errorf("%s %s was %+v, and is %+v", change.Kind, change.Name, change.Before, change.After)
		}
	}
}
