package main

import (
	"testing"

	"cltap/internal/config"
	"cltap/internal/testenv"
	"cltap/trace"
)

func TestCommandCountsMustBeConsistent(t *testing.T) {
	const enqueuedCount = 10
	for _, test := range []struct {
		name, deviceTime string
		counts           commandCounts
		valid            bool
	}{
		{"sampled", deviceTimeSample, commandCounts{enqueued: 10, timed: 2, finished: 2}, true},
		{"missing command", deviceTimeSample, commandCounts{enqueued: 9, timed: 2, finished: 2}, false},
		{"extra command", deviceTimeSample, commandCounts{enqueued: 11, timed: 2, finished: 2}, false},
		{"missing record", deviceTimeSample, commandCounts{enqueued: 10, timed: 2, finished: 1}, false},
		{"no sample", deviceTimeSample, commandCounts{enqueued: 10}, false},
		{"all timed", deviceTimeAll, commandCounts{enqueued: 10, timed: 10, finished: 10}, true},
		{"one untimed", deviceTimeAll, commandCounts{enqueued: 10, timed: 9, finished: 9}, false},
		{"none timed", deviceTimeOff, commandCounts{enqueued: 10}, true},
		{"one timed", deviceTimeOff, commandCounts{enqueued: 10, timed: 1, finished: 1}, false},
	} {
		if err := test.counts.checkConsistency(test.deviceTime, enqueuedCount); (err == nil) != test.valid {
			t.Errorf("%s: error %v, expected valid=%t", test.name, err, test.valid)
		}
	}
}

func TestUnfinishedAndFailedCommandsAreNotCounted(t *testing.T) {
	var counts commandCounts
	for _, command := range []*trace.Command{{}, {Unfinished: true}, {Status: -5}} {
		counts.addEvent(command)
	}
	if counts.finished != 1 {
		t.Errorf("%d finished commands, expected 1", counts.finished)
	}
}

func TestCommandCheckReadsATrace(t *testing.T) {
	const commandCount = 51 // callstorm reads its buffer after the launches
	setup := testenv.Setup{Attach: testenv.Proxy, Env: []string{config.EnvDeviceTime + "=" + deviceTimeAll}}
	directory := setup.Run(t, testenv.Example(t, "callstorm"), "launch", "50").Succeeded(t).TraceDir
	timedCount, err := newCltapCommandCheck(deviceTimeAll)(directory, commandCount)
	if timedCount != commandCount || err != nil {
		t.Errorf("%d timed commands and error %v, expected %d and no error", timedCount, err, commandCount)
	}
	if _, err := newCltapCommandCheck(deviceTimeAll)(directory, commandCount+1); err == nil {
		t.Error("no error for a missing command")
	}
}

func TestCLInterceptCallsAreNotDeviceRecords(t *testing.T) {
	directory := t.TempDir()
	testenv.Write(t, directory+"/clintercept_trace.json", `[
{"ph":"X","pid":7,"tid":71,"name":"clEnqueueReadBuffer","ts":1.1,"dur":2.1},
{"ph":"X","pid":7,"tid":1.1,"name":"clEnqueueReadBuffer","ts":2.0,"dur":1.0,"args":{"id":1}},
`)
	if timedCount, err := checkCLInterceptCommands(directory, 2); timedCount != 1 || err != nil {
		t.Errorf("%d timed commands and error %v, expected 1 and no error", timedCount, err)
	}
}

func TestPeerMustHaveSomeDeviceRecords(t *testing.T) {
	for timedCount, valid := range map[int]bool{0: false, 2: true, 3: true, 4: false} {
		if err := checkPeerCommandCount(timedCount, 3); (err == nil) != valid {
			t.Errorf("%d records for 3 commands: error %v, expected valid=%t", timedCount, err, valid)
		}
	}
}
