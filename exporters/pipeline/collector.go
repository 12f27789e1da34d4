package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"cltap/exporters/otlp"
	"cltap/exporters/spans"
	"cltap/internal/analysis/model"
	"cltap/internal/otelenv"
	"cltap/internal/text"
	"cltap/trace"
)

// countingTimeout is how long an export that has failed goes on reading, to count what it leaves.
const countingTimeout = time.Second

func (e *Exporter) newClient(signal otelenv.Signal) (*otlp.Client, error) {
	return otlp.NewClient(e.ctx, signal, otlp.RetryPolicy{Draining: e.draining, Timeout: e.RetryTimeout, Warn: e.warn})
}

// openCheckpoint reads into state what a destination has accepted of a trace.
func (e *Exporter) openCheckpoint(r *trace.Reader, destination string, state any) (*checkpointFile, error) {
	if e.Window != nil { // A checkpoint says that every span before a position was delivered.
		return nil, nil
	}
	if e.Resend {
		state = nil
	}
	checkpoint, err := lockCheckpoint(r.Path, r.Process.ID+" "+destination, state)
	switch {
	case err == nil, errors.Is(err, errLocked), errors.Is(err, errDamaged):
		return checkpoint, err
	}
	// A trace in a read-only directory can still be sent.
	cause := cmp.Or(errors.Unwrap(err), err)
	e.warn("cannot record what is sent, so another export would send it all again: " + cause.Error())
	return nil, nil
}

// spanCollector sends spans by OTLP.
type spanCollector struct {
	exporter *Exporter
	client   *otlp.Client
	settings spanSettings

	mu sync.Mutex
	otlp.Tally
	spans.Counts
	failedAt          time.Time
	hasUncountedSpans bool   // there are more unsent spans than Unsent
	unsentPath        string // a trace with unsent spans, or their directory
}

func (e *Exporter) addSpanCollector() error {
	settings := e.readSpanSettings(true)
	client, err := e.newClient(otelenv.Traces)
	if err == nil {
		e.destinations = append(e.destinations, &spanCollector{exporter: e, client: client, settings: settings})
	}
	return err
}

func (d *spanCollector) open(m *model.Model) (consumer, error) {
	e, r, settings := d.exporter, m.Reader, d.settings
	settings.ExportState, settings.SpanRate = new(spans.ExportState), e.SpanRate
	destination := "spans " + d.client.Address() + " " + settings.Sampler.Description()
	journalDestination := "journal of " + destination
	getPath := func(destination string) string { return getCheckpointPath(r.Path, r.Process.ID+" "+destination) }
	isRunning := r.Running()
	if _, err := os.Lstat(getPath(destination)); err == nil && !isRunning {
		settings.SpanRate = 0 // The user has exported the trace meanwhile, so that export's checkpoint applies.
	}
	var err error
	if !e.Resend && e.Window == nil {
		// An exporter that follows a running process never ends, so other exports cannot wait for it.
		if settings.Delivered, err = readJournal(getPath(journalDestination), !isRunning); err != nil {
			return nil, err
		}
	}
	var checkpoint *checkpointFile
	saveState := func([]byte) error { return nil }
	if settings.SpanRate > 0 {
		checkpoint, err = e.openCheckpoint(r, journalDestination, nil)
	} else {
		checkpoint, err = e.openCheckpoint(r, destination, settings.ExportState)
		saveState = checkpoint.Save
	}
	if err != nil {
		return nil, err
	}
	checkpoint.MarkPending()

	c := &sender{collector: d, otlpWriter: d.client.NewWriter(spans.Resource(r.Process, os.Getenv), settings.ExportState, saveState)}
	var w spanWriter = e.observeSpans(r.Path, c.otlpWriter, func() uint64 { return c.converter.CountOmitted() })
	if settings.SpanRate > 0 {
		w = newJournalWriter(w, &c.otlpWriter.Tally, checkpoint, e.warn)
	}
	c.spanConsumer = e.newSpanConsumer(m, settings, w)
	c.onClose = func() {
		_ = w.Flush() // its failures are in the tally
		if c.isFinished && c.otlpWriter.Unsent == 0 {
			checkpoint.MarkDelivered()
		}
		checkpoint.Close()
		d.addCounts(c)
	}
	return c, nil
}

