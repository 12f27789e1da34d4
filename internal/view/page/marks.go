package page

import (
	"cmp"
	"fmt"

	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/model"
	"cltap/internal/analysis/symbolize"
	"cltap/internal/text"
	"cltap/internal/view/show"
	"cltap/trace"
)

// The flags of a mark, as in assets/data.js.
const (
	failed = 1 << iota
	unfinished
	merged
	discovery
	unsampled
	awaitsCommand
)

// rowKind says what a row of the timeline holds.
type rowKind string

const (
	vendorRow rowKind = "vendor"
	rangeRow  rowKind = "range"
	threadRow rowKind = "thread"
	queueRow  rowKind = "queue"
)

// row is one row of the timeline.
type row struct {
	Process int     `json:"process"`
	Kind    rowKind `json:"kind"`
	ID      uint64  `json:"id"` // of the thread or queue; 0 for a row that several share
	Device  string  `json:"device,omitempty"`
}

// mark is one event, as the timeline draws it.
type mark struct {
	row        int
	start, end int64
	flags      uint64
	number     uint64
	// isPinned marks one of the first failures, which is never merged.
	isPinned bool
}

// scanner turns the events of traces into marks. Two scans of the same files give the same marks.
type scanner struct {
	limits      limits
	processes   []string
	pids        []int
	rows        []row
	pinnedCount int
	flame       *flameBuilder // nil in the scan that only counts marks

	// Of the current file.
	model               *model.Model
	formatter           show.CallFormatter
	explainer           explain.Explainer
	rowIndexes          map[row]int
	rowCounts           map[rowKind]int
	lastRow             row
	lastIndex           int
	launches            model.RangeLaunches
	closedRangeLaunches map[*model.Operation]uint64 // of the latest range
}

// visit receives a mark and its event, which are valid until it returns.
type visit func(*mark, trace.Event) error

// read passes each mark of one file to visit.
func (s *scanner) read(traced *model.Model, visit visit) error {
	s.processes = append(s.processes, text.Line(traced.Reader.Process.GetTitle()))
	s.model, s.formatter, s.explainer = traced, show.CallFormatter{}, explain.Explainer{Model: traced}
	s.rowIndexes, s.rowCounts, s.lastRow = map[row]int{}, map[rowKind]int{}, row{}
	s.pids, s.launches = append(s.pids, traced.Reader.Process.PID), model.RangeLaunches{}
	if s.flame != nil {
		traced.TrackArguments()
		s.flame.startTrace(traced)
		defer s.flame.finishTrace(traced)
	}
	var m mark
	for event := range traced.Events() {
		if s.flame != nil {
			s.flame.addEvent(traced, event)
		}
		switch event := event.(type) {
		case *trace.Call:
			s.launches.AddCommand(event, traced.Effects.Command)
			m = mark{row: s.findRow(threadRow, uint64(event.Thread), ""), start: event.Start, end: event.End,
				flags: getFlag(event.Status != 0, failed) | getFlag(event.Unfinished, unfinished) |
					getFlag(event.Discovery, discovery) |
					getFlag(event.Timing == trace.Skipped, unsampled) | getFlag(event.Timing == trace.Timed, awaitsCommand),
				number: event.Number, isPinned: event.Unfinished}
		case *model.Command:
			m = mark{row: s.findRow(queueRow, event.Queue.Number, event.Queue.Label), start: event.Start, end: event.End,
				flags: getFlag(event.Status < 0, failed) | getFlag(event.Unfinished, unfinished), number: event.Call.Number}
		case *trace.Range:
			s.closedRangeLaunches = s.launches.CloseRange(event)
			m = mark{row: s.findRow(rangeRow, uint64(event.Thread), ""), start: event.Start, end: event.End,
				flags: getFlag(event.Unfinished, unfinished)}
		case *model.Callback:
			m = mark{row: s.findRow(threadRow, uint64(event.Thread), ""), start: event.Start, end: event.End}
		case *trace.Note:
			if event.Vendor == nil || event.Vendor.Duration == 0 && event.Vendor.Error == "" {
				continue
			}
			m = mark{row: s.findRow(vendorRow, 0, ""), start: event.Time, end: event.Time + event.Vendor.Duration,
				flags: getFlag(event.Vendor.Error != "", failed)}
		default:
			continue
		}
		if m.flags&failed != 0 && s.pinnedCount < s.limits.pinnedCount {
			m.isPinned = true
			s.pinnedCount++
		}
		m.end = max(m.start, m.end)
		if err := visit(&m, event); err != nil {
			return err
		}
	}
	return nil
}

func getFlag(set bool, bit uint64) uint64 {
	if set {
		return bit
	}
	return 0
}

