// Package stats summarizes durations, and estimates the device time of the commands that sampling skipped.
//
// The recorder times each command independently, with probability 1/SamplePeriod, and counts every
// command exactly. It keeps one probability for each stratum: the commands of one name whose sizes
// (work items or bytes) have the same binary logarithm. For each stratum of each device,
//
//	total = measured durations + skipped count × mean of the samples, weighted by SamplePeriod-1
//
// A command that was certain to be timed, such as a first launch that compiles, has weight 0.
//
// Format 1 records no period, and sampled each exact size separately. There each size is a stratum,
// and the weight of a sample is the number of its repeats that were skipped just before it.
package stats

import (
	"math"
	"math/bits"

	"cltap/trace"
)

// Beyond these numbers of shapes, for one name and for one trace, further sizes share one Shape in
// each stratum. The totals do not depend on the limits.
const (
	MaxShapesPerName = 4096
	maxShapes        = 100_000
)

// Extents is a launch's work size. For any other command, Global[0] is its bytes and Dimensions is 0.
type Extents struct {
	Global, Local [3]uint64
	Dimensions    uint8
}

// Lists returns the global and the local size. The local one is empty where the driver chose it.
func (e Extents) Lists() (global, local []uint64) {
	if e.Local[0] == 0 {
		return e.Global[:e.Dimensions], []uint64{}
	}
	return e.Global[:e.Dimensions], e.Local[:e.Dimensions]
}

// getSizeClass returns floor(log2(n))+1 for n work items or bytes, and 0 for none.
func (e Extents) getSizeClass() int {
	size := e.Global[0]
	for dimension := 1; dimension < int(e.Dimensions); dimension++ {
		overflow, product := bits.Mul64(size, e.Global[dimension])
		if size = product; overflow != 0 {
			size = math.MaxUint64
		}
	}
	return bits.Len64(size)
}

// Shape is the commands of one device, name and exact size.
type Shape struct {
	// Index counts the shapes of an Estimator from 0, so that a reader can keep its own in a slice.
	Index int
	// Extents is zero for a shape that collects the sizes beyond the limits.
	Extents Extents

	stratum      *stratum
	skippedCount uint64
	skippedBytes uint64
	samples      weightedMean // of the durations with a weight above 0

	// These two serve format 1.
	hasOwnStratum      bool
	skippedSinceSample uint64
}

// GroupKey identifies a kernel, or a kind of transfer, on one device.
type GroupKey struct{ Device, Operation int }

type shapeKey struct {
	GroupKey
	extents Extents
}

// nameGroup holds the strata of one GroupKey, by size class.
type nameGroup struct {
	strata     map[int]*stratum
	shapeCount int
}

// Estimator collects the commands of one trace. Its zero value is ready for use.
type Estimator struct {
	groups     map[GroupKey]*nameGroup
	shapeByKey map[shapeKey]*Shape
	shapes     []*Shape
}

// FindShape returns the shape of a command.
func (e *Estimator) FindShape(group GroupKey, extents Extents) *Shape {
	key := shapeKey{group, extents}
	if shape := e.shapeByKey[key]; shape != nil {
		return shape
	}
	return e.addShape(key)
}

// DecodeExtents returns the size of the command that a call enqueued.
func DecodeExtents(call *trace.Call) (extents Extents) {
	if call.Function.Role != trace.RoleLaunch {
		return Extents{Global: [3]uint64{call.Bytes}}
	}
	var buffer [3]uint64
	extents.Dimensions = uint8(copy(extents.Global[:], call.Arg("global_work_size").Uints(buffer[:0])))
	copy(extents.Local[:], call.Arg("local_work_size").Uints(buffer[:0]))
	return extents
}

func (e *Estimator) addShape(key shapeKey) *Shape {
	if e.groups == nil {
		e.groups, e.shapeByKey = map[GroupKey]*nameGroup{}, map[shapeKey]*Shape{}
	}
	group := e.groups[key.GroupKey]
	if group == nil {
		group = &nameGroup{strata: map[int]*stratum{}}
		e.groups[key.GroupKey] = group
	}
	sizeClass := key.extents.getSizeClass()
	parent := group.strata[sizeClass]
	if parent == nil {
		parent = &stratum{group: group, sizeClass: sizeClass}
		group.strata[sizeClass] = parent
	}
	if group.shapeCount >= MaxShapesPerName || group.shapeCount > 0 && len(e.shapes) >= maxShapes {
		if parent.overflow == nil {
			parent.overflow = e.newShape(parent, Extents{})
		}
		return parent.overflow
	}
	group.shapeCount++
	shape := e.newShape(parent, key.extents)
	e.shapeByKey[key] = shape
	return shape
}

func (e *Estimator) newShape(parent *stratum, extents Extents) *Shape {
	shape := &Shape{Index: len(e.shapes), Extents: extents, stratum: parent}
	e.shapes = append(e.shapes, shape)
	return shape
}

// AddSkipped counts a call whose Timing is trace.Skipped.
func (s *Shape) AddSkipped(call *trace.Call) {
	s.skippedCount++
	s.skippedBytes += call.Bytes
	s.skippedSinceSample++
}

// RemoveSkipped undoes AddSkipped, for a command that never ran.
func (s *Shape) RemoveSkipped(call *trace.Call) {
	s.skippedCount--
	s.skippedBytes -= call.Bytes
}

// GetMedianDuration returns the lower median of the latest measurements of about this size, if there are two or more.
func (s *Shape) GetMedianDuration() (median int64, isKnown bool) {
	if s.stratum.measuredCount < 2 {
		return 0, false
	}
	return s.stratum.getRecentMedian().duration, true
}

// Sample is a timed command whose trace.Command is yet to come.
type Sample struct {
	shape  *Shape
	weight uint64
}

// StartSample takes a call whose Timing is trace.Timed. The reader keeps the result until it
// gets the call's trace.Command.
func (s *Shape) StartSample(call *trace.Call) Sample {
	if call.SamplePeriod > 0 {
		return Sample{s, call.SamplePeriod - 1}
	}
	if !s.hasOwnStratum {
		s.stratum, s.hasOwnStratum = new(stratum), true
	}
	sample := Sample{s, s.skippedSinceSample}
	s.skippedSinceSample = 0
	return sample
}

// Finish records the command's times, if it has any.
func (s Sample) Finish(command *trace.Command) {
	if !command.HasTimes() {
		return
	}
	times := measurement{duration: command.End - command.Start, wait: command.Start - command.Queued}
	s.shape.addTimes(times, s.weight)
}

func (s *Shape) addTimes(times measurement, weight uint64) {
	s.stratum.addMeasurement(times, float64(weight))
	if weight > 0 {
		s.samples.add(times.duration, float64(weight))
	}
}
