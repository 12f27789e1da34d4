package otel_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"cltap/internal/testenv"
)

const (
	appTrace, appSpan = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	appParent         = "00-" + appTrace + "-" + appSpan + "-01"
)

// span is a span as any of the formats gives it. Attribute values are in Go's default notation.
type span struct {
	trace, id, parent, name string
	start, end              int64
	failed                  bool
	message                 string
	attributes, resource    map[string]string
	links                   []string // ids
}

type spanList []span

func texts(values map[string]any) map[string]string {
	all := map[string]string{}
	for key, value := range values {
		all[key] = fmt.Sprint(value)
	}
	return all
}

func fromPdata(traces ptrace.Traces, brief bool) (all spanList) {
	for _, process := range traces.ResourceSpans().All() {
		resource := texts(process.Resource().Attributes().AsRaw())
		for _, scope := range process.ScopeSpans().All() {
			for _, p := range scope.Spans().All() {
				s := span{
					trace: p.TraceID().String(), id: p.SpanID().String(), parent: p.ParentSpanID().String(), name: p.Name(),
					start: int64(p.StartTimestamp()), end: int64(p.EndTimestamp()),
					failed: p.Status().Code() == ptrace.StatusCodeError, message: p.Status().Message(), resource: resource,
				}
				if !brief {
					s.attributes = texts(p.Attributes().AsRaw())
				}
				for _, link := range p.Links().All() {
					s.links = append(s.links, link.SpanID().String())
				}
				all = append(all, s)
			}
		}
	}
	return all
}

func fromOTLPJSON(t *testing.T, lines string) (all spanList) {
	t.Helper()
	for line := range strings.Lines(lines) {
		traces, err := (&ptrace.JSONUnmarshaler{DisallowUnknownFields: true}).UnmarshalTraces([]byte(line))
		if err != nil || !json.Valid([]byte(line)) || len(line) > 1<<20 {
			t.Fatalf("a line of %d bytes is not OTLP JSON: %v", len(line), err)
		}
		all = append(all, fromPdata(traces, false)...)
	}
	return all
}

func fromConsole(t *testing.T, lines string) (all spanList) {
	t.Helper()
	type ids struct{ TraceID, SpanID string }
	decoder := json.NewDecoder(strings.NewReader(lines))
	for decoder.UseNumber(); decoder.More(); {
		var p struct {
			Name                string
			SpanContext, Parent ids
			StartTime, EndTime  time.Time
			Attributes          []map[string]any
			Resource            map[string]any
			Links               []struct{ SpanContext ids }
			Status              struct{ Code, Description string }
		}
		testenv.Must(t, decoder.Decode(&p))
		s := span{
			trace: p.SpanContext.TraceID, id: p.SpanContext.SpanID, parent: strings.TrimPrefix(p.Parent.SpanID, "0000000000000000"),
			name: p.Name, start: p.StartTime.UnixNano(), end: p.EndTime.UnixNano(),
			failed: p.Status.Code == "Error", message: p.Status.Description,
			attributes: map[string]string{}, resource: texts(p.Resource),
		}
		for _, attribute := range p.Attributes {
			maps.Copy(s.attributes, texts(attribute))
		}
		for _, link := range p.Links {
			s.links = append(s.links, link.SpanContext.SpanID)
		}
		all = append(all, s)
	}
	return all
}

func (l spanList) where(keep func(span) bool) (kept spanList) {
	for _, s := range l {
		if keep(s) {
			kept = append(kept, s)
		}
	}
	return kept
}

func (l spanList) named(name string) spanList {
	return l.where(func(s span) bool { return s.name == name })
}

func (l spanList) count(t *testing.T, name string, expected int) {
	t.Helper()
	if got := len(l.named(name)); got != expected {
		t.Errorf("%d spans are named %s, expected %d", got, name, expected)
	}
}

func (l spanList) only(t *testing.T, name string) span {
	t.Helper()
	if l = l.named(name); len(l) != 1 {
		t.Fatalf("%d spans are named %s, expected 1", len(l), name)
	}
	return l[0]
}

