package model

import (
	"strings"

	"cltap/internal/analysis/stats"
	"cltap/internal/container"
	"cltap/internal/text"
	"cltap/trace"
)

const (
	// MaxKernels is how many different kernels of a process are told apart. The rest share OtherKernels.
	MaxKernels   = 10_000
	OtherKernels = "(other kernels)"
	// MaxNameLength is the number of bytes at which the name of a command is cut.
	MaxNameLength = 1024

	// A first launch is taken to include compilation if it took minCompileTime, and compileFactor times the median.
	minCompileTime = 1_000_000 // ns
	compileFactor  = 10
)

// OperationKey identifies an Operation in any process and any run.
type OperationKey struct {
	FullName string
	Role     trace.Role
	Build    Build // zero unless it is a kernel whose code is known
}

// Operation is what a command does: one kernel, or one kind of transfer.
type Operation struct {
	OperationKey
	Index     int    // counts the operations of a model from 0
	Name      string // FullName, cut at MaxNameLength
	ProgramID string // of Build

	namesakeCount *int           // of the operations that have FullName
	sources       []*SavedSource // of a kernel's program
}

// IsKernel reports whether the operation is a kernel, a native kernel or a command buffer.
func (o *Operation) IsKernel() bool { return o.Role == trace.RoleLaunch }

func (o *Operation) hasNamesakes() bool { return *o.namesakeCount > 1 }

// GetLabel returns Name, with ProgramID once another kernel of that name has been launched.
func (o *Operation) GetLabel() string {
	if !o.hasNamesakes() {
		return o.Name
	}
	return FormatLabel(o.Name, o.ProgramID)
}

// FormatLabel returns a kernel's name with the id of its program, which tells it from others of that name.
func FormatLabel(name, programID string) string {
	if programID == "" {
		return name
	}
	return name + " [" + programID + "]"
}

type operationStore struct {
	operations     map[OperationKey]*Operation
	namesakeCounts map[string]*int
	kernelCount    int
}

func newOperationStore() operationStore {
	return operationStore{operations: map[OperationKey]*Operation{}, namesakeCounts: map[string]*int{}}
}

func (s *operationStore) find(key OperationKey) *Operation {
	if key.Role == trace.RoleLaunch && s.kernelCount >= MaxKernels && s.operations[key] == nil {
		key = OperationKey{FullName: OtherKernels, Role: key.Role}
	}
	if operation := s.operations[key]; operation != nil {
		return operation
	}
	operation := &Operation{
		OperationKey: key, Index: len(s.operations), Name: text.Truncate(key.FullName, MaxNameLength),
		ProgramID: key.Build.GetID(), namesakeCount: container.FindOrCreate(s.namesakeCounts, key.FullName),
	}
	*operation.namesakeCount++
	if operation.IsKernel() {
		s.kernelCount++
	}
	s.operations[key] = operation
	return operation
}

// findOperation returns what an enqueue does, and its kernel object if it has one.
func (m *Model) findOperation(h *handler, call *trace.Call) (*Operation, *kernelObject) {
	object := call.KeyAt(h.kernel)
	if object.Kind != "kernel" {
		if h.operation == nil {
			h.operation = m.operations.find(OperationKey{FullName: call.CommandName(), Role: call.Function.Role})
		}
		return h.operation, nil
	}
	kernel := m.programs.findKernel(object.Number)
	if kernel.operation == nil {
		key := OperationKey{FullName: call.CommandName(), Role: call.Function.Role}
		if d := call.GetKernelDescription(h.kernel); d != nil && d.CodeForm != "" {
			key.Build = Build{From: d.CodeForm, Hash: d.CodeHash, Size: d.CodeSize, Options: strings.TrimSpace(d.Options)}
		} else if kernel.program != nil && kernel.program.From != "" {
			key.Build = kernel.program.Build
		}
		kernel.operation = m.operations.find(key)
		if kernel.operation.sources == nil && kernel.program != nil && kernel.operation.Build.From != "" {
			kernel.operation.sources = kernel.program.sources
		}
	}
	return kernel.operation, kernel
}

// Device is a device that the process has a queue on.
type Device struct {
	Index  int // counts the devices of a model from 0
	Object trace.Object
	// HasNoClock is set once the driver's timestamps have proved to be placeholders.
	HasNoClock bool
}

// Shape is the commands of one operation, device and exact size.
type Shape struct {
	*stats.Shape
	*Operation
	Device *Device
	Count  uint64 // of the commands enqueued in the model's Window
	// Resources is nil unless the driver has described every kernel object of the shape, and all alike.
	Resources *trace.KernelResources

	description         *trace.KernelDescription // of the latest kernel object
	hasExcludedCommands bool
	firstDuration       int64 // of the first launch, if it was measured
	latestEnded         endedLaunch
}

// GetIndex returns the shape's index in Model.Shapes.
func (s *Shape) GetIndex() int { return s.Shape.Index }

// GetSlowFirstLaunch returns the device time of the first launch, if that took so much longer than the later ones of
// about its size that it probably includes compilation. Otherwise it returns 0.
func (s *Shape) GetSlowFirstLaunch() int64 {
	if s.firstDuration < minCompileTime {
		return 0
	}
	if median, isKnown := s.GetMedianDuration(); isKnown && s.firstDuration/compileFactor > median {
		return s.firstDuration
	}
	return 0
}

func (m *Model) findShape(h *handler, call *trace.Call, operation *Operation, device *Device) *Shape {
	group := stats.GroupKey{Device: device.Index, Operation: operation.Index}
	found := m.estimator.FindShape(group, stats.DecodeExtents(call))
	description := call.GetKernelDescription(h.kernel)
	if found.Index == len(m.Shapes) {
		shape := &Shape{Shape: found, Operation: operation, Device: device, description: description}
		if resources, isKnown := description.FindResources(device.Object.Number); isKnown {
			shape.Resources = &resources
		}
		m.Shapes = append(m.Shapes, shape)
	}
	shape := m.Shapes[found.Index]
	if shape.description != description && shape.Resources != nil {
		shape.description = description
		if resources, _ := description.FindResources(device.Object.Number); resources != *shape.Resources {
			shape.Resources = nil
		}
	}
	return shape
}

// ComputeEstimates returns the device time of the commands that sampling has skipped so far. A command's total is
// its measured time plus its share of these. Their shapes have the same indexes as Shapes.
func (m *Model) ComputeEstimates() []stats.Estimate { return m.estimator.ComputeEstimates() }
