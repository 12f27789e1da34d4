package guest

import (
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

func TestObjectsKeepTheirNamesWhileTheTableGrows(t *testing.T) {
	const threadCount, buffersPerThread = 4, 20_000
	argv := buildScenario(t, "growth", "many-objects", threadCount, buffersPerThread)
	runOnDriver(t, testenv.PoCL, func(t *testing.T, setup testenv.Setup) {
		freed, unknownCount := map[trace.Key]bool{}, 0
		setup.Run(t, argv...).Succeeded(t).Trace(t, func(event trace.Event) {
			call, ok := event.(*trace.Call)
			if !ok || call.Function.Name != "clGetMemObjectInfo" && call.Function.Name != "clReleaseMemObject" {
				return
			}
			buffer := call.Arg("memobj").Object()
			if buffer.Kind != "mem" || buffer.Released {
				unknownCount++
			} else if call.Freed {
				freed[buffer.Key()] = true
			}
		})
		if unknownCount != 0 || len(freed) != threadCount*buffersPerThread {
			t.Errorf("%d buffers were freed and %d uses had no live buffer, expected %d and 0",
				len(freed), unknownCount, threadCount*buffersPerThread)
		}
	})
}
