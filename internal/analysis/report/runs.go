package report

import (
	"cmp"
	"slices"

	"cltap/internal/analysis/model"
	"cltap/trace"
)

// GroupRuns divides traces, oldest first, into repetitions of the same work.
//
// The traces of one cltap run belong together, and so do all that have no run id. Invocations of different programs,
// or for different ranks, are parts of one repetition: the nth repetition has the nth invocation of each. isComplete
// is false if some repetitions lack a part that others have.
func GroupRuns(paths []string) (runs [][]string, isComplete bool) {
	type partKey struct{ program, rank string }
	indexByRunID, countByPart := map[string]int{}, map[partKey]int{}
	for _, path := range paths {
		info, _ := trace.ReadInfo(path) // Build reports a trace that cannot be read.
		index, isKnown := indexByRunID[info.Process.Run]
		if !isKnown {
			part := partKey{info.Process.Name, info.Process.Rank}
			index = countByPart[part]
			countByPart[part]++
			indexByRunID[info.Process.Run] = index
		}
		if index == len(runs) {
			runs = append(runs, nil)
		}
		runs[index] = append(runs[index], path)
	}
	for _, count := range countByPart {
		if count != len(runs) {
			return runs, false
		}
	}
	return runs, true
}

// describeRuns sets the fields of a report that say which runs its traces come from.
func (r *Report) describeRuns(paths []string) {
	runs, isComplete := GroupRuns(paths)
	if len(runs) > 1 {
		r.RunCount, r.HasIncompleteRuns = len(runs), !isComplete
		return
	}
	for _, path := range paths {
		result := trace.ReadRunResult(path)
		switch {
		case result == nil:
		case r.RunResult == nil:
			r.RunResult = result
		default:
			r.RunResult.CPUTime += result.CPUTime
			r.RunResult.CPUWait += result.CPUWait
			r.RunResult.Exit = cmp.Or(r.RunResult.Exit, result.Exit)
		}
	}
}

// AddRuns fills in Runs if the report covers several, so that its JSON keeps them as samples. It reads the traces
// again. The times of the report's Window count from the start of each run.
func (r *Report) AddRuns(paths []string, progress model.Progress) {
	if r.RunCount < 2 {
		return
	}
	runs, _ := GroupRuns(paths)
	for _, runPaths := range runs {
		// The caller has the same errors from its own Build.
		if run, err := Build(runPaths, r.Window.Resolve(runPaths, nil), progress); err == nil {
			r.Runs = append(r.Runs, run)
		}
	}
}

// ListRuns returns a report for each run.
func (r *Report) ListRuns() []*Report {
	runs := slices.DeleteFunc(slices.Clone(r.Runs), func(run *Report) bool { return run == nil })
	if len(runs) == 0 {
		return []*Report{r}
	}
	return runs
}
