package model

import (
	"slices"

	"cltap/trace"
)

const (
	maxArgumentCount = 4096
	// maxSpareLists bounds the argument lists of released kernels that are kept for reuse.
	maxSpareLists = 16
)

// Launch is a kernel with the arguments that were bound to it.
type Launch struct {
	Kernel      trace.Object             // its Label is the kernel's name
	Description *trace.KernelDescription // or nil
	// Arguments has an element for each parameter. If their number is not known, it ends at the last that was set.
	Arguments []Argument
	// Revision is equal for two launches of one model only if their kernels and arguments are.
	Revision uint64

	snapshot             *Launch // an immutable copy, or nil
	mayHaveMoreArguments bool
}

// MayHaveMoreArguments reports whether the number of parameters is not known, and calls that set some may be missing.
func (l *Launch) MayHaveMoreArguments() bool { return l.mayHaveMoreArguments }

// Keep returns a launch that stays valid. Launches between which no argument was set share one.
func (l *Launch) Keep() *Launch {
	if l.snapshot == nil {
		l.snapshot = l.clone()
		l.snapshot.snapshot = l.snapshot
	}
	return l.snapshot
}

func (l *Launch) clone() *Launch {
	clone := *l
	clone.Arguments, clone.snapshot = slices.Clone(l.Arguments), nil
	var size int
	for i := range l.Arguments {
		size += len(l.Arguments[i].Bytes)
	}
	storage := make([]byte, 0, size)
	for i := range clone.Arguments {
		argument, start := &clone.Arguments[i], len(storage)
		storage = append(storage, argument.Bytes...)
		argument.Bytes = storage[start:len(storage):len(storage)]
	}
	return &clone
}

// TrackArguments makes the model follow each kernel's arguments, for a reader that asks for most launches.
// Call it before the first event.
func (m *Model) TrackArguments() { m.tracksArguments = true }

// FindLaunch returns what a call launches, or records in a command buffer, whether the call succeeded or not. It
// returns nil for any other call. call is the latest call, and the result is valid until the next: see Launch.Keep.
//
// Without TrackArguments, the model reads the trace a second time, up to call. So a reader that asks only about
// failures pays only for a trace that has them.
func (m *Model) FindLaunch(call *trace.Call) *Launch {
	h := m.handlers[call.Function.Index]
	if h == nil || !h.launchesKernel {
		return nil
	}
	if command := m.Effects.Command; command != nil && command.Launch != nil {
		return command.Launch
	}
	return m.FindKernel(call)
}

// FindKernel is FindLaunch for any call that has a kernel among its inputs. It returns nil for an invalid handle.
func (m *Model) FindKernel(call *trace.Call) *Launch {
	h := m.handlers[call.Function.Index]
	if h == nil || call.KeyAt(h.kernel).Kind != "kernel" {
		return nil
	}
	if !m.tracksArguments {
		if replica := m.advanceReplica(call); replica != nil {
			return replica.FindKernel(call)
		}
	}
	kernel := m.programs.kernels[call.KeyAt(h.kernel).Number]
	if kernel == nil || !m.tracksArguments {
		kernel = new(kernelObject)
	}
	return m.getLaunch(kernel, h, call)
}

// getLaunch marks the arguments that the trace cannot vouch for as unknown.
func (m *Model) getLaunch(kernel *kernelObject, h *handler, call *trace.Call) *Launch {
	launch := &kernel.launch
	if launch.Revision == 0 {
		m.initLaunch(kernel, h, call)
	}
	// A call that the trace lacks may have replaced any argument that was set before it.
	if lossTime := m.Reader.GetLatestLossTime(); lossTime != 0 {
		m.invalidateArguments(launch, func(a *Argument) bool { return a.setTime < lossTime })
	}
	// Another thread has set an argument while the call was in the driver.
	if kernel.latestSetTime > call.Start && call.Function.Role != trace.RoleSetArg {
		launch = launch.clone()
		m.invalidateArguments(launch, func(a *Argument) bool { return a.setTime > call.Start })
	}
	return launch
}

func (m *Model) invalidateArguments(launch *Launch, isInvalid func(*Argument) bool) {
	for i := range launch.Arguments {
		if argument := &launch.Arguments[i]; argument.Kind != UnknownArgument && isInvalid(argument) {
			argument.Kind, argument.Object = UnknownArgument, trace.Key{}
			m.reviseLaunch(launch)
		}
	}
}

func (m *Model) reviseLaunch(launch *Launch) {
	m.programs.revision++
	launch.Revision = m.programs.revision
	if launch.snapshot != nil {
		launch.snapshot = nil
	}
}

