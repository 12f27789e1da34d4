package trace_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"cltap/trace"
	"cltap/trace/tracetest"
)

type callSummary struct {
	number    uint64
	thread    int
	function  string
	duration  int64
	status    int32
	rangeName string
}

func getRangeName(r *trace.Range) string {
	if r == nil {
		return ""
	}
	return r.Name
}

func readSummaries(t *testing.T, path string, groupedFunctions ...string) (summaries []callSummary, groupedCount int) {
	t.Helper()
	reader, err := trace.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	var isGrouped []bool
	for _, function := range reader.Schema.Functions {
		isGrouped = append(isGrouped, slices.Contains(groupedFunctions, function.Name))
	}
	reader.GroupCalls(isGrouped)
	for event := range reader.Events() {
		switch event := event.(type) {
		case *trace.Call:
			summaries = append(summaries, callSummary{
				event.Number, event.Thread, event.Function.Name, event.End - event.Start, event.Status,
				getRangeName(event.Range),
			})
		case *trace.CallGroup:
			groupedCount += len(event.Calls)
			for index, call := range event.Calls {
				summaries = append(summaries, callSummary{
					event.LastNumber - uint64(len(event.Calls)-1-index), event.Thread,
					reader.Schema.Functions[call.FunctionIndex].Name, int64(call.Duration), 0, getRangeName(event.Range),
				})
			}
		}
	}
	if err := reader.Err(); err != nil {
		t.Fatal(err)
	}
	return summaries, groupedCount
}

func TestGroupsHoldTheSameCallsInTheSameOrder(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		writer := tracetest.NewWriter()
		kernel, queue := writer.NewObject("kernel", "scale"), writer.NewObject("queue", "")
		threads := []*tracetest.Thread{writer.NewThread(), writer.NewThread()}
		for range 40 {
			thread := threads[random.IntN(len(threads))]
			isInRange := random.IntN(3) == 0
			if isInRange {
				thread.BeginRange("step")
			}
			for range random.IntN(1 << random.IntN(12)) {
				call := tracetest.NewSetArgument(kernel, 0, queue)
				call.Duration = 1 + random.Int64N(1<<random.IntN(10))
				switch random.IntN(2000) {
				case 0:
					call.Status = -50
				case 1:
					call.Duration = 1 << 33
				case 2:
					call = tracetest.NewLaunch(queue, kernel, 64)
				}
				thread.AddCall(call)
			}
			if isInRange {
				thread.EndRange()
			}
		}
		path := writer.WriteFile(t)
		expected, _ := readSummaries(t, path)
		actual, groupedCount := readSummaries(t, path, "clSetKernelArg")
		if groupedCount < len(expected)/2 || !slices.Equal(actual, expected) {
			t.Errorf("seed %d: %d calls, %d of them in groups, differ from the %d calls without groups",
				seed, len(actual), groupedCount, len(expected))
		}
	}
}
