// Package pipeline takes trace files to their destinations, after the fact or while they grow.
// Each destination reads each file for itself, so a slow one holds up no other.
package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/trace"
)

const (
	minPollInterval = 10 * time.Millisecond
	maxPollInterval = 250 * time.Millisecond
	// clockCheckInterval is how many events go by between looks at the clock and at the context.
	clockCheckInterval = 1024
)

// destination is where traces are exported to.
type destination interface {
	// open may be called from several goroutines.
	open(m *model.Model) (consumer, error)
	// isRemote reports whether the destination keeps a checkpoint, and takes files in any order.
	isRemote() bool
	// close returns a line about what was delivered, and an error about what was not.
	close() (string, error)
}

// consumer takes the events of one file to one destination.
type consumer interface {
	add(trace.Event) error
	// tick lets it pass on what it has held long enough. If idle, it has had every event up to now.
	tick(now time.Time, idle bool) error
	// pause passes on all that it holds, and with ended says that no more calls will come.
	pause(ended bool) error
	// finish follows the last event of a trace that has ended.
	finish(trace.Losses) error
	close()
}

// errSkip ends the reading of one file for a reason that its destination will report.
var errSkip = errors.New("skipped")

// Options adjust an Exporter.
type Options struct {
	// Log takes warnings, and the summary of what was delivered.
	Log io.Writer
	// Quiet leaves out that summary when all went well.
	Quiet bool
	// Resend ignores checkpoints.
	Resend bool
	// Window may be nil. With one, only spans are exported, and no checkpoint is read or written.
	Window *model.Window
	// RetryTimeout is how long a collector may be silent once the traced processes have ended.
	RetryTimeout time.Duration
	// Progress may be nil.
	Progress Progress
	// SpanRate is the budget of each process: see spans.Options. 0 exports every span.
	SpanRate int

	consoleStartTime int64 // when an earlier exporter of the trace died, or 0
}

// Progress is a progress bar.
type Progress interface {
	model.Progress
	// Clear takes the bar off the screen, so that a warning can be printed.
	Clear()
	// SetFraction moves the bar, and reports whether there is one to see.
	SetFraction(fraction float64) bool
}

// Exporter is one export. Add destinations, then call Export or Follow, once.
type Exporter struct {
	Options

	ctx          context.Context
	destinations []destination
	draining     chan struct{} // closed when there is no program left to wait for
	stop         chan struct{} // closed when processes that still run are to be left
	stopOnce     sync.Once
	stoppedAt    int64
	run          string // of cltap run, whose notes come after a process's last call

	sendProgress       sendProgress
	failedDestinations []destination // set when the export has ended

	mu      sync.Mutex
	running map[string]bool // the files that were left unfinished
	warned  map[string]bool
}

// New returns an Exporter with no destinations, that abandons its work when ctx ends.
func New(ctx context.Context, options Options) *Exporter {
	return &Exporter{
		Options: options, ctx: ctx, draining: make(chan struct{}), stop: make(chan struct{}),
		running: map[string]bool{}, warned: map[string]bool{},
	}
}

// Stop makes Follow return once it has exported what was recorded up to now.
func (e *Exporter) Stop() {
	e.stopOnce.Do(func() {
		e.stoppedAt = time.Now().UnixNano()
		close(e.stop)
	})
}

func (e *Exporter) isStopped() bool { return isClosed(e.stop) }

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// Export exports the files as they are now.
func (e *Exporter) Export(paths []string) error {
	e.Stop()
	close(e.draining)
	for _, path := range paths {
		e.sendProgress.addFile(path)
	}
	stopProgress := e.showProgress()
	var all errgroup.Group
	for i, d := range e.destinations {
		all.Go(func() error {
			var files errgroup.Group
			if files.SetLimit(1); d.isRemote() {
				files.SetLimit(4)
			}
			for _, path := range paths {
				// What goes to a collector cannot be taken back, so a call that is merely
				// under way must not be sent as unfinished. Following leaves such calls out.
				files.Go(func() error { return e.exportFile(path, d, d.isRemote(), i == 0) })
			}
			return files.Wait()
		})
	}
	err := all.Wait()
	stopProgress()
	if n := len(e.running); n > 0 {
		e.warn(text.Plural(n, "process") + " had not ended: export again for the rest, or use --follow")
	}
	return errors.Join(err, e.close())
}

func (e *Exporter) close() error {
	var errs []error
	for _, d := range e.destinations {
		summary, err := d.close()
		if summary != "" && !e.Quiet {
			e.warn(summary)
		}
		if err != nil {
			errs, e.failedDestinations = append(errs, err), append(e.failedDestinations, d)
		}
	}
	return errors.Join(errs...)
}

// warn prints a line, once.
func (e *Exporter) warn(message string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.warned[message] {
		e.warned[message] = true
		if e.Progress != nil {
			e.Progress.Clear()
		}
		fmt.Fprintln(e.Log, "cltap:", text.Line(message))
	}
}

// exportFile takes one file to one destination. Only one destination shows the notices.
func (e *Exporter) exportFile(path string, d destination, follow, showsNotices bool) error {
	defer e.endSpanFeeds(path, d)
	var progress model.Progress
	if remote := e.findFirstRemote(); d == remote {
		progress = &e.sendProgress
	} else if showsNotices && remote == nil && !follow {
		progress = e.Progress
	}
	var exportError error
	var isOpen bool
	openError := model.ReadFile(path, progress, func(m *model.Model) {
		m.Restrict(e.Window)
		isOpen, exportError = true, e.exportModel(m, d, follow)
		if showsNotices {
			for _, notice := range m.ListNotices() {
				e.warn(filepath.Base(path) + ": " + notice)
			}
		}
	})
	switch {
	case !isOpen:
		return openError
	case errors.Is(exportError, errSkip):
		return nil
	}
	return exportError
}

func (e *Exporter) exportModel(m *model.Model, d destination, follow bool) error {
	if follow {
		m.Reader.Follow()
	}
	c, err := d.open(m)
	if _, isMeter := d.(*meter); isMeter && errors.Is(err, errLocked) && m.Reader.Running() {
		e.warn("another export is sending the metrics of a running process")
		return errSkip
	} else if err != nil {
		return err
	}
	defer c.close()
	// cltap run adds how its own child ended, and a diagnosis where a process found no platform.
	f := forwarder{
		Exporter: e, model: m, consumer: c, follow: follow,
		awaitsNotes: e.run != "" && m.Reader.Process.ParentPID == os.Getpid(),
	}
	switch err := f.forwardAll(); {
	case err == nil:
		return c.finish(m.Reader.Losses())
	case errors.Is(err, errStopped):
		e.mu.Lock()
		e.running[m.Reader.Path] = true
		e.mu.Unlock()
		return c.pause(false)
	case errors.Is(err, errSkip):
		return err
	default:
		_ = c.pause(true) // what came before the error is still valid, and the error is what must be reported
		return err
	}
}

// wait returns when the timer fires or the Exporter is stopped.
func (e *Exporter) wait(timer <-chan time.Time) error {
	select {
	case <-e.ctx.Done():
	case <-e.stop:
	case <-timer:
	}
	return context.Cause(e.ctx)
}
