package spans

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cltap/internal/analysis/model"
	"cltap/trace"
	"cltap/trace/tracetest"
)

// convertToAttributes returns each span's attributes as text, with its name under the key "".
func convertToAttributes(t *testing.T, writer *tracetest.Writer, options Options) (spans []map[string]string) {
	t.Helper()
	err := model.ReadFile(writer.WriteFile(t), nil, func(m *model.Model) {
		converter := NewConverter(m, options, func(s *Span) error {
			all, attributes := s.Attributes, map[string]string{"": s.Name}
			if s.Shared != nil {
				all = slices.Concat(s.Shared.Attributes, all)
			}
			for _, a := range all {
				if _, isRepeated := attributes[a.Key]; isRepeated {
					t.Errorf("%s has %s twice", s.Name, a.Key)
				}
				if attributes[a.Key] = string(a.Text); a.Kind == Int {
					attributes[a.Key] = fmt.Sprint(a.Int)
				}
			}
			spans = append(spans, attributes)
			return nil
		})
		for event := range m.Events() {
			if call, isCall := event.(*trace.Call); isCall && call.Unfinished {
				_ = converter.AddBlockedCall(call, time.Unix(0, call.Start).Add(BlockedThreshold))
			}
			_ = converter.Add(event)
		}
		_ = converter.CloseWindow()
	})
	if err != nil {
		t.Fatal(err)
	}
	return spans
}

func assertAttributes(t *testing.T, span, expected map[string]string) {
	t.Helper()
	for key, value := range expected {
		if span[key] != value {
			t.Errorf("%s: got %s=%q, expected %q", span[""], key, span[key], value)
		}
	}
}

func TestCodeAttributes(t *testing.T) {
	writer := tracetest.NewWriter()
	thread := writer.NewThread()
	queue, kernel := writer.NewObject("queue", "device"), writer.NewObject("kernel", "blur")
	thread.StackNumber = writer.AddStack(trace.Stack{Python: []trace.PythonFrame{
		{File: "/usr/lib/python3/dist-packages/pyopencl/__init__.py", Function: "call", Line: 900},
		{File: "/project/main.py", Function: "render", Line: 12},
	}})
	thread.RunTimed(tracetest.NewLaunch(queue, kernel, 64), 5000)
	failedLaunch := tracetest.NewLaunch(queue, kernel, 64)
	failedLaunch.Status = invalidWorkGroupSize
	thread.AddCall(failedLaunch)
	thread.BeginCall(tracetest.Call{Function: "clFinish", Args: tracetest.Args{"command_queue": queue}})

	const stackTrace = "/usr/lib/python3/dist-packages/pyopencl/__init__.py:900 (call)\n/project/main.py:12 (render)"
	spans := slices.DeleteFunc(convertToAttributes(t, writer, Options{}),
		func(span map[string]string) bool { return span[""] == "OpenCL calls" })
	for index, expected := range [][2]string{
		{"clEnqueueNDRangeKernel", ""}, {"blur", ""}, {"clEnqueueNDRangeKernel", stackTrace},
		{"blocked in clFinish", stackTrace}, {"clFinish", stackTrace},
	} {
		assertAttributes(t, spans[index], map[string]string{
			"": expected[0], "code.stacktrace": expected[1], "opencl.code.address": "",
			"code.function.name": "render", "code.file.path": "/project/main.py", "code.line.number": "12",
		})
	}
}

func TestEqualCallsKeepTheirOwnCallSites(t *testing.T) {
	writer := tracetest.NewWriter()
	thread, queue := writer.NewThread(), writer.NewObject("queue", "device")
	native := trace.NativeFrame{Module: &trace.Module{Path: "/project/gone"}, Address: 0x1234}
	stackNumbers := []uint32{writer.AddCallSite("f", "/a.py", 1), writer.AddStack(trace.Stack{Native: []trace.NativeFrame{native}}), 0}
	const callCount = 10 * cacheInsertInterval
	for index := range callCount {
		thread.StackNumber = stackNumbers[index%3]
		thread.Finish(queue)
	}
	for index, span := range convertToAttributes(t, writer, Options{})[:callCount] {
		assertAttributes(t, span, map[string]string{
			"code.line.number": []string{"1", "", ""}[index%3], "opencl.code.address": []string{"", "/project/gone+0x1234", ""}[index%3],
		})
	}
}

func TestBudgetSendsAnErrorFromEachCallSite(t *testing.T) {
	writer := tracetest.NewWriter()
	thread := writer.NewThread()
	failure := tracetest.Call{Function: "clFlush", Status: outOfResources}
	thread.StackNumber = writer.AddCallSite("f", "/a.py", 1)
	for range 2 * InitialSpanCount {
		thread.AddCall(failure)
	}
	thread.StackNumber = writer.AddCallSite("f", "/a.py", 2)
	thread.AddCall(failure)
	spans := convertToAttributes(t, writer, Options{SpanRate: testRate})
	if !slices.ContainsFunc(spans, func(span map[string]string) bool { return span["code.line.number"] == "2" }) {
		t.Errorf("none of %d spans is the error of the second call site", len(spans))
	}
}

func TestBlockedAndUnfinishedCallsHaveTheirCause(t *testing.T) {
	writer := tracetest.NewWriter()
	thread := writer.NewThread()
	queue := thread.CreateQueue(false)
	thread.StackNumber = writer.AddCallSite("main", "/project/main.py", 7)
	thread.Enqueue(tracetest.NewWrite(queue, 64), trace.Timed, thread.CreateUserEvent())
	thread.BeginCall(tracetest.Call{Function: "clFinish", Args: tracetest.Args{"command_queue": queue}})
	var names []string
	for _, span := range convertToAttributes(t, writer, Options{}) {
		if span["opencl.cause.code"] == "user-event" && strings.Contains(span["opencl.cause.evidence"], "main.py:7") &&
			strings.Contains(span["opencl.cause.fix"], "clSetUserEventStatus") {
			names = append(names, span[""])
		}
	}
	if expected := []string{"blocked in clFinish", "clFinish"}; !slices.Equal(names, expected) {
		t.Errorf("%q have the cause, expected %q", names, expected)
	}
}
