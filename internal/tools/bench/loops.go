package main

// This file is the loops row: the cost of tracing the enqueue loops of c/loops.

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"cltap/internal/config"
)

const perIteration = "ns_per_iteration"

// loopNames are the workloads of c/loops/workloads.c.
var loopNames = []string{
	"events", "roundtrip", "sizes", "kernel20us", "kernel100us", "chained", "kernels", "finish",
	"queues", "threads", "profiled", "maps", "frames", "launch", "transfers", "mixed",
}

// loopFunctions are the functions whose calls c/loops/stream.c counts.
var loopFunctions = []string{
	"clSetKernelArg", "clEnqueueNDRangeKernel", "clEnqueueWriteBuffer", "clEnqueueReadBuffer", "clEnqueueMapBuffer",
	"clEnqueueUnmapMemObject", "clFlush", "clFinish", "clGetEventProfilingInfo", "clReleaseEvent",
}

// A loopCase is a tracer with a kind of device timing.
type loopCase struct {
	key       string // its name for -cases
	timing    string // its label in the tables
	sampled   bool
	newTracer func(*bench) tracer
}

var loopCases = []loopCase{
	{key: "inplace", timing: "sampled timing", sampled: true, newTracer: (*bench).newSampledTracer},
	{key: "proxy", timing: "sampled timing", sampled: true, newTracer: (*bench).newSampledProxyTracer},
	{key: "time-all", timing: "full timing", newTracer: (*bench).newFullTimingTracer},
	{key: "time-off", timing: "no timing", newTracer: (*bench).newUntimedTracer},
	{key: "thapi", timing: "full timing", newTracer: (*bench).newTimingTHAPI},
	{key: "clintercept", timing: "full timing", newTracer: (*bench).newTimingCLIntercept},
}

func getLoopCaseKeys() (keys []string) {
	for _, c := range loopCases {
		keys = append(keys, c.key)
	}
	return keys
}

// newSampledTracer is cltap in place with default settings.
func (b *bench) newSampledTracer() tracer {
	t := b.inPlace()
	t.checkCommands = newCltapCommandCheck(deviceTimeSample)
	return t
}

func (b *bench) newSampledProxyTracer() tracer {
	t := b.proxy()
	t.checkCommands = newCltapCommandCheck(deviceTimeSample)
	return t
}

func (b *bench) newFullTimingTracer() tracer { return b.newDeviceTimeTracer(deviceTimeAll) }
func (b *bench) newUntimedTracer() tracer    { return b.newDeviceTimeTracer(deviceTimeOff) }

// newDeviceTimeTracer is cltap in place with a --device-time setting.
func (b *bench) newDeviceTimeTracer(deviceTime string) tracer {
	t := b.dropIn("cltap, --device-time "+deviceTime, "inplace", config.EnvDeviceTime+"="+deviceTime)
	t.checkCommands = newCltapCommandCheck(deviceTime)
	return t
}

func (b *bench) newTimingTHAPI() tracer {
	t := b.thapiWith("lttng_ust_opencl_profiling:*")
	t.checkCommands = b.checkTHAPICommands
	return t
}

func (b *bench) newTimingCLIntercept() tracer {
	t := b.clinterceptTimeline("ChromePerformanceTiming")
	t.checkCommands = checkCLInterceptCommands
	return t
}

// newLoopWorkload has the same iteration count under every tracer.
func (b *bench) newLoopWorkload(name string) workload {
	w := program(name, b.path("loops"), name, strconv.FormatFloat(b.scale, 'g', -1, 64))
	w.functions = loopFunctions
	return w
}

// selectLoopCases returns the cases that -cases and -tracers select, without the peers that have no
// path. tracers[0] is bare, and tracers[i+1] belongs to selected[i].
func (b *bench) selectLoopCases() (selected []loopCase, tracers []tracer) {
	tracers = []tracer{bare}
	for _, c := range loopCases {
		t := c.newTracer(b)
		if t.attach != nil && isSelected(b.loopCases, c.key) && picks(b.tracers, t.name) {
			selected = append(selected, c)
			tracers = append(tracers, t)
		}
	}
	return selected, tracers
}

