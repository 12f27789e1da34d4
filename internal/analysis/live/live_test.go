package live

import (
	"math"
	"testing"
	"time"

	"cltap/internal/testenv"
	"cltap/trace"
	"cltap/trace/tracetest"
)

const millisecond = int64(time.Millisecond)

// writeService writes 20 s of a service that handles a request each millisecond, and returns the time of its end.
// The kernel takes 100 µs for 10 s, and 400 µs from then on. Each request leaks 64 bytes, and each tenth has an error.
func writeService(t *testing.T, getTiming func(request int) trace.Timing) (path string, now int64) {
	writer := tracetest.NewWriter()
	thread := writer.NewThread()
	queue, kernel := thread.CreateQueue(false), thread.CreateKernel(thread.BuildProgram("code", ""), "infer")
	thread.StackNumber = writer.AddCallSite("handle_request", "/src/server.c", 7)
	start := tracetest.Start + 1000*millisecond
	for request := range 20_000 {
		writer.Now = start + int64(request)*millisecond
		thread.CreateBuffer(64)
		launch, duration := tracetest.NewLaunch(queue, kernel, 256), int64(100_000+300_000*(request/10_000))
		if launch.Timing, launch.SamplePeriod = getTiming(request), 10; launch.Timing == trace.Timed {
			thread.RunTimed(launch, duration)
		} else {
			thread.AddCall(launch)
		}
		thread.Finish(queue)
		if request%10 == 0 {
			thread.AddCall(tracetest.Call{Function: "clFlush", Status: -36})
		}
	}
	return writer.WriteFile(t), start + 20_000*millisecond
}

func describeTrace(t *testing.T, path string, tailSize, now int64) Process {
	f, err := openFollower(path, tailSize)
	testenv.Must(t, err)
	defer f.close()
	_, err = f.readUntil(now, math.MaxInt)
	testenv.Must(t, err)
	return f.describeProcess(now)
}

func assertNear(t *testing.T, name string, actual, expected float64) {
	t.Helper()
	if math.Abs(actual-expected) > 0.02*expected {
		t.Errorf("%s is %g, expected %g", name, actual, expected)
	}
}

func TestFiguresCoverTheLastSeconds(t *testing.T) {
	path, now := writeService(t, func(request int) trace.Timing {
		if request%10 == 0 {
			return trace.Timed
		}
		return trace.Skipped
	})
	for _, tailSize := range []int64{0, 128 << 10} {
		p := describeTrace(t, path, tailSize, now)
		assertNear(t, "the call rate", p.CallRate, 3100)
		assertNear(t, "the error rate", p.ErrorRate, 100)
		assertNear(t, "the busy share", *p.Devices[0].Share, 0.4)
		assertNear(t, "the launch rate", p.Kernels[0].LaunchRate, 1000)
		assertNear(t, "the mean duration", float64(p.Kernels[0].MeanDuration), 400_000)
		if !p.Kernels[0].IsEstimated || p.Errors[0].Status != "CL_INVALID_COMMAND_QUEUE" || p.CallSites[0].Frame.Line != 7 {
			t.Errorf("tail size %d: %+v", tailSize, p)
		}
		if tailSize == 0 {
			assertNear(t, "the bytes held", float64(p.Held.Bytes), 20_000*64)
			assertNear(t, "their growth", p.Held.ByteRate, 64_000)
		} else if p.Held != nil || p.Window >= int64(Window) {
			t.Errorf("the tail gives objects %+v and a window of %d ns", p.Held, p.Window)
		}
	}
	if idle := describeTrace(t, path, 0, now+int64(time.Minute)); idle.CallRate != 0 || idle.Held.ByteRate != 0 || *idle.Devices[0].Share != 0 {
		t.Errorf("a minute later: %+v, %+v", idle, idle.Held)
	}
}

func TestUntimedCommandsHaveNoShare(t *testing.T) {
	path, now := writeService(t, func(int) trace.Timing { return trace.Untimed })
	if p := describeTrace(t, path, 0, now); p.Devices[0].Share != nil || p.Kernels[0].Share != nil {
		t.Errorf("devices %+v, kernels %+v", p.Devices, p.Kernels)
	}
}
