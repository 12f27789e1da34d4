// Package metrics aggregates the events of a trace as OpenTelemetry metrics. It sees every event, whichever spans are
// sent.
//
// A Collector counts. A Snapshot is its state at one time, from which an Encoder makes points, and from which another
// Collector can resume without counting an event twice.
package metrics

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"cltap/internal/analysis/model"
	"cltap/internal/container"
	"cltap/trace"
)

// These limits bound the memory, and the number of series in the back end. What exceeds one is counted as otherName.
const (
	maxKernelSeries = 200 // combinations of name, program and device
	maxErrorSeries  = 500
)

// Collector holds the running totals of one process. Set its exported fields before the first event.
type Collector struct {
	Encoder
	// GetProgramID returns the value of opencl.kernel.program.
	GetProgramID func(*model.Shape) string
	// SpanLog is the source of exemplars and of the count of omitted spans, or nil.
	SpanLog *SpanLog
	// Estimates holds the estimated series as of the latest snapshot. A new sample can lower an estimate, but a
	// cumulative point must not decrease, so each snapshot only adds to the previous one.
	Estimates seriesTable

	model                               *model.Model
	totals                              map[seriesKey]*seriesValue
	kernelSeriesCount, errorSeriesCount int
	functions                           []*functionSeries // by Function.Index
	commands                            map[seriesKey]*commandSeries
	commandsByShape                     []*commandSeries
	commandsBySpan                      map[spanKey]*commandSeries // nil for a key that fits several
	ageKeys                             map[seriesKey]bool
	position                            positionTracker
	resumedFrom                         *Snapshot // or nil
}

type functionSeries struct {
	name     string
	duration *histogram
	errors   map[int32]*seriesValue
}

// commandSeries is the series of one kernel, or one kind of transfer, on one device.
type commandSeries struct {
	key                  seriesKey // of duration
	duration, wait       *histogram
	bytes, skippedCount  *int64
	replayedSkippedCount int64
}

func (s *commandSeries) getWaitKey() seriesKey {
	return seriesKey{metric: queueWait, device: s.key.device}
}

// New returns a Collector for the process that m models and that the attributes describe.
func New(m *model.Model, process attribute.Set) *Collector {
	m.TrackObjects()
	return &Collector{
		Encoder:        Encoder{resource: resource.NewSchemaless(process.ToSlice()...), startTime: m.Reader.Process.Start},
		GetProgramID:   func(shape *model.Shape) string { return shape.ProgramID },
		Estimates:      seriesTable{},
		model:          m,
		totals:         map[seriesKey]*seriesValue{},
		commands:       map[seriesKey]*commandSeries{},
		commandsBySpan: map[spanKey]*commandSeries{},
		ageKeys:        map[seriesKey]bool{},
		position:       positionTracker{awaitedCommands: map[trace.ID]bool{}},
	}
}

// Add takes the model's next event.
func (c *Collector) Add(event trace.Event) {
	switch event := event.(type) {
	case *trace.Call:
		c.addCall(event)
	case *model.Command:
		c.addOutcome(event)
	}
}

// Collect returns the cumulative points of a snapshot at the given time.
func (c *Collector) Collect(at time.Time) *metricdata.ResourceMetrics {
	return c.Encode(c.TakeSnapshot(at.UnixNano()), nil)
}

func (c *Collector) addCall(call *trace.Call) {
	if call.Unfinished {
		return
	}
	isNew := c.position.addCall(call)
	var series *commandSeries
	if command := c.model.Effects.Command; command != nil && command.Shape != nil {
		series = c.findCommandSeries(command.Shape)
		if call.Timing == trace.Timed {
			c.position.awaitCommand(call.ID)
		}
	}
	if !isNew {
		if series != nil && call.Timing == trace.Skipped {
			series.replayedSkippedCount++
		}
		return
	}
	function := c.findFunctionSeries(call.Function)
	function.duration.add(call.End-call.Start, 1)
	if call.Status != 0 {
		c.countCallError(function, call)
	}
	if series == nil {
		return
	}
	*series.bytes += int64(call.Bytes)
	if call.Timing == trace.Skipped {
		*series.skippedCount++
	}
}

func (c *Collector) countCallError(function *functionSeries, call *trace.Call) {
	counter := function.errors[call.Status]
	if counter == nil {
		counter = c.findErrorCounter(seriesKey{metric: callErrors, name: function.name, errorType: call.StatusName()})
		if c.errorSeriesCount < maxErrorSeries {
			function.errors[call.Status] = counter
		}
	}
	counter.Number++
}

func (c *Collector) addOutcome(command *model.Command) {
	if command.Shape == nil || !c.position.addCommand(command) {
		return
	}
	switch series := c.findCommandSeries(command.Shape); command.Outcome {
	case model.Measured:
		series.duration.add(command.End-command.Start, 1)
		series.wait.add(command.Start-command.Queued, 1)
	case model.Failed, model.Cancelled:
		c.countCommandError(series, command.StatusName)
	}
}

func (c *Collector) countCommandError(series *commandSeries, errorType string) {
	key := series.key.withMetric(commandErrors)
	key.errorType = errorType
	c.findErrorCounter(key).Number++
}

// findTotal returns the value of a counter or a histogram, which it creates at the first use.
func (c *Collector) findTotal(key seriesKey) *seriesValue {
	if c.totals[key] == nil {
		switch key.metric {
		case kernelDuration:
			c.kernelSeriesCount++
		case callErrors, commandErrors:
			c.errorSeriesCount++
		}
	}
	return container.FindOrCreate(c.totals, key)
}

func (c *Collector) findErrorCounter(key seriesKey) *seriesValue {
	if c.totals[key] == nil && c.errorSeriesCount >= maxErrorSeries {
		key.errorType = otherName
	}
	return c.findTotal(key)
}

func (c *Collector) findFunctionSeries(function *trace.Function) *functionSeries {
	cached := container.GrowTo(&c.functions, function.Index)
	if *cached == nil {
		name := formatName(function.Name)
		duration := &c.findTotal(seriesKey{metric: callDuration, name: name}).Histogram
		*cached = &functionSeries{name: name, duration: duration, errors: map[int32]*seriesValue{}}
		c.ageKeys[seriesKey{metric: unfinishedAge, name: name}] = true
	}
	return *cached
}

func (c *Collector) findCommandSeries(shape *model.Shape) *commandSeries {
	cached := container.GrowTo(&c.commandsByShape, shape.GetIndex())
	if *cached == nil {
		*cached = c.resolveCommandSeries(shape)
	}
	return *cached
}

func (c *Collector) resolveCommandSeries(shape *model.Shape) *commandSeries {
	device, program := shape.Device.Object.Label, c.GetProgramID(shape)
	key := seriesKey{
		metric: commandDuration, name: formatName(shape.FullName), program: program, device: formatName(device),
	}
	if shape.IsKernel() {
		key.metric = kernelDuration
		if c.totals[key] == nil && c.kernelSeriesCount >= maxKernelSeries {
			key.name, key.program = otherName, ""
		}
	}
	series := c.commands[key]
	if series == nil {
		series = &commandSeries{
			key: key, duration: &c.findTotal(key).Histogram,
			bytes:        &c.findTotal(key.withMetric(transferBytes)).Number,
			skippedCount: &c.findTotal(getSkippedCountKey(key)).Number,
		}
		series.wait = &c.findTotal(series.getWaitKey()).Histogram
		c.commands[key] = series
	}
	c.registerSpanKey(newCommandSpanKey(shape.Name, program, device), series)
	return series
}
