package report_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

var attachModes = []testenv.Attach{testenv.Proxy, testenv.Layer}

func TestDeviceTimesAreTheProgramsOwn(t *testing.T) {
	t.Parallel()
	for _, attach := range attachModes {
		for _, order := range []string{"in-order", "out-of-order"} {
			result := testenv.Setup{Attach: attach, Env: []string{"CLTAP_DEVICE_TIME=all"}}.Run(t,
				compileProgram(t, "timing"), order, "1500").Succeeded(t)
			var own []int64
			var total int64
			for _, line := range strings.Fields(result.Stdout) {
				ns, err := strconv.ParseInt(line, 10, 64)
				testenv.Must(t, err)
				own, total = append(own, ns), total+ns
			}
			var launches []uint64
			recorded := map[uint64]int64{}
			result.Trace(t, func(event trace.Event) {
				c, ok := event.(*trace.Command)
				if !ok {
					return
				}
				if c.Unfinished || !slices.IsSorted([]int64{c.Call.Start, c.Queued, c.Submitted, c.Start, c.End}) {
					t.Fatalf("%s, %s: a call at %d has the command %+v", attach, order, c.Call.Start, c)
				}
				if c.Name == "spin" {
					launches, recorded[c.Call.Index] = append(launches, c.Call.Index), c.End-c.Start
				}
			})
			slices.Sort(launches)
			assertEqual(t, "launches", [2]int{len(launches), len(own)}, [2]int{1500, 1500})
			for i, launch := range launches {
				if recorded[launch] != own[i] {
					t.Fatalf("%s, %s: launch %d ran for %d ns, and the trace has %d", attach, order, i, own[i],
						recorded[launch])
				}
			}
			spin := findByName(t, buildReport(t, result.Traces...).Kernels, "spin")
			assertEqual(t, "total", spin.Device.Total, total)
			assertEqual(t, "estimated", spin.Estimated, false)
		}
	}
}

func TestSamplingKeepsCountsExact(t *testing.T) {
	t.Parallel()
	// This device runs commands on the calling thread, so they stay short on a busy machine.
	setup := testenv.Setup{Attach: testenv.Proxy, Env: []string{"POCL_DEVICES=basic"}}
	r := runAndReport(t, setup, "scenes", "tiny-launches", "20000")
	bump := findByName(t, r.Kernels, "bump")
	if bump.Count != 20001 || !bump.Estimated || bump.Timed < 1000 || bump.Timed >= bump.Count {
		t.Errorf("by default: %+v", bump)
	}
	assertContains(t, formatReport(t, r), "~ estimated from the")
	bump = findByName(t, runAndReport(t, setup, "scenes", "tiny-launches", "999").Kernels, "bump")
	if bump.Timed != 1000 || bump.Estimated {
		t.Errorf("within the first 1,000: %+v", bump)
	}
	setup.Env = append(setup.Env, "CLTAP_DEVICE_TIME=off")
	bump = findByName(t, runAndReport(t, setup, "scenes", "tiny-launches", "2000").Kernels, "bump")
	if bump.Count != 2001 || bump.Timed != 0 || bump.Estimated {
		t.Errorf("with timing off: %+v", bump)
	}
}

// Two runs never take the same time, so this samples a simulated run, whose true total is known.
// It has about 200 weighted samples for 1,000 sizes.
func TestSampledTotalsAreWithinFivePercent(t *testing.T) {
	t.Parallel()
	for seed := range uint64(20) {
		s := newSimulation(seed, 250)
		s.runManySizes()
		bump := findByName(t, s.buildReport(t).Kernels, "bump")
		if bump.Count != s.durations.Count || !bump.Estimated || bump.Timed > bump.Count/100 {
			t.Errorf("seed %d: %d launches, %d timed, estimated is %t", seed, bump.Count, bump.Timed, bump.Estimated)
		}
		assertWithin(t, "total", bump.Device.Total, s.durations.Total, 0.05)
	}
}

func TestProgramDoesNotNoticeTiming(t *testing.T) {
	t.Parallel()
	for _, driver := range testenv.Drivers() {
		t.Run(driver.Name(), func(t *testing.T) {
			setup := testenv.Setup{Drivers: []testenv.Driver{driver}}
			scene, expected := "observe", 14
			if driver == testenv.Oclgrind { // which hangs, untraced, on a queue with no list of properties
				scene, expected = "observe-old", 6
			}
			untraced := setup.Run(t, compileProgram(t, "timing"), scene).Succeeded(t)
			for _, setup.Attach = range attachModes {
				result := setup.Run(t, compileProgram(t, "timing"), scene).Like(t, untraced)
				commands := 0
				result.Trace(t, func(event trace.Event) {
					if c, ok := event.(*trace.Command); ok && !c.Unfinished {
						commands++
					}
				})
				assertEqual(t, "commands timed meanwhile", commands, expected)
			}
		})
	}
}

func TestCommandThatNeverRuns(t *testing.T) {
	t.Parallel()
	for _, attach := range attachModes {
		r := runAndReport(t, testenv.Setup{Attach: attach}, "timing", "stuck", "200")
		assertEqual(t, "timed on the other queue", findByName(t, r.Kernels, "spin").Timed, 200)
		assertEqual(t, "pending", listPending(r), []string{"bump 8 / 4"})
	}
}

func TestCommandThatFails(t *testing.T) {
	t.Parallel()
	untraced := testenv.Setup{}.Run(t, compileProgram(t, "timing"), "cancelled").Succeeded(t)
	for _, attach := range attachModes {
		r := buildReport(t,
			testenv.Setup{Attach: attach}.Run(t, compileProgram(t, "timing"), "cancelled").Like(t, untraced).Traces...)
		spin := findByName(t, r.Kernels, "spin")
		assertEqual(t, "launched, timed and failed", [3]uint64{spin.Count, spin.Timed, spin.Failed}, [3]uint64{1, 0, 1})
		if len(r.Errors) != 1 || !r.Errors[0].OnDevice || !strings.Contains(r.Errors[0].Explanation, "`spin`") {
			t.Errorf("errors: %+v", r.Errors)
		}
		assertEqual(t, "pending", listPending(r), nil)
	}
}

func TestSyncLetsUserEventsThrough(t *testing.T) {
	t.Parallel()
	untraced := testenv.Setup{}.Run(t, compileProgram(t, "timing"), "observe").Succeeded(t)
	testenv.Setup{Attach: testenv.Proxy, Env: []string{"CLTAP_SYNC=1"}}.Run(t, compileProgram(t, "timing"),
		"observe").Like(t, untraced)
}
