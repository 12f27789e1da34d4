package mock_test

import (
	"slices"
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

// runStubClient runs a scenario of testdata/stub_client.c untraced and traced, and fails unless both
// succeed with the same output.
func runStubClient(t *testing.T, setup testenv.Setup, arguments ...string) (traced, untraced testenv.Result) {
	t.Helper()
	if setup.Drivers == nil {
		setup.Drivers = []testenv.Driver{testenv.StubDriver(t, "STUB")}
	}
	argv := append([]string{testenv.Compile(t, "testdata/stub_client.c", "-lOpenCL")}, arguments...)
	baseline := setup
	baseline.Attach = testenv.Untraced
	untraced = baseline.Run(t, argv...).Succeeded(t)
	return setup.Run(t, argv...).Like(t, untraced), untraced
}

func assertStdout(t *testing.T, result testenv.Result, expected string) {
	t.Helper()
	if result.Stdout != expected {
		t.Errorf("the program printed %q, expected %q", result.Stdout, expected)
	}
}

// findCalls returns the trace's calls of some functions, in order.
func findCalls(t *testing.T, result testenv.Result, functions ...string) (calls []*trace.Call) {
	t.Helper()
	result.Trace(t, func(event trace.Event) {
		if call, ok := event.(*trace.Call); ok && !call.Discovery && slices.Contains(functions, call.Function.Name) {
			calls = append(calls, call.Clone())
		}
	})
	return calls
}
