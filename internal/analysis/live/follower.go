package live

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/model"
	"cltap/internal/analysis/symbolize"
	"cltap/internal/container"
	"cltap/trace"
)

// maxExplainedCalls bounds the blocked calls of one process whose cause is looked for.
const maxExplainedCalls = 8

// follower holds the model of one growing trace, and its recent activity.
type follower struct {
	model           *model.Model
	activity        activity
	hasSkippedCalls bool
}

// openFollower starts at the newest tailSize bytes, or for 0 at the start.
func openFollower(path string, tailSize int64) (*follower, error) {
	reader, err := trace.Open(path)
	if err != nil {
		return nil, err
	}
	reader.Follow()
	if tailSize > 0 {
		if err := reader.SkipToTail(tailSize); err != nil {
			return nil, errors.Join(err, reader.Close())
		}
	}
	f := &follower{model: model.New(reader), hasSkippedCalls: tailSize > 0}
	f.model.TrackObjects()
	f.activity.coveredFrom = reader.Process.Start
	return f, nil
}

func (f *follower) close() { _ = f.model.Reader.Close() } // The file was only read.

// readState is where readUntil stopped.
type readState int

const (
	caughtUp readState = iota
	behind
	ended
)

// readUntil reads up to maxEventCount events, and stops after the first call that ended at now or later. Otherwise it
// would poll without a pause behind a busy process.
func (f *follower) readUntil(now int64, maxEventCount int) (readState, error) {
	if err := f.model.Reader.PollIdleLanes(); err != nil {
		return ended, err
	}
	f.activity.discardBefore(now - int64(Window))
	for event := range f.model.Events() {
		switch event := event.(type) {
		case *trace.Call:
			if f.activity.addCall(event, f.model.Effects.Command); event.End >= now && !event.Unfinished {
				return caughtUp, nil
			}
		case *model.Command:
			f.activity.addOutcome(event)
		case *trace.Gap:
			f.activity.restartAt(event.Time)
		}
		if maxEventCount--; maxEventCount <= 0 {
			return behind, nil
		}
	}
	if err := f.model.Reader.Err(); !errors.Is(err, trace.ErrPending) {
		return ended, err
	}
	return caughtUp, nil
}

func (f *follower) describeProcess(now int64) Process {
	reader := f.model.Reader
	p := Process{
		Trace: reader.Path, PID: reader.Process.PID, Name: reader.Process.Name, Start: reader.Process.Start,
		HasSkippedCalls: f.hasSkippedCalls, Held: describeHeld(f.model, now), Blocked: f.listBlockedCalls(now),
	}
	f.activity.describe(&p, f.model, now)
	return p
}

// IsBlocked reports whether a call in progress has lasted for BlockedThreshold by the time now.
func IsBlocked(call *trace.Call, now int64) bool {
	return time.Duration(now-call.Start) >= BlockedThreshold
}

func (f *follower) listBlockedCalls(now int64) []BlockedCall {
	calls := slices.DeleteFunc(slices.Collect(f.model.Reader.UnfinishedCalls()), func(call *trace.Call) bool {
		return !IsBlocked(call, now)
	})
	slices.SortFunc(calls, func(a, b *trace.Call) int { return cmp.Or(cmp.Compare(a.Start, b.Start), a.Thread-b.Thread) })
	blockedCalls := []BlockedCall{}
	for index, call := range truncateRows(calls) {
		blocked := BlockedCall{
			Thread: call.Thread, Function: call.Function.Name, Elapsed: now - call.Start,
			CallSite: symbolize.FindCallSite(call.GetStack()),
		}
		if index < maxExplainedCalls {
			blocked.Cause = explain.FindCause(f.model, call.CloneInputs(), now)
		}
		blockedCalls = append(blockedCalls, blocked)
	}
	return blockedCalls
}

func truncateRows[T any](rows []T) []T { return rows[:min(len(rows), maxRowCount)] }

// describeHeld returns nil if the model does not know the live objects.
func describeHeld(m *model.Model, now int64) *Held {
	if _, isKnown := m.GetHeldBytes(); !isKnown {
		return nil
	}
	type groupKey struct {
		kind, function string
		site           symbolize.Frame
	}
	total, groups := new(Held), map[groupKey]*ObjectGroup{}
	for _, group := range m.GetObjectGroups() {
		key := groupKey{kind: group.Kind, site: symbolize.FindCallSite(group.Stack)}
		if group.Creator != nil {
			key.function = group.Creator.Name
		}
		row := container.FindOrCreate(groups, key)
		row.Kind, row.Function, row.CallSite = key.kind, key.function, key.site
		row.addGroup(group, now)
		total.addGroup(group, now)
	}
	total.Groups = sortRows(groups, func(a, b ObjectGroup) int {
		return cmp.Or(cmp.Compare(b.ByteRate, a.ByteRate), cmp.Compare(b.CountRate, a.CountRate),
			cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(b.Count, a.Count), cmp.Compare(a.Function, b.Function),
			cmp.Compare(a.CallSite.String(), b.CallSite.String()))
	})
	return total
}

func (h *Held) addGroup(group *model.ObjectGroup, now int64) {
	// A change by so few objects is work in progress.
	const maxSteadyChange = 2
	h.Count += group.Count
	h.Bytes += group.Bytes
	if len(group.History) == 0 {
		return
	}
	earlier := group.History[0]
	for _, size := range group.History {
		if size.Time <= now-int64(Window) {
			earlier = size
		}
	}
	isQuiet := group.History[len(group.History)-1].Time < now-int64(Window)-getHistoryInterval(group.History)
	change := int64(group.Count) - int64(earlier.Count)
	if seconds := time.Duration(now - earlier.Time).Seconds(); !isQuiet && max(change, -change) > maxSteadyChange && seconds > 0 {
		h.CountRate += float64(change) / seconds
		h.ByteRate += (float64(group.Bytes) - float64(earlier.Bytes)) / seconds
	}
}

// getHistoryInterval bounds the time after which the creation or release of any object extends a history.
func getHistoryInterval(history []model.GroupSize) int64 {
	return (history[len(history)-1].Time - history[0].Time) / 8
}

// sortRows returns the first maxRowCount values.
func sortRows[K comparable, V any](values map[K]*V, compare func(a, b V) int) []V {
	rows := make([]V, 0, len(values))
	for _, value := range values {
		rows = append(rows, *value)
	}
	slices.SortFunc(rows, compare)
	return truncateRows(rows)
}
