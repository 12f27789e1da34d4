package live

import (
	"cmp"
	"slices"
	"time"

	"cltap/internal/analysis/model"
	"cltap/internal/analysis/stats"
	"cltap/internal/container"
)

// commandTotals is the window's commands of one kernel or one device.
type commandTotals struct {
	count, measuredCount, estimatedCount uint64
	measuredTime, estimatedTime          int64 // whole durations
	// busyTime is the part of the window in which a measured command ran, up to latestEnd.
	busyTime, latestEnd int64
	hasPendingCommands  bool
}

// addMeasurement takes measurements in the order of their start.
func (t *commandTotals) addMeasurement(m measurement, windowStart int64) {
	t.measuredCount++
	t.measuredTime += m.end - m.start
	t.busyTime += max(m.end-max(m.start, t.latestEnd, windowStart), 0)
	t.latestEnd = max(t.latestEnd, m.end)
}

// getDeviceTime has no share if commands were enqueued or are pending, and none was seen to end.
func (t *commandTotals) getDeviceTime(window int64) DeviceTime {
	if t.measuredCount == 0 && (t.count > 0 || t.hasPendingCommands) {
		return DeviceTime{}
	}
	return DeviceTime{new(min(stats.Ratio(t.busyTime+t.estimatedTime, window), 1)), t.estimatedCount > 0}
}

// GetSortKey ranks a share that is not known below all others.
func (t DeviceTime) GetSortKey() float64 {
	if t.Share == nil {
		return -1
	}
	return *t.Share
}

// describeCommands fills in the kernels and the devices. It estimates skipped commands from the window's own samples.
func (a *activity) describeCommands(p *Process, m *model.Model, calls map[callKey]*callTotals) {
	operations, devices := map[*model.Operation]*commandTotals{}, map[*model.Device]*commandTotals{}
	findTotals := func(shape *model.Shape) [2]*commandTotals {
		return [2]*commandTotals{container.FindOrCreate(operations, shape.Operation), container.FindOrCreate(devices, shape.Device)}
	}
	var estimator stats.Estimator
	var modelShapes []*model.Shape // by the index of the estimator's shape
	findShape := func(shape *model.Shape) *stats.Shape {
		found := estimator.FindShape(stats.GroupKey{Device: shape.Device.Index, Operation: shape.Operation.Index}, shape.Extents)
		*container.GrowTo(&modelShapes, found.Index) = shape
		return found
	}
	isSampled := map[*model.Operation]bool{}
	for key, totals := range calls {
		if key.shape == nil {
			continue
		}
		for _, sum := range findTotals(key.shape) {
			sum.count += totals.count
		}
		if totals.skippedCount > 0 {
			isSampled[key.shape.Operation] = true
			findShape(key.shape).AddSkippedCount(totals.skippedCount)
		}
	}
	var measurements []measurement
	for _, b := range a.buckets {
		measurements = append(measurements, b.measurements...)
	}
	slices.SortFunc(measurements, func(a, b measurement) int { return cmp.Compare(a.start, b.start) })
	for _, measured := range measurements {
		for _, sum := range findTotals(measured.shape) {
			sum.addMeasurement(measured, a.coveredFrom)
		}
		if isSampled[measured.shape.Operation] {
			findShape(measured.shape).AddMeasured(measured.end-measured.start, measured.samplePeriod)
		}
	}
	for _, estimate := range estimator.ComputeEstimates() {
		for _, share := range estimate.Shares {
			for _, sum := range findTotals(modelShapes[share.Shape.Index]) {
				sum.estimatedCount += share.Count
				sum.estimatedTime += share.Duration
			}
		}
	}
	for device := range m.CountPendingCommands() {
		container.FindOrCreate(devices, device)
	}
	for _, group := range m.ListPending() {
		// A skipped command leaves no record when it ends, so it is pending for all that the model knows.
		if group.Unskipped.Count > 0 || len(p.Blocked) > 0 {
			for _, sum := range findTotals(group.Shape) {
				sum.hasPendingCommands = true
			}
		}
	}
	p.Kernels, p.Devices = listKernels(operations, p.Window), listDevices(devices, p.Window)
}

func listKernels(operations map[*model.Operation]*commandTotals, window int64) []Kernel {
	kernels := map[*model.Operation]*Kernel{}
	for operation, totals := range operations {
		if operation.IsKernel() {
			kernels[operation] = &Kernel{
				Label: operation.GetLabel(), LaunchRate: float64(totals.count) / time.Duration(window).Seconds(),
				DeviceTime:   totals.getDeviceTime(window),
				MeanDuration: (totals.measuredTime + totals.estimatedTime) / int64(max(totals.measuredCount+totals.estimatedCount, 1)),
			}
		}
	}
	return sortRows(kernels, CompareKernels)
}

// CompareKernels ranks kernels by device time, and then by launches.
func CompareKernels(a, b Kernel) int {
	return cmp.Or(cmp.Compare(b.GetSortKey(), a.GetSortKey()), cmp.Compare(b.LaunchRate, a.LaunchRate), cmp.Compare(a.Label, b.Label))
}

func listDevices(totalsByDevice map[*model.Device]*commandTotals, window int64) []Device {
	devices := map[*model.Device]*Device{}
	for device, totals := range totalsByDevice {
		devices[device] = &Device{
			Name:        cmp.Or(device.Object.Label, device.Object.String()),
			CommandRate: float64(totals.count) / time.Duration(window).Seconds(), DeviceTime: totals.getDeviceTime(window),
		}
	}
	return sortRows(devices, func(a, b Device) int {
		return cmp.Or(cmp.Compare(b.GetSortKey(), a.GetSortKey()), cmp.Compare(a.Name, b.Name))
	})
}