// A loopResult holds the runs of one workload.
type loopResult struct {
	name   string
	bare   *series
	traced []*series // one for each selected loopCase
}

// measureLoops prints a table for each workload as soon as it has run, and then a summary. A case
// that fails does not stop the others, and its error is returned at the end.
func (b *bench) measureLoops() error {
	selected, tracers := b.selectLoopCases()
	var results []loopResult
	var failures []error
	for _, name := range loopNames {
		if !isSelected(b.workloads, name) {
			continue
		}
		cases := b.cases(b.newLoopWorkload(name), tracers)
		if err := interleaveAll(b.ctx, b.rounds, cases); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
		if err := b.ctx.Err(); err != nil {
			return err
		}
		result := loopResult{name: name, bare: cases[0], traced: cases[1:]}
		results = append(results, result)
		if err := b.printLoopResult(selected, result); err != nil {
			return err
		}
	}
	return errors.Join(append(failures, b.printLoopSummary(selected, results))...)
}

func (b *bench) printLoopResult(selected []loopCase, result loopResult) error {
	bareTime := result.bare.median(perIteration)
	if result.bare.err != nil {
		return b.table("loops: "+result.name, []string{"", ""}, [][]string{{bareName, failedLabel}})
	}
	lines := [][]string{{bareName, "", number(bareTime), result.bare.spread(perIteration), "", "", ""}}
	for i, s := range result.traced {
		if s.err != nil {
			lines = append(lines, []string{s.name, selected[i].timing, failedLabel, "", "", "", ""})
			continue
		}
		ratios := getRoundRatios(s, result.bare, perIteration)
		lines = append(lines, []string{s.name, selected[i].timing,
			number(s.median(perIteration)), s.spread(perIteration),
			formatRatio(getMedian(ratios)), formatRange(ratios, formatRatio), formatShare(s.median(timedShare))})
	}
	iterationCount := result.bare.median("iterations")
	title := fmt.Sprintf("loops: %s, %s iterations, %s bare",
		result.name, number(iterationCount), duration(iterationCount*bareTime/1e9))
	columns := []string{"", "device timing", "ns an iteration", "spread", "times bare", "range", "commands timed"}
	return b.table(title, columns, lines)
}

// printLoopSummary prints a line for each workload and a column for each case.
func (b *bench) printLoopSummary(selected []loopCase, results []loopResult) error {
	columns := []string{""}
	lines := make([][]string, len(results)+1)
	for i, result := range results {
		lines[i] = []string{result.name}
	}
	lines[len(results)] = []string{"range"}
	for caseIndex, c := range selected {
		columns = append(columns, c.newTracer(b).name+" ("+c.timing+")")
		for i, cell := range formatLoopColumn(results, caseIndex, c.sampled) {
			lines[i] = append(lines[i], cell)
		}
	}
	return b.table("loops: times bare (share of commands timed, if sampled or incomplete)", columns, lines)
}

// formatLoopColumn returns one case's cell for each workload, followed by the range over the workloads.
func formatLoopColumn(results []loopResult, caseIndex int, sampled bool) (cells []string) {
	var ratios, shares []float64
	for _, result := range results {
		s := result.traced[caseIndex]
		if s.err != nil || result.bare.err != nil {
			cells = append(cells, failedLabel)
			continue
		}
		ratio := getMedian(getRoundRatios(s, result.bare, perIteration))
		share := s.median(timedShare)
		ratios = append(ratios, ratio)
		shares = append(shares, share)
		cell := formatRatio(ratio)
		if isPartial := 0 < share && share < 1; sampled || isPartial {
			cell += " (" + formatShare(share) + ")"
		}
		cells = append(cells, cell)
	}
	if slices.Contains(cells, failedLabel) {
		return append(cells, "incomplete")
	}
	rangeCell := formatRange(ratios, formatRatio)
	if sampled {
		rangeCell += " (" + formatRange(shares, formatShare) + ")"
	}
	return append(cells, rangeCell)
}
