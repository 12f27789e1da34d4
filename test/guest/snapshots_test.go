package guest

import (
	"maps"
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

func TestWrappedTraceKeepsLiveObjectsAndPeakMemory(t *testing.T) {
	type holding struct {
		creator string
		bytes   uint64
	}
	expected := map[holding]int{
		{"clCreateContext", 0}:      1,
		{"clCreateBuffer", 1 << 20}: 1,
		{"clSVMAlloc", 2 << 20}:     1,
		{"clCreateBuffer", 64}:      100,
	}
	runOnDriver(t, testenv.PoCL, func(t *testing.T, setup testenv.Setup) {
		setup.Env = []string{"CLTAP_TRACE_LIMIT=1M"}
		result := setup.Run(t, buildScenario(t, "growth", "held-memory", 100_000)...).Succeeded(t)
		var latest *trace.Snapshot
		var firstKeptTime int64
		recorded := result.Trace(t, func(event trace.Event) {
			if snapshot, ok := event.(*trace.Snapshot); ok {
				latest = snapshot
			} else if call, ok := event.(*trace.Call); ok && firstKeptTime == 0 {
				firstKeptTime = call.Start
			}
		})
		if latest == nil || recorded.Calls["clCreateBuffer"] > 0 {
			t.Fatalf("expected a snapshot and no call that created a buffer; the trace has %v", recorded.Calls)
		}
		holdings := map[holding]int{}
		for _, object := range latest.Objects {
			holdings[holding{object.Creator.Name, object.Bytes}]++
		}
		if !maps.Equal(holdings, expected) || latest.OmittedCount != 0 {
			t.Errorf("the snapshot has %v and omits %d, expected %v", holdings, latest.OmittedCount, expected)
		}

		reader, err := trace.Open(result.Traces[0])
		testenv.Must(t, err)
		defer reader.Close()
		summary := reader.GetSummary()
		if summary.PeakMemory != 11<<20 {
			t.Errorf("the peak memory is %d, expected 11 MiB", summary.PeakMemory)
		}
		if summary.FirstCallTime < recorded.Process.Start || summary.FirstCallTime >= firstKeptTime {
			t.Errorf("the first call is at %d, outside %d to %d", summary.FirstCallTime, recorded.Process.Start, firstKeptTime)
		}
	})
}
