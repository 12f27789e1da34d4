// Package otelenv says what the OTEL_* variables ask to have exported. The library links it, so it
// imports no networking code.
package otelenv

import (
	"slices"
	"strings"
)

// Signal is a kind of telemetry, spelled as it is in the names of variables.
type Signal string

// The signals that cltap exports.
const (
	Traces  Signal = "TRACES"
	Metrics Signal = "METRICS"
)

// Wanted reports whether the user named an exporter or an endpoint, and did not switch it off.
func Wanted(getenv func(string) string) bool {
	return len(Traces.Exporters(getenv)) > 0 || len(Metrics.Exporters(getenv)) > 0
}

// Disabled reports whether OTEL_SDK_DISABLED is true.
func Disabled(getenv func(string) string) bool {
	return strings.EqualFold(strings.TrimSpace(getenv("OTEL_SDK_DISABLED")), "true")
}

// Exporters lists the signal's exporters in lower case. With none named, an endpoint implies
// "otlp". Unlike in an SDK there is no default beyond that: nothing is sent unasked.
func (s Signal) Exporters(getenv func(string) string) []string {
	names := strings.Fields(strings.ToLower(strings.ReplaceAll(getenv(s.ExporterVariable()), ",", " ")))
	switch {
	case Disabled(getenv), slices.Contains(names, "none"):
		return nil
	case len(names) == 0 && s.OTLP(getenv, "ENDPOINT") != "":
		return []string{"otlp"}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ExporterVariable is the variable that names the signal's exporters.
func (s Signal) ExporterVariable() string { return "OTEL_" + string(s) + "_EXPORTER" }

// ListOTLPVariables returns the variables for a setting such as "ENDPOINT", in order of precedence: the signal's own,
// then that of all signals.
func (s Signal) ListOTLPVariables(setting string) []string {
	return []string{"OTEL_EXPORTER_OTLP_" + string(s) + "_" + setting, "OTEL_EXPORTER_OTLP_" + setting}
}

// FindOTLPVariable returns the first of ListOTLPVariables that is set, and its value.
func (s Signal) FindOTLPVariable(getenv func(string) string, setting string) (variable, value string) {
	for _, variable = range s.ListOTLPVariables(setting) {
		if value = strings.TrimSpace(getenv(variable)); value != "" {
			break
		}
	}
	return variable, value
}

// OTLP returns the value that FindOTLPVariable finds.
func (s Signal) OTLP(getenv func(string) string, setting string) string {
	_, value := s.FindOTLPVariable(getenv, setting)
	return value
}
