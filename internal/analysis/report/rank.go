package report

import (
	"cmp"
	"maps"
	"slices"

	"cltap/internal/analysis/model"
	"cltap/internal/analysis/stats"
	"cltap/trace"
)

// maxSizes bounds Work.Sizes.
const maxSizes = 32

func sortValues[K comparable, V any](values map[K]*V, compare func(a, b V) int) []V {
	list := make([]V, 0, len(values))
	for _, value := range values {
		list = append(list, *value)
	}
	slices.SortFunc(list, compare)
	return list
}

// compareErrors puts the first error first, as it is often the cause of the rest. Programs probe with queries, so
// those go last.
func compareErrors(a, b Error) int {
	switch {
	case a.IsQuery() == b.IsQuery():
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Call, b.Call))
	case a.IsQuery():
		return 1
	}
	return -1
}

func rankFunctions(totalsByName map[string]*callTotals) []Function {
	list := []Function{}
	for name, totals := range totalsByName {
		f := Function{
			Name: name, Calls: totals.durations.Count + totals.unfinishedCount, Failures: totals.failureCount,
			Unfinished: totals.unfinishedCount, Latency: totals.durations.GetDetailedLatency(),
		}
		f.Total += totals.unfinishedTime
		list = append(list, f)
	}
	_, total := SumFunctions(list)
	for i := range list {
		list[i].Share = stats.Ratio(list[i].Total, total)
	}
	slices.SortFunc(list, func(a, b Function) int {
		return cmp.Or(cmp.Compare(b.Total, a.Total), cmp.Compare(a.Name, b.Name))
	})
	return list
}

// rankOperations leaves first launches that may include compilation out of the order and the shares.
func rankOperations(all map[model.OperationKey]*operationTotals, roles ...trace.Role) []Work {
	operations := slices.DeleteFunc(slices.Collect(maps.Values(all)), func(o *operationTotals) bool {
		return !slices.Contains(roles, o.Role)
	})
	getSteadyTime := func(o *operationTotals) int64 { return o.durations.Total - o.slowFirstLaunchTime }
	slices.SortFunc(operations, func(a, b *operationTotals) int {
		return cmp.Or(cmp.Compare(getSteadyTime(b), getSteadyTime(a)),
			cmp.Compare(b.hostTime-b.firstHostTime, a.hostTime-a.firstHostTime),
			cmp.Compare(a.Name, b.Name), cmp.Compare(a.ProgramID, b.ProgramID))
	})
	var total int64
	countByName := map[string]int{}
	for _, o := range operations {
		total += getSteadyTime(o)
		countByName[o.Name]++
	}
	list := []Work{}
	for _, o := range operations {
		work := Work{
			Name: o.Name, Program: o.ProgramID, Label: o.Name, Count: o.count, Timed: o.timedCount,
			Failed: o.failedCount, Cancelled: o.cancelledCount, Estimated: o.isEstimated, Margin: o.margin,
			Share: stats.Ratio(getSteadyTime(o), total), FirstLaunch: o.slowFirstLaunchTime,
			Device: o.durations.GetDetailedLatency(), Wait: o.waits.GetLatency(), HostTime: o.hostTime, Bytes: o.bytes,
			Sizes: rankSizes(o.sizes), Deciles: o.deciles.List(o.count), Resources: o.resources, Origin: o.origin,
		}
		if countByName[o.Name] > 1 {
			work.Label = model.FormatLabel(o.Name, o.ProgramID)
		}
		if o.Role == trace.RoleTransfer { // mapping need not move anything
			work.Bandwidth = stats.Ratio(int64(o.coveredBytes), o.durations.Total) * 1e9
		}
		list = append(list, work)
	}
	return list
}

func rankSizes(sizes map[stats.Extents]*Size) []Size {
	rest := Size{Global: []uint64{}, Local: []uint64{}}
	var list []Size
	for key, size := range sizes {
		if size.Global, size.Local = key.Lists(); key.Dimensions > 0 {
			list = append(list, *size)
		} else {
			rest = *size
		}
	}
	slices.SortFunc(list, func(a, b Size) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(b.Count, a.Count), slices.Compare(a.Global, b.Global),
			slices.Compare(a.Local, b.Local))
	})
	for ; len(list) > maxSizes; list = list[:len(list)-1] {
		rest.Count += list[len(list)-1].Count
		rest.Time += list[len(list)-1].Time
	}
	if len(list) > 0 && rest.Count > 0 {
		list = append(list, rest)
	}
	return slices.Clone(list)
}
