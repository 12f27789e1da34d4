package main

import (
	"errors"
	"regexp"
	"slices"
	"testing"

	"cltap/internal/testenv"
)

func TestLoopNamesMatchTheCTable(t *testing.T) {
	source, err := helpers.ReadFile("c/loops/workloads.c")
	testenv.Must(t, err)
	var names []string
	for _, match := range regexp.MustCompile(`\{"(\w+)", run_`).FindAllSubmatch(source, -1) {
		names = append(names, string(match[1]))
	}
	if !slices.Equal(names, loopNames) {
		t.Errorf("workloads.c has %v, expected %v", names, loopNames)
	}
}

func TestSelectionRequiresExactNames(t *testing.T) {
	for _, args := range [][]string{{"-workloads", "kernel"}, {"-cases", "inplace,off"}} {
		if _, err := parse(args); err == nil {
			t.Errorf("no error for %v", args)
		}
	}
	o, err := parse([]string{"-cases", "time-all,thapi"})
	testenv.Must(t, err)
	selected, _ := (&bench{options: o}).selectLoopCases()
	if len(selected) != 1 || selected[0].key != "time-all" {
		t.Errorf("selected %v, expected only time-all, because THAPI has no path", selected)
	}
}

func TestFailedCaseDoesNotStopTheOthers(t *testing.T) {
	expectedErr := errors.New("missing record")
	attemptCount := 0
	failing := &series{once: func() (figures, error) {
		attemptCount++
		return nil, expectedErr
	}}
	passing := &series{once: func() (figures, error) { return figures{perIteration: 1}, nil }}
	err := interleaveAll(t.Context(), 3, []*series{failing, passing})
	if !errors.Is(err, expectedErr) || attemptCount != 1 || len(passing.runs) != 3 {
		t.Errorf("error %v, %d attempts and %d passing runs, expected 1 and 3", err, attemptCount, len(passing.runs))
	}
	cells := formatLoopColumn([]loopResult{{bare: passing, traced: []*series{failing}}}, 0, false)
	if expected := []string{failedLabel, "incomplete"}; !slices.Equal(cells, expected) {
		t.Errorf("cells %q, expected %q", cells, expected)
	}
}

func TestLoopColumnEndsWithTheRange(t *testing.T) {
	newResult := func(tracedTime, share float64) loopResult {
		traced := &series{runs: []figures{{perIteration: tracedTime, timedShare: share}}}
		return loopResult{bare: &series{runs: []figures{{perIteration: 100}}}, traced: []*series{traced}}
	}
	cells := formatLoopColumn([]loopResult{newResult(150, 0.02), newResult(101, 0.5)}, 0, true)
	if expected := []string{"1.500 (2%)", "1.010 (50%)", "1.010 to 1.500 (2% to 50%)"}; !slices.Equal(cells, expected) {
		t.Errorf("cells %q, expected %q", cells, expected)
	}
}
