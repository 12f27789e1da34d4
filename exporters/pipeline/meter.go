package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/exporters/stdout/stdoutmetric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"cltap/exporters/otlp"
	"cltap/internal/otelenv"
	"cltap/internal/text"
)

const temporalityVariable = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"

// meter sends metrics, by OTLP or to the console.
type meter struct {
	exporter *Exporter
	client   *otlp.Client // nil for the console
	send     func(*metricdata.ResourceMetrics) error
	interval int64
	isDelta  bool

	mu           sync.Mutex
	spanFeeds    map[string]*spanFeed // by the trace's path, while it is exported
	processCount int                  // whose metrics were delivered
	err          error                // the last failure
}

func (e *Exporter) addMeter(m *meter) {
	const defaultIntervalMilliseconds = 60_000
	interval := e.readPositiveVariable("OTEL_METRIC_EXPORT_INTERVAL", defaultIntervalMilliseconds)
	m.exporter, m.interval = e, int64(interval)*int64(time.Millisecond)
	m.spanFeeds = map[string]*spanFeed{}
	e.destinations = append(e.destinations, m)
}

func (e *Exporter) addMetricCollector() error {
	client, err := e.newClient(otelenv.Metrics)
	if err != nil {
		return err
	}
	preference := otelenv.ParseEnum(temporalityVariable, os.Getenv(temporalityVariable),
		[]string{"cumulative", "delta", "lowmemory"}, e.warn)
	// lowmemory differs from delta only for asynchronous counters, of which there are none.
	isDelta := preference == "delta" || preference == "lowmemory"
	e.addMeter(&meter{client: client, send: client.SendMetrics, isDelta: isDelta})
	return nil
}

func (e *Exporter) addConsoleMetrics(out io.Writer) error {
	exporter, err := stdoutmetric.New(stdoutmetric.WithWriter(out))
	if err != nil {
		return err
	}
	send := func(data *metricdata.ResourceMetrics) error { return exporter.Export(context.Background(), data) }
	e.addMeter(&meter{send: send})
	return nil
}

func (m *meter) isRemote() bool { return m.client != nil }

func (m *meter) close() (string, error) {
	if !m.isRemote() {
		return "", m.err
	}
	m.client.Close()
	// Back ends such as Jaeger take spans alone. That is a fault only if metrics were asked for.
	settings := os.Getenv("OTEL_METRICS_EXPORTER") + os.Getenv("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT")
	isRequested := strings.TrimSpace(settings) != "" || len(m.exporter.destinations) == 1
	switch refusal := (*otlp.Refusal)(nil); {
	case errors.As(m.err, &refusal) && refusal.Unsupported && !isRequested:
		return m.client.Address() + " takes no metrics", nil
	case m.err != nil:
		return "", fmt.Errorf("metrics did not reach %s: %w", m.client.Address(), m.err)
	case m.processCount == 0:
		return "", nil
	}
	return fmt.Sprintf("sent the metrics of %s to %s", text.Plural(m.processCount, "process"), m.client.Address()), nil
}
