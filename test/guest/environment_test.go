package guest

import (
	"testing"

	"cltap/internal/testenv"
)

// setenv can free the array that another thread's getenv is reading.
func TestEnvironmentIsNeverModified(t *testing.T) {
	const callCount = 10
	argv := buildScenario(t, "environment", "watch", callCount)
	t.Run("traced", func(t *testing.T) {
		runOnStub(t, func(t *testing.T, setup testenv.Setup) {
			result := unharmed(t, setup, argv...).Succeeded(t)
			wantCalls(t, result, marker, callCount)
			assertAttachNote(t, setup, result.Trace(t))
		})
	})
	t.Run("disabled", func(t *testing.T) {
		runOnStub(t, func(t *testing.T, setup testenv.Setup) {
			setup.Env = []string{"CLTAP_DISABLE=1"}
			wantCalls(t, unharmed(t, setup, argv...).Succeeded(t), marker)
		})
	})
	// This loader cuts OCL_ICD_FILENAMES short at its first colon, which removes the library from it.
	t.Run("cltap run", func(t *testing.T) {
		setup := testenv.Setup{Loader: testenv.Layerless, Drivers: []testenv.Driver{}}
		setup.Env = []string{"OCL_ICD_FILENAMES=" + testenv.StubDriver(t, "STUB").Path(t)}
		result := setup.Run(t, cltapRun(t, append([]string{"--"}, argv...)...)...).Succeeded(t)
		if expected := untraced(t, setup, argv...).Stdout; result.Stdout != expected {
			t.Errorf("the program printed %q, expected %q", result.Stdout, expected)
		}
		wantCalls(t, result, marker, callCount)
	})
}
