package guest

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"cltap/internal/testenv"
)

// These are the values of RLIMIT_FSIZE that the scenarios of write_errors.c take.
const (
	noFileSizeLimit   = 0
	tinyFileSizeLimit = 1000
)

func TestRecordingResumesAfterWriteError(t *testing.T) {
	cause := syscall.EFBIG.Error()
	for _, scenario := range []string{"at-first-call", "until-objects-exist", "in-existing-trace"} {
		t.Run(scenario, func(t *testing.T) {
			runOnStub(t, func(t *testing.T, setup testenv.Setup) {
				setup.Env = []string{timeAllCommands}
				withoutError := buildScenario(t, "write_errors", scenario, noFileSizeLimit)
				complete := setup.Run(t, withoutError...).Succeeded(t).Trace(t)
				result := warned(t, setup, cause, buildScenario(t, "write_errors", scenario, tinyFileSizeLimit)...)
				recorded := result.Trace(t)
				if dropped := int(recorded.Losses.Dropped); dropped == 0 || recorded.Total+dropped != complete.Total {
					t.Errorf("%d calls were kept and %d dropped, of %d", recorded.Total, dropped, complete.Total)
				}
				if !strings.Contains(strings.ToLower(recorded.Losses.Reason), cause) {
					t.Errorf("Losses.Reason is %q, expected %q in it", recorded.Losses.Reason, cause)
				}
				assertAttachNote(t, setup, recorded)
				assertLaunchHasNames(t, result)
				if timed := countCompletedCommands(t, result); timed[kernelName] != 1 {
					t.Errorf("timed commands: %v, expected one launch of %s", timed, kernelName)
				}
			})
		})
	}
}

func TestWarningStaysOutOfTheProgramsFiles(t *testing.T) {
	for _, scenario := range []string{"reuse-descriptor-2", "replace-descriptor-2", "open-descriptor-2-late"} {
		t.Run(scenario, func(t *testing.T) {
			runOnStub(t, func(t *testing.T, setup testenv.Setup) {
				argv := buildScenario(t, "write_errors", scenario, tinyFileSizeLimit)
				result := setup.Run(t, argv...).Succeeded(t)
				if result.Trace(t).Losses.Dropped == 0 {
					t.Error("no call was dropped, so the library had nothing to warn about")
				}
				content, err := os.ReadFile(filepath.Join(result.Home, "data.txt"))
				testenv.Must(t, err)
				if expected := "first,second"; string(content) != expected {
					t.Errorf("the program's file holds %q, expected %q", content, expected)
				}
			})
		})
	}
}
