package pprof

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"cltap/internal/testenv"
	"cltap/trace"
	"cltap/trace/tracetest"
)

func TestSamplesHaveTheCallsStacks(t *testing.T) {
	writer := tracetest.NewWriter()
	thread := writer.NewThread()
	queue, kernel := writer.NewObject("queue", "device"), writer.NewObject("kernel", "blur")
	pythonStack := writer.AddStack(trace.Stack{Python: []trace.PythonFrame{
		{File: "/a.py", Function: "render", Line: 3}, {File: "/a.py", Function: "main", Line: 9},
	}})
	nativeStack := writer.AddStack(trace.Stack{
		Native: []trace.NativeFrame{{Module: &trace.Module{Path: "/project/gone"}, Address: 0x10}}, IsTruncated: true,
	})
	thread.Finish(queue)
	for _, rangeName := range []string{"first", "second", "first"} {
		thread.BeginRange(rangeName)
		thread.StackNumber = pythonStack
		thread.RunTimed(tracetest.NewLaunch(queue, kernel, 64), 5000)
		thread.Finish(queue)
		thread.EndRange()
		thread.StackNumber = nativeStack
		thread.Finish(queue)
	}

	var output bytes.Buffer
	notices, err := Write(&output, []string{writer.WriteFile(t), writer.WriteFile(t)}, nil, nil)
	testenv.Must(t, err)
	parsed, err := profile.Parse(&output)
	testenv.Must(t, err)
	actual := map[string][2]int64{}
	for _, sample := range parsed.Sample {
		var frames []string
		for _, location := range slices.Backward(sample.Location) {
			line := location.Line[0]
			frames = append(frames, strings.TrimSuffix(fmt.Sprintf("%s %s:%d", line.Function.Name, line.Function.Filename, line.Line), " :0"))
		}
		actual[strings.Join(frames[1:], " > ")] = [2]int64{sample.Value[callCountIndex], sample.Value[deviceTimeIndex]}
	}
	expected := map[string][2]int64{
		"clFinish":                           {2, 0},
		"(truncated) > gone+0x10 > clFinish": {6, 0},
		"first > main /a.py:9 > render /a.py:3 > clEnqueueNDRangeKernel > blur":  {4, 20000},
		"first > main /a.py:9 > render /a.py:3 > clFinish":                       {4, 0},
		"second > main /a.py:9 > render /a.py:3 > clEnqueueNDRangeKernel > blur": {2, 10000},
		"second > main /a.py:9 > render /a.py:3 > clFinish":                      {2, 0},
	}
	if !maps.Equal(actual, expected) || len(parsed.Sample) != len(expected) {
		t.Errorf("got %d samples %v, expected %v", len(parsed.Sample), actual, expected)
	}
	if len(notices) != 1 || !strings.Contains(notices[0], "/project/gone does not exist") {
		t.Errorf("got the notices %q, expected one about the missing module", notices)
	}
}
