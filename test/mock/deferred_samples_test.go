package mock_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"cltap/internal/testenv"
)

// On NVIDIA, an event callback slows the commands that follow it.
func TestNVIDIACommandsThatTheProgramWaitsForNeedNoCallback(t *testing.T) {
	for suffix, isCallbackExpected := range map[string]bool{"STUB": true, "NV": false} {
		setup := testenv.Setup{Attach: testenv.Beside, Drivers: []testenv.Driver{testenv.StubDriver(t, suffix)}}
		setup.Env = []string{"STUB_LOG=" + driverLogName, "CLTAP_DEVICE_TIME=all"}
		traced, _ := runStubClient(t, setup, "launch", "50")
		const pendingCount = 4 // The program releases each queue with one command pending.
		callbackCount, timedCount := len(readDriverLog(t, traced, "set_event_callback")), countCompletedCommands(t, traced)
		if timedCount == 0 || (callbackCount > pendingCount) != isCallbackExpected {
			t.Errorf("%s: %d callbacks for %d timed commands", suffix, callbackCount, timedCount)
		}
	}
}

func TestRetainedEventsChangeNoReferenceCount(t *testing.T) {
	testenv.RunInAttachModes(t, func(t *testing.T, setup testenv.Setup) {
		setup.Drivers = []testenv.Driver{testenv.StubDriver(t, "NV")}
		traced, _ := runStubClient(t, setup, "count-references")
		assertStdout(t, traced, "references: event 1, queue 2\n")
		if timedCount := countCompletedCommands(t, traced); timedCount != 3 {
			t.Errorf("%d commands have device times, expected 3", timedCount)
		}
	})
}

func TestCommandOfAnIdleProgramGetsItsTimesWithoutACallback(t *testing.T) {
	setup := testenv.Setup{Attach: testenv.Beside, Drivers: []testenv.Driver{testenv.StubDriver(t, "NV")}}
	logPath := filepath.Join(t.TempDir(), driverLogName)
	setup.Env = []string{"STUB_LOG=" + logPath}
	process := setup.Command(t, testenv.Compile(t, "testdata/stub_client.c", "-lOpenCL"), "launch-and-pause")
	testenv.Must(t, process.Start())
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		paths, err := filepath.Glob(process.TraceDir + "/*.cltap")
		testenv.Must(t, err)
		if len(paths) == 1 && countCompletedCommands(t, testenv.Result{Traces: paths}) == 1 {
			log, err := os.ReadFile(logPath)
			testenv.Must(t, err)
			if len(log) == 0 || bytes.Contains(log, []byte("set_event_callback")) {
				t.Errorf("the driver's log is empty or has a callback:\n%s", log)
			}
			return
		}
	}
	t.Error("the command has no device times after a minute")
}
