package pipeline

import (
	"sync"

	"cltap/exporters/metrics"
	"cltap/exporters/otlp"
	"cltap/exporters/spans"
)

// spanFeed connects the goroutine that sends a trace's spans to one that sends its metrics.
type spanFeed struct {
	log  *metrics.SpanLog
	done chan struct{} // closed when no more spans will be sent

	closeOnce      sync.Once
	isReleasedOnce bool // guarded by meter.mu
}

func (m *meter) findSpanFeed(path string) *spanFeed {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.spanFeeds[path] == nil {
		m.spanFeeds[path] = &spanFeed{log: metrics.NewSpanLog(), done: make(chan struct{})}
	}
	return m.spanFeeds[path]
}

// releaseSpanFeed drops the feed of a trace once both of its goroutines have called it.
func (m *meter) releaseSpanFeed(path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if feed := m.spanFeeds[path]; feed.isReleasedOnce {
		delete(m.spanFeeds, path)
	} else {
		feed.isReleasedOnce = true
	}
}

func (e *Exporter) listMeters() (meters []*meter) {
	for _, d := range e.destinations {
		if m, isMeter := d.(*meter); isMeter {
			meters = append(meters, m)
		}
	}
	return meters
}

// endSpanFeeds must follow each attempt to take a trace to a destination, even one that could not open it.
func (e *Exporter) endSpanFeeds(path string, d destination) {
	if !isSpanCollector(d) {
		return
	}
	for _, m := range e.listMeters() {
		feed := m.findSpanFeed(path)
		feed.closeOnce.Do(func() { close(feed.done) })
		m.releaseSpanFeed(path)
	}
}

func isSpanCollector(d destination) bool {
	_, isCollector := d.(*spanCollector)
	return isCollector
}

// spanObserver is a spanWriter that tells the meters which spans were delivered, and how many were omitted.
type spanObserver struct {
	writer          *otlp.Writer
	getOmittedCount func() uint64
	feeds           []*spanFeed
	failedCount     uint64 // of the spans that were rejected or unsent, at the last Flush
}

// observeSpans wraps the writer of a trace's spans. getOmittedCount returns the number of spans that the budget has
// left out since the process began.
func (e *Exporter) observeSpans(path string, writer *otlp.Writer, getOmittedCount func() uint64) *spanObserver {
	observer := &spanObserver{writer: writer, getOmittedCount: getOmittedCount}
	for _, m := range e.listMeters() {
		observer.feeds = append(observer.feeds, m.findSpanFeed(path))
	}
	return observer
}

func (o *spanObserver) Write(span *spans.Span) error {
	for _, feed := range o.feeds {
		feed.log.AddSpan(span)
	}
	return o.writer.Write(span)
}

func (o *spanObserver) Flush() error {
	err := o.writer.Flush()
	failedCount := o.writer.Rejected + o.writer.Unsent
	for _, feed := range o.feeds {
		feed.log.Commit(failedCount == o.failedCount, o.getOmittedCount())
	}
	o.failedCount = failedCount
	return err
}
