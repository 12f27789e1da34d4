package model

import (
	"maps"
	"strings"
	"testing"

	"cltap/trace"
	"cltap/trace/tracetest"
)

func TestTrackingArgumentsDoesNotAllocate(t *testing.T) {
	const callCount = 1000
	thread := tracetest.NewWriter().NewThread()
	queue, kernel := thread.CreateQueue(false), thread.CreateKernel(thread.BuildProgram("source", ""), "blur")
	thread.AddCall(tracetest.NewSetArgument(kernel, 3, make([]byte, 48)))
	thread.AddCall(tracetest.NewLaunch(queue, kernel, 1))
	thread.Finish(queue)
	readTrace(t, thread.Writer, func(m *Model) {
		m.TrackArguments()
		var calls []*trace.Call
		for event := range m.Events() {
			calls = append(calls, event.(*trace.Call).Clone())
		}
		setArgument := calls[len(calls)-3]
		if count := testing.AllocsPerRun(callCount, func() { m.Apply(setArgument) }); count != 0 {
			t.Errorf("%v allocations for each clSetKernelArg, expected 0", count)
		}
	})
}

func TestNewKernelInheritsNothingFromAReleasedOne(t *testing.T) {
	thread := tracetest.NewWriter().NewThread()
	queue, program := thread.CreateQueue(false), thread.BuildProgram("source", "")
	for index := range 2 {
		kernel := thread.CreateDescribedKernel(program, "blur", trace.KernelDescription{ParameterCount: 2})
		thread.AddCall(tracetest.NewSetArgument(kernel, index, []byte{7}))
		thread.Enqueue(tracetest.NewLaunch(queue, kernel, 1), trace.Timed)
		thread.Release(kernel)
	}
	var launches []string
	readTrace(t, thread.Writer, func(m *Model) {
		m.TrackArguments()
		for event := range m.Events() {
			if command, isCommand := event.(*Command); isCommand {
				launches = append(launches, command.Launch.String())
			}
		}
	})
	if got, expected := strings.Join(launches, " "), "blur(0x7, unset) blur(unset, 0x7)"; got != expected {
		t.Errorf("got %s, expected %s", got, expected)
	}
}

const sourceWithKernels = `/* kernel void commented(global int *a) {
} */
// kernel void commented(global int *a) {}
kernel void declared(global int *a);
KERNEL_FQ void plain(global int *a) { printf("void quoted() { /*"); }
__kernel __attribute__((reqd_work_group_size(8, 1, 1)))
void
attributed(global int *a /* ; */)
{}
void __kernel __attribute__((vec_type_hint(int))) reordered() {}
#if FAST
kernel void twice() {}
#else
kernel void twice() {}
#endif
kernel void declared(global int *a) {}`

func TestDefinitionLines(t *testing.T) {
	expected := map[string]int{"plain": 5, "attributed": 8, "reordered": 10, "twice": 0, "declared": 16}
	if got := findDefinitionLines([]byte(sourceWithKernels)); !maps.Equal(got, expected) {
		t.Errorf("got %v, expected %v", got, expected)
	}
}

func FuzzDefinitionLines(f *testing.F) {
	f.Add(sourceWithKernels)
	f.Fuzz(func(t *testing.T, source string) {
		lines := strings.Split(source, "\n")
		for name, line := range findDefinitionLines([]byte(source)) {
			if line != 0 && !strings.Contains(lines[line-1], name) {
				t.Errorf("line %d is %q, expected it to have %s", line, lines[line-1], name)
			}
		}
	})
}
