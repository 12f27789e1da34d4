package report

import (
	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/model"
	"cltap/internal/container"
	"cltap/trace"
)

// A function that fails with one status in more than maxExplanations ways has the rest counted
// together. Once those pass maxOthers, so are all that follow, which saves explaining them.
const (
	maxExplanations = 16
	maxOthers       = 10_000
	maxFailureKinds = 4096
	otherCauses     = "further failures, not told apart here; cltap show --errors explains each"
)

// failures groups the failed calls and commands of one trace.
type failures map[failureKind]*failureGroups

type failureKind struct {
	function             int
	status               int32
	isOnDevice, isInSync bool
}

type failureGroups struct {
	explained []*Error
	others    *Error
}

func (p *processTotals) addFailedCall(call *trace.Call) {
	groups := p.failures.findGroups(failureKind{function: call.Function.Index, status: call.Status})
	if groups.others != nil && groups.others.Count >= maxOthers {
		groups.others.Count++
	} else if created := groups.add(p.explainer.Explain(call)); created != nil {
		p.describeError(created, call, call.StatusName())
	}
}

func (p *processTotals) addFailedCommand(command *model.Command) {
	groups := p.failures.findGroups(failureKind{function: command.Call.Function.Index, status: command.Status, isOnDevice: true})
	if created := groups.add("`" + command.GetLabel() + "` " + explain.DescribeFailure(command)); created != nil {
		p.describeError(created, command.Call, command.StatusName)
		created.OnDevice, created.Cancelled = true, command.Outcome == model.Cancelled
	}
}

func (p *processTotals) describeError(e *Error, first *trace.Call, status string) {
	e.Function, e.Status, e.PID, e.Call, e.Time = first.Function.Name, status, p.process.PID, first.Number, first.Start
	e.Location = locate(first.GetStack())
}

func (p *processTotals) addSyncFailure(failure *trace.SyncFailure) {
	groups := p.failures.findGroups(failureKind{function: failure.Function.Index, status: failure.Status, isInSync: true})
	if created := groups.add(explain.DescribeSyncFailure(p.model, failure)); created != nil {
		created.Function, created.Status = failure.Function.Name, p.model.Reader.Schema.StatusName(failure.Status)
		created.PID, created.Call, created.Time, created.InSync = p.process.PID, failure.CallNumber, failure.Time, true
		created.Location = locate(p.model.Reader.FindStack(failure.StackNumber))
	}
}

func (f failures) findGroups(kind failureKind) *failureGroups {
	if len(f) >= maxFailureKinds && f[kind] == nil {
		kind.status = 0
	}
	return container.FindOrCreate(f, kind)
}

// add counts a failure, and returns its Error if it is the first of that group.
func (g *failureGroups) add(explanation string) (created *Error) {
	for _, e := range g.explained {
		if e.Explanation == explanation {
			e.Count++
			return nil
		}
	}
	if g.others != nil {
		g.others.Count++
		return nil
	}
	created = &Error{Explanation: explanation, Count: 1}
	if len(g.explained) < maxExplanations {
		g.explained = append(g.explained, created)
	} else {
		created.Explanation, g.others = otherCauses, created
	}
	return created
}
