// Package readers checks what every reader says about synthetic traces. It needs no compiler or driver.
package readers

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"cltap/exporters/chrome"
	"cltap/exporters/metrics"
	"cltap/exporters/pipeline"
	"cltap/exporters/pprof"
	"cltap/internal/analysis/model"
	"cltap/internal/analysis/report"
	"cltap/internal/testenv"
	"cltap/internal/view/page"
	"cltap/internal/view/reporttext"
	"cltap/internal/view/show"
	"cltap/trace"
	"cltap/trace/tracetest"
)

func assertEqual[T any](t *testing.T, what string, got, expected T) {
	t.Helper()
	if !reflect.DeepEqual(got, expected) {
		t.Errorf("%s: got %+v, expected %+v", what, got, expected)
	}
}

func assertContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.4000s", part, text)
		}
	}
}

func assertOmits(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%.4000s", part, text)
		}
	}
}

// program is a synthetic process with one thread, one in-order queue and one kernel.
type program struct {
	*tracetest.Thread
	queue, kernel trace.Object
}

func newProgram() program {
	thread := tracetest.NewWriter().NewThread()
	return program{thread, thread.CreateQueue(false), thread.CreateKernel(thread.BuildProgram("source", ""), "blur")}
}

func (p program) newLaunch() tracetest.Call { return tracetest.NewLaunch(p.queue, p.kernel, 64) }

func (p program) kill() { p.AddNote(trace.Note{Exit: &trace.Exit{Status: 137, Signal: "SIGKILL"}}) }

func buildReport(t *testing.T, paths ...string) *report.Report {
	t.Helper()
	r, err := report.Build(paths, nil, nil)
	testenv.Must(t, err)
	return r
}

func formatReport(t *testing.T, path string) string {
	var out strings.Builder
	testenv.Must(t, reporttext.WriteReport(&out, buildReport(t, path), 12))
	return out.String()
}

func runShow(t *testing.T, path string, options show.Options) string {
	var out strings.Builder
	_, err := show.Write(&out, []string{path}, options, nil)
	testenv.Must(t, err)
	return out.String()
}

func exportChrome(t *testing.T, path string) string {
	var out strings.Builder
	_, err := chrome.Write(&out, []string{path}, nil, nil)
	testenv.Must(t, err)
	return out.String()
}

func exportSpans(t *testing.T, path string) string {
	var out strings.Builder
	exporter := pipeline.New(context.Background(), pipeline.Options{Log: io.Discard})
	testenv.Must(t, exporter.AddFile(&out, pipeline.OTLPJSON))
	testenv.Must(t, exporter.Export([]string{path}))
	return out.String()
}

func exportProfile(t *testing.T, path string) *profile.Profile {
	var out bytes.Buffer
	_, err := pprof.Write(&out, []string{path}, nil, nil)
	testenv.Must(t, err)
	parsed, err := profile.Parse(&out)
	testenv.Must(t, err)
	return parsed
}

func writePage(t *testing.T, path string) string {
	var out strings.Builder
	p, err := page.Read([]string{path}, nil, io.Discard)
	testenv.Must(t, err)
	testenv.Must(t, p.Write(&out))
	return out.String()
}

// metricTotal sums the points of a metric. Value is in nanoseconds for a histogram.
type metricTotal struct{ pointCount, count, value int64 }

func collectMetrics(t *testing.T, path string) map[string]metricTotal {
	totals := map[string]metricTotal{}
	testenv.Must(t, model.ReadFile(path, nil, func(m *model.Model) {
		collector := metrics.New(m, attribute.NewSet())
		for event := range m.Events() {
			collector.Add(event)
		}
		for _, metric := range collector.Collect(time.Now()).ScopeMetrics[0].Metrics {
			totals[metric.Name] = sumMetric(metric)
		}
	}))
	return totals
}

func sumMetric(metric metricdata.Metrics) (total metricTotal) {
	var points []metricdata.DataPoint[int64]
	switch data := metric.Data.(type) {
	case metricdata.Sum[int64]:
		points = data.DataPoints
	case metricdata.Gauge[int64]:
		points = data.DataPoints
	case metricdata.Histogram[float64]:
		for _, point := range data.DataPoints {
			total.pointCount++
			total.count += int64(point.Count)
			total.value += int64(math.Round(point.Sum * 1e9))
		}
	}
	for _, point := range points {
		total.pointCount++
		total.value += point.Value
	}
	return total
}

// decodeLines decodes each of a sequence of JSON values.
func decodeLines[T any](t *testing.T, lines string) (values []T) {
	t.Helper()
	for decoder := jsontext.NewDecoder(strings.NewReader(lines)); decoder.PeekKind() != 0; {
		var value T
		testenv.Must(t, json.UnmarshalDecode(decoder, &value))
		values = append(values, value)
	}
	return values
}
