//go:build wine

package library

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/internal/testenv/wine"
	"cltap/trace"
)

const launchCount = 25

// kernelCalls are the calls of testdata/kernel.c.
var kernelCalls = map[string]int{
	"clGetPlatformIDs": 1, "clGetDeviceIDs": 1, "clCreateContext": 1, "clCreateCommandQueue": 1,
	"clCreateProgramWithSource": 1, "clBuildProgram": 1, "clCreateKernel": 1, "clCreateBuffer": 1, "clSetKernelArg": 1,
	"clEnqueueWriteBuffer": 1, "clEnqueueNDRangeKernel": launchCount, "clFinish": 1, "clEnqueueReadBuffer": 1,
	"clGetCommandQueueInfo": 1, "clReleaseMemObject": 1, "clReleaseKernel": 1, "clReleaseProgram": 1,
	"clReleaseCommandQueue": 1, "clReleaseContext": 1,
}

// assertKernelTrace checks a run of testdata/kernel.c.
func assertKernelTrace(t *testing.T, result testenv.Result, mode wine.AttachMode, expectedTimedCount int) {
	t.Helper()
	if !strings.Contains(result.Succeeded(t).Stdout, "sum 209664000, queue properties 0") {
		t.Errorf("wrong results: %v", result)
	}
	var ranges []string
	timedCount := 0
	recorded := result.Trace(t, func(event trace.Event) {
		switch event := event.(type) {
		case *trace.Range:
			ranges = append(ranges, event.Name+" in "+event.Parent[:min(len(event.Parent), 7)])
		case *trace.Command:
			if event.Name == "add_index" && event.HasTimes() && event.End > event.Start && event.Queued >= event.Call.Start {
				timedCount++
			}
		}
	})
	assertAttachMode(t, recorded, mode)
	if !maps.Equal(recorded.Calls, kernelCalls) {
		t.Errorf("calls %v, expected %v", recorded.Calls, kernelCalls)
	}
	if timedCount != expectedTimedCount {
		t.Errorf("%d launches have device times, expected %d", timedCount, expectedTimedCount)
	}
	if expected := []string{"before the first call in 00-0123", "launches in 00-0123"}; !slices.Equal(ranges, expected) {
		t.Errorf("ranges %q, expected %q", ranges, expected)
	}
}

func TestKernelOnPoCL(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "testdata/bridge.c", "testdata/kernel.c", wine.BuildTestLoader(t))
	m.Env = []string{"CLTAP_DEVICE_TIME=all", "POCL_CACHE_DIR=" + t.TempDir()}
	runCltap := func(t *testing.T) testenv.Result {
		return m.Run(t, wine.ProductDirectory+`\cltap.exe`, "run", "--", m.program)
	}
	if result := m.runProgram(t).Succeeded(t); len(result.Traces) != 0 {
		t.Fatalf("the untraced program left traces: %v", result)
	}
	t.Run("cltap run", func(t *testing.T) {
		result := runCltap(t)
		assertKernelTrace(t, result, wine.Exports, launchCount)
		if !strings.Contains(result.Stderr, "add_index") {
			t.Errorf("the summary lacks the kernel: %v", result)
		}
	})
	m.setMode(t, wine.Layer)
	t.Run("a registered layer", func(t *testing.T) {
		assertKernelTrace(t, m.runProgram(t), wine.Layer, launchCount)
	})
	t.Run("cltap run and a registered layer", func(t *testing.T) {
		assertKernelTrace(t, runCltap(t), wine.Exports, launchCount)
	})
	t.Run("an OpenCL.dll that is no loader and has no event callbacks", func(t *testing.T) {
		testenv.Must(t, os.Remove(m.ToHostPath(wine.ProgramDirectory+`\OpenCL.dll`))) // which leaves Wine's own
		assertKernelTrace(t, runCltap(t), wine.Exports, 0)
	})
}
