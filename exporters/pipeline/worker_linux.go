package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cltap/internal/config"
	"cltap/internal/otelenv"
	"cltap/internal/text"
	"cltap/trace"
)

const (
	// terminationGracePeriod is how long the program has to end when a service manager signals it and the exporter.
	terminationGracePeriod = 5 * time.Second
	// pipeGracePeriod is how long the exporter keeps a pipe on stderr after the program has closed it.
	pipeGracePeriod = time.Second
	// At most shortJobSlotCount traces are read at once of processes that lived for less than shortProcessLifetime.
	// That bounds memory while the collector is down, however many such processes there are.
	shortJobSlotCount    = 16
	shortProcessLifetime = 2 * time.Second
)

// worker runs the jobs of one supervisor, each with an Exporter of its own.
type worker struct {
	sendReport   func(message)
	spanRate     int
	hasConsole   bool
	hasCollector bool
	limiter      logLimiter
	slots        chan struct{}
	stopped      context.Context // ends when processes that still run are to be left
	stop         context.CancelFunc
	probeMutex   sync.Mutex // see isRunning

	mu sync.Mutex
	// unreachable has the indexes of the destinations that the latest job to try them gave up on.
	unreachable map[int]bool
}

// runWorker takes jobs from the socket on stdin until that is closed, and then completes them.
func runWorker() error {
	socket, err := adoptSocket(os.Stdin)
	if err != nil {
		return err
	}
	settings, _ := config.Load(os.Getenv) // The library has reported any bad value.
	exporterNames := slices.Concat(otelenv.Traces.Exporters(os.Getenv), otelenv.Metrics.Exporters(os.Getenv))
	w := &worker{
		sendReport: func(report message) { _ = sendMessage(socket, report) }, // The supervisor may have died.
		spanRate:   settings.SpanRate,
		hasConsole: slices.Contains(exporterNames, "console"), hasCollector: slices.Contains(exporterNames, "otlp"),
		slots: make(chan struct{}, shortJobSlotCount), unreachable: map[int]bool{},
	}
	w.stopped, w.stop = context.WithCancel(context.Background())
	terminations := make(chan os.Signal, 1)
	signal.Notify(terminations, syscall.SIGTERM, syscall.SIGINT)
	go func() {
		<-terminations
		time.AfterFunc(terminationGracePeriod, w.stop)
	}()

	var jobs sync.WaitGroup
	for {
		request, err := receiveMessage(socket)
		if errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET) {
			jobs.Wait()
			return nil
		} else if err != nil {
			return err
		} else if request.Job != nil {
			jobs.Go(func() { w.runJob(request.JobID, request.Job) })
		}
	}
}

func (w *worker) runJob(id uint64, j *job) {
	log := w.limiter.openLog(j)
	options := Options{Log: log, Quiet: true, RetryTimeout: detachedRetryTimeout, consoleStartTime: j.ResumeTime}
	if !j.IsOfRun {
		options.SpanRate = w.spanRate
	}
	if j.PID == 1 {
		options.RetryTimeout = LiveRetryTimeout
	}
	e := New(context.Background(), options)
	ended, end := context.WithCancel(context.Background())
	defer func() {
		end()
		log.file.Close()
		j.close()
		w.sendReport(message{Kind: exportEnded, JobID: id})
	}()
	defer context.AfterFunc(w.stopped, e.Stop)()
	if j.ResumeTime != 0 {
		e.warn("the exporter ended (" + j.ResumeReason + "), and a new one has resumed the export")
	}

	var waitTime time.Duration
	if j.PID == 1 {
		go func() { // The kernel will end every other process with it.
			<-e.draining
			w.stop()
		}()
	} else {
		if !w.hasConsole {
			go w.releaseStderr(ended, id, j, e, log)
		}
		if queueTime := time.Now(); w.hasCollector {
			defer w.acquireSlot(j.Path)()
			waitTime = time.Since(queueTime)
		}
	}
	if err := w.export(e, j.Path, log.file, waitTime); err != nil {
		fmt.Fprintln(log, "cltap:", text.Lines(err.Error()))
	}
}

