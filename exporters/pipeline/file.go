package pipeline

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"cltap/exporters/console"
	"cltap/exporters/otlpjson"
	"cltap/exporters/spans"
	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/trace"
)

// spanWriter takes the spans of one process.
type spanWriter interface {
	Write(*spans.Span) error
	Flush() error
}

// Format is a way of writing spans to a file.
type Format struct {
	writer func(out io.Writer, process attribute.Set) (spanWriter, error)
	// isLocal marks a format that no collector reads, which therefore keeps the program's data.
	isLocal bool
}

// The formats.
var (
	Console = Format{isLocal: true, writer: func(out io.Writer, process attribute.Set) (spanWriter, error) {
		return console.NewWriter(out, process)
	}}
	OTLPJSON = Format{writer: func(out io.Writer, process attribute.Set) (spanWriter, error) {
		return otlpjson.NewWriter(out, process), nil
	}}
)

// AddFile adds a file as a destination.
func (e *Exporter) AddFile(out io.Writer, format Format) error {
	return e.addFile(&lockedWriter{out: out}, format, false)
}

func (e *Exporter) addFile(out io.Writer, format Format, obeyParents bool) error {
	settings := e.readSpanSettings(obeyParents)
	settings.KeepsValues = settings.KeepsValues || format.isLocal
	settings.SpanRate = e.SpanRate
	e.destinations = append(e.destinations, &spanFile{exporter: e, out: out, format: format, settings: settings})
	return nil
}

type spanFile struct {
	exporter   *Exporter
	out        io.Writer
	format     Format
	settings   spanSettings
	sampledOut atomic.Uint64
}

func (f *spanFile) open(m *model.Model) (consumer, error) {
	w, err := f.format.writer(f.out, spans.Resource(m.Reader.Process, os.Getenv))
	if startTime := f.exporter.consoleStartTime; startTime != 0 {
		w = &resumedWriter{w, startTime - int64(f.settings.delay+resumeOverlap)}
	}
	c := f.exporter.newSpanConsumer(m, f.settings, w)
	c.onClose = func() { f.sampledOut.Add(c.converter.SampledOut) }
	return c, err
}

func (f *spanFile) isRemote() bool { return false }

func (f *spanFile) close() (string, error) {
	if n := f.sampledOut.Load(); n > 0 {
		return "the sampler left out " + text.Plural(n, "span"), nil
	}
	return "", nil
}

// resumeOverlap bounds how far a follower without checkpoints is behind, beyond its flush delay.
const resumeOverlap = 10 * time.Second

// resumedWriter leaves out the spans that an earlier exporter has printed.
type resumedWriter struct {
	spanWriter
	minEnd int64
}

func (w *resumedWriter) Write(span *spans.Span) error {
	if span.End < w.minEnd {
		return nil
	}
	return w.spanWriter.Write(span)
}

// spanConsumer joins a converter to a writer.
type spanConsumer struct {
	converter *spans.Converter
	reader    *trace.Reader
	writer    spanWriter
	onClose   func()

	// Only the follower of a running process flushes by time. Others flush by size, so that their output repeats.
	isLive     bool
	delay      time.Duration
	flushTime  time.Time
	clock      traceClock
	latestTime int64 // when the latest call ended
}

func (e *Exporter) newSpanConsumer(m *model.Model, settings spanSettings, w spanWriter) *spanConsumer {
	return &spanConsumer{
		converter: spans.NewConverter(m, settings.Options, w.Write), reader: m.Reader, writer: w,
		isLive: !e.isStopped() && m.Reader.Running(), delay: settings.delay,
	}
}

func (c *spanConsumer) add(event trace.Event) error {
	if call, isCall := event.(*trace.Call); isCall {
		c.latestTime, c.clock.lastCallEnd = call.End, call.End
	}
	return c.converter.Add(event)
}

func (c *spanConsumer) tick(now time.Time, idle bool) error {
	if !c.isLive {
		return nil
	}
	traceTime := time.Unix(0, c.latestTime)
	if idle {
		traceTime = time.Unix(0, c.clock.toTraceTime(now))
	}
	if now.Sub(c.flushTime) < c.delay {
		return nil
	}
	c.flushTime = now
	if idle {
		if err := c.converter.Idle(traceTime); err != nil {
			return err
		}
	}
	for call := range c.reader.UnfinishedCalls() {
		if call.HasReturned() {
			continue
		}
		if err := c.converter.AddBlockedCall(call, traceTime); err != nil {
			return err
		}
	}
	return c.writer.Flush()
}

func (c *spanConsumer) pause(ended bool) error {
	if err := c.converter.CloseWindow(); err != nil {
		return err
	}
	if ended {
		if err := c.converter.CloseDetails(); err != nil {
			return err
		}
	}
	return c.writer.Flush()
}

func (c *spanConsumer) finish(losses trace.Losses) error {
	if err := errors.Join(c.converter.CloseWindow(), c.converter.Finish(losses)); err != nil {
		return err
	}
	return c.writer.Flush()
}

func (c *spanConsumer) close() { c.onClose() }

// lockedWriter keeps the lines of several processes' spans apart.
type lockedWriter struct {
	mu  sync.Mutex
	out io.Writer
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.out.Write(p)
}
