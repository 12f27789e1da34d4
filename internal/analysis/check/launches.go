package check

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"cltap/internal/analysis/check/kernelsource"
	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/trace"
)

// launch is a command that runs a kernel.
type launch struct {
	*model.Launch
	command    *command
	kernel     *kernel
	parameters []kernelsource.Parameter // for each argument
	// memory has an element for each argument that leads to known memory, whether or not the kernel uses it.
	memory                   []*access
	globalOffset, globalSize []uint64
}

func (c *checker) applyLaunch(call *trace.Call, command *command, bound *model.Launch) {
	c.report.LaunchCount++
	command.kernel = text.Truncate(call.CommandName(), model.MaxNameLength)
	l := &launch{
		Launch: bound, command: command, kernel: c.kernels.findKernel(c.model.Effects.Command.Shape.Operation, bound),
		globalOffset: call.Arg("global_work_offset").Uints(nil), globalSize: call.Arg("global_work_size").Uints(nil),
	}
	l.kernel.launchCount++
	for i := range bound.Arguments {
		l.parameters = append(l.parameters, l.kernel.describeParameter(&bound.Arguments[i]))
	}
	for i := range bound.Arguments {
		if v := c.memory.findArgument(&bound.Arguments[i]); v != nil {
			l.memory = append(l.memory, l.decodeAccess(i, v))
		} else if bound.Arguments[i].Kind == model.UnknownArgument {
			c.memory.hasHiddenWriters = true
		}
	}
	c.attachObservations(l, c.evidence.launches[call.ID])
	for _, a := range l.memory {
		if l.parameters[a.argument.Index].MayRead || a.mayWrite {
			command.accesses = append(command.accesses, a)
		}
	}
	c.checkSharedKernel(call, l)
	c.checkDimensions(l)
	c.checkOverruns(l)
	c.checkNaNs(l)
	c.checkCommand(command)
}

func (l *launch) decodeAccess(index int, v *view) *access {
	parameter := l.parameters[index]
	a := &access{
		extent: extent{span: v.bounds}, command: l.command, view: v, argument: &Argument{index, parameter.Name},
		mayWrite: parameter.MayWrite, writes: parameter.Writes && parameter.MayWrite,
		readsInput: parameter.ReadsBeforeWriting, isAtomic: parameter.IsAtomic,
	}
	if l.kernel.source == nil {
		// Programs bind small buffers to arguments that the kernel will not use.
		const maxDummySize = 64
		isDummy := v.bounds.getSize() <= maxDummySize
		a.mayWrite = a.mayWrite && v.flags&memReadOnly == 0
		a.readsInput = !a.mayWrite && !isDummy
		// Memory that nothing has written is of use to a kernel only as an output.
		isOutput := a.writes || v.flags&memWriteOnly != 0 || v.allocation.isUnwritten(v.bounds)
		a.writes = a.mayWrite && !isDummy && isOutput
	}
	base := v.bounds.start
	if argument := &l.Arguments[index]; argument.Kind == model.PointerArgument {
		base = argument.Address
	}
	if used, isKnown := l.computeSubscriptSpan(parameter); isKnown && !v.isImage {
		a.extent = extent{used.shift(base).intersect(v.bounds), true}
	}
	return a
}

// computeSubscriptSpan returns the bytes that a parameter which is indexed by the global id is used for.
func (l *launch) computeSubscriptSpan(parameter kernelsource.Parameter) (used span, isKnown bool) {
	elementSize := parseType(parameter.TypeName).size
	if parameter.Subscript == nil || elementSize == 0 || len(l.globalSize) == 0 {
		return span{}, false
	}
	ids := newSpan(0, l.globalSize[0])
	if len(l.globalOffset) > 0 {
		ids = ids.shift(l.globalOffset[0])
	}
	if index := parameter.Subscript.LimitIndex; index >= 0 {
		limit, isKnown := l.decodeCount(index)
		if ids = ids.intersect(span{0, limit}); !isKnown {
			return span{}, false
		}
	}
	if index := parameter.Subscript.OffsetIndex; index >= 0 {
		offset, isKnown := l.decodeCount(index)
		if ids = ids.shift(offset); !isKnown {
			return span{}, false
		}
	}
	return newSpan(ids.start*elementSize, ids.getSize()*elementSize), true
}

