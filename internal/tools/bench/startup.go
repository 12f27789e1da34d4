package main

// This file is the startup row: the time and memory that a tracer adds to a short program.

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// startupTargetMargin is the 95% confidence margin, in seconds, at which the row has enough rounds.
	startupTargetMargin = 0.1e-3
	// startupBatchFactor times -rounds is the number of rounds between two checks of the margin.
	startupBatchFactor = 5
	// controlName is a second bare case, whose added time shows the error of the method.
	controlName = "bare, as a control"
)

// measureStartup runs the tracers that need a process of their own apart from the others, and for one
// batch only: they take much longer for each run, and would disturb the run that follows.
func (b *bench) measureStartup() error {
	w := program("device_query", b.example("device_query"))
	control := tracer{name: controlName, attach: bare.attach}
	libraryCases := b.cases(w, append(b.chosen(b.proxy(), b.inPlace(), b.clinterceptTimeline()), control))
	if err := b.runUntilPrecise(libraryCases); err != nil {
		return err
	}
	lines := [][]string{formatStartupLine(libraryCases[0], nil)}
	for _, s := range libraryCases[1:] {
		lines = append(lines, formatStartupLine(s, libraryCases[0]))
	}

	if processCases := b.cases(w, b.chosen(b.underRun(), b.thapiWith())); len(processCases) > 1 {
		if err := interleave(startupBatchFactor*b.rounds, processCases); err != nil {
			return err
		}
		for _, s := range processCases[1:] {
			lines = append(lines, formatStartupLine(s, processCases[0]))
		}
	}
	columns := []string{"", "runs", "ms", "spread", "ms added", "95% confidence", "peak MB", "MB added"}
	return b.table("startup: device_query from start to exit", columns, lines)
}

// runUntilPrecise runs batches of rounds until every case's time added to cases[0] is known within
// startupTargetMargin, or -startup-timeout has passed. Each round has a random order, so that no case
// always follows the same one.
func (b *bench) runUntilPrecise(cases []*series) error {
	deadline := time.Now().Add(b.startupTimeout)
	order := slices.Clone(cases)
	isImprecise := func(s *series) bool {
		return getMedianMargin(getRoundDifferences(s, cases[0], "wall")) > startupTargetMargin
	}
	for {
		for range startupBatchFactor * b.rounds {
			rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
			if err := interleave(1, order); err != nil {
				return err
			}
		}
		if !slices.ContainsFunc(cases, isImprecise) {
			return nil
		}
		if time.Now().After(deadline) {
			_, err := fmt.Fprintf(b.out,
				"\nstartup: the confidence margin is still over %g ms after -startup-timeout %v.\n",
				startupTargetMargin*1e3, b.startupTimeout)
			return err
		}
	}
}

// formatStartupLine leaves the added figures blank if baseline is nil.
func formatStartupLine(s, baseline *series) []string {
	var addedTime, margin, addedMemory string
	if baseline != nil {
		differences := getRoundDifferences(s, baseline, "wall")
		addedTime = fmt.Sprintf("%.2f", getMedian(differences)*1e3)
		if seconds := getMedianMargin(differences); !math.IsInf(seconds, 0) {
			margin = fmt.Sprintf("±%.2f", seconds*1e3)
		}
		addedMemory = fmt.Sprintf("%.1f", getMedian(getRoundDifferences(s, baseline, "peak"))/1e6)
	}
	return []string{s.name, number(float64(len(s.runs))), number(s.median("wall") * 1e3), s.spread("wall"),
		addedTime, margin, number(s.median("peak") / 1e6), addedMemory}
}
