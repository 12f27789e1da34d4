package otelenv

import (
	"strings"
	"testing"
)

func TestExporters(t *testing.T) {
	for _, test := range []struct{ env, traces, metrics string }{
		{"", "", ""},
		{"SERVICE_NAME=x;EXPORTER_OTLP_PROTOCOL=grpc", "", ""},
		{"EXPORTER_OTLP_ENDPOINT= ", "", ""},
		{"EXPORTER_OTLP_ENDPOINT=x", "otlp", "otlp"},
		{"EXPORTER_OTLP_TRACES_ENDPOINT=x", "otlp", ""},
		{"EXPORTER_OTLP_METRICS_ENDPOINT=x", "", "otlp"},
		{"EXPORTER_OTLP_ENDPOINT=x;TRACES_EXPORTER=None", "", "otlp"},
		{"EXPORTER_OTLP_ENDPOINT=x;TRACES_EXPORTER=none;METRICS_EXPORTER=none", "", ""},
		{"EXPORTER_OTLP_ENDPOINT=x;TRACES_EXPORTER=console;SDK_DISABLED=TRUE\r", "", ""},
		{"TRACES_EXPORTER=console;SDK_DISABLED=false", "console", ""},
		{"TRACES_EXPORTER=otlp, Console,otlp\r", "console otlp", ""},
	} {
		env := map[string]string{}
		for setting := range strings.SplitSeq(test.env, ";") {
			name, value, _ := strings.Cut(setting, "=")
			env["OTEL_"+name] = value
		}
		getenv := func(name string) string { return env[name] }
		traces, metrics := strings.Join(Traces.Exporters(getenv), " "), strings.Join(Metrics.Exporters(getenv), " ")
		if traces != test.traces || metrics != test.metrics || Wanted(getenv) != (test.traces+test.metrics != "") {
			t.Errorf("%q: traces %q, metrics %q, wanted %v", test.env, traces, metrics, Wanted(getenv))
		}
	}
}
