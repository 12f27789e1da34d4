package spans

import (
	"slices"
	"testing"

	"cltap/trace"
	"cltap/trace/tracetest"
)

func TestLaunchesNameTheirArguments(t *testing.T) {
	writer := tracetest.NewWriter()
	thread := writer.NewThread()
	queue, kernel := thread.CreateQueue(false), thread.CreateKernel(thread.BuildProgram("source", ""), "blur")
	setArgument := func(index, size int, value any) {
		thread.AddCall(tracetest.Call{Function: "clSetKernelArg", Args: tracetest.Args{
			"kernel": kernel, "arg_index": index, "arg_size": size, "arg_value": value,
		}})
	}
	setArgument(0, 8, thread.CreateBuffer(64))
	setArgument(1, 4, []byte{1, 0, 0, 0})
	setArgument(3, 256, nil)
	timedCall, _ := thread.Enqueue(tracetest.NewLaunch(queue, kernel, 64), trace.Timed)
	setArgument(1, 2, []byte{2, 0}) // before the first launch completes
	thread.AddCompletion(timedCall, tracetest.Completion{Queued: thread.Now - 3, Start: thread.Now - 2, End: thread.Now - 1})
	thread.Enqueue(tracetest.NewLaunch(queue, kernel, 64), trace.Skipped)
	failedLaunch := tracetest.NewLaunch(queue, kernel, 64)
	failedLaunch.Status = invalidWorkGroupSize
	thread.AddCall(failedLaunch)
	thread.BeginCall(tracetest.NewLaunch(queue, kernel, 64))

	for keepsValues, values := range map[bool][2]string{true: {"0x1", "0x2"}, false: {"<4 bytes>", "<2 bytes>"}} {
		for _, spanRate := range []int{0, testRate} {
			var actual []string
			for _, span := range convertToAttributes(t, writer, Options{KeepsValues: keepsValues, SpanRate: spanRate}) {
				if arguments, isSet := span["opencl.kernel.arguments"]; isSet {
					actual = append(actual, span[""]+": "+arguments)
				}
			}
			first, second := ": mem#1, "+values[0]+", unset, local[256]", ": mem#1, "+values[1]+", unset, local[256]"
			const function = "clEnqueueNDRangeKernel"
			expected := []string{
				function + first, "blur" + first, function + second, function + second, "blocked in " + function + second, function + second,
			}
			if !slices.Equal(actual, expected) {
				t.Errorf("at the rate %d, got\n%q, expected\n%q", spanRate, actual, expected)
			}
		}
	}
}
