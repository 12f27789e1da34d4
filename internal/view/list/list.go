// Package list summarizes stored and running traces, one a line.
package list

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"cltap/internal/analysis/live"
	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/internal/view/reporttext"
	"cltap/trace"
)

const (
	// DefaultReadLimit is how many bytes of traces a listing reads whole, which takes a second or two.
	DefaultReadLimit = 512 << 20
	tailSize         = 256 << 10
)

// The states of an Entry.
const (
	Running = "running"
	Blocked = "blocked" // running, with a call in progress for live.BlockedThreshold
	Exited  = "exited"
	Killed  = "killed"
	Ended   = "ended" // in a way that is not known
)

// Entry is one trace.
type Entry struct {
	Trace string      `json:"trace"`
	Name  string      `json:"name"`
	PID   int         `json:"pid"`
	Start int64       `json:"start_unix_ns"`
	State string      `json:"state"`
	Exit  *trace.Exit `json:"exit,omitempty"`
	// InCall is the function that has been blocked the longest, or in which the process ended.
	InCall string `json:"in_call,omitempty"`
	Calls  uint64 `json:"calls"`
	// Errors counts failed calls. If IsPartial it is a lower bound, as the earlier calls were retired or not read.
	Errors    uint64 `json:"errors"`
	IsPartial bool   `json:"partial"`
	Size      int64  `json:"size_bytes"`
}

// Read returns the entries, oldest first. It reads the smallest traces whole up to readLimit bytes in all, and the
// tails of the others. A trace that cannot be read does not stop the others. progress may be nil.
func Read(paths []string, readLimit int64, progress model.Progress) ([]Entry, error) {
	entries := []Entry{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil { // It may have been pruned meanwhile.
			entries = append(entries, Entry{Trace: path, Size: info.Size()})
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Size, b.Size) })
	readErrors := make([]error, len(entries))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for index := range entries {
		readLimit -= entries[index].Size
		readsWhole := readLimit >= 0
		group.Go(func() error {
			readErrors[index] = entries[index].read(readsWhole, progress)
			return nil
		})
	}
	_ = group.Wait() // The errors are in readErrors.
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.State == "" })
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Trace, b.Trace)) })
	return entries, errors.Join(readErrors...)
}

// ReadRunning returns the processes that are running, from the tails of their traces: the blocked ones, and then the
// others, each newest first.
func ReadRunning(paths []string) []Entry {
	paths = slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		info, err := trace.ReadInfo(path)
		return err != nil || !info.IsRunning
	})
	entries, _ := Read(paths, 0, nil) // Whoever reads a damaged trace reports it.
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.State != Running && e.State != Blocked })
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.State, b.State), cmp.Compare(b.Start, a.Start)) // "blocked" sorts before "running"
	})
	return entries
}

func (e *Entry) read(readsWhole bool, progress model.Progress) error {
	reader, err := trace.Open(e.Trace)
	if err != nil {
		return err
	}
	defer reader.Close()
	if progress != nil {
		defer progress.Watch(reader)()
	}
	if !readsWhole {
		if err := reader.SkipToTail(tailSize); err != nil {
			return err
		}
	}
	isRunning, now := reader.Running(), time.Now().UnixNano()
	oldestCallStart := now
	for event := range reader.Events() {
		switch event := event.(type) {
		case *trace.Call:
			if !event.Discovery {
				e.Calls++
			}
			if !event.Discovery && event.Status != 0 {
				e.Errors++
			}
			if event.Unfinished && event.Start < oldestCallStart && (!isRunning || live.IsBlocked(event, now)) {
				oldestCallStart, e.InCall = event.Start, event.Function.Name
			}
		case *trace.Gap:
			e.Calls, e.IsPartial = e.Calls+event.CallCount, true
		case *trace.Note:
			e.Exit = cmp.Or(event.Exit, e.Exit)
		}
	}
	e.Name, e.PID, e.Start = reader.Process.Name, reader.Process.PID, reader.Process.Start
	switch {
	case isRunning && e.InCall != "":
		e.State = Blocked
	case isRunning:
		e.State = Running
	case e.Exit == nil:
		e.State = Ended
	case e.Exit.Signal != "":
		e.State = Killed
	default:
		e.State = Exited
	}
	return reader.Err()
}

// DescribeState returns a phrase such as "blocked in clFinish" or "exited 3".
func (e *Entry) DescribeState() string {
	switch {
	case e.State == Killed:
		return "killed by " + e.Exit.Signal
	case e.State == Exited:
		return "exited " + strconv.Itoa(e.Exit.Status)
	case e.InCall != "":
		return e.State + " in " + e.InCall
	}
	return e.State
}

// Write prints a table within a width, or whole for 0. The paths are left out where they do not fit.
func Write(w io.Writer, entries []Entry, width int) error {
	buildTable := func(includesPaths bool) *reporttext.Table {
		table := reporttext.NewTable("<Program", "PID", "Start", "<State", "Calls", "Errors", "Size", "<Trace")
		for _, e := range entries {
			errorCount := text.Count(e.Errors)
			if e.IsPartial {
				errorCount = "≥" + errorCount
			}
			if !includesPaths {
				e.Trace = ""
			}
			table.AddRow(e.Name, strconv.Itoa(e.PID), formatStart(e.Start), e.DescribeState(), text.Count(e.Calls), errorCount,
				text.Bytes(uint64(e.Size)), e.Trace)
		}
		table.DropBlankColumns()
		return table
	}
	lines := buildTable(true).FormatLines(0)
	if width > 0 && slices.ContainsFunc(lines, func(line string) bool { return len(line) > width }) {
		lines = buildTable(false).FormatLines(width)
	}
	_, err := fmt.Fprintln(w, strings.Join(lines, "\n"))
	return err
}

func formatStart(unixTime int64) string {
	start := time.Unix(0, unixTime)
	if start.Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return start.Format(time.TimeOnly)
	}
	return start.Format("2006-01-02 15:04")
}