// ancestry names a span and those above it, and ends with the id of a parent that is not there.
func (l spanList) ancestry(s span) string {
	parents := l.where(func(p span) bool { return p.trace == s.trace && p.id == s.parent })
	if len(parents) == 0 {
		return strings.TrimSuffix(s.name+" < "+s.parent, " < ")
	}
	return s.name + " < " + l.ancestry(parents[0])
}

// whole checks that no span came twice, that no trace is too large, and that every parent is there
// but for those of the application's.
func (l spanList) whole(t *testing.T) spanList {
	t.Helper()
	traceOf, sizes := make(map[string]string, len(l)), map[string]int{}
	for _, s := range l {
		if traceOf[s.id] != "" || s.id == "" || s.trace == "" || s.end < s.start || s.start <= 0 {
			t.Fatalf("a repeated or malformed span: %+v", s)
		}
		traceOf[s.id] = s.trace
		if sizes[s.trace]++; sizes[s.trace] > 5000 {
			t.Fatalf("trace %s has over 5,000 spans", s.trace)
		}
	}
	for _, s := range l {
		if ours := s.parent != "" && s.parent != appSpan && !strings.HasPrefix(s.parent, "00000000"); ours && traceOf[s.parent] != s.trace {
			t.Fatalf("the parent is missing of %+v", s)
		}
	}
	return l
}

// same checks that two lists hold the same spans, in any order. Reports of blocked calls depend on the load.
func (l spanList) same(t *testing.T, expected spanList) {
	t.Helper()
	isReproducible := func(s span) bool { return !strings.HasPrefix(s.name, "blocked in ") }
	l, expected = l.where(isReproducible), expected.where(isReproducible)
	byID := func(a, b span) int { return cmp.Compare(a.id, b.id) }
	l, expected = slices.SortedFunc(slices.Values(l), byID), slices.SortedFunc(slices.Values(expected), byID)
	if len(l) != len(expected) || len(l) == 0 {
		t.Fatalf("%d spans, expected %d", len(l), len(expected))
	}
	for i := range l {
		if !reflect.DeepEqual(l[i], expected[i]) {
			t.Fatalf("spans differ:\n got %+v\nwant %+v", l[i], expected[i])
		}
	}
}

// outline leaves out what may differ between following a trace and reading it afterwards: the
// clocks of devices, which are fitted as commands are read, and links across threads.
func (l spanList) outline() (outline spanList) {
	for _, s := range l {
		outline = append(outline, span{trace: s.trace, id: s.id, parent: s.parent, name: s.name, failed: s.failed})
	}
	return outline
}

func has(t *testing.T, values map[string]string, expected ...string) {
	t.Helper()
	for _, pair := range expected {
		if key, value, _ := strings.Cut(pair, "="); values[key] != value {
			t.Errorf("%s is %q, expected %q, among %q", key, values[key], value, values)
		}
	}
}

func mentions(t *testing.T, text string, expected ...string) {
	t.Helper()
	for _, part := range expected {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func script(t *testing.T, steps ...string) []string {
	t.Helper()
	return append([]string{testenv.Compile(t, filepath.Join(testenv.Root(t), "test/otel/testdata/script.c"), "-lOpenCL", "-ldl")}, steps...)
}

// record traces a program under a bare layer.icd, and returns its trace.
func record(t *testing.T, argv []string, env ...string) string {
	t.Helper()
	return testenv.Setup{Attach: testenv.Proxy, Env: env}.Run(t, argv...).Succeeded(t).Traces[0]
}

func export(t *testing.T, env []string, args ...string) testenv.Result {
	t.Helper()
	return testenv.Setup{Env: env}.Run(t, append([]string{testenv.Reader(t), "export"}, args...)...)
}

func spansOf(t *testing.T, path string, env ...string) spanList {
	t.Helper()
	return fromOTLPJSON(t, export(t, env, "--format", "otlp-json", path).Succeeded(t).Stdout)
}
