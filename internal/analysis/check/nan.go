package check

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/trace"
)

// floatNames is in the order of trace.MemoryObservation.NaNs.
var floatNames = []string{"half", "float", "double"}

// getElementType returns the type of a buffer's elements, or of an image's channels.
func (l *launch) getElementType(a *access) elementType {
	if a.view.isImage {
		return parseType(a.view.channelType)
	}
	return parseType(l.parameters[a.argument.Index].TypeName)
}

func (c *checker) checkNaNs(l *launch) {
	if c.memory.hasHiddenWriters || l.kernel.source != nil && l.kernel.source.MayMakeNaN {
		return
	}
	for _, a := range l.memory {
		element := l.getElementType(a)
		floatIndex := slices.Index(floatNames, element.scalarName)
		if floatIndex < 0 || element.hasPadding || a.changed.getSize() == 0 {
			continue
		}
		nans := a.observation.NaNs[floatIndex]
		if nans.NewCount == 0 || l.mayHaveNaNInput(floatIndex) {
			continue
		}
		finding := a.newFinding(NaN, "launch")
		finding.Offset = new(int64(nans.FirstOffset))
		finding.Message = fmt.Sprintf("Launch %s of kernel %s wrote %s to %s through %s, the first at %s %s. None of its "+
			"inputs had one. It was %s.", text.Count(l.kernel.launchCount), l.command.kernel, text.Plural(nans.NewCount, "NaN"),
			a.view.describe(), a.argument, element.scalarName, text.Count(nans.FirstOffset/element.scalarSize), l.formatCall())
		finding.Fix = "Look in the kernel for 0/0, inf-inf, 0*inf, and sqrt, log, pow or acos outside its domain."
		c.addLateFinding(finding, a.isObservationValid)
		return
	}
}

// formatCall takes the names and types of the arguments from the source, where the driver has not described them.
func (l *launch) formatCall() string {
	described := *l.Launch
	described.Arguments = slices.Clone(l.Arguments)
	for i := range described.Arguments {
		if argument, parameter := &described.Arguments[i], l.parameters[i]; argument.Parameter == nil && parameter.Name != "" {
			space := trace.GlobalSpace
			if argument.Kind == model.BytesArgument {
				space = trace.PrivateSpace
			} else if argument.IsLocal() {
				space = trace.LocalSpace
			}
			argument.Parameter = &trace.KernelParameter{Name: parameter.Name, TypeName: parameter.TypeName, AddressSpace: space}
		}
	}
	return described.String()
}

// mayHaveNaNInput takes memory of unknown type to hold floats of the output's type.
func (l *launch) mayHaveNaNInput(outputIndex int) bool {
	for i := range l.Arguments {
		argument := &l.Arguments[i]
		isMemory := argument.Kind == model.PointerArgument || argument.Kind == model.ObjectArgument && argument.Object.Kind == "mem"
		index := slices.IndexFunc(l.memory, func(a *access) bool { return a.argument.Index == i })
		switch {
		case index >= 0 && l.mayHoldNaN(l.memory[index], outputIndex), index < 0 && isMemory:
			return true
		case argument.Kind == model.BytesArgument && mayBeNaN(argument.Bytes, parseType(l.parameters[i].TypeName)):
			return true
		}
	}
	return false
}

func (l *launch) mayHoldNaN(a *access, outputIndex int) bool {
	parameter, element := l.parameters[a.argument.Index], l.getElementType(a)
	floatIndex := slices.Index(floatNames, element.scalarName)
	isOutput := !parameter.MayRead || a.mayWrite && !a.readsInput && a.view.allocation.isUnwritten(a.view.bounds)
	isInteger := floatIndex < 0 && (a.view.isImage || element.scalarSize > 1)
	if isOutput || isInteger {
		return false
	}
	if floatIndex < 0 {
		floatIndex = outputIndex
	}
	return a.observation == nil || !a.observation.IsCompared || a.observation.NaNs[floatIndex].WasPresent
}

// mayBeNaN reads a value of unknown type as floats and as doubles.
func mayBeNaN(value []byte, element elementType) bool {
	isUnknown := element.size == 0
	for offset := range value {
		rest := value[offset:]
		switch {
		case element.scalarName == "half" && offset%2 == 0 && len(rest) >= 2 &&
			binary.LittleEndian.Uint16(rest)&0x7FFF > 0x7C00:
			return true
		case (isUnknown || element.scalarName == "float") && offset%4 == 0 && len(rest) >= 4 &&
			math.IsNaN(float64(math.Float32frombits(binary.LittleEndian.Uint32(rest)))):
			return true
		case (isUnknown || element.scalarName == "double") && offset%8 == 0 && len(rest) >= 8 &&
			math.IsNaN(math.Float64frombits(binary.LittleEndian.Uint64(rest))):
			return true
		}
	}
	return false
}
