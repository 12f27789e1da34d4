package report

import (
	"cltap/internal/analysis/model"
	"cltap/internal/analysis/stats"
	"cltap/internal/container"
	"cltap/trace"
	"cmp"
)

// commandTotals adds up one trace's commands. Its slices have the model's indexes.
type commandTotals struct {
	model      *model.Model
	operations []*operationTotals
	shapes     []*shapeTotals
	devices    []*deviceTotals
}

// operationTotals is the commands of one kernel, or of one kind of transfer.
type operationTotals struct {
	*model.Operation
	count, timedCount           uint64
	failedCount, cancelledCount uint64
	bytes                       uint64
	coveredBytes                uint64 // of the commands in durations
	hostTime                    int64
	firstHostTime               int64 // in the first launches of its shapes
	slowFirstLaunchTime         int64
	isEstimated                 bool
	margin                      int64
	durations, waits            stats.Histogram
	deciles                     stats.Deciles
	sizes                       map[stats.Extents]*Size // filled in when processes are merged
	resources                   []Resources
	origin                      Origin
}

// shapeTotals is the commands of one operation, device and exact size.
type shapeTotals struct {
	*model.Shape
	operation *operationTotals
	device    *deviceTotals
	// deviceTime is the total of the coveredCount commands that were measured or estimated.
	deviceTime   int64
	coveredCount uint64
	// waitedCount counts the launches that were waited for at once, and waitedTime runs from each launch to the end
	// of its wait.
	waitedCount uint64
	waitedTime  int64
	stackNumber uint32 // of the first command
	// isFirstLaunchQueued is set if a skipped command may have been ahead of the first launch.
	isFirstLaunchQueued bool
}

func (c *commandTotals) findShape(shape *model.Shape) *shapeTotals {
	for len(c.shapes) <= shape.GetIndex() {
		c.addShape(c.model.Shapes[len(c.shapes)])
	}
	return c.shapes[shape.GetIndex()]
}

func (c *commandTotals) addShape(shape *model.Shape) {
	operation := container.GrowTo(&c.operations, shape.Operation.Index)
	if *operation == nil {
		*operation = &operationTotals{Operation: shape.Operation}
	}
	c.shapes = append(c.shapes, &shapeTotals{Shape: shape, operation: *operation, device: c.findDevice(shape.Device)})
}

func (c *commandTotals) findDevice(device *model.Device) *deviceTotals {
	for len(c.devices) <= device.Index {
		c.devices = append(c.devices, new(deviceTotals))
	}
	c.devices[device.Index].Device = device
	return c.devices[device.Index]
}

func (p *processTotals) addEnqueue(call *trace.Call, t *thread) {
	command := p.model.Effects.Command
	if command == nil || command.Shape == nil {
		return
	}
	shape := p.commands.findShape(command.Shape)
	if shape.stackNumber == 0 {
		shape.stackNumber = call.StackNumber
	}
	shape.operation.count++
	shape.operation.bytes += call.Bytes
	shape.operation.hostTime += call.End - call.Start
	if command.IsFirstLaunch {
		shape.operation.firstHostTime += call.End - call.Start
		shape.isFirstLaunchQueued = shape.device.lastSkipped.IsPending()
	}
	shape.device.addEnqueue(call, command.Position, p.process.HostTime)
	p.counters.addEnqueue(&t.history, call, shape)
	t.stalls.addEnqueue(call, command, t.HostTime)
}

// addWait takes a call that waits for commands, or that asks whether one has finished.
func (p *processTotals) addWait(call *trace.Call, t *thread) {
	effects := &p.model.Effects
	for _, device := range effects.AwaitedDevices {
		p.commands.findDevice(device).addWait(call, p.process.HostTime)
	}
	if call.Function.Role == trace.RoleWait {
		t.history.addWait(call)
		t.stalls.addWait()
	} else if effects.IncompleteEvent != 0 {
		p.counters.addPoll(&t.history, call, effects.IncompleteEvent)
	}
}

func (p *processTotals) addOutcome(command *model.Command) {
	if command.Shape == nil {
		return
	}
	shape := p.commands.findShape(command.Shape)
	switch command.Outcome {
	case model.Cancelled:
		shape.operation.cancelledCount++
		fallthrough
	case model.Failed:
		shape.operation.failedCount++
		p.addFailedCommand(command)
	case model.Measured:
		shape.addMeasurement(command)
		p.latestTime = max(p.latestTime, command.End)
	}
}

func (s *shapeTotals) addMeasurement(command *model.Command) {
	if command.IsFirstLaunch && !s.isFirstLaunchQueued {
		s.device.firstLaunchWait += max(command.Start-max(command.Queued, s.device.lastEnd), 0)
	}
	elapsed := command.End - command.Start
	s.deviceTime += elapsed
	s.coveredCount++
	s.operation.timedCount++
	s.operation.coveredBytes += command.Call.Bytes
	s.operation.durations.Add(elapsed, 1)
	s.operation.waits.Add(command.Start-command.Queued, 1)
	s.device.addInterval(command.Start, command.End)
}

// addEstimates adds the commands that sampling skipped to their shapes, operations and devices.
func (c *commandTotals) addEstimates(estimates []stats.Estimate) {
	for _, shape := range c.model.Shapes {
		c.findShape(shape).operation.slowFirstLaunchTime += shape.GetSlowFirstLaunch()
		c.findShape(shape).operation.deciles.AddShape(shape.Shape, shape.Count)
	}
	for _, estimate := range estimates {
		for _, share := range estimate.Shares {
			shape := c.shapes[share.Shape.Index]
			shape.deviceTime += share.Duration
			shape.coveredCount += share.Count
		}
		first := c.shapes[estimate.Shares[0].Shape.Index]
		first.operation.isEstimated = true
		first.operation.margin = stats.AddMargins(first.operation.margin, estimate.Margin)
		first.operation.coveredBytes += estimate.Bytes
		first.operation.durations.AddDistribution(estimate.Duration)
		first.operation.waits.AddDistribution(estimate.Wait)
		first.device.estimatedCount += estimate.Count
		first.device.estimatedTime += estimate.Duration.Total
	}
}

func (o *operationTotals) merge(other *operationTotals) {
	o.count += other.count
	o.timedCount += other.timedCount
	o.failedCount += other.failedCount
	o.cancelledCount += other.cancelledCount
	o.bytes += other.bytes
	o.coveredBytes += other.coveredBytes
	o.hostTime += other.hostTime
	o.firstHostTime += other.firstHostTime
	o.slowFirstLaunchTime += other.slowFirstLaunchTime
	o.isEstimated = o.isEstimated || other.isEstimated
	o.margin = stats.AddMargins(o.margin, other.margin)
	o.durations.Merge(&other.durations)
	o.waits.Merge(&other.waits)
	o.deciles.Merge(&other.deciles)
	o.addResources(other.resources...)
	// Each process has its own copy of a source. The choice must not depend on the order of merging.
	if cmp.Or(cmp.Compare(other.origin.File, o.origin.File), other.origin.Line-o.origin.Line) > 0 {
		o.origin = other.origin
	}
}
