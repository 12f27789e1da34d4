// Package console prints spans through the OpenTelemetry SDK's stdouttrace exporter, one a line.
package console

import (
	"context"
	"io"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	oteltrace "go.opentelemetry.io/otel/trace"

	"cltap/exporters/spans"
	"cltap/internal/text"
)

// Writer prints the spans of one process, each with one call of the underlying Write.
type Writer struct {
	exporter *stdouttrace.Exporter
	resource *resource.Resource
}

// NewWriter returns a Writer for the process that the attributes describe.
func NewWriter(w io.Writer, process attribute.Set) (*Writer, error) {
	exporter, err := stdouttrace.New(stdouttrace.WithWriter(text.JSONWriter{Output: w}))
	return &Writer{exporter, resource.NewSchemaless(process.ToSlice()...)}, err
}

// Write prints a span.
func (w *Writer) Write(s *spans.Span) error {
	attributes := s.Attributes
	if s.Shared != nil {
		attributes = slices.Concat(s.Shared.Attributes, attributes)
	}
	traceState, _ := oteltrace.ParseTraceState(s.TraceState) // The converter has validated it.
	ownContext := newSpanContext(s.Ref).WithTraceFlags(s.TraceFlags).WithTraceState(traceState)
	stub := tracetest.SpanStub{
		Name:                 s.Name,
		SpanContext:          ownContext,
		SpanKind:             oteltrace.SpanKindInternal,
		StartTime:            time.Unix(0, s.Start).UTC(),
		EndTime:              time.Unix(0, s.End).UTC(),
		Attributes:           make([]attribute.KeyValue, len(attributes)),
		DroppedLinks:         s.DroppedLinks,
		Resource:             w.resource,
		InstrumentationScope: instrumentation.Scope{Name: spans.Scope},
	}
	if s.Parent.IsValid() {
		stub.Parent = ownContext.WithSpanID(s.Parent).WithRemote(s.RemoteParent)
	}
	for i, a := range attributes {
		switch a.Kind {
		case spans.Text:
			stub.Attributes[i] = attribute.String(a.Key, string(a.Text))
		case spans.Int:
			stub.Attributes[i] = attribute.Int64(a.Key, a.Int)
		case spans.Ints:
			stub.Attributes[i] = attribute.Int64Slice(a.Key, a.Ints)
		case spans.True:
			stub.Attributes[i] = attribute.Bool(a.Key, true)
		}
	}
	for _, link := range s.Links {
		stub.Links = append(stub.Links, sdktrace.Link{SpanContext: newSpanContext(link)})
	}
	if s.Failed {
		stub.Status = sdktrace.Status{Code: codes.Error, Description: s.Message}
	}
	return w.exporter.ExportSpans(context.Background(), []sdktrace.ReadOnlySpan{stub.Snapshot()})
}

// Flush does nothing, as Write holds nothing back.
func (w *Writer) Flush() error { return nil }

func newSpanContext(ref spans.Ref) oteltrace.SpanContext {
	return oteltrace.NewSpanContext(oteltrace.SpanContextConfig{TraceID: ref.Trace, SpanID: ref.Span, TraceFlags: oteltrace.FlagsSampled})
}
