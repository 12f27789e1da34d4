package otel_test

import (
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

func TestFollowerBehindOneThreadSeesTheOthers(t *testing.T) {
	t.Parallel()
	const backlogSize = 1000
	p := start(t, testenv.Setup{Attach: testenv.Proxy}, script(t, "calls=1000", "await=threads", "flood=2x10", "calls=1000", "await=exit"))
	waitForCalls := func(count int) {
		waitUntil(t, "the calls to be recorded", func() bool {
			paths, _ := trace.Find(p.TraceDir)
			return len(paths) > 0 && callsIn(t, p.TraceDir) == count
		})
	}
	waitForCalls(backlogSize)
	paths, _ := trace.Find(p.TraceDir)
	reader, err := trace.Open(paths[0])
	testenv.Must(t, err)
	defer reader.Close()
	reader.Follow()

	counts := map[string]int{}
	for event := range reader.Events() {
		call, isCall := event.(*trace.Call)
		if !isCall {
			continue
		}
		if counts[call.Function.Name]++; call.Function.Name != "clRetainContext" {
			continue
		}
		switch counts["clRetainContext"] {
		case 1:
			release(t, p, "threads")
			waitForCalls(2 * backlogSize)
			testenv.Must(t, reader.PollIdleLanes())
		case backlogSize, backlogSize + 1:
			if expected := 20 * (counts["clRetainContext"] - backlogSize); counts["clFlush"] != expected {
				t.Errorf("the counts are %v, expected %d calls of the other threads", counts, expected)
			}
		}
	}
	if counts["clRetainContext"] != 2*backlogSize || counts["clFlush"] != 20 {
		t.Errorf("the final counts are %v", counts)
	}
	release(t, p, "exit")
	p.Finish(t).Succeeded(t)
}
