//go:build wine

package mock_test

import (
	"cmp"
	"strings"
	"testing"

	"cltap/internal/opencl/api"
	"cltap/internal/testenv"
	"cltap/internal/testenv/wine"
)

// windowsMock is a prefix with the mock's driver and programs.
type windowsMock struct {
	*wine.Prefix
	driver, caller, unreadable string
}

func newWindowsMock(t *testing.T) windowsMock {
	t.Helper()
	m := windowsMock{Prefix: wine.NewPrefix(t)}
	m.InstallProduct(t)
	directory := writeSources(t)
	m.driver = m.InstallProgram(t, wine.Compile(t, directory+"/driver.c", "-O0", "-shared"), "driver.dll")
	m.caller = m.InstallProgram(t, wine.Compile(t, directory+"/caller.c", "-O0"), "caller.exe")
	m.unreadable = m.InstallProgram(t, wine.Compile(t, directory+"/unreadable.c", "-Wno-unused-function"), "unreadable.exe")
	return m
}

func (m windowsMock) run(t *testing.T, mode wine.AttachMode, env []string, argv ...string) testenv.Result {
	t.Helper()
	m.Register(t, mode, m.driver)
	process := m.CommandInMode(t, mode, argv...)
	for _, change := range env {
		process.Setenv(change)
	}
	return process.Finish(t)
}

func (m windowsMock) runCaller(t *testing.T, mode wine.AttachMode, env ...string) session {
	t.Helper()
	return parseSession(t, m.run(t, mode, env, m.caller, m.driver, "own"))
}

func (m windowsMock) runUnreadable(t *testing.T, mode wine.AttachMode) refusals {
	t.Helper()
	result := m.run(t, mode, []string{"CLTAP_DEVICE_TIME=all"}, m.unreadable, m.driver, "0")
	if result.Status != 0 || result.Stderr != "" {
		t.Fatalf("status %d after %q\n%s", result.Status, result.Stdout[max(0, len(result.Stdout)-200):], result.Stderr)
	}
	outcome := refusals{lines: map[string][]string{}, traces: result.Traces}
	for line := range strings.Lines(result.Stdout) {
		function, _, _ := strings.Cut(line, "\t")
		outcome.lines[function] = append(outcome.lines[function], line)
	}
	return outcome
}

func TestEveryFunctionUnderWine(t *testing.T) {
	t.Parallel()
	m := newWindowsMock(t)
	calledFunctions := map[string]bool{}
	for _, variant := range []struct{ name, variable, deviceTime string }{
		{name: "every function", variable: "MOCK_DRAFTS"},
		{name: "device time", variable: "MOCK_DRAFTS", deviceTime: "all"},
		{name: "drafts", variable: "MOCK_DRAFTS=1"},
	} {
		untraced := m.runCaller(t, wine.Untraced, variant.variable)
		for _, e := range untraced.exchanges {
			calledFunctions[e.function] = true
		}
		for _, mode := range []wine.AttachMode{wine.Layer, wine.Exports} {
			t.Run(variant.name+"/"+string(mode), func(t *testing.T) {
				traced := m.runCaller(t, mode, variant.variable, "CLTAP_DEVICE_TIME="+cmp.Or(variant.deviceTime, "off"))
				// Timing adds events and queue properties to what the driver sees.
				compare(t, traced, untraced, variant.deviceTime == "")
				checkUnknown(t, traced, untraced, testenv.Layer)
				checkTrace(t, traced)
			})
		}
	}
	for _, f := range api.Functions {
		if !calledFunctions[f.Name] {
			t.Errorf("%s was never called", f.Name)
		}
	}
}

func TestRefusedCallsUnderWine(t *testing.T) {
	t.Parallel()
	m := newWindowsMock(t)
	untraced := m.runUnreadable(t, wine.Untraced)
	for _, mode := range []wine.AttachMode{wine.Layer, wine.Exports} {
		t.Run(string(mode), func(t *testing.T) {
			traced := m.runUnreadable(t, mode)
			assertSameStatuses(t, traced, untraced)
			assertFunctionsWereTraced(t, traced)
		})
	}
}
