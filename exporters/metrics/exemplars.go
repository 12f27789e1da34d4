package metrics

import (
	"strings"
	"sync"

	"cltap/exporters/spans"
)

const (
	// maxSpanKeys bounds the functions and commands that get exemplars.
	maxSpanKeys = 1000
	// spanNameLength is the number of characters of a span's name that are compared. Spans cut their names there.
	spanNameLength = 512
)

// exemplar is a measurement, and the span that shows it. Its zero value is no exemplar.
type exemplar struct {
	span           spans.Ref
	time, duration int64
}

// spanKey is what a span tells of its series.
type spanKey struct {
	metric                string // callDuration, queueWait, or commandDuration for kernels too
	name, program, device string
}

func newCommandSpanKey(name, program, device string) spanKey {
	return spanKey{commandDuration, spans.Clean(name, spanNameLength), program, device}
}

// exemplarTable holds the latest exemplar of each bucket.
type exemplarTable map[spanKey]*[bucketCount]exemplar

func (t exemplarTable) add(key spanKey, e exemplar) {
	buckets := t[key]
	if buckets == nil {
		if len(t) >= maxSpanKeys {
			return
		}
		buckets = new([bucketCount]exemplar)
		t[key] = buckets
	}
	if slot := &buckets[findBucket(e.duration)]; e.time > slot.time {
		*slot = e
	}
}

// SpanLog tells a Collector what became of the spans of its process. The goroutine that sends the spans calls its
// methods, while another may use the Collector.
type SpanLog struct {
	candidates exemplarTable // from the spans that await the destination's response

	mu           sync.Mutex
	delivered    exemplarTable
	omittedCount uint64
}

// NewSpanLog returns an empty SpanLog.
func NewSpanLog() *SpanLog { return &SpanLog{candidates: exemplarTable{}, delivered: exemplarTable{}} }

// AddSpan takes a span that is about to be sent.
func (l *SpanLog) AddSpan(span *spans.Span) {
	switch {
	case span.Mark.Part == spans.CommandPart:
		l.addCommandSpan(span)
	case span.Mark.Part == spans.Own && isFinishedCall(span):
		l.candidates.add(spanKey{metric: callDuration, name: span.Name}, exemplar{span.Ref, span.End, span.End - span.Start})
	}
}

func isFinishedCall(span *spans.Span) bool {
	for i := range span.Attributes {
		a := &span.Attributes[i]
		if a.Key == "opencl.unfinished" || a.Key == "opencl.range" && string(a.Text) == span.Name {
			return false
		}
	}
	return strings.HasPrefix(span.Name, "cl")
}

func (l *SpanLog) addCommandSpan(span *spans.Span) {
	var program, device string
	var wait *int64 // only a measured command has one
	for i := range span.Attributes {
		switch a := &span.Attributes[i]; a.Key {
		case "opencl.kernel.program":
			program = string(a.Text)
		case "opencl.device.name":
			device = string(a.Text)
		case "opencl.command.queued_ns":
			wait = &a.Int
		}
	}
	if wait != nil {
		l.candidates.add(newCommandSpanKey(span.Name, program, device), exemplar{span.Ref, span.End, span.End - span.Start})
		l.candidates.add(spanKey{metric: queueWait, device: device}, exemplar{span.Ref, span.End, *wait})
	}
}

// Commit ends a batch. Its spans become exemplars only if areDelivered says that the destination accepted them all.
// omittedCount is the number of spans that the budget has left out since the process began.
func (l *SpanLog) Commit(areDelivered bool, omittedCount uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.omittedCount = omittedCount
	if areDelivered {
		for key, buckets := range l.candidates {
			for _, e := range buckets {
				if e.time != 0 {
					l.delivered.add(key, e)
				}
			}
		}
	}
	clear(l.candidates)
}

func (l *SpanLog) getOmittedCount() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.omittedCount
}

func (c *Collector) registerSpanKey(key spanKey, series *commandSeries) {
	if registered, exists := c.commandsBySpan[key]; exists && registered != series {
		c.commandsBySpan[key] = nil
	} else if len(c.commandsBySpan) < maxSpanKeys {
		c.commandsBySpan[key] = series
	}
}

// findSeriesKey returns the zero key for a span whose series is not known.
func (c *Collector) findSeriesKey(key spanKey) seriesKey {
	if key.metric != commandDuration {
		return seriesKey{metric: key.metric, name: formatName(key.name), device: formatName(key.device)}
	} else if series := c.commandsBySpan[key]; series != nil {
		return series.key
	}
	return seriesKey{}
}

// addExemplars moves the exemplars that a snapshot covers from the SpanLog into it, at most one for each bucket.
func (c *Collector) addExemplars(snapshot *Snapshot) {
	c.SpanLog.mu.Lock()
	defer c.SpanLog.mu.Unlock()
	snapshot.exemplars = map[seriesKey][]exemplar{}
	for spanKey, buckets := range c.SpanLog.delivered {
		key := c.findSeriesKey(spanKey)
		if snapshot.exemplars[key] != nil { // several kernels share otherName
			continue
		}
		counts := snapshot.Series[key].Histogram.Buckets
		for bucket, e := range buckets {
			if e.time != 0 && e.time <= snapshot.Time && counts[bucket] > 0 {
				snapshot.exemplars[key] = append(snapshot.exemplars[key], e)
				buckets[bucket] = exemplar{}
			}
		}
	}
}
