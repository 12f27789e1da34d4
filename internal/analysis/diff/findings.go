package diff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"cltap/internal/analysis/report"
	"cltap/trace"
)

// The kinds of Finding, in the order in which they are listed.
const (
	ExitFinding     = "exit"        // counts the runs in which a process ended in that way
	ErrorFinding    = "error"       // counts failures
	KernelFinding   = "kernel-gone" // counts launches
	LaunchesFinding = "launches"
	BytesFinding    = "transfer-bytes"
	MemoryFinding   = "peak-memory"
	LeakFinding     = "leak"
	LeakSizeFinding = "leak-bytes"
)

var findingOrder = []string{
	ExitFinding, ErrorFinding, KernelFinding, LaunchesFinding, BytesFinding, MemoryFinding, LeakFinding, LeakSizeFinding,
}

// Finding is a count or a size that differs.
type Finding struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Before and After are medians over the runs. For what never occurred in A, After is the highest in B.
	Before    uint64 `json:"before"`
	After     uint64 `json:"after"`
	Regressed bool   `json:"regressed"` // it fails the Gate

	// isConsistent says that A's runs cannot produce After: it is new, or higher in each run of B than in any of A.
	isConsistent bool
}

func (f *Finding) isOverLimit(limit float64) bool {
	return f.Kind == KernelFinding || f.isConsistent && float64(f.After) > (1+limit)*float64(f.Before)
}

type counterKey struct{ kind, name string }

// ending is a way other than success in which a process or a command ended.
type ending struct {
	key            string // the same for the same way
	description    string
	isInterruption bool
	isCrash        bool
}

func describeExit(name string, exit *trace.Exit) ending {
	if exit.Signal == "" {
		state := fmt.Sprintf("exited with status %d", exit.Status)
		return ending{key: state, description: name + " " + state}
	}
	return ending{
		key: exit.Signal, description: name + " was killed by " + exit.Signal, isInterruption: true,
		isCrash: exit.GetKind() != trace.ExitRequested,
	}
}

func listEndings(run *report.Report) (endings []ending) {
	isResultListed := false
	for _, p := range run.Processes {
		isResultListed = isResultListed || p.Exit != nil && run.RunResult != nil && *p.Exit == run.RunResult.Exit
		if p.Exit != nil && (p.Exit.Status != 0 || p.Exit.Signal != "") {
			endings = append(endings, describeExit(p.Name, p.Exit))
		} else if p.Exit == nil && !p.Running && len(p.InCalls) > 0 {
			state := "ended in the middle of a call"
			endings = append(endings, ending{key: state, description: p.Name + " " + state, isInterruption: true})
		}
	}
	if run.RunResult != nil && run.RunResult.Exit.Status != 0 && !isResultListed {
		endings = append(endings, describeExit("the command", &run.RunResult.Exit))
	}
	return endings
}

// collectEndings returns each way in which a run ended, by its key, as a finding whose After counts those runs.
func (runs runSet) collectEndings() map[string]Finding {
	findings := map[string]Finding{}
	for _, run := range runs {
		isCounted := map[string]bool{}
		for _, ending := range listEndings(run) {
			if !isCounted[ending.key] {
				isCounted[ending.key] = true
				findings[ending.key] = Finding{
					Kind: ExitFinding, Name: ending.description, After: findings[ending.key].After + 1, isConsistent: true,
				}
			}
		}
	}
	return findings
}

func countRun(run *report.Report, kernels *kernelMatching) map[counterKey]uint64 {
	counts := map[counterKey]uint64{{MemoryFinding, "peak memory"}: run.PeakMemory}
	for _, e := range run.Errors {
		counts[counterKey{ErrorFinding, e.Function + ": " + e.Status}] += e.Count
	}
	for _, kernel := range run.Kernels {
		counts[counterKey{LaunchesFinding, allLaunches}] += kernel.Count
		counts[counterKey{LaunchesFinding, launchesPrefix + kernels.getRowName(kernel)}] += kernel.Count
	}
	for _, transfer := range run.Transfers {
		counts[counterKey{BytesFinding, "bytes transferred"}] += transfer.Bytes
	}
	for _, leak := range run.Leaks {
		counts[counterKey{LeakFinding, cmp.Or(leak.Kind, "other") + " objects never released"}] += leak.Count
		counts[counterKey{LeakSizeFinding, "bytes never released"}] += leak.Bytes
	}
	return counts
}

const allLaunches, launchesPrefix = "all launches", "launches of "

func (d *Diff) addFindings(kernels *kernelMatching) {
	endingsBefore := d.before.collectEndings()
	for key, finding := range d.after.collectEndings() {
		if _, isOld := endingsBefore[key]; !isOld {
			d.Findings = append(d.Findings, finding)
		}
	}
	count := func(run *report.Report) map[counterKey]uint64 { return countRun(run, kernels) }
	countsBefore, countsAfter := mapSlice(d.before, count), mapSlice(d.after, count)
	keys, removedNames := map[counterKey]uint64{}, map[string]string{}
	for _, counts := range slices.Concat(countsBefore, countsAfter) {
		maps.Copy(keys, counts)
	}
	for _, name := range kernels.removedNames {
		removedNames[launchesPrefix+name] = name
	}
	for key := range keys {
		getCount := func(counts map[counterKey]uint64) uint64 { return counts[key] }
		finding := compareCounts(key, mapSlice(countsBefore, getCount), mapSlice(countsAfter, getCount))
		if name, isRemoved := removedNames[key.name]; isRemoved && key.kind == LaunchesFinding {
			finding.Kind, finding.Name = KernelFinding, name+" no longer runs"
		}
		if finding.Before != finding.After && d.isKnownOnBothSides(key.kind) {
			d.Findings = append(d.Findings, finding)
		}
	}
	slices.SortFunc(d.Findings, func(a, b Finding) int {
		return cmp.Or(slices.Index(findingOrder, a.Kind)-slices.Index(findingOrder, b.Kind), cmp.Compare(a.Name, b.Name))
	})
}

func compareCounts(key counterKey, before, after []uint64) Finding {
	finding := Finding{
		Kind: key.kind, Name: key.name, Before: findMedian(before), After: findMedian(after),
		isConsistent: slices.Min(after) > slices.Max(before),
	}
	switch isNew := slices.Max(before) == 0; {
	case isNew && key.kind == ErrorFinding:
		finding.After, finding.isConsistent = slices.Max(after), true
	case isNew && key.kind == LaunchesFinding && key.name != allLaunches:
		finding.isConsistent = false // A new kernel counts through all launches.
	}
	return finding
}

// isKnownOnBothSides is false for counts that a process's ending or its trace's size limit has hidden.
func (d *Diff) isKnownOnBothSides(kind string) bool {
	if kind != LeakFinding && kind != LeakSizeFinding && kind != MemoryFinding {
		return true
	}
	for _, run := range slices.Concat(d.before, d.after) {
		for _, p := range run.Processes {
			if kind == MemoryFinding && p.Wrap != nil && p.PeakMemory == 0 || kind != MemoryFinding && p.Interrupted() {
				return false
			}
		}
	}
	return true
}