// findRow returns the index of a row of the current process.
func (s *scanner) findRow(kind rowKind, id uint64, device string) int {
	key := row{Kind: kind, ID: id}
	if key == s.lastRow {
		return s.lastIndex
	}
	s.lastRow = key
	index, ok := s.rowIndexes[key]
	if !ok && s.rowCounts[kind] >= s.limits.rows {
		key.ID, device = 0, ""
		index, ok = s.rowIndexes[key]
	}
	if !ok {
		index = len(s.rows)
		s.rowIndexes[key] = index
		s.rowCounts[kind]++
		s.rows = append(s.rows, row{Process: len(s.processes) - 1, Kind: kind, ID: key.ID, Device: text.Line(device)})
	}
	s.lastIndex = index
	return index
}

// label is the name on a mark, and the role that picks its colour.
type label struct {
	Name string `json:"name"`
	Role string `json:"role"`
	// Key is what formatKey returns for a kernel. For anything else that equals Name, and Key is "".
	Key string `json:"key,omitempty"`
}

// launchSeparator precedes the kernel and its arguments in a mark's details, as in assets/controls.js.
const launchSeparator = '\x1f'

// appendLaunch accepts a nil launch.
func (s *scanner) appendLaunch(dst []byte, launch *model.Launch) []byte {
	if launch == nil {
		return dst
	}
	start := len(dst)
	if dst = launch.AppendText(append(dst, launchSeparator)); len(dst)-start > s.limits.line {
		dst = append(dst[:start], text.Truncate(string(dst[start:]), s.limits.line)...)
	}
	return dst
}

// describeEvent appends what a click on the event shows: one line, then any explanation, then any launch.
func (s *scanner) describeEvent(dst []byte, event trace.Event) (label, []byte) {
	switch event := event.(type) {
	case *trace.Call:
		dst = s.formatter.Append(dst, event)
		if argument := s.model.FindArgument(event); argument != nil {
			dst = argument.AppendText(append(dst, ' '))
		}
		if len(dst) > s.limits.line {
			dst = append([]byte(text.Truncate(string(dst), s.limits.line)), " = "+event.StatusName()...)
		}
		if event.Status != 0 {
			dst = append(append(dst, '\n'),
				text.Truncate(text.Lines(s.explainer.Explain(event)), s.limits.explanation)...)
		}
		return label{Name: event.Function.Name, Role: string(event.Function.Role)}, s.appendLaunch(dst, s.model.FindLaunch(event))
	case *model.Command:
		dst = append(dst, text.Line(event.GetLabel())...)
		switch event.Outcome {
		case model.Unfinished:
			dst = append(dst, " was not seen to finish"...)
		case model.Failed, model.Cancelled:
			dst = append(append(dst, ' '), explain.DescribeFailure(event)...)
		case model.Untimed:
			dst = append(dst, " has no device times"...)
		default:
			if event.Call.Bytes > 0 {
				dst = append(append(append(dst, " of "...), text.Bytes(event.Call.Bytes)...), ',')
			}
			dst = append(append(append(dst, " started "...), text.Duration(event.Start-event.Queued)...),
				" after it was queued"...)
		}
		if event.Call.Function.Role == trace.RoleLaunch {
			if dst = s.appendLaunch(dst, event.Launch); event.Launch != nil && event.Shape != nil && event.Shape.Build.Options != "" {
				dst = append(append(dst, "\nbuilt with "...), text.Line(text.Truncate(event.Shape.Build.Options, s.limits.label))...)
			}
			return label{event.GetLabel(), "kernel", formatKey(event.Name, event.GetProgramID(), s.limits)}, dst
		}
		return label{Name: event.Name, Role: string(event.Call.Function.Role)}, dst
	case *trace.Range:
		dst = append(dst, text.Line(text.Truncate(event.Name, s.limits.line))...)
		return label{Name: event.Name, Role: "range"}, appendLaunchCounts(dst, s.closedRangeLaunches, s.limits)
	case *model.Callback:
		dst = append(dst, "the program's callback, registered by "+text.Line(event.Function.Name)...)
		if event.CallNumber != 0 {
			dst = fmt.Appendf(dst, " at call %d", event.CallNumber)
		}
		if site := symbolize.FindCallSite(event.Stack); !site.IsZero() {
			dst = append(dst, ", "+text.Line(site.String())...)
		}
		return label{Name: "callback", Role: "callback"}, dst
	}
	vendor := event.(*trace.Note).Vendor
	path := cmp.Or(vendor.Library, vendor.File)
	if vendor.Error != "" {
		dst = fmt.Appendf(dst, "%s was not loaded\n%s", text.Line(path), text.Lines(vendor.Error))
	} else {
		dst = fmt.Appendf(dst, "%s was loaded, and has %s", text.Line(path), text.Plural(vendor.Platforms, "platform"))
	}
	return label{Name: text.GetBaseName(path), Role: string(trace.RoleBuild)}, dst
}
