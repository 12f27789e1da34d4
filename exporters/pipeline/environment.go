package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"cltap/exporters/spans"
	"cltap/internal/config"
	"cltap/internal/otelenv"
	"cltap/internal/text"
)

// AddFromEnvironment adds the destinations that the OTEL_* variables name. The console exporters
// print to console.
func (e *Exporter) AddFromEnvironment(console io.Writer) error {
	console = &lockedWriter{out: text.JSONWriter{Output: console}}
	for _, signal := range []otelenv.Signal{otelenv.Traces, otelenv.Metrics} {
		for _, name := range signal.Exporters(os.Getenv) {
			var err error
			switch {
			case name == "otlp":
				err = e.addCollector(signal)
			case name == "console" && signal == otelenv.Traces:
				err = e.addFile(console, Console, true)
			case name == "console":
				err = e.addConsoleMetrics(console)
			default:
				// It may be meant for the program's own SDK, beside one that is meant for cltap.
				e.warn(fmt.Sprintf("%s names %q, and cltap has only otlp and console", signal.ExporterVariable(), name))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// AddOTLP adds the collector that the OTEL_* variables name, or else the one on localhost.
func (e *Exporter) AddOTLP() error {
	if otelenv.Disabled(os.Getenv) {
		return errors.New("nothing is sent, because OTEL_SDK_DISABLED is true")
	}
	for _, signal := range []otelenv.Signal{otelenv.Traces, otelenv.Metrics} {
		// Naming the format stands for naming the exporter, unless only the other signal has an endpoint.
		names, other := strings.ToLower(os.Getenv(signal.ExporterVariable())), otelenv.Traces
		if signal == other {
			other = otelenv.Metrics
		}
		implied := signal.OTLP(os.Getenv, "ENDPOINT") != "" || other.OTLP(os.Getenv, "ENDPOINT") == ""
		if strings.Contains(names, "none") || !implied && !strings.Contains(names, "otlp") {
			continue
		}
		if signal == otelenv.Metrics && e.Window != nil { // Its totals would replace those of the whole run.
			continue
		}
		if err := e.addCollector(signal); err != nil {
			return err
		}
	}
	if len(e.destinations) == 0 && e.Window != nil {
		return errors.New("nothing is sent, because a part of a run has no metrics, and the OTEL_* variables leave no spans")
	}
	if len(e.destinations) == 0 {
		return errors.New("nothing is sent, because OTEL_TRACES_EXPORTER and OTEL_METRICS_EXPORTER leave no signal")
	}
	return nil
}

func (e *Exporter) addCollector(signal otelenv.Signal) error {
	if signal == otelenv.Traces {
		return e.addSpanCollector()
	}
	return e.addMetricCollector()
}

// spanSettings are the variables that shape spans.
type spanSettings struct {
	spans.Options
	delay time.Duration // how long a follower may hold a span back
}

var samplerNames = []string{
	"always_on", "always_off", "traceidratio",
	"parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio",
}

// readSpanSettings with obeyParents false keeps every span unless a sampler is named.
func (e *Exporter) readSpanSettings(obeyParents bool) (s spanSettings) {
	const defaultDelayMilliseconds = 1000
	s.Sampler, s.KeepsValues = e.readSampler(obeyParents), readExportValues()
	s.TextLimit = e.readPositiveVariable("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", 0)
	s.TextLimit = e.readPositiveVariable("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", s.TextLimit)
	const delayVariable = "OTEL_BSP_SCHEDULE_DELAY"
	delay, isSet := otelenv.ParseInteger(delayVariable, os.Getenv(delayVariable), 0, e.warn)
	if !isSet {
		delay = defaultDelayMilliseconds
	}
	// A delay of 0 sends at each poll of the trace.
	s.delay = max(time.Duration(delay)*time.Millisecond, minPollInterval)
	return s
}

func (e *Exporter) readSampler(obeyParents bool) sdktrace.Sampler {
	name := otelenv.ParseEnum("OTEL_TRACES_SAMPLER", os.Getenv("OTEL_TRACES_SAMPLER"), samplerNames, e.warn)
	if name == "" && obeyParents {
		name = "parentbased_always_on"
	}
	rootName, isParentBased := strings.CutPrefix(name, "parentbased_")
	sampler := sdktrace.AlwaysSample()
	switch rootName {
	case "always_off":
		sampler = sdktrace.NeverSample()
	case "traceidratio":
		sampler = sdktrace.TraceIDRatioBased(e.readSamplingRatio())
	}
	if isParentBased {
		return sdktrace.ParentBased(sampler)
	}
	return sampler
}

func (e *Exporter) readSamplingRatio() float64 {
	const variable = "OTEL_TRACES_SAMPLER_ARG"
	value := cmp.Or(strings.TrimSpace(os.Getenv(variable)), "1")
	ratio, err := strconv.ParseFloat(value, 64)
	if isInRange := ratio >= 0 && ratio <= 1; err != nil || !isInRange {
		otelenv.WarnOfValue(variable, value, "a number from 0 to 1", e.warn)
		return 1
	}
	return ratio
}

// readPositiveVariable returns defaultValue for a variable that is unset or invalid.
func (e *Exporter) readPositiveVariable(variable string, defaultValue int) int {
	if value, isSet := otelenv.ParseInteger(variable, os.Getenv(variable), 1, e.warn); isSet {
		return value
	}
	return defaultValue
}

// readExportValues reports whether CLTAP_EXPORT_VALUES is on. An invalid value is off.
func readExportValues() bool {
	settings, _ := config.Load(os.Getenv)
	return settings.ExportValues
}
