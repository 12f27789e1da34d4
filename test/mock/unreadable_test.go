package mock_test

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cltap/internal/opencl/api"
	"cltap/internal/testenv"
	"cltap/trace"
)

// refusals is the outcome of unreadable.c for all functions.
type refusals struct {
	lines   map[string][]string // by function
	crashes []string            // the line of each call that ended the program
	traces  []string
}

// runUnreadable runs unreadable.c. After a crash it starts again at the next function.
func runUnreadable(t *testing.T, setup testenv.Setup) refusals {
	t.Helper()
	_, driver := build(t)
	source := filepath.Join(testenv.Root(t), "build", "test", "mock", "unreadable.c")
	program := testenv.Compile(t, source, "-Wno-unused-function", "-ldl")
	setup.Drivers = []testenv.Driver{testenv.DriverAt(driver)}
	outcome := refusals{lines: map[string][]string{}}
	for first := 0; ; {
		result := setup.Run(t, program, driver, strconv.Itoa(first))
		outcome.traces = append(outcome.traces, result.Traces...)
		var function, line string
		for line = range strings.Lines(result.Stdout) {
			function, _, _ = strings.Cut(line, "\t")
			outcome.lines[function] = append(outcome.lines[function], line)
		}
		if result.Status == 0 && result.Stderr == "" {
			return outcome
		}
		if result.Signal == 0 || line == "" {
			t.Fatalf("status %d, signal %d, after %q\n%s", result.Status, result.Signal, line, result.Stderr)
		}
		outcome.crashes = append(outcome.crashes, line+result.Signal.String())
		first = 1 + slices.IndexFunc(api.Functions, func(f api.Function) bool { return f.Name == function })
	}
}

func assertNoCrash(t *testing.T, outcome refusals) {
	t.Helper()
	const shownCount = 20
	if count := len(outcome.crashes); count > 0 {
		shown := outcome.crashes[:min(count, shownCount)]
		t.Fatalf("%d functions crashed, among them:\n%s", count, strings.Join(shown, "\n"))
	}
}

func assertSameStatuses(t *testing.T, traced, untraced refusals) {
	t.Helper()
	for _, f := range api.Functions {
		actual, expected := traced.lines[f.Name], untraced.lines[f.Name]
		if len(actual) != len(expected) {
			t.Errorf("%s was called %d times, expected %d", f.Name, len(actual), len(expected))
			continue
		}
		for i := range actual {
			if actual[i] != expected[i] {
				t.Errorf("traced:   %suntraced: %s", actual[i], expected[i])
				break
			}
		}
	}
}

// assertFunctionsWereTraced checks that the library was in the path of every function that was called.
func assertFunctionsWereTraced(t *testing.T, traced refusals) {
	t.Helper()
	counts := map[string]int{}
	for _, path := range traced.traces {
		testenv.Read(t, path, func(event trace.Event) {
			if call, ok := event.(*trace.Call); ok {
				counts[call.Function.Name]++
			}
		})
	}
	for _, f := range api.Functions {
		if len(traced.lines[f.Name]) > 0 && counts[f.PublicName()] == 0 && !slices.Contains(byLoader, f.Name) {
			t.Errorf("the trace has no call of %s", f.Name)
		}
	}
}

func TestRefusedCallsNeverReadArguments(t *testing.T) {
	calledFunctions := map[string]bool{}
	for name, env := range map[string][]string{
		"default":         nil,
		"device time all": {"CLTAP_DEVICE_TIME=all", "CLTAP_SAVE_PROGRAMS=1"},
		"drafts":          {"MOCK_DRAFTS=1"},
	} {
		t.Run(name, func(t *testing.T) {
			untraced := map[testenv.Loader]refusals{}
			for _, loader := range []testenv.Loader{testenv.SystemLoader, testenv.Layerless} {
				untraced[loader] = runUnreadable(t, testenv.Setup{Loader: loader, Env: env})
				assertNoCrash(t, untraced[loader])
				for function := range untraced[loader].lines {
					calledFunctions[function] = true
				}
			}
			testenv.RunInAttachModes(t, func(t *testing.T, setup testenv.Setup) {
				setup.Env = env
				traced := runUnreadable(t, setup)
				assertNoCrash(t, traced)
				assertSameStatuses(t, traced, untraced[setup.Loader])
				assertFunctionsWereTraced(t, traced)
			})
		})
	}
	for _, f := range api.Functions {
		if !calledFunctions[f.Name] {
			t.Errorf("%s was never called", f.Name)
		}
	}
}
