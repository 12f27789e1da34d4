// Package causes tests that a default run names the causes of hangs and late failures, on real drivers.
package causes

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cltap/internal/analysis/report"
	"cltap/internal/testenv"
)

const scenesSource = "testdata/scenes.c"

func compileScenes(t *testing.T) string {
	return testenv.Compile(t, scenesSource, "-g", "-O0", "-Wno-deprecated-declarations", "-lOpenCL", "-lpthread")
}

// findLine returns "scenes.c:N" for the line that ends in a comment.
func findLine(t *testing.T, comment string) string {
	t.Helper()
	source, err := os.ReadFile(scenesSource)
	testenv.Must(t, err)
	index := slices.IndexFunc(strings.Split(string(source), "\n"), func(line string) bool {
		return strings.HasSuffix(line, "; // "+comment)
	})
	if index < 0 {
		t.Fatalf("%s has no comment %q", scenesSource, comment)
	}
	return fmt.Sprintf("scenes.c:%d", index+1)
}

func assertMatches(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("got %q, expected a match of %q", text, pattern)
	}
}

// assertFixedSceneIsClean runs the corrected twin of a scene.
func assertFixedSceneIsClean(t *testing.T, setup testenv.Setup, scene string) {
	t.Helper()
	r, err := report.Build(setup.Run(t, compileScenes(t), scene, "fixed").Succeeded(t).Traces, nil, nil)
	testenv.Must(t, err)
	if len(r.Errors) > 0 {
		t.Errorf("the fixed scene has errors: %+v", r.Errors)
	}
	for _, process := range r.Processes {
		// A callback may still be in its last call when the program exits.
		hasCause := func(call report.InCall) bool { return call.Cause != nil }
		if process.Cause != nil && process.Cause.Fix != "" || slices.ContainsFunc(process.InCalls, hasCause) {
			t.Errorf("the fixed scene has a cause: %+v, %+v", process.Cause, process.InCalls)
		}
	}
}
