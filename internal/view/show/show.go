// Package show prints the calls of traces, one a line.
package show

import (
	"io"

	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/model"
	"cltap/internal/view/progress"
	"cltap/trace"
)

const flushSize = 64 << 10

// Options says what to print and how.
type Options struct {
	Filter
	Window   *model.Window // or nil
	Commands bool          // every timed device command, not only those that failed or never finished
	Stacks   bool          // each call's stack, if it has one
	JSON     bool
	Colour   bool
}

// format appends events as lines.
type format interface {
	appendProcess(dst []byte, reader *trace.Reader, hasHeading bool) []byte
	appendCall(dst []byte, call *trace.Call, details *callDetails) []byte
	appendCommand(dst []byte, command *model.Command) []byte
	appendCallback(dst []byte, callback *model.Callback, hasReturned bool) []byte
	appendSyncFailure(dst []byte, failure *trace.SyncFailure, explanation string) []byte
	appendRange(dst []byte, span *trace.Range) []byte
	appendNote(dst []byte, note *trace.Note) []byte
}

// Write prints the files' calls, one process after another. The notices say what the traces lack.
func Write(w io.Writer, files []string, options Options, bar *progress.Bar) (notices []string, err error) {
	var stackNotes noteList
	var lines format = &jsonFormat{showsStacks: options.Stacks}
	if !options.JSON {
		lines = newTextFormat(model.FindOrigin(files), &options, &stackNotes)
	}
	narrow, showsEverything, isTerminal := options.selectsCalls(), !options.Selective(), progress.IsTerminal(w)
	out := make([]byte, 0, 2*flushSize)
	flush := func() error {
		if isTerminal {
			bar.Clear()
		}
		_, err := w.Write(out)
		out = out[:0]
		return err
	}
	notices, err = model.ReadFiles(files, bar, func(m *model.Model) error {
		m.Restrict(options.Window)
		reader := m.Reader
		isSelected, err := options.selectFunctions(reader.Schema)
		if err != nil {
			return err
		}
		if options.Errors {
			m.KeepOnlyFailures()
		} else {
			m.TrackArguments()
		}
		objects, err := newObjectFilter(&options.Filter, m)
		if err != nil {
			return err
		}
		out = lines.appendProcess(out, reader, showsEverything && len(files) > 1)
		explainer := explain.Explainer{Model: m}
		var details callDetails
		for event := range m.Events() {
			switch event := event.(type) {
			case *trace.Call:
				failed := event.Status != 0
				if options.Errors && !failed && !event.Unfinished {
					continue
				}
				if !isSelected[event.Function.Index] ||
					!options.matchesCall(event.Number, event.Thread, event.End-event.Start, failed || event.Unfinished) {
					continue
				}
				if findKernelDetails(m, event, &details); !objects.matchesCall(event, details.launch) {
					continue
				}
				if details.explanation = ""; failed {
					details.explanation = explainer.Explain(event)
				}
				out = lines.appendCall(out, event, &details)
			case *model.Command:
				isFailure := event.Status < 0 || event.Unfinished
				if (options.Commands || isFailure && !narrow) && isSelected[event.Call.Function.Index] &&
					options.matchesCall(event.Call.Number, event.Call.Thread, event.End-event.Start, isFailure) &&
					objects.matchesCall(event.Call, event.Launch) {
					out = lines.appendCommand(out, event)
				}
			case *model.Callback:
				if showsEverything {
					out = lines.appendCallback(out, event, true)
				}
			case *trace.SyncFailure:
				if !narrow {
					out = lines.appendSyncFailure(out, event, explain.DescribeSyncFailure(m, event))
				}
			case *trace.Range:
				if showsEverything {
					out = lines.appendRange(out, event)
				}
			case *trace.Note:
				if showsEverything || !narrow && isFailureNote(event) {
					out = lines.appendNote(out, event)
				}
			}
			if len(out) >= flushSize {
				if err := flush(); err != nil {
					return err
				}
			}
		}
		for _, callback := range m.ListRunningCallbacks() {
			if !narrow {
				out = lines.appendCallback(out, callback, false)
			}
		}
		return flush()
	})
	return append(notices, stackNotes.notes...), err
}

func isFailureNote(note *trace.Note) bool {
	return note.Diagnosis != nil || note.Vendor != nil && note.Vendor.Error != "" ||
		note.Exit != nil && *note.Exit != trace.Exit{}
}
