// Package chrome writes traces in the Trace Event format, which Perfetto and chrome://tracing open.
package chrome

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/model"
	"cltap/internal/analysis/symbolize"
	"cltap/internal/container"
	"cltap/internal/text"
	"cltap/trace"
)

const flushSize = 64 << 10

// Write streams the files to w as one timeline. The notices say what the traces lack.
func Write(w io.Writer, files []string, window *model.Window, progress model.Progress) (notices []string, err error) {
	f := &file{w: w, origin: model.FindOrigin(files), pids: map[int]bool{}, nextSyntheticID: firstSyntheticID}
	f.out = append(f.out, `{"displayTimeUnit":"ns","traceEvents":[`...)
	notices, err = model.ReadFiles(files, progress, func(m *model.Model) error {
		m.Restrict(window)
		return f.writeProcess(m)
	})
	f.out = fmt.Appendf(f.out, "\n],\"otherData\":{\"time_zero\":%q}}\n",
		time.Unix(0, f.origin).UTC().Format(time.RFC3339Nano))
	if f.hasWriteFailed {
		return notices, err
	}
	return notices, errors.Join(err, f.flush())
}

// file is the output, and what all processes share.
type file struct {
	w               io.Writer
	out             []byte
	hasEvents       bool // an event has been written
	hasWriteFailed  bool // a write has failed
	origin          int64
	calls           uint64 // of earlier processes, to make the ids of arrows unique
	pids            map[int]bool
	nextSyntheticID int // the next id for a row that is no thread, or for a process whose pid is taken
}

func (f *file) flush() error {
	_, err := f.w.Write(f.out)
	f.out, f.hasWriteFailed = f.out[:0], err != nil
	return err
}

func (f *file) writeRaw(s string) { f.out = append(f.out, s...) }

func (f *file) writeNumber(key string, n int64) {
	f.out = strconv.AppendInt(append(f.out, key...), n, 10)
}

func (f *file) writeString(key, s string) { f.out = text.AppendJSONString(append(f.out, key...), s) }

// appendSeparator returns the output with what must precede another event.
func (f *file) appendSeparator() []byte {
	if f.hasEvents {
		return append(f.out, ',')
	}
	f.hasEvents = true
	return f.out
}

// beginEvent opens an event on a row, and leaves it open for more fields.
func (f *file) beginEvent(target row, name string) {
	f.out = append(f.appendSeparator(), target...)
	f.writeString(`,"name":`, name)
}

func (f *file) beginSlice(target row, category, name string, start, end int64) {
	f.out = appendSliceHead(f.appendSeparator(), target, category, name)
	f.writeInterval(start, end)
}

func appendSliceHead(dst []byte, target row, category, name string) []byte {
	dst = text.AppendJSONString(append(append(dst, target...), `,"name":`...), name)
	return append(append(append(dst, `,"ph":"X","cat":"`...), category...), `","ts":`...)
}

func (f *file) writeInterval(start, end int64) {
	f.out = text.AppendFixed(f.out, start-f.origin, 3, 0)
	f.out = text.AppendFixed(append(f.out, `,"dur":`...), end-start, 3, 0)
}

// writeFlow marks the open event as one end of the arrow from a call to its command.
func (f *file) writeFlow(number uint64, end string) {
	f.out = strconv.AppendUint(append(f.out, `,"bind_id":"0x`...), f.calls+number, 16)
	f.writeRaw(end)
}

// process writes the events of one trace.
type process struct {
	*file
	rows
	arguments trace.ArgumentEncoder
	explainer explain.Explainer
	callHeads []callHead // by Function.Index

	callSites      [][]byte // the encoded member for each stack number
	launchRevision uint64
	launchText     []byte // of launchRevision, encoded
}

// callHead is the text that begins the slice of a function's successful call on one thread.
type callHead struct {
	thread int
	text   []byte
}

func (p *process) beginSuccessfulCall(call *trace.Call) {
	head := container.GrowTo(&p.callHeads, call.Function.Index)
	if head.text == nil || head.thread != call.Thread {
		head.thread = call.Thread
		head.text = appendSliceHead(head.text[:0], p.findThreadRow(call.Thread), "call", call.Function.Name)
	}
	p.out = append(p.appendSeparator(), head.text...)
	p.writeInterval(call.Start, call.End)
}

func (f *file) writeProcess(m *model.Model) error {
	p := &process{file: f, explainer: explain.Explainer{Model: m}}
	m.TrackArguments()
	p.writeHeader(&m.Reader.Process)
	var calls uint64
	for event := range m.Events() {
		switch event := event.(type) {
		case *trace.Call:
			calls = event.Number
			p.writeCall(event, m.FindLaunch(event))
		case *model.Command:
			p.writeCommand(event)
		case *trace.Range:
			f.beginSlice(p.findThreadRow(event.Thread), "range", event.Name, event.Start, event.End)
			if event.Unfinished {
				f.writeRaw(`,"args":{"unfinished":true}`)
			}
			f.writeRaw("}")
		case *model.Callback:
			f.beginSlice(p.findThreadRow(event.Thread), "callback", "callback of "+event.Function.Name, event.Start, event.End)
			if event.CallNumber != 0 {
				f.writeNumber(`,"args":{"registered_at_call":`, int64(event.CallNumber))
				f.writeRaw("}")
			}
			f.writeRaw("}")
		case *trace.Note:
			p.writeNote(event)
		}
		if len(f.out) >= flushSize {
			if err := f.flush(); err != nil {
				return err
			}
		}
	}
	f.calls += calls
	return nil
}

