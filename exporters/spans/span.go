// Package spans turns the events of a trace into OpenTelemetry spans, once for all formats.
//
// Back ends cannot show large traces, so one trace file becomes many OpenTelemetry traces:
//
//   - The process trace has one span for each process of a run or job, under TRACEPARENT if that
//     was set. It links to the others.
//   - The start-up trace has the loading of each vendor.
//   - A detail trace has a sequence of one lane's calls and ranges, and those calls' commands.
//   - A call whose thread set a parent goes into the application's own trace, up to a limit.
//
// Ids come from the process's id and from trace.ID, and a lane is cut by its own events alone. The
// order across lanes, which differs when a trace is followed, therefore changes nothing, with one
// exception: see maxProcessSpansPerTrace.
package spans

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf8"

	"go.opentelemetry.io/otel/propagation"
	oteltrace "go.opentelemetry.io/otel/trace"
)

// Scope is the name of the instrumentation scope.
const Scope = "cltap"

// Ref names a span.
type Ref struct {
	Trace oteltrace.TraceID
	Span  oteltrace.SpanID
}

// Span is a finished span of kind INTERNAL. All of its text is valid UTF-8. The converter reuses
// it and everything that it points to.
type Span struct {
	Ref
	Parent       oteltrace.SpanID     // zero for a root
	RemoteParent bool                 // the parent is the application's
	TraceFlags   oteltrace.TraceFlags // always sampled; the others are those of the application's trace
	TraceState   string               // W3C tracestate, in the trace that TRACEPARENT names
	Name         string
	Start, End   int64
	Shared       *Shared // attributes that come before the others, or nil
	Attributes   []Attribute
	Links        []Ref
	DroppedLinks int
	Failed       bool
	Message      string // of a Failed span
	Mark         Mark

	text      []byte
	ints      []int64
	textLimit int
}

// Shared is attributes that many spans have, and that do not change.
type Shared struct {
	Attributes []Attribute
	// Encoded is for the converter's writer, to keep its encoding of them in.
	Encoded []byte
}

// Kind is the type of an attribute's value.
type Kind uint8

// The kinds of attribute.
const (
	Text Kind = iota
	Int
	Ints
	True
)

// Attribute is a key and a value of its Kind.
type Attribute struct {
	Key  string
	Kind Kind
	Int  int64
	Text []byte
	Ints []int64
}

// Flags returns the span's OTLP flags: its W3C trace flags, and whether its parent is remote.
func (s *Span) Flags() uint32 {
	const hasIsRemote, isRemote = 0x100, 0x200
	if s.RemoteParent {
		return uint32(s.TraceFlags) | hasIsRemote | isRemote
	}
	return uint32(s.TraceFlags) | hasIsRemote
}

func (s *Span) reset(name string, ref Ref, start, end int64) {
	s.Name, s.Ref, s.Start, s.End, s.Shared = name, ref, start, max(start, end), nil
	s.Parent, s.RemoteParent, s.Failed, s.Message, s.DroppedLinks = oteltrace.SpanID{}, false, false, "", 0
	s.TraceFlags, s.TraceState = oteltrace.FlagsSampled, ""
	s.Attributes, s.Links, s.text, s.ints = s.Attributes[:0], s.Links[:0], s.text[:0], s.ints[:0]
}

// clone returns a copy that the converter does not reuse.
func (s *Span) clone() *Span {
	clone := *s
	clone.Attributes, clone.Links, clone.text, clone.ints = slices.Clone(s.Attributes), slices.Clone(s.Links), nil, nil
	for i := range clone.Attributes {
		a := &clone.Attributes[i]
		a.Text, a.Ints = slices.Clone(a.Text), slices.Clone(a.Ints)
	}
	return &clone
}

func (s *Span) addInt(key string, value int64) {
	s.Attributes = append(s.Attributes, Attribute{Key: key, Kind: Int, Int: value})
}

func (s *Span) addFlag(key string, set bool) {
	if set {
		s.Attributes = append(s.Attributes, Attribute{Key: key, Kind: True})
	}
}

func (s *Span) addString(key, value string) {
	if value != "" {
		s.addAppended(key, append(s.text, cutToLimit(value, s.textLimit)...))
	}
}

// addAppended adds the text by which grown is longer than s.text.
func (s *Span) addAppended(key string, grown []byte) {
	value := grown[len(s.text):]
	s.text = grown
	if len(value) > s.textLimit || !utf8.Valid(value) {
		value = []byte(Clean(string(value), s.textLimit))
	}
	s.Attributes = append(s.Attributes, Attribute{Key: key, Kind: Text, Text: value})
}

func (s *Span) fail(errorType, message string) {
	s.Failed, s.Message = true, Clean(message, nameLimit)
	s.addString("error.type", errorType)
}

// cutToLimit drops bytes that cannot be among the first limit characters, so that a long text costs no more than a
// short one.
func cutToLimit(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for i := range limit {
		if text[i] >= utf8.RuneSelf {
			return text[:min(len(text), (limit+1)*utf8.UTFMax)]
		}
	}
	return text[:limit]
}

// Clean makes text valid UTF-8 of at most limit characters. A collector refuses the whole of a
// request in which one string is not UTF-8.
func Clean(text string, limit int) string {
	text = strings.ToValidUTF8(cutToLimit(text, limit), "\uFFFD")
	if len(text) <= limit {
		return text
	}
	for i := range text {
		if limit--; limit < 0 {
			return text[:i]
		}
	}
	return text
}

// parseParent reads a W3C traceparent and tracestate. One that is malformed counts as absent, as W3C requires.
func parseParent(traceParent, traceState string) oteltrace.SpanContext {
	carrier := propagation.MapCarrier{
		"traceparent": strings.ToLower(strings.TrimSpace(traceParent)), "tracestate": strings.TrimSpace(traceState),
	}
	return oteltrace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

func getRef(span oteltrace.SpanContext) Ref { return Ref{span.TraceID(), span.SpanID()} }

// digest derives a trace id from a name.
func digest(name string) oteltrace.TraceID {
	sum := sha256.Sum256([]byte(name))
	return oteltrace.TraceID(sum[:16])
}

// spanID derives the id of the span with the given mark. Within a lane no two are the same.
func spanID(seed uint64, m Mark) (id oteltrace.SpanID) {
	n := mix(mix(seed+uint64(m.Lane)) + m.Index<<2 + uint64(m.Part))
	binary.BigEndian.PutUint64(id[:], max(n, 1))
	return id
}

// mix is the SplitMix64 finaliser, a bijection.
func mix(n uint64) uint64 {
	n = (n ^ n>>30) * 0xbf58476d1ce4e5b9
	n = (n ^ n>>27) * 0x94d049bb133111eb
	return n ^ n>>31
}

// recent is a map that keeps at least the size entries that were put last, and at most twice that.
type recent[K comparable, V any] struct {
	size              int
	current, previous map[K]V
}

func (r *recent[K, V]) get(key K) (V, bool) {
	if value, ok := r.current[key]; ok {
		return value, true
	}
	value, ok := r.previous[key]
	return value, ok
}

func (r *recent[K, V]) put(key K, value V) {
	if r.current == nil || len(r.current) >= r.size {
		r.current, r.previous = map[K]V{}, r.current
	}
	r.current[key] = value
}
