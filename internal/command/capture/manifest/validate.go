package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

// maxSize bounds every size in bytes, so that sums of them cannot overflow.
const maxSize = 1 << 48

var kernelNamePattern = regexp.MustCompile(`^[^\s\x00-\x1f\x7f]+$`)

func (m *Manifest) validate() error {
	if !kernelNamePattern.MatchString(m.Kernel) {
		return fmt.Errorf("kernel is %q, expected the name of a kernel", m.Kernel)
	}
	if states := []State{Complete, Rejected, Failed, Unfinished}; !slices.Contains(states, m.Result.State) {
		return fmt.Errorf("result.state is %q, expected one of %q", m.Result.State, states)
	}
	if err := m.validateWorkSizes(); err != nil {
		return err
	}
	if err := m.Program.validate(); err != nil {
		return fmt.Errorf("program: %w", err)
	}
	for index, memory := range m.Memory {
		if err := memory.validate(m.Result.State); err != nil {
			return fmt.Errorf("memory[%d]: %w", index, err)
		}
	}
	for index := range m.Arguments {
		if err := m.validateArgument(&m.Arguments[index]); err != nil {
			return fmt.Errorf("arguments[%d]: %w", index, err)
		}
	}
	return nil
}

func (m *Manifest) validateWorkSizes() error {
	dimensionCount := len(m.GlobalSize)
	if dimensionCount == 0 && m.Result.State == Rejected {
		return nil
	}
	if dimensionCount < 1 || dimensionCount > 3 {
		return fmt.Errorf("global_size has %d dimensions, expected 1 to 3", dimensionCount)
	}
	if count := len(m.GlobalOffset); count != 0 && count != dimensionCount {
		return fmt.Errorf("global_offset has %d dimensions, expected %d as global_size has", count, dimensionCount)
	}
	if count := len(m.LocalSize); count != 0 && count != dimensionCount {
		return fmt.Errorf("local_size has %d dimensions, expected %d as global_size has", count, dimensionCount)
	}
	return nil
}

func validateFileName(key, name string) error {
	if !fs.ValidPath(name) || name == "." || strings.ContainsAny(name, "\\:\x00") {
		return fmt.Errorf("%s is %q, expected a relative file name inside the capture's directory", key, name)
	}
	return nil
}

func validateSize(key string, size int64) error {
	if size < 1 || size > maxSize {
		return fmt.Errorf("%s is %d, expected 1 to %d", key, size, int64(maxSize))
	}
	return nil
}

func validateConstant(key, typeName, name string) error {
	if _, isValid := GetConstant(typeName, name); !isValid {
		return fmt.Errorf("%s is %q, expected a constant of %s", key, name, typeName)
	}
	return nil
}

func (p *Program) validate() error {
	formCount := min(len(p.Inputs), 1)
	for _, form := range [][2]string{{"source", p.Source}, {"il", p.IL}, {"binary", p.Binary}} {
		if form[1] != "" {
			formCount++
			if err := validateFileName(form[0], form[1]); err != nil {
				return err
			}
		}
	}
	if formCount != 1 {
		return fmt.Errorf("has %d of source, il, binary and inputs, expected exactly 1", formCount)
	}
	if strings.Contains(p.Options, "\x00") {
		return errors.New("options contains a NUL character")
	}
	for index, include := range p.Includes {
		if err := validateFileName("file", include.File); err != nil {
			return fmt.Errorf("includes[%d]: %w", index, err)
		}
	}
	for index := range p.Inputs {
		if err := p.Inputs[index].validate(); err != nil {
			return fmt.Errorf("inputs[%d]: %w", index, err)
		}
	}
	return nil
}

func (m Memory) validate(state State) error {
	if kinds := []MemoryKind{BufferMemory, SVMMemory, ImageMemory}; !slices.Contains(kinds, m.Kind) {
		return fmt.Errorf("kind is %q, expected one of %q", m.Kind, kinds)
	}
	if m.Output != "" || state == Complete {
		if err := validateFileName("output", m.Output); err != nil {
			return err
		}
	}
	return errors.Join(validateSize("size", m.Size), validateFileName("input", m.Input))
}

