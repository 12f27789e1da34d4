package main

// This file is the accuracy row: a kernel's total device time from samples, against full timing.

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
)

const deviceTotal = "device_total_ns"

// accuracyLoopNames are the workloads of c/loops whose kernel runs for 20 µs or more.
var accuracyLoopNames = []string{"kernel20us", "kernel100us", "mixed"}

// readKernelTotal returns the device time that cltap report gives for the only kernel of a trace.
func (b *bench) readKernelTotal(directory string, launchCount int) (float64, error) {
	output, err := b.command(b.cltap(), "report", "--json", directory).Output()
	if err != nil {
		return 0, fmt.Errorf("cltap report: %w", err)
	}
	var report struct {
		Kernels []struct {
			Count  int `json:"count"`
			Device struct {
				Total float64 `json:"total_ns"`
			} `json:"device"`
		} `json:"kernels"`
	}
	if err := json.Unmarshal(output, &report); err != nil {
		return 0, fmt.Errorf("cltap report: %w", err)
	}
	if len(report.Kernels) != 1 {
		return 0, fmt.Errorf("the report has %d kernels, expected 1", len(report.Kernels))
	}
	kernel := report.Kernels[0]
	if kernel.Count != launchCount {
		return 0, fmt.Errorf("the report has %d launches, expected %d", kernel.Count, launchCount)
	}
	return kernel.Device.Total, nil
}

func (b *bench) newKernelTotalCase(w workload, t tracer) *series {
	return &series{name: t.name, once: func() (figures, error) {
		directory := b.path("trace")
		defer os.RemoveAll(directory)
		result, err := b.record(t, w, directory)
		if err != nil {
			return nil, err
		}
		result[deviceTotal], err = b.readKernelTotal(directory, int(result["commands"]))
		return result, err
	}}
}

// measureAccuracy takes the two totals of a round from separate runs, so their ratio includes the
// variation between runs. The spread of the full total shows that variation.
func (b *bench) measureAccuracy() error {
	var lines [][]string
	var failures []error
	for _, name := range accuracyLoopNames {
		if !isSelected(b.workloads, name) {
			continue
		}
		w := b.newLoopWorkload(name)
		sampled := b.newKernelTotalCase(w, b.newSampledTracer())
		full := b.newKernelTotalCase(w, b.newFullTimingTracer())
		if err := interleave(b.rounds, []*series{sampled, full}); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
			lines = append(lines, []string{name, failedLabel, "", "", "", "", ""})
			continue
		}
		ratios := getRoundRatios(sampled, full, deviceTotal)
		lines = append(lines, []string{name, formatShare(sampled.median(timedShare)),
			duration(sampled.median(deviceTotal) / 1e9), duration(full.median(deviceTotal) / 1e9),
			full.spread(deviceTotal), formatRatio(getMedian(ratios)), formatRange(ratios, formatRatio)})
	}
	title := "accuracy: a kernel's total device time by default, against --device-time all"
	columns := []string{"", "commands timed", "sampled total", "full total", "spread of full", "ratio", "range"}
	return errors.Join(append(failures, b.table(title, columns, lines))...)
}