// initLaunch takes the first call that sets an argument of a kernel, or launches it.
func (m *Model) initLaunch(kernel *kernelObject, h *handler, call *trace.Call) {
	launch := &kernel.launch
	launch.Kernel, launch.Description = call.ObjectAt(h.kernel), call.GetKernelDescription(h.kernel)
	kernel.parameters = m.FindParameters(launch.Kernel, launch.Description)
	if spare := m.programs.spareArguments; len(spare) > 0 && launch.Arguments == nil {
		launch.Arguments, m.programs.spareArguments = spare[len(spare)-1][:0], spare[:len(spare)-1]
	}
	if launch.Description != nil && launch.Description.ParameterCount >= 0 {
		kernel.growArguments(min(launch.Description.ParameterCount, maxArgumentCount))
	} else {
		launch.mayHaveMoreArguments = kernel.creationTime <= m.Reader.GetLatestLossTime()
	}
	m.reviseLaunch(launch)
}

// growArguments reuses the buffers of a spare list.
func (k *kernelObject) growArguments(count int) {
	launch := &k.launch
	for index := len(launch.Arguments); index < count; index++ {
		launch.Arguments = slices.Grow(launch.Arguments, count-index)[:index+1]
		argument := &launch.Arguments[index]
		*argument = Argument{
			Index: index, Parameter: findParameter(k.parameters, index), Bytes: argument.Bytes[:0],
			setTime: k.creationTime,
		}
		if k.creationTime != 0 {
			argument.Kind = UnsetArgument
		}
	}
}

func findParameter(parameters []trace.KernelParameter, index int) *trace.KernelParameter {
	if index < 0 || index >= len(parameters) {
		return nil
	}
	return &parameters[index]
}

func (m *Model) bindArgument(h *handler, call *trace.Call) {
	var setting trace.ArgumentSetting
	if call.DecodeArgumentSetting(&setting); setting.Index >= maxArgumentCount || setting.KernelNumber == 0 {
		return
	}
	kernel := m.programs.findKernel(setting.KernelNumber)
	if kernel.launch.Revision == 0 {
		m.initLaunch(kernel, h, call)
	}
	if int(setting.Index) >= len(kernel.launch.Arguments) {
		kernel.growArguments(int(setting.Index) + 1)
	}
	argument := &kernel.launch.Arguments[setting.Index]
	argument.setValue(&setting)
	argument.setOrigin(call)
	kernel.latestSetTime, m.Effects.argument = call.End, argument
	m.reviseLaunch(&kernel.launch)
}

// FindArgument returns the argument that the latest call set or failed to set, or nil for any other call. It is
// valid until the next call, and needs no TrackArguments.
func (m *Model) FindArgument(call *trace.Call) *Argument {
	if m.Effects.argument != nil || call.Function.Role != trace.RoleSetArg {
		return m.Effects.argument
	}
	return m.decodeArgument(call)
}

func (m *Model) decodeArgument(call *trace.Call) *Argument {
	var setting trace.ArgumentSetting
	call.DecodeArgumentSetting(&setting)
	argument := &m.untrackedArgument
	argument.Index = int(uint32(setting.Index))
	argument.Parameter = findParameter(m.FindParameters(call.ObjectAt(0), call.GetKernelDescription(0)), argument.Index)
	argument.setValue(&setting)
	argument.setOrigin(call)
	return argument
}

// ArgumentKind says what an Argument holds.
type ArgumentKind uint8

// The kinds of argument.
const (
	// UnknownArgument may have been set by a call that the trace lacks, or by another thread during the launch.
	UnknownArgument ArgumentKind = iota
	UnsetArgument                // no call has set it
	ObjectArgument               // see Object
	BytesArgument                // see Bytes
	// NullArgument had an arg_value of NULL: it is Size bytes of local memory, or a NULL buffer.
	NullArgument
	PointerArgument // an SVM, USM or device Address
)

// Argument is one argument of a kernel.
type Argument struct {
	Index     int
	Parameter *trace.KernelParameter // nil if neither the driver nor the source describes it
	Kind      ArgumentKind
	Size      uint64 // arg_size
	Object    trace.Key
	Bytes     []byte
	Address   uint64
	// These are of the latest call that set it, or 0.
	CallNumber  uint64
	Thread      int
	StackNumber uint32

	setTime int64 // when that call returned, or when the kernel was created
}

var argumentKindByForm = [...]ArgumentKind{
	trace.Null: NullArgument, trace.Number: PointerArgument, trace.Handle: ObjectArgument, trace.Data: BytesArgument,
}

func (a *Argument) setValue(s *trace.ArgumentSetting) {
	a.Kind, a.Size, a.Object, a.Address = argumentKindByForm[s.Form], s.Size, s.Object, s.Address
	a.Bytes = append(a.Bytes[:0], s.Bytes...)
}

func (a *Argument) setOrigin(call *trace.Call) {
	a.CallNumber, a.Thread, a.StackNumber, a.setTime = call.Number, call.Thread, call.StackNumber, call.End
}

// IsLocal reports whether the argument is Size bytes of local memory. Without a Parameter, 8 bytes of local memory
// cannot be told from a NULL buffer, and count as that.
func (a *Argument) IsLocal() bool {
	const handleSize = 8
	if a.Parameter != nil {
		return a.Kind == NullArgument && a.Parameter.AddressSpace == trace.LocalSpace
	}
	return a.Kind == NullArgument && a.Size != handleSize
}