func (m *Manifest) validateArgument(a *Argument) error {
	usesMemory := a.Kind == BufferArgument || a.Kind == SVMArgument || a.Kind == ImageArgument
	switch {
	case usesMemory != (a.Memory != nil), (a.Kind == ImageArgument) != (a.Image != nil),
		(a.Kind == SamplerArgument) != (a.Sampler != nil), (a.Kind == ValueArgument) != (len(a.Value) > 0):
		return fmt.Errorf("kind is %q, but the keys do not match it: buffer and svm take memory, image takes memory "+
			"and image, sampler takes sampler, and value takes value", a.Kind)
	case usesMemory:
		return m.validateMemoryArgument(a)
	case a.Kind == LocalArgument:
		return validateSize("size", a.Size)
	case a.Kind == SamplerArgument:
		return errors.Join(validateConstant("sampler.addressing_mode", AddressingModes, a.Sampler.AddressingMode),
			validateConstant("sampler.filter_mode", FilterModes, a.Sampler.FilterMode))
	case a.Kind == ValueArgument:
		scalar, laneCount := ParseElementType(a.ElementType)
		if size := scalar.GetSize() * laneCount; size > 0 && size != int64(len(a.Value)) {
			return fmt.Errorf("value has %d bytes, expected %d for element_type %s", len(a.Value), size, a.ElementType)
		}
	case a.Kind != NullArgument && a.Kind != UnsetArgument:
		return fmt.Errorf("kind is %q, expected value, local, null, buffer, svm, image, sampler or unset", a.Kind)
	}
	return nil
}

func (m *Manifest) validateMemoryArgument(a *Argument) error {
	if *a.Memory < 0 || *a.Memory >= len(m.Memory) {
		return fmt.Errorf("memory is %d, expected an index below %d", *a.Memory, len(m.Memory))
	}
	memory := m.Memory[*a.Memory]
	switch {
	case string(a.Kind) != string(memory.Kind) && (a.Kind != ImageArgument || memory.Kind != BufferMemory):
		return fmt.Errorf("kind is %q, but that of memory[%d] is %q", a.Kind, *a.Memory, memory.Kind)
	case a.Access != "" && a.Access != "CL_MEM_READ_ONLY" && a.Access != "CL_MEM_WRITE_ONLY":
		return fmt.Errorf("access is %q, expected CL_MEM_READ_ONLY, CL_MEM_WRITE_ONLY or no access key", a.Access)
	case a.Offset < 0 || a.Offset > memory.Size || a.Size < 0 || a.Size > memory.Size-a.Offset:
		return fmt.Errorf("offset %d and size %d exceed the %d bytes of memory[%d]", a.Offset, a.Size, memory.Size, *a.Memory)
	case memory.Kind == BufferMemory && a.Size == 0:
		return validateSize("size", a.Size)
	case memory.Kind == BufferMemory && !a.IsSubBuffer && a.Size != memory.Size:
		return fmt.Errorf("size is %d, expected sub_buffer or the %d bytes of memory[%d]", a.Size, memory.Size, *a.Memory)
	case a.Image != nil && memory.Kind == BufferMemory:
		return a.Image.validate(a.Size, true)
	case a.Image != nil:
		return a.Image.validate(memory.Size, false)
	}
	return nil
}

func (i *Image) validate(memorySize int64, isOfBuffer bool) error {
	err := errors.Join(validateConstant("image.type", ImageTypes, i.Type),
		validateConstant("image.channel_order", ChannelOrders, i.ChannelOrder),
		validateConstant("image.channel_type", ChannelTypes, i.ChannelType),
		validateSize("image.pixel_size", i.PixelSize))
	if err != nil {
		return err
	}
	size, region := i.PixelSize, i.GetRegion()
	for _, length := range region {
		if length < 1 || length > maxSize/size {
			return fmt.Errorf("image has the dimensions %d, expected positive ones that fit in %d bytes", region, memorySize)
		}
		size *= length
	}
	if i.RowPitch != 0 && (!isOfBuffer || i.RowPitch < i.Width*i.PixelSize || i.RowPitch > memorySize/region[1]) {
		return fmt.Errorf("image.row_pitch is %d, which does not suit %d pixels in %d bytes", i.RowPitch, region, memorySize)
	}
	if size > memorySize || size < memorySize && !isOfBuffer {
		return fmt.Errorf("image has %d bytes, but its memory has %d", size, memorySize)
	}
	return nil
}
