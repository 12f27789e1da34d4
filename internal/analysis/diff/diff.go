// Package diff compares two reports, each of one run or of several, and judges the changes against a limit.
package diff

import (
	"cmp"
	"slices"

	"cltap/internal/analysis/report"
)

// Diff is what changed from one report, A, to another, B.
type Diff struct {
	Format         int `json:"format"`
	RunCountBefore int `json:"runs_before"`
	RunCountAfter  int `json:"runs_after"`
	// Incomparable says why the gate can give no verdict on the times.
	Incomparable []string `json:"incomparable"`
	// Findings has the differences in what the program did, which do not depend on timing.
	Findings []Finding `json:"findings"`
	// Changes has the largest difference in time first.
	Changes []Change `json:"changes"`
	Notices []string `json:"notices"`
	Gate    *Gate    `json:"gate,omitempty"`

	before, after runSet
	noise         noiseModel
}

// Change compares the total time of one thing.
type Change struct {
	// Kind is "total", "kernel", "transfer", "range", "function", or "setup" for start-up and builds.
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Before Side   `json:"before"`
	After  Side   `json:"after"`
	// P is the p-value of a U test of the two sides' totals, if there are enough runs for one.
	P float64 `json:"p,omitempty"`
	// IsSignificant says that the difference is outside the noise.
	IsSignificant bool `json:"significant"`
	// Shift is set for a kernel whose steady launches are significantly slower.
	Shift *Shift `json:"shift,omitempty"`

	Regressed bool `json:"regressed"` // it fails the Gate
	// IsDoubtful says that it is over the Gate's limit, but within the noise. RunsNeeded runs on each side would
	// probably settle it. That is 0 if waits for a CPU or a cold compiler cache can explain the growth.
	IsDoubtful bool `json:"doubtful,omitempty"`
	RunsNeeded int  `json:"runs_needed,omitempty"`

	before, after []measurement // one for each run
}

// Side is one side of a Change, as the median of its runs. Count is 0 where the thing did not occur.
type Side struct {
	Count uint64 `json:"count"`
	Time  int64  `json:"total_ns"`
	// Low and High bound Time: with several runs by a confidence interval, and with one by the spread within it.
	Low       int64 `json:"low_ns"`
	High      int64 `json:"high_ns"`
	P50       int64 `json:"p50_ns,omitempty"`
	Estimated bool  `json:"estimated"`
}

// Gate fails whatever grew by more than Over, as a share of what it was. A time must also grow by MinGrowth.
type Gate struct {
	Over      float64 `json:"over"`
	MinGrowth int64   `json:"least_ns"`
	Failed    int     `json:"failed"` // how many findings and changes did
}

// GetGrowth returns how much more time the thing took after than before.
func (c Change) GetGrowth() int64 { return c.After.Time - c.Before.Time }

// Compare returns the changes from before to after.
func Compare(before, after *report.Report) *Diff {
	d := &Diff{
		Format: report.Format, Incomparable: []string{}, Findings: []Finding{}, Changes: []Change{}, Notices: []string{},
		before: before.ListRuns(), after: after.ListRuns(),
	}
	d.RunCountBefore, d.RunCountAfter = len(d.before), len(d.after)
	d.checkComparability(before, after)
	kernels := matchKernels(d.before, d.after)
	d.addFindings(kernels)
	d.addChanges(kernels)
	slices.SortFunc(d.Changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(max(b.GetGrowth(), -b.GetGrowth()), max(a.GetGrowth(), -a.GetGrowth())),
			cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
	return d
}

// Judge applies a gate to the findings and the changes, and returns the changes that fail it.
func (d *Diff) Judge(over float64, minGrowth int64) (failed []Change) {
	d.Gate = &Gate{Over: over, MinGrowth: minGrowth}
	for i := range d.Findings {
		finding := &d.Findings[i]
		if finding.Regressed = finding.isOverLimit(over); finding.Regressed {
			d.Gate.Failed++
		}
	}
	if len(d.Incomparable) > 0 {
		return nil
	}
	for i := range d.Changes {
		if d.judgeChange(&d.Changes[i]); d.Changes[i].Regressed {
			failed = append(failed, d.Changes[i])
		}
	}
	d.Gate.Failed += len(failed)
	return failed
}

// runSet is the runs of one side. It is not empty.
type runSet []*report.Report

// findMedian returns the median of some values, or 0 if there are none.
func findMedian[N int64 | uint64 | float64](values []N) N {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	lower, upper := sorted[(len(sorted)-1)/2], sorted[len(sorted)/2]
	return lower + (upper-lower)/2
}

func mapSlice[T, V any](items []T, convert func(T) V) []V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = convert(item)
	}
	return values
}
