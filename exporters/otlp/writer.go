package otlp

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"cltap/exporters/spans"
)

const (
	// requestSize leaves space for a last span under 1 MiB, the default limit of common proxies.
	requestSize = 896 << 10
	// maxRefusalCount is how many requests in a row may be refused before the rest are not tried.
	maxRefusalCount = 3
)

// Tally says what became of the spans that were written.
type Tally struct {
	Delivered uint64
	// Rejected were rejected permanently, in requests that the collector otherwise accepted.
	Rejected uint64
	// Unsent were refused or never got through. A later export sends them.
	Unsent uint64
	// Answer is the collector's last message about what it rejected or refused, or its last warning.
	Answer string
}

// Writer sends the spans of one trace file, in order. It fills the next request while the last
// is under way.
type Writer struct {
	Tally

	client       *Client
	exportState  *spans.ExportState
	saveState    func([]byte) error
	resource     []byte
	nextBatch    batch
	sentBatch    batch
	result       chan error // nil when nothing is under way
	refusalCount int
	err          error // why it stopped
}

type batch struct {
	encoded []byte
	marks   []spans.Mark
}

// NewWriter returns a Writer that saves the export state, which must be that of the converter that feeds
// it, as requests are accepted.
func (c *Client) NewWriter(process attribute.Set, exportState *spans.ExportState,
	saveState func([]byte) error) *Writer {
	resource := appendAttributes(nil, resourceAttribute, spans.Attributes(process))
	return &Writer{client: c, exportState: exportState, saveState: saveState, resource: resource}
}

// Write adds a span. Once it has failed, it only counts.
func (w *Writer) Write(s *spans.Span) error {
	if w.err != nil {
		w.Unsent++
		return nil
	}
	w.nextBatch.encoded, w.nextBatch.marks = appendSpan(w.nextBatch.encoded, s), append(w.nextBatch.marks, s.Mark)
	if len(w.nextBatch.encoded) >= requestSize {
		w.sendBatch()
	}
	return nil
}

// Flush sends what is held, and waits for the response.
func (w *Writer) Flush() error {
	w.sendBatch()
	w.awaitResult()
	return nil
}

// Stopped returns why the Writer has stopped sending, or nil.
func (w *Writer) Stopped() error { return w.err }

func (w *Writer) sendBatch() {
	w.awaitResult()
	w.nextBatch, w.sentBatch = batch{w.sentBatch.encoded[:0], w.sentBatch.marks[:0]}, w.nextBatch
	if w.err != nil || len(w.sentBatch.marks) == 0 {
		w.Unsent += uint64(len(w.sentBatch.marks))
		return
	}
	// The export state now holds this request and those before it, and nothing more.
	state, err := w.exportState.MarshalJSON()
	result, encoded := make(chan error, 1), w.sentBatch.encoded
	w.result = result
	go func() {
		if err == nil {
			err = w.uploadSpans(encoded)
		}
		if refusal := (*Refusal)(nil); err == nil || errors.As(err, &refusal) && refusal.Partial {
			if err := w.saveState(state); err != nil {
				w.client.warnOnce.Do(func() {
					w.client.retryPolicy.Warn("cannot record what was sent: " + err.Error())
				})
			}
		}
		result <- err
	}()
}

// uploadSpans hands the encoded spans to the exporter as fields that it does not know, which protobuf
// passes on as they are.
func (w *Writer) uploadSpans(encoded []byte) error {
	resource, scope := new(resourcepb.Resource), new(tracepb.ScopeSpans)
	if w.client.protocol == protocolJSON { // JSON has no such fields
		if err := proto.Unmarshal(encoded, scope); err != nil {
			return err
		}
	} else {
		scope.ProtoReflect().SetUnknown(encoded)
	}
	scope.Scope = &commonpb.InstrumentationScope{Name: spans.Scope}
	if err := proto.Unmarshal(w.resource, resource); err != nil {
		return err
	}
	request := []*tracepb.ResourceSpans{{Resource: resource, ScopeSpans: []*tracepb.ScopeSpans{scope}}}
	return w.client.sendWithRetries(func(ctx context.Context) error { return w.client.spans.UploadTraces(ctx, request) })
}

func (w *Writer) awaitResult() {
	if w.result == nil {
		return
	}
	err, count := <-w.result, uint64(len(w.sentBatch.marks))
	w.result = nil
	var refusal *Refusal
	switch refused := errors.As(err, &refusal); {
	case err == nil:
		w.Delivered, w.refusalCount = w.Delivered+count, 0
	case refused && refusal.Partial:
		rejected := min(refusal.Rejected, count)
		w.Delivered, w.Rejected = w.Delivered+count-rejected, w.Rejected+rejected
		w.Answer, w.refusalCount = refusal.message, 0
	default:
		w.Unsent, w.Answer = w.Unsent+count, err.Error()
		for _, mark := range w.sentBatch.marks {
			w.exportState.AddPending(mark)
		}
		// A collector that refuses the very first request will take none: the set-up is wrong.
		if w.refusalCount++; !refused || w.refusalCount == maxRefusalCount || w.Delivered == 0 {
			w.err = err
		}
	}
}
