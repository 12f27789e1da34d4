package report

import (
	"cmp"
	"slices"

	"cltap/internal/analysis/model"
	"cltap/internal/analysis/symbolize"
	"cltap/internal/container"
	"cltap/trace"
)

const (
	// exampleCount is the most objects in ObjectGroup.Objects.
	exampleCount = 3
	// Beyond maxObjectGroups, a new group has no call site.
	maxObjectGroups = 10_000
)

type objectGroupKey struct {
	kind, function string
	callSite       symbolize.Frame
}

type objectTotals struct {
	ObjectGroup
	eventCounts nameTotals // by kernel
	stackCount  uint64     // of the objects from Stack
}

// objectGroups holds the objects of one process or of several.
type objectGroups map[objectGroupKey]*objectTotals

func (g objectGroups) add(group *model.ObjectGroup) *objectTotals {
	key := objectGroupKey{kind: group.Kind, callSite: symbolize.FindCallSite(group.Stack)}
	if group.Creator != nil {
		key.function = group.Creator.Name
	}
	if len(g) >= maxObjectGroups && g[key] == nil {
		key.callSite = symbolize.Frame{}
	}
	if g[key] == nil {
		g[key] = &objectTotals{
			ObjectGroup: ObjectGroup{Kind: key.kind, Function: key.function, CallSite: key.callSite, Objects: []Object{}},
			eventCounts: nameTotals{},
		}
	}
	totals := g[key]
	if totals.Count == 0 && !key.callSite.IsZero() {
		totals.Caller = symbolize.FindCaller(group.Stack)
	} else if !totals.Caller.IsZero() && totals.Caller != symbolize.FindCaller(group.Stack) {
		totals.Caller = symbolize.Frame{}
	}
	totals.Count += group.Count
	totals.Bytes += group.Bytes
	if group.Kernel != nil {
		totals.eventCounts[group.Kernel.Name] += int64(group.Count)
	}
	if !key.callSite.IsZero() && group.Count > totals.stackCount {
		totals.Stack, totals.stackCount = group.Stack, group.Count
	}
	return totals
}

// rank returns the largest group first.
func (g objectGroups) rank() []ObjectGroup {
	list := make([]ObjectGroup, 0, len(g))
	for _, totals := range g {
		totals.Kernels = totals.eventCounts.listLargest()
		list = append(list, totals.ObjectGroup)
	}
	slices.SortFunc(list, compareObjectGroups)
	return list
}

func (p *processTotals) listLiveObjects() []ObjectGroup {
	groups := objectGroups{}
	p.addObjects(groups, true)
	return groups.rank()
}

// addObjects adds the objects that the process still holds.
func (p *processTotals) addObjects(groups objectGroups, includesHistory bool) {
	rows := map[*model.ObjectGroup]*objectTotals{}
	for _, group := range p.model.GetObjectGroups() {
		rows[group] = groups.add(group)
		if includesHistory {
			rows[group].addHistory(group.History, p.process.Start)
		}
	}
	for object := range p.model.LiveObjects() {
		row, example := rows[object.Group], Object{Bytes: object.Bytes, PID: p.process.PID, Call: object.CallNumber}
		if row == nil || len(row.Objects) == exampleCount && compareObjects(example, row.Objects[exampleCount-1]) > 0 {
			continue
		}
		named := trace.Object{Kind: object.Kind, Number: object.Number}
		if named.Kind == model.AllocationKind {
			named.Kind = ""
		}
		example.Object = named.String()
		row.addExamples(example)
	}
}

// addHistory relies on all groups of a model having their sizes at the same times.
func (g *ObjectGroup) addHistory(history []model.GroupSize, processStart int64) {
	for index, size := range history {
		total := container.GrowTo(&g.History, index)
		*total = GroupSize{size.Time - processStart, total.Count + size.Count, total.Bytes + size.Bytes}
	}
}

func compareObjectGroups(a, b ObjectGroup) int {
	return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(b.Count, a.Count), cmp.Compare(a.Kind, b.Kind),
		cmp.Compare(a.Function, b.Function), compareFrames(a.CallSite, b.CallSite))
}

func compareObjects(a, b Object) int {
	return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Call, b.Call), a.PID-b.PID,
		cmp.Compare(a.Object, b.Object))
}

func (g *ObjectGroup) addExamples(examples ...Object) {
	g.Objects = append(g.Objects, examples...)
	slices.SortFunc(g.Objects, compareObjects)
	g.Objects = g.Objects[:min(len(g.Objects), exampleCount)]
}
