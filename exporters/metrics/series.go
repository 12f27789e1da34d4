package metrics

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"

	"cltap/exporters/spans"
)

// The names of the metrics.
const (
	callDuration    = "opencl.call.duration"
	callErrors      = "opencl.call.errors"
	unfinishedAge   = "opencl.call.unfinished.age"
	kernelDuration  = "opencl.kernel.duration"
	commandDuration = "opencl.command.duration"
	commandErrors   = "opencl.command.errors"
	pendingCommands = "opencl.command.pending"
	queueWait       = "opencl.queue.wait"
	transferBytes   = "opencl.transfer.bytes"
	liveObjects     = "opencl.object.count"
	memoryUsage     = "opencl.memory.usage"
	memoryPeak      = "opencl.memory.peak"
	omittedSpans    = "opencl.span.omitted"
)

const (
	otherName     = "_OTHER"
	maxNameLength = 256 // characters
)

type instrumentKind uint8

const (
	histogramKind instrumentKind = iota
	counterKind
	upDownCounterKind
	gaugeKind
)

// isMonotonic reports whether the values only grow, and so have a delta form.
func (k instrumentKind) isMonotonic() bool { return k == histogramKind || k == counterKind }

type instrument struct {
	name, unit    string
	kind          instrumentKind
	nameAttribute string // which holds seriesKey.name
	description   string
}

var instruments = []instrument{
	{callDuration, "s", histogramKind, "opencl.function", "Time that the host spent in OpenCL calls."},
	{callErrors, "{error}", counterKind, "opencl.function", "OpenCL calls that returned an error."},
	{unfinishedAge, "s", gaugeKind, "opencl.function", "Age of the oldest call that has not returned."},
	{kernelDuration, "s", histogramKind, "opencl.kernel.name", "Time that kernels ran on the device."},
	{commandDuration, "s", histogramKind, "opencl.command.name",
		"Time that transfers and other commands took on the device."},
	{commandErrors, "{error}", counterKind, "opencl.command.name",
		"Kernels and other commands that failed on the device."},
	{pendingCommands, "{command}", upDownCounterKind, "", "Enqueued commands that are not known to have ended."},
	{queueWait, "s", histogramKind, "", "Time from the enqueueing of a command to its start on the device."},
	{transferBytes, "By", counterKind, "opencl.command.name", "Bytes that transfers and maps moved."},
	{liveObjects, "{object}", upDownCounterKind, "opencl.object.kind", "OpenCL objects that the program holds."},
	{memoryUsage, "By", upDownCounterKind, "", "Memory held in buffers, images and shared allocations."},
	{memoryPeak, "By", gaugeKind, "", "The most memory that was held at once."},
	{omittedSpans, "{span}", counterKind, "", "Spans that the span budget left out."},
}

// seriesKey identifies a series. Each field is exported unchanged, so different keys are different series.
type seriesKey struct {
	metric, name, program, device, errorType string
	isEstimated                              bool
}

const keyFormat = "%q %q %q %q %q %t"

// MarshalText implements encoding.TextMarshaler.
func (k seriesKey) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, keyFormat, k.metric, k.name, k.program, k.device, k.errorType, k.isEstimated), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *seriesKey) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), keyFormat, &k.metric, &k.name, &k.program, &k.device, &k.errorType, &k.isEstimated)
	if err != nil {
		return fmt.Errorf("invalid series key %q: %w", text, err)
	}
	return nil
}

func (k seriesKey) withMetric(metric string) seriesKey {
	k.metric = metric
	return k
}

func (k seriesKey) toEstimated() seriesKey {
	k.isEstimated = true
	return k
}

// compareKeys orders the series of one metric, with a measured one before its estimated one.
func compareKeys(a, b seriesKey) int {
	order := cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.program, b.program),
		cmp.Compare(a.device, b.device), cmp.Compare(a.errorType, b.errorType))
	switch {
	case order != 0 || a.isEstimated == b.isEstimated:
		return order
	case a.isEstimated:
		return 1
	}
	return -1
}

func (i instrument) buildAttributes(key seriesKey) attribute.Set {
	var attributes []attribute.KeyValue
	for name, value := range map[string]string{
		i.nameAttribute: key.name, "opencl.kernel.program": key.program,
		"opencl.device.name": key.device, "error.type": key.errorType,
	} {
		if value != "" {
			attributes = append(attributes, attribute.String(name, value))
		}
	}
	if i.kind == histogramKind && i.name != callDuration {
		attributes = append(attributes, attribute.Bool("opencl.estimated", key.isEstimated))
	}
	return attribute.NewSet(attributes...)
}

// seriesValue is the state of a series: a Histogram, or else a Number.
type seriesValue struct {
	Number    int64     `json:"number,omitzero"` // nanoseconds, where the unit is "s"
	Histogram histogram `json:"histogram,omitzero"`
}

func (v *seriesValue) isZero() bool { return v.Number == 0 && v.Histogram.Count == 0 }

// seriesTable holds the values of series. Its JSON form is part of a checkpoint.
type seriesTable map[seriesKey]seriesValue

// formatName returns valid UTF-8 of at most maxNameLength characters. A name that has to be changed for that ends in a
// hash of the original, so that different names stay different.
func formatName(name string) string {
	if utf8.ValidString(name) && utf8.RuneCountInString(name) <= maxNameLength {
		return name
	}
	hash := fnv.New32a()
	hash.Write([]byte(name))
	suffix := fmt.Sprintf("~%08x", hash.Sum32())
	return spans.Clean(name, maxNameLength-len(suffix)) + suffix
}
