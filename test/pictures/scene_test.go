// Package pictures tests cltap show, the HTML page and the chrome and pprof formats through the
// command line, on traces of real programs.
package pictures

import (
	"encoding/json"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

// markup is how a person is to see the name that scene.c gives a range and a kernel.
const markup = `</script><img src=x onerror="document.title='owned'">&amp;\x1b[31m\xff`

var traced = testenv.Setup{Attach: testenv.Proxy, Env: []string{"CLTAP_DEVICE_TIME=all"}}

func sceneProgram(t *testing.T) string {
	return testenv.Compile(t, "testdata/scene.c", "-lOpenCL", "-ldl")
}

// record returns the trace of one run of a program.
func record(t *testing.T, setup testenv.Setup, argv ...string) string {
	t.Helper()
	result := setup.Run(t, argv...)
	if len(result.Traces) != 1 || result.Status > 0 {
		t.Fatalf("want one trace: %v", result)
	}
	return result.Traces[0]
}

func scene(t *testing.T, args ...string) string {
	t.Helper()
	return record(t, traced, append([]string{sceneProgram(t)}, args...)...)
}

func cltap(t *testing.T, args ...string) testenv.Result {
	t.Helper()
	return testenv.Setup{}.Run(t, append([]string{testenv.Reader(t)}, args...)...)
}

// line is a line of cltap show --json.
type line struct {
	Type, Function, Status, Command, Explanation, Range, Name string
	Number, PID, Thread, Code                                 int
	Start, Duration                                           int64
	Unfinished, Discovery                                     bool
	Args                                                      map[string]any
}

// shown returns the lines of one type that cltap show --json prints.
func shown(t *testing.T, kind string, args ...string) (lines []line) {
	t.Helper()
	for text := range strings.Lines(cltap(t, append([]string{"show", "--json"}, args...)...).Succeeded(t).Stdout) {
		var l line
		if err := json.Unmarshal([]byte(text), &l); err != nil {
			t.Fatalf("%v in %s", err, text)
		}
		if l.Type == kind {
			lines = append(lines, l)
		}
	}
	return lines
}