// writeFailure pins a marker on the row of failures, where it shows at any zoom.
func (p *process) writeFailure(name string, timestamp int64, number uint64, detail string) {
	p.beginEvent(p.findFailureRow(), name)
	p.out = text.AppendFixed(append(p.out, `,"ph":"i","s":"t","cat":"failure","cname":"terrible","ts":`...),
		timestamp-p.origin, 3, 0)
	if number > 0 {
		p.writeNumber(`,"args":{"call":`, int64(number))
	} else {
		p.writeString(`,"args":{"detail":`, detail)
	}
	p.writeRaw("}}")
}

// writeCall puts a failure in the name of the slice, since Perfetto picks colours by name.
func (p *process) writeCall(call *trace.Call, launch *model.Launch) {
	number, name, category := call.Number, call.Function.Name, "call"
	if call.Unfinished {
		name += " (unfinished)"
	} else if call.Status != 0 {
		name += ": " + call.StatusName()
	}
	if call.Discovery {
		category = "loader"
	}
	isFailure := call.Status != 0 || call.Unfinished
	if isFailure || call.Discovery {
		p.beginSlice(p.findThreadRow(call.Thread), category, name, call.Start, call.End)
	} else {
		p.beginSuccessfulCall(call)
	}
	if isFailure {
		p.writeRaw(`,"cname":"terrible"`)
	}
	if call.Timing == trace.Timed {
		p.writeFlow(number, `","flow_out":true`)
	}
	// The arguments' object stays open for what cltap adds to it.
	p.out = p.arguments.Append(append(p.out, `,"args":`...), call)
	if last := len(p.out) - 1; p.out[last-1] == '{' {
		p.out = p.out[:last]
	} else {
		p.out[last] = ','
	}
	p.writeNumber(`"call":`, int64(number))
	p.writeLaunch(launch)
	p.writeCallSite(call)
	if call.Timing == trace.Skipped {
		p.writeRaw(`,"device_time":"not sampled"`)
	}
	if call.Status != 0 {
		p.writeString(`,"status":`, call.StatusName())
		if explanation := p.explainer.Explain(call); explanation != "" {
			p.writeString(`,"explanation":`, explanation)
		}
	}
	p.writeRaw("}}")
	if isFailure {
		p.writeFailure(name, call.Start, number, "")
	}
}

// writeLaunch accepts a nil launch.
func (p *process) writeLaunch(launch *model.Launch) {
	if launch == nil {
		return
	}
	if launch.Revision != p.launchRevision {
		p.launchRevision, p.launchText = launch.Revision, text.AppendJSONString(p.launchText[:0], launch.String())
	}
	p.out = append(append(p.out, `,"launch":`...), p.launchText...)
}

func (p *process) writeCallSite(call *trace.Call) {
	stack := call.GetStack()
	if stack == nil {
		return
	}
	encoded := container.GrowTo(&p.callSites, int(stack.Number))
	if *encoded == nil {
		*encoded = text.AppendJSONString([]byte(`,"call_site":`), symbolize.FindCallSite(stack).FormatFull())
	}
	p.out = append(p.out, *encoded...)
}

func (p *process) writeCommand(command *model.Command) {
	number, name := command.Call.Number, command.GetLabel()
	switch command.Outcome {
	case model.Unfinished:
		name += " (unfinished)"
	case model.Untimed:
		name += " (no device times)"
	case model.Cancelled:
		name += " (cancelled)"
	case model.Failed:
		name += ": " + command.StatusName
	}
	p.beginSlice(p.findQueueRow(command), "command", name, command.Start, command.End)
	if command.Status < 0 {
		p.writeRaw(`,"cname":"terrible"`)
	}
	if command.Call.Timing == trace.Timed {
		p.writeFlow(number, `","flow_in":true`)
	}
	p.writeNumber(`,"args":{"call":`, int64(number))
	p.writeString(`,"device":`, command.Queue.Label)
	p.writeLaunch(command.Launch)
	p.writeCallSite(command.Call)
	if id := command.GetProgramID(); id != "" {
		p.writeString(`,"program":`, id)
	}
	if command.Outcome == model.Measured {
		p.writeNumber(`,"waited_ns":`, command.Start-command.Queued)
	}
	if command.Call.Bytes > 0 {
		p.writeNumber(`,"bytes":`, int64(command.Call.Bytes))
	}
	p.writeRaw("}}")
	if command.Status < 0 {
		p.writeFailure(name, command.Start, number, "")
	}
}

func (p *process) writeNote(note *trace.Note) {
	switch vendor := note.Vendor; {
	case vendor != nil:
		name := text.GetBaseName(cmp.Or(vendor.Library, vendor.File))
		if vendor.Error != "" {
			name += " was not loaded"
			p.writeFailure(name, note.Time, 0, vendor.Error)
		}
		if vendor.Duration > 0 {
			p.beginSlice(p.findVendorRow(), "vendor", name, note.Time, note.Time+vendor.Duration)
			p.writeString(`,"args":{"file":`, vendor.File)
			p.writeNumber(`,"platforms":`, int64(vendor.Platforms))
			p.writeRaw("}}")
		}
	case note.Diagnosis != nil:
		p.writeFailure(note.Diagnosis.Cause, note.Time, 0, note.Diagnosis.Fix)
	case note.Exit != nil && note.Exit.Signal != "":
		p.writeFailure("killed by "+note.Exit.Signal, note.Time, 0, "the process ended here")
	}
}
