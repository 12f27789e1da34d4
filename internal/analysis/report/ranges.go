package report

import (
	"cmp"
	"maps"
	"slices"

	"cltap/internal/analysis/model"
	"cltap/internal/analysis/stats"
	"cltap/internal/container"
	"cltap/trace"
)

// Range is the cltap.h ranges of one name within outer ranges of the same names. Its totals include its inner ranges'.
type Range struct {
	Name string `json:"name"`
	// Depth is 0 for an outermost range. Any other is inside the nearest earlier one in the list that has a lesser Depth.
	Depth int    `json:"depth"`
	Count uint64 `json:"count"`
	// Unfinished counts the ranges that were left open. Total has what they took at least, and the rest of Latency
	// leaves them out.
	Unfinished uint64 `json:"unfinished,omitempty"`
	Latency
	CallContents
}

// rangeTotals is one Range, without the contents of its inner ranges.
type rangeTotals struct {
	CallContents
	durations       stats.Histogram
	unfinishedCount uint64
	unfinishedTime  int64
	children        map[string]*rangeTotals // filled in when processes are merged
}

// processRanges adds up the ranges of one trace.
type processRanges struct {
	tree        model.RangeTree
	totals      []*rangeTotals // by RangeNode.Index
	attribution model.Attribution[rangeTotals]
}

func (r *processRanges) findTotals(node *model.RangeNode) *rangeTotals {
	totals := container.GrowTo(&r.totals, node.Index)
	if *totals == nil {
		*totals = new(rangeTotals)
	}
	return *totals
}

// addCall takes a call that is in a range, and what it enqueued, which may be nil.
func (r *processRanges) addCall(call *trace.Call, command *model.Command) {
	totals := r.findTotals(r.tree.FindNode(call.Range))
	if totals.addCall(call, command) {
		r.attribution.AddEnqueue(command, call, totals)
	}
}

func (r *processRanges) addCallGroup(group *trace.CallGroup, hostTime int64) {
	totals := r.findTotals(r.tree.FindNode(group.Range))
	totals.Calls += uint64(len(group.Calls))
	totals.HostTime += hostTime
}

func (r *processRanges) addOutcome(command *model.Command) {
	if totals := r.attribution.AddOutcome(command); totals != nil {
		totals.addOutcome(command)
	}
}

func (r *processRanges) addRange(closed *trace.Range) {
	node := r.tree.CloseRange(closed)
	if node == nil {
		return
	}
	if totals := r.findTotals(node); closed.Unfinished {
		totals.unfinishedCount++
		totals.unfinishedTime += closed.End - closed.Start
	} else {
		totals.durations.Add(closed.End-closed.Start, 1)
	}
}

func (r *processRanges) addEstimates(estimates []stats.Estimate) {
	for totals, duration := range r.attribution.Divide(estimates) {
		totals.addEstimate(duration)
	}
}

// mergeInto adds the process's ranges to the descendants of root.
func (r *processRanges) mergeInto(root *rangeTotals) {
	merged := make([]*rangeTotals, len(r.tree.Nodes))
	for index, node := range r.tree.Nodes {
		parent := root
		if node.Outer != nil {
			parent = merged[node.Outer.Index]
		}
		if parent.children == nil {
			parent.children = map[string]*rangeTotals{}
		}
		all, totals := container.FindOrCreate(parent.children, node.Name), r.findTotals(node)
		all.add(&totals.CallContents)
		all.durations.Merge(&totals.durations)
		all.unfinishedCount += totals.unfinishedCount
		all.unfinishedTime += totals.unfinishedTime
		merged[index] = all
	}
}

func (t *rangeTotals) getTotalTime() int64 { return t.durations.Total + t.unfinishedTime }

// appendInnerRanges appends the descendants in pre-order, longest first, and returns the contents of all of them.
func (t *rangeTotals) appendInnerRanges(list []Range, depth int) (_ []Range, contents CallContents) {
	for _, name := range slices.SortedFunc(maps.Keys(t.children), func(a, b string) int {
		return cmp.Or(cmp.Compare(t.children[b].getTotalTime(), t.children[a].getTotalTime()), cmp.Compare(a, b))
	}) {
		child, index := t.children[name], len(list)
		entry := Range{
			Name: name, Depth: depth, Count: child.durations.Count + child.unfinishedCount,
			Unfinished: child.unfinishedCount, Latency: child.durations.GetLatency(),
		}
		entry.Total = child.getTotalTime()
		list, entry.CallContents = child.appendInnerRanges(append(list, Range{}), depth+1)
		entry.add(&child.CallContents)
		contents.add(&entry.CallContents)
		list[index] = entry
	}
	return list, contents
}
