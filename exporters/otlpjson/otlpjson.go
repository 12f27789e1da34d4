// Package otlpjson writes spans in the OTLP file format: on each line, one export request in
// OTLP's JSON encoding. It encodes by hand, because protojson writes ids in base64, which OTLP
// forbids, and is many times slower.
package otlpjson

import (
	"encoding/hex"
	"io"
	"strconv"

	"go.opentelemetry.io/otel/attribute"

	"cltap/exporters/spans"
	"cltap/internal/text"
)

// lineSize keeps a line, bar one with a huge last span, under the 1 MiB at which the Collector's
// otlpjsonfile receiver cuts lines by default.
const lineSize = 768 << 10

// Writer writes the spans of one process, each line with one call of the underlying Write.
type Writer struct {
	out  io.Writer
	line []byte
	head int // the length of what precedes the first span

	times             timeFormatter
	traceID, parentID hexCache
	names             nameCache
	attributes        attributeCache // of calls that repeat
}

// NewWriter returns a Writer for the process that the attributes describe.
func NewWriter(out io.Writer, process attribute.Set) *Writer {
	b := []byte(`{"resourceSpans":[{"resource":{"attributes":[`)
	b = closeList(appendAttributes(b, spans.Attributes(process)))
	b = append(b, `},"scopeSpans":[{"scope":{"name":"`+spans.Scope+`"},"spans":[`...)
	return &Writer{out: out, line: b, head: len(b)}
}

// Write adds a span.
func (w *Writer) Write(s *spans.Span) error {
	b := w.traceID.appendID(append(w.line, `{"traceId":"`...), s.Trace[:])
	b = hex.AppendEncode(append(b, `","spanId":"`...), s.Span[:])
	if s.TraceState != "" {
		b = text.AppendJSONEscaped(append(b, `","traceState":"`...), s.TraceState)
	}
	if s.Parent.IsValid() {
		b = w.parentID.appendID(append(b, `","parentSpanId":"`...), s.Parent[:])
	}
	b = w.times.appendTime(w.names.appendFields(b, s.Name, s.Flags()), uint64(s.Start))
	b = w.times.appendTime(append(b, `","endTimeUnixNano":"`...), uint64(s.End))
	b = append(b, `","attributes":[`...)
	if shared := s.Shared; shared != nil {
		if shared.Encoded == nil {
			shared.Encoded = appendAttributes(nil, shared.Attributes)
		}
		b = w.attributes.appendAttributes(append(b, shared.Encoded...), s.Attributes)
	} else {
		b = appendAttributes(b, s.Attributes)
	}
	b = closeList(b)
	if len(s.Links) > 0 {
		b = append(b, `,"links":[`...)
		for _, link := range s.Links {
			b = append(appendRef(b, link), `"},`...)
		}
		b = closeList(b)
	}
	if s.DroppedLinks > 0 {
		b = strconv.AppendInt(append(b, `,"droppedLinksCount":`...), int64(s.DroppedLinks), 10)
	}
	if s.Failed {
		b = append(text.AppendJSONEscaped(append(b, `,"status":{"code":2,"message":"`...), s.Message), `"}`...)
	}
	if w.line = append(b, `},`...); len(w.line) >= lineSize {
		return w.Flush()
	}
	return nil
}

// Flush ends the line.
func (w *Writer) Flush() error {
	if len(w.line) == w.head {
		return nil
	}
	line := append(closeList(w.line), "}]}]}\n"...)
	w.line = line[:w.head]
	_, err := w.out.Write(line)
	return err
}

func appendRef(b []byte, ref spans.Ref) []byte {
	b = hex.AppendEncode(append(b, `{"traceId":"`...), ref.Trace[:])
	return hex.AppendEncode(append(b, `","spanId":"`...), ref.Span[:])
}

func appendAttributes(b []byte, attributes []spans.Attribute) []byte {
	for i := range attributes {
		a := &attributes[i]
		b = text.AppendJSONEscaped(append(b, `{"key":"`...), a.Key)
		switch a.Kind {
		case spans.Text:
			b = append(text.AppendJSONEscaped(append(b, `","value":{"stringValue":"`...), a.Text), `"}},`...)
		case spans.Int:
			b = append(strconv.AppendInt(append(b, `","value":{"intValue":"`...), a.Int, 10), `"}},`...)
		case spans.Ints:
			b = append(b, `","value":{"arrayValue":{"values":[`...)
			for _, n := range a.Ints {
				b = append(strconv.AppendInt(append(b, `{"intValue":"`...), n, 10), `"},`...)
			}
			b = append(closeList(b), `}}},`...)
		case spans.True:
			b = append(b, `","value":{"boolValue":true}},`...)
		}
	}
	return b
}

// closeList ends an array whose every element is followed by a comma.
func closeList(b []byte) []byte {
	if b[len(b)-1] == ',' {
		b = b[:len(b)-1]
	}
	return append(b, ']')
}
