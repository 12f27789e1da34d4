package stacks

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

// runFrames returns the frames that Python reported for each call, and the recorded stacks.
func runFrames(t *testing.T, interpreter string) (expected [][]trace.PythonFrame, stacks map[uint64]*trace.Stack) {
	t.Helper()
	script, err := filepath.Abs("testdata/frames.py")
	testenv.Must(t, err)
	result := testenv.Setup{Attach: testenv.Beside}.Run(t, interpreter, script).Succeeded(t)
	for line := range strings.Lines(result.Stdout) {
		var frames []trace.PythonFrame
		testenv.Must(t, json.Unmarshal([]byte(line), &frames))
		expected = append(expected, frames)
	}
	stacks = readStacksBySize(t, result)
	if len(expected) == 0 || len(stacks) != len(expected) {
		t.Fatalf("got %d stacks for %d calls", len(stacks), len(expected))
	}
	return expected, stacks
}

func assertPythonFrames(t *testing.T, interpreter string) {
	t.Helper()
	expected, stacks := runFrames(t, interpreter)
	for index, frames := range expected {
		stack := stacks[uint64(index+1)]
		if !slices.Equal(stack.Python, frames) || stack.IsTruncated {
			t.Fatalf("call %d has the frames %v (truncated: %t), expected %v", index+1, stack.Python, stack.IsTruncated, frames)
		}
	}
}

func TestPythonFramesEqualTheInterpretersOwn(t *testing.T) {
	assertPythonFrames(t, "/usr/bin/python3")
}
