package mock_test

import (
	"fmt"
	"slices"
	"testing"

	"cltap/internal/testenv"
)

func TestDefaultQueueCreatedAgainIsRetained(t *testing.T) {
	testenv.RunInAttachModes(t, func(t *testing.T, setup testenv.Setup) {
		traced, _ := runStubClient(t, setup, "default-queue")
		assertStdout(t, traced, "references 1\n")
		var actual []string
		for _, call := range findCalls(t, traced, "clCreateCommandQueueWithProperties") {
			actual = append(actual, fmt.Sprint("create ", call.Arg("result").Object()))
		}
		for _, call := range findCalls(t, traced, "clGetCommandQueueInfo", "clReleaseCommandQueue") {
			queue := call.Arg("command_queue").Object()
			line := fmt.Sprintf("%s %v released=%t freed=%t", call.Function.Name, queue, queue.Released, call.Freed)
			actual = append(actual, line)
		}
		expected := []string{
			"create queue#1",
			"create queue#1",
			"clReleaseCommandQueue queue#1 released=false freed=false",
			"clGetCommandQueueInfo queue#1 released=false freed=false",
			"clReleaseCommandQueue queue#1 released=false freed=true",
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("the trace has\n%q, expected\n%q", actual, expected)
		}
	})
}

func TestBinaryStatusIsRecordedOnFailure(t *testing.T) {
	const invalidBinary = -42
	testenv.RunInAttachModes(t, func(t *testing.T, setup testenv.Setup) {
		traced, _ := runStubClient(t, setup, "invalid-binary")
		assertStdout(t, traced, "status -42, binary_status 0 -42\n")
		calls := findCalls(t, traced, "clCreateProgramWithBinary")
		if len(calls) != 1 || calls[0].Status != invalidBinary {
			t.Fatalf("the trace has calls %v, expected one with status %d", calls, invalidBinary)
		}
		var actual []int32
		for _, status := range calls[0].Arg("binary_status").Uints(nil) {
			actual = append(actual, int32(status))
		}
		if expected := []int32{0, invalidBinary}; !slices.Equal(actual, expected) {
			t.Errorf("binary_status is recorded as %v, expected %v", actual, expected)
		}
	})
}
