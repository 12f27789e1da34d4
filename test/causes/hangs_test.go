package causes

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/model"
	"cltap/internal/analysis/report"
	"cltap/internal/testenv"
	"cltap/trace"
)

const (
	timeout      = 2 * time.Minute
	pollInterval = 100 * time.Millisecond
)

var (
	onPoCL = testenv.Setup{Attach: testenv.Layer}
	// rusticl starts no command before a flush.
	onRusticl = testenv.Setup{Attach: testenv.Layer, Drivers: []testenv.Driver{testenv.Rusticl}}
)

// startScene runs a scene until the end of the test, and returns a function that lists its traces.
func startScene(t *testing.T, setup testenv.Setup, scene string) func() []string {
	process := setup.Command(t, compileScenes(t), scene)
	testenv.Must(t, process.Start())
	t.Cleanup(func() {
		_ = process.Cancel()
		_ = process.Wait()
	})
	return func() []string {
		paths, _ := filepath.Glob(filepath.Join(process.TraceDir, "*.cltap"))
		return paths
	}
}

// waitUntil takes a function that returns what it has seen, and whether that is the expected state.
func waitUntil(t *testing.T, check func() (any, bool)) {
	t.Helper()
	for deadline := time.Now().Add(timeout); ; time.Sleep(pollInterval) {
		seen, isExpected := check()
		if isExpected {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("timeout after %v; last seen: %+v", timeout, seen)
		}
	}
}

// waitForCause returns the process of a live scene once its report has a cause that isExpected accepts.
func waitForCause(t *testing.T, listTraces func() []string, isExpected func(explain.Cause) bool) (
	process report.Process, cause explain.Cause,
) {
	t.Helper()
	waitUntil(t, func() (any, bool) {
		r, err := report.Build(listTraces(), nil, nil)
		if err != nil {
			return err, false
		}
		var seen []explain.Cause
		for _, process = range r.Processes {
			causes := []*explain.Cause{process.Cause}
			for _, call := range process.InCalls {
				causes = append(causes, call.Cause)
			}
			for _, found := range slices.DeleteFunc(causes, func(c *explain.Cause) bool { return c == nil }) {
				if cause, seen = *found, append(seen, *found); isExpected(cause) {
					return nil, true
				}
			}
		}
		return seen, false
	})
	return process, cause
}

func TestHangs(t *testing.T) {
	for _, test := range []struct {
		scene          string
		setup          testenv.Setup
		code, evidence string
		rootComment    string
	}{
		{"wait_through_queues", onPoCL, explain.UserEventCause, "^It waits for a barrier on `queue#1` .*, which waits for " +
			"WriteBuffer on `queue#2` .*, which waits for the user event `event#1` .* never been set", "user event"},
		{"wait_for_unflushed_queue", onRusticl, explain.UnflushedCause,
			"WriteBuffer on `queue#2` .* `queue#2` has not been flushed since", "write"},
		{"poll_unflushed_queue", onRusticl, explain.UnflushedCause, "`queue#1` has not been flushed since", "write"},
		{"wait_for_unflushed_callback", onRusticl, explain.UnflushedCause,
			"user event `event#1` .* The callback of `event#2` .* has not run: `queue#1` has not been flushed",
			"write"},
		{"block_callback", onPoCL, explain.CallbackCause,
			`Thread \d+ is inside the callback of .event#3. \(registered at call \d+`, "locking callback"},
		{"wait_in_callback", onPoCL, explain.CallbackCause, "^It blocks inside the callback of", "waiting callback"},
		{"use_after_fork", testenv.Setup{Attach: testenv.Proxy}, explain.ForkCause,
			`forked from pid \d+ after OpenCL was initialized there \(it had listed devices\)`, ""},
	} {
		t.Run(test.scene, func(t *testing.T) {
			t.Parallel()
			pattern := regexp.MustCompile(test.evidence)
			_, cause := waitForCause(t, startScene(t, test.setup, test.scene), func(c explain.Cause) bool {
				return c.Code == test.code && pattern.MatchString(c.Evidence)
			})
			if test.rootComment != "" && cause.CallSite.FormatLocation() != findLine(t, test.rootComment) {
				t.Errorf("the root is at %v, expected %s", cause.CallSite, findLine(t, test.rootComment))
			}
			assertFixedSceneIsClean(t, test.setup, test.scene)
		})
	}
}

func TestEndlessKernelIsMarkedAsRunning(t *testing.T) {
	t.Parallel()
	assertFixedSceneIsClean(t, onPoCL, "run_endless_kernel")
	listTraces := startScene(t, onPoCL, "run_endless_kernel")
	waitUntil(t, func() (any, bool) {
		process, cause := waitForCause(t, listTraces, func(c explain.Cause) bool { return c.Code == explain.RunningCause })
		var states []string
		for _, pending := range process.Pending {
			states = append(states, pending.Name+" "+pending.State)
		}
		if !slices.Equal(states, []string{"await_flag running", "clear queued"}) {
			return states, false
		}
		assertMatches(t, cause.Evidence, "^Kernel `await_flag` .* is the running command.* `clear` .* is complete")
		return nil, true
	})
}

func TestCauseFromFollowedModel(t *testing.T) {
	t.Parallel()
	listTraces := startScene(t, onPoCL, "wait_through_queues")
	waitUntil(t, func() (any, bool) { return "no trace", len(listTraces()) == 1 })
	reader, err := trace.Open(listTraces()[0])
	testenv.Must(t, err)
	defer reader.Close()
	reader.Follow()
	m := model.New(reader)
	waitUntil(t, func() (any, bool) {
		for range m.Events() {
		}
		if !errors.Is(reader.Err(), trace.ErrPending) {
			t.Fatalf("the reader stopped with %v, expected ErrPending", reader.Err())
		}
		for call := range reader.UnfinishedCalls() {
			if cause := explain.FindCause(m, call, time.Now().UnixNano()); cause != nil {
				return cause, cause.Code == explain.UserEventCause && call.Function.Name == "clEnqueueReadBuffer"
			}
		}
		return "no cause", false
	})
}

func TestCallbackIsRecordedInEveryMode(t *testing.T) {
	testenv.RunInAttachModes(t, func(t *testing.T, setup testenv.Setup) {
		// The callback's exit may come after the program's, so only its entry is certain.
		var registration trace.ID
		var entries []*trace.CallbackEntry
		setup.Run(t, compileScenes(t), "block_callback", "fixed").Succeeded(t).Trace(t, func(event trace.Event) {
			if call, isCall := event.(*trace.Call); isCall && call.Function.Name == "clSetEventCallback" {
				registration = call.ID
			} else if entry, isEntry := event.(*trace.CallbackEntry); isEntry {
				entries = append(entries, entry)
			}
		})
		if len(entries) != 1 || entries[0].Registration != registration || entries[0].Function.Name != "clSetEventCallback" {
			t.Errorf("got the entries %+v, expected one of the call %+v", entries, registration)
		}
	})
}