// addCounts adds the results of one trace to the summary.
func (d *spanCollector) addCounts(s *sender) {
	d.mu.Lock()
	defer d.mu.Unlock()
	w := s.otlpWriter
	d.Delivered, d.Rejected, d.Unsent = d.Delivered+w.Delivered, d.Rejected+w.Rejected, d.Unsent+w.Unsent
	d.Repeated, d.SampledOut = d.Repeated+s.converter.Repeated, d.SampledOut+s.converter.SampledOut
	d.Answer, d.hasUncountedSpans = cmp.Or(w.Answer, d.Answer), d.hasUncountedSpans || w.Stopped() != nil && !s.isFinished
	if w.Unsent > 0 && d.unsentPath == "" {
		d.unsentPath = s.reader.Path
	} else if w.Unsent > 0 {
		d.unsentPath = filepath.Dir(s.reader.Path)
	}
}

// suggestExport returns a sentence with the command that sends what is left of a trace, or of a directory of them.
func suggestExport(path string) string {
	return "To send the rest: cltap export --format otlp " + text.QuotePath(path)
}

func (d *spanCollector) suggestRetry() string {
	if d.exporter.Window != nil {
		return "To send them, repeat the command"
	}
	return suggestExport(d.unsentPath)
}

// sender is a spanConsumer that stops reading soon after its writer has stopped sending.
type sender struct {
	*spanConsumer
	collector  *spanCollector
	otlpWriter *otlp.Writer
	isFinished bool
}

func (s *sender) tick(now time.Time, idle bool) error {
	if s.otlpWriter.Stopped() == nil {
		return s.spanConsumer.tick(now, idle)
	}
	if s.reader.Running() {
		s.collector.exporter.warn(fmt.Sprintf("stopped sending spans to %s: %v", s.collector.client.Address(), s.otlpWriter.Stopped()))
		return errSkip
	}
	s.collector.mu.Lock()
	defer s.collector.mu.Unlock()
	if s.collector.failedAt.IsZero() {
		s.collector.failedAt = now
	}
	if now.Sub(s.collector.failedAt) > countingTimeout {
		return errSkip
	}
	return nil
}

func (s *sender) finish(losses trace.Losses) error {
	s.isFinished = true
	return s.spanConsumer.finish(losses)
}

func (d *spanCollector) isRemote() bool { return true }

func (d *spanCollector) close() (string, error) {
	d.client.Close()
	summary := fmt.Sprintf("sent %s to %s", text.Plural(d.Delivered, "span"), d.client.Address())
	if d.SampledOut > 0 {
		summary += "; the sampler left out " + text.Count(d.SampledOut)
	}
	if d.Repeated > 0 && d.Delivered+d.Unsent+d.Rejected == 0 {
		summary += ", which has them all from an earlier export (--resend sends them again)"
	} else if d.Repeated > 0 {
		summary += ", going on from an earlier export"
	}
	var errs []error
	if d.Rejected > 0 {
		errs = append(errs,
			fmt.Errorf("%s rejected %s: %s", d.client.Address(), text.Plural(d.Rejected, "span"), d.Answer))
	}
	if d.Unsent > 0 {
		count := text.Plural(d.Unsent, "span")
		if d.hasUncountedSpans {
			count = "at least " + count
		}
		errs = append(errs, fmt.Errorf("%s did not reach %s: %s\n%s",
			count, d.client.Address(), d.Answer, d.suggestRetry()))
	}
	if len(errs) == 0 && d.Answer != "" {
		d.exporter.warn("the collector warns: " + d.Answer)
	}
	if d.Delivered+d.SampledOut+d.Repeated == 0 {
		summary = ""
	}
	return summary, errors.Join(errs...)
}
