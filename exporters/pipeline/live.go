package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"cltap/internal/config"
	"cltap/internal/otelenv"
	"cltap/internal/text"
	"cltap/trace"
)

// LiveRetryTimeout is how long a live export waits for a silent collector after the program has ended.
// It is under the ten seconds that the library waits for it in a container's only process, which
// leaves time to say what was not delivered.
const LiveRetryTimeout = 8 * time.Second

// detachedRetryTimeout is longer than LiveRetryTimeout, as nobody is waiting.
const detachedRetryTimeout = 30 * time.Second

// Follow exports the files that list returns, and those that it comes to return, as they grow. It
// returns when all their processes have ended, or after Stop.
func (e *Exporter) Follow(list func() ([]string, error)) error {
	var readers errgroup.Group
	seen, alive := map[string]bool{}, map[*trace.Reader]bool{}
	var openError error
	for isLastPass := false; ; {
		isLastPass = isLastPass || e.isStopped() || e.ctx.Err() != nil
		paths, _ := list() // a run's directory is empty, or missing, until the first OpenCL call
		openError = nil
		for _, path := range paths {
			if seen[path] {
				continue
			}
			r, err := trace.Open(path)
			if err != nil { // it may be incomplete: try again
				openError = err
				continue
			}
			if seen[path], alive[r] = true, true; e.run != "" && r.Process.Run != e.run {
				delete(alive, r)
				r.Close()
				continue
			}
			for i, d := range e.destinations {
				readers.Go(func() error { return e.exportFile(path, d, true, i == 0) })
			}
		}
		haveEnded := len(alive) == 0
		for r := range alive {
			if isLastPass || !r.Running() {
				delete(alive, r)
				r.Close()
			}
		}
		if isLastPass || haveEnded && e.run == "" {
			break
		}
		if len(alive) > 0 || e.run != "" {
			// Listing a directory takes longer the more it holds.
			_ = e.wait(time.After(maxPollInterval/2 + time.Duration(len(paths))*time.Millisecond))
		}
	}
	close(e.draining)
	if e.run != "" {
		openError = nil // the run's summary has said so
	}
	return errors.Join(readers.Wait(), openError, e.close())
}

// Live is the export of one cltap run. A nil *Live does nothing.
type Live struct {
	exporter *Exporter
	cancel   context.CancelFunc
	done     chan error
}

// StartLive starts to export the traces of one run as they appear under dir, to wherever the
// OTEL_* variables say. It returns nil if they name nowhere, or if CLTAP_EXPORT is off.
// The console exporters print to log.
func StartLive(dir, run string, log io.Writer) (*Live, error) {
	if settings, _ := config.Load(os.Getenv); !settings.Export || !otelenv.Wanted(os.Getenv) {
		return nil, nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	e := New(ctx, Options{Log: log, RetryTimeout: LiveRetryTimeout})
	e.run = run
	if err := e.AddFromEnvironment(log); err != nil {
		cancel()
		return nil, fmt.Errorf("nothing is exported: %w", err)
	}
	live := &Live{e, cancel, make(chan error, 1)}
	go func() { live.done <- e.Follow(func() ([]string, error) { return trace.Find(dir) }) }()
	return live, nil
}

// SetProgress sets the bar that Finish shows.
func (l *Live) SetProgress(bar Progress) {
	if l == nil {
		return
	}
	l.exporter.mu.Lock()
	defer l.exporter.mu.Unlock()
	l.exporter.Progress = bar
}

// Finish sends the rest, and returns an error about whatever was not delivered. Call it when the
// program has ended and its traces are annotated. It gives up when ctx ends.
func (l *Live) Finish(ctx context.Context) error {
	if l == nil {
		return nil
	}
	defer l.cancel()
	defer context.AfterFunc(ctx, l.cancel)()
	l.exporter.Stop()
	stopProgress := l.exporter.showProgress()
	err := <-l.done
	stopProgress()
	if err != nil {
		return err
	}
	return l.exporter.startDetachedExporter()
}

// startDetachedExporter leaves the processes that outlive a run to a detached exporter, which goes on from the
// checkpoints. Console output has none, and ends with the run.
func (e *Exporter) startDetachedExporter() error {
	if len(e.running) == 0 {
		return nil
	}
	notice := text.Plural(len(e.running), "process") + " outlived the run"
	if !slices.ContainsFunc(e.destinations, destination.isRemote) {
		e.warn(notice + ": the export ends here")
		return nil
	}
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	env := os.Environ()
	for _, signal := range []otelenv.Signal{otelenv.Traces, otelenv.Metrics} {
		exporter := "none"
		if slices.Contains(signal.Exporters(os.Getenv), "otlp") {
			exporter = "otlp"
		}
		env = append(env, signal.ExporterVariable()+"="+exporter)
	}
	cmd := exec.Command(executable,
		append([]string{"export", "--follow", "--detached", "--"}, slices.Sorted(maps.Keys(e.running))...)...)
	cmd.Env, cmd.SysProcAttr = env, getDetachedAttributes()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%s, and the export cannot go on: %w", notice, err)
	}
	e.warn(notice + ": the export goes on in the background")
	return cmd.Process.Release()
}