// export returns only when the process has ended, even if it has nothing to send, so that the lock stays held.
func (w *worker) export(e *Exporter, path string, console io.Writer, waitTime time.Duration) error {
	if err := e.AddFromEnvironment(console); err != nil {
		e.warn("nothing is exported: " + err.Error())
		_ = e.close() // Nothing was sent.
		e.destinations = nil
	}
	all := e.destinations
	if waitTime >= e.RetryTimeout { // It has waited for as long as it would have retried.
		w.skipUnreachable(e, path)
	}
	drainTime := make(chan time.Time, 1)
	go func() {
		<-e.draining
		drainTime <- time.Now()
	}()
	err := e.Follow(func() ([]string, error) { return []string{path}, nil })
	hasTimedOut := time.Since(<-drainTime) >= e.RetryTimeout

	w.mu.Lock()
	defer w.mu.Unlock()
	for _, d := range e.destinations {
		w.unreachable[slices.Index(all, d)] = hasTimedOut && slices.Contains(e.failedDestinations, d)
	}
	return err
}

func (w *worker) skipUnreachable(e *Exporter, path string) {
	w.mu.Lock()
	unreachable := maps.Clone(w.unreachable)
	w.mu.Unlock()
	var reachable []destination
	for index, d := range e.destinations {
		if !unreachable[index] {
			reachable = append(reachable, d)
			continue
		}
		_, _ = d.close() // Nothing was sent.
		if isSpanCollector(d) {
			markUndelivered(path)
		}
		e.warn("gave up, as the collector does not answer. " + suggestExport(path))
	}
	e.destinations = reachable
}

// acquireSlot waits until a trace may be read. A process that outlives shortProcessLifetime needs no slot.
func (w *worker) acquireSlot(path string) (release func()) {
	startTime := time.Now()
	select {
	case w.slots <- struct{}{}:
	case <-time.After(shortProcessLifetime):
		if w.isRunning(path) {
			return func() {}
		}
		w.slots <- struct{}{}
	}
	releaseOnce := sync.OnceFunc(func() { <-w.slots })
	timer := time.AfterFunc(shortProcessLifetime-time.Since(startTime), func() {
		if w.isRunning(path) {
			releaseOnce()
		}
	})
	return func() {
		timer.Stop()
		releaseOnce()
	}
}

// isRunning opens one trace at a time, since each open trace holds its schema in memory.
func (w *worker) isRunning(path string) bool {
	w.probeMutex.Lock()
	defer w.probeMutex.Unlock()
	r, err := trace.Open(path)
	if err != nil {
		return false
	}
	defer r.Close()
	return r.Running()
}

// releaseStderr closes a pipe or socket soon after the program does. Whoever reads it waits for
// the last writer, and a slow collector must not keep them waiting.
func (w *worker) releaseStderr(ended context.Context, id uint64, j *job, e *Exporter, log *jobLog) {
	ours, err := log.file.Stat()
	if err != nil || ours.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return
	}
	for ended.Err() == nil {
		theirs, err := os.Stat(fmt.Sprintf("/proc/%d/fd/2", j.PID))
		if err != nil || !os.SameFile(ours, theirs) {
			break
		}
		time.Sleep(maxPollInterval)
	}
	select {
	case <-ended.Done():
		return
	case <-time.After(pipeGracePeriod):
	}
	// A job that only awaits its slot is no cause for a warning, and nor is a daemon that has closed its stderr.
	if isClosed(e.draining) || w.limiter.hasRecentWarning() && !w.isRunning(j.Path) {
		e.warn("still sending, in the background. " + suggestExport(j.Path))
	}
	log.file.Close()
	w.sendReport(message{Kind: stderrReleased, JobID: id})
}
