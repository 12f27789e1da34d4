package model

import (
	"math"
	"strings"
	"time"

	"cltap/internal/text"
	"cltap/trace"
)

// Selection is the part of a run that a user asks for. Times are nanoseconds, and 0 is no bound.
type Selection struct {
	// From and To count from the start of the earliest process.
	From int64 `json:"from_ns,omitzero"`
	To   int64 `json:"to_ns,omitzero"`
	// Last counts back from the end of the latest call or range. It takes the place of From and To.
	Last int64 `json:"last_ns,omitzero"`
	// Ranges are names or shell patterns, in any letter case. A call must be in a range that one of them matches.
	Ranges []string `json:"ranges,omitempty"`
}

// Describe returns a phrase such as "from 2 s to 5 s", or "" if the selection is the whole run.
func (s Selection) Describe() string {
	var phrases []string
	if s.From != 0 {
		phrases = append(phrases, "from "+time.Duration(s.From).String())
	}
	if s.To != 0 {
		phrases = append(phrases, "to "+time.Duration(s.To).String())
	}
	if s.Last != 0 {
		phrases = append(phrases, "in the last "+time.Duration(s.Last).String())
	}
	if len(s.Ranges) > 0 {
		phrases = append(phrases, "in the range `"+strings.Join(s.Ranges, "` or `")+"`")
	}
	return text.Line(strings.Join(phrases, " "))
}

// Window is a Selection, applied to the traces of one run. A nil *Window is the whole run.
type Window struct {
	Selection
	// Start and End are on the traces' clock. End is exclusive.
	Start, End int64
}

// Resolve returns the selection's window in some traces, or nil for the whole run. With Last, it reads them.
func (s Selection) Resolve(paths []string, progress Progress) *Window {
	if s.Describe() == "" {
		return nil
	}
	origin := FindOrigin(paths)
	w := &Window{Selection: s, Start: addSaturating(origin, s.From), End: math.MaxInt64}
	if s.To != 0 {
		w.End = addSaturating(origin, s.To)
	}
	if s.Last != 0 {
		w.Start = findEnd(paths, progress) - s.Last
	}
	return w
}

func addSaturating(time, duration int64) int64 { return time + min(duration, math.MaxInt64-time) }

// findEnd skips files that cannot be read, as ReadFiles reports those.
func findEnd(paths []string, progress Progress) (end int64) {
	for _, path := range paths {
		_ = ReadFile(path, progress, func(m *Model) {
			for event := range m.Reader.Events() {
				switch event := event.(type) {
				case *trace.Call:
					end = max(end, event.End)
				case *trace.Range:
					end = max(end, event.End)
				}
			}
		})
	}
	return end
}

// containsInterval reports whether something began in the window, or was still unfinished in it.
func (w *Window) containsInterval(start, end int64, isUnfinished bool) bool {
	return start < w.End && (start >= w.Start || isUnfinished && end >= w.Start)
}

// windowFilter applies a Window to the events of one trace.
type windowFilter struct {
	*Window
	openRanges map[*trace.Range]*rangeSelection

	selectedCount   uint64 // of calls
	latestTime      int64  // of any call or range
	unfinishedCalls []*trace.Call
}

type rangeSelection struct {
	isMatch    bool // it or an outer range has a name that the window selects
	hasContent bool // something in it has been selected
}

func (f *windowFilter) findRange(openRange *trace.Range) *rangeSelection {
	selection := f.openRanges[openRange]
	if selection == nil {
		selection = &rangeSelection{isMatch: f.matchesRange(openRange.Outer) || text.Patterns(f.Ranges).Match(openRange.Name)}
		f.openRanges[openRange] = selection
	}
	return selection
}

// matchesRange takes the innermost open range, or nil.
func (f *windowFilter) matchesRange(openRange *trace.Range) bool {
	return len(f.Ranges) == 0 || openRange != nil && f.findRange(openRange).isMatch
}

func (f *windowFilter) selectCall(call *trace.Call) bool {
	f.latestTime = max(f.latestTime, call.End)
	if !f.containsInterval(call.Start, call.End, call.Unfinished) || !f.matchesRange(call.Range) {
		if call.Unfinished {
			f.unfinishedCalls = append(f.unfinishedCalls, call.Clone())
		}
		return false
	}
	f.selectedCount++
	if call.Range != nil {
		f.findRange(call.Range).hasContent = true
	}
	return true
}

// selectRange also selects a range that surrounds anything selected, so that nothing lacks its context.
func (f *windowFilter) selectRange(closed *trace.Range) bool {
	f.latestTime = max(f.latestTime, closed.End)
	selection := f.findRange(closed)
	delete(f.openRanges, closed)
	isSelected := selection.hasContent || selection.isMatch && f.containsInterval(closed.Start, closed.End, false)
	if isSelected && closed.Outer != nil {
		f.findRange(closed.Outer).hasContent = true
	}
	return isSelected
}

// Restrict makes Events yield only the calls that began in a window, their commands and the ranges around them.
// Shapes and estimates then cover only those commands. Objects, memory and the dependency graph still follow every
// call. Call it before the first event. window may be nil.
func (m *Model) Restrict(window *Window) {
	if window != nil {
		m.filter = &windowFilter{Window: window, openRanges: map[*trace.Range]*rangeSelection{}}
	}
}

// GetWindow returns what Restrict has set, or nil.
func (m *Model) GetWindow() *Window {
	if m.filter == nil {
		return nil
	}
	return m.filter.Window
}

// selectEvent reports whether the latest event is in the window.
func (m *Model) selectEvent(event trace.Event) bool {
	switch event := event.(type) {
	case *trace.Call:
		return !m.isCallExcluded
	case *Command:
		return !event.isExcluded
	case *Callback: // It is in no range.
		return len(m.filter.Ranges) == 0 && m.filter.containsInterval(event.Start, event.End, false)
	case *trace.SyncFailure:
		return m.filter.containsInterval(event.Time, event.Time, false)
	case *trace.Range:
		return m.filter.selectRange(event)
	}
	return true
}

// GetExcludedEnding returns what a restricted model has not yielded about the end of the trace: the latest time of a
// call or range, and the calls that never returned.
func (m *Model) GetExcludedEnding() (latestTime int64, unfinishedCalls []*trace.Call) {
	if m.filter == nil {
		return 0, nil
	}
	return m.filter.latestTime, m.filter.unfinishedCalls
}
