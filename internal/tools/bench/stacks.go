package main

// This file is the stacks row: the cost of recording deep native stacks, and Python's frames.

import (
	_ "embed"
	"fmt"
	"strconv"

	"cltap/internal/config"
)

//go:embed launches.py
var launchScript string

const (
	addedFrameCount = 20
	// A launch in Python takes about as long as this many calls of the other rows.
	callsPerPythonLaunch = 100
	stacksOffName        = "cltap, --stacks off"
)

func (b *bench) measureStacks() error {
	churn := b.storm("churn", b.calls, 1)
	deepChurn := churn
	deepChurn.name = fmt.Sprintf("churn, %d frames deeper", addedFrameCount)
	deepChurn.argv = func(calls int) []string { return append(churn.argv(calls), strconv.Itoa(addedFrameCount)) }
	if err := b.overhead(deepChurn); err != nil {
		return err
	}
	if _, err := b.output(systemPython, "-c", "import pyopencl"); err != nil {
		_, err := fmt.Fprintf(b.out, "\nstacks: %s cannot import pyopencl, so its loops are left out.\n", systemPython)
		return err
	}
	for _, mode := range []string{"running", "blocked"} {
		if err := b.measurePythonLaunches(mode); err != nil {
			return err
		}
	}
	return nil
}

const systemPython = "/usr/bin/python3"

func (b *bench) measurePythonLaunches(mode string) error {
	launches := program("pyopencl", systemPython, "-c", launchScript, mode, strconv.Itoa(b.calls/callsPerPythonLaunch+1))
	launches.functions = []string{"clEnqueueNDRangeKernel"}
	cases := b.cases(launches, []tracer{bare, b.dropIn(stacksOffName, "inplace", config.EnvStacks+"=off"), b.inPlace()})
	if err := interleave(b.rounds, cases); err != nil {
		return err
	}
	var lines [][]string
	for _, s := range cases {
		line := []string{s.name, number(s.median(perIteration))}
		for _, baseline := range cases[:2] {
			ratios := getRoundRatios(s, baseline, perIteration)
			line = append(line, formatRatio(getMedian(ratios)), formatRange(ratios, formatRatio))
		}
		lines = append(lines, line)
	}
	columns := []string{"", "ns a launch", "times bare", "range", "times --stacks off", "range"}
	return b.table("stacks: pyopencl, "+mode+" queue", columns, lines)
}