// decodeCount returns the value of an integer argument that is not negative.
func (l *launch) decodeCount(index int) (count uint64, isKnown bool) {
	value, typeName := l.Arguments[index].Bytes, strings.TrimPrefix(l.parameters[index].TypeName, "u")
	if typeName != "int" && typeName != "long" || len(value) == 0 || len(value) > 8 || value[len(value)-1] >= 0x80 {
		return 0, false
	}
	var word [8]byte
	copy(word[:], value)
	return binary.LittleEndian.Uint64(word[:]), true
}

// attachObservations gives each observation to the argument that may have made its changes.
func (c *checker) attachObservations(l *launch, observations []trace.MemoryObservation) {
	if len(observations) > 0 {
		c.report.InspectedLaunchCount++
	} else if slices.ContainsFunc(l.memory, func(a *access) bool { return !a.view.isImage }) {
		c.uninspectedCount++
	}
	for i := range observations {
		observation := &observations[i]
		index := slices.IndexFunc(l.memory, func(a *access) bool { return a.argument.Index == observation.ArgumentIndex })
		if index < 0 {
			continue
		}
		v := l.memory[index].view
		for _, a := range l.memory {
			if a.view != v {
				continue
			}
			a.observation = observation
			if a.mayWrite && !l.hasOtherWriter(a) {
				a.changed = computeChangedExtent(v, observation)
			}
			if a.mayWrite && !observation.IsGuarded && !v.isImage {
				c.kernels.unguarded[v.name] = true
			}
		}
	}
}

// hasOtherWriter reports whether another argument may write the storage of an access.
func (l *launch) hasOtherWriter(a *access) bool {
	return slices.ContainsFunc(l.memory, func(other *access) bool {
		return other != a && other.mayWrite && other.view.allocation == a.view.allocation
	})
}

// computeChangedExtent takes a span in which nearly every word changed to have been written whole, since a kernel may
// write the value that was there.
func computeChangedExtent(v *view, observation *trace.MemoryObservation) extent {
	const wordSize, minChangedShare = 4, 0.9
	changed := span{observation.Changed.Start, observation.Changed.End}
	if changed.getSize() == 0 {
		return extent{}
	}
	if v.isImage {
		return extent{span: v.bounds}
	}
	changed = span{changed.start / wordSize * wordSize, (changed.end + wordSize - 1) / wordSize * wordSize}
	isExact := float64(observation.ChangedWordCount*wordSize) >= minChangedShare*float64(changed.getSize())
	return extent{changed.shift(v.bounds.start).intersect(v.bounds), isExact}
}

func (c *checker) checkDimensions(l *launch) {
	source := l.kernel.source
	if source == nil || !slices.ContainsFunc(l.memory, func(a *access) bool { return a.writes }) {
		return
	}
	var sizes []string
	for _, size := range l.globalSize {
		sizes = append(sizes, fmt.Sprint(size))
	}
	for dimension, size := range l.globalSize[:min(len(l.globalSize), len(source.IgnoresDimension))] {
		if size > 1 && source.IgnoresDimension[dimension] {
			c.addFinding(&Finding{
				Code: UnusedDimension, Kernel: l.command.kernel, Calls: []Call{l.command.describe("launch")},
				Message: fmt.Sprintf("Kernel %s was launched with work_dim %d and global size %s, but its source never reads "+
					"dimension %d. So the same work on the same elements is done %s times.",
					l.command.kernel, len(l.globalSize), strings.Join(sizes, "x"), dimension, text.Count(size)),
				Fix: fmt.Sprintf("Pass the element count as a 1D range, or use get_global_id(%d) in the kernel.", dimension),
			})
			return
		}
	}
}
