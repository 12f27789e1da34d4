//go:build linux

package capture

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cltap/internal/command/capture/manifest"
	"cltap/internal/command/capture/npy"
)

// These mirror instrument/kernels.h.
const (
	argumentUnset = iota
	argumentValue
	argumentWithoutValue
	argumentMemoryObject
	argumentSampler
	argumentSVMPointer
	argumentReleased
)

type argumentHeader struct{ Kind, Size, AllocationAddress, AllocationSize uint64 }

type boundArgument struct {
	argumentHeader
	value []byte
}

func decodeArguments(encoded []byte) (arguments []boundArgument) {
	for {
		var argument boundArgument
		headerSize, err := binary.Decode(encoded, binary.NativeEndian, &argument.argumentHeader)
		if err != nil {
			return arguments
		}
		encoded = encoded[headerSize:]
		if argument.Kind != argumentWithoutValue {
			argument.value, encoded = slices.Clone(encoded[:argument.Size]), encoded[argument.Size:]
		}
		arguments = append(arguments, argument)
	}
}

// region is a range of an allocation in the traced process.
type region struct {
	kind manifest.MemoryKind
	// handle is a buffer that is no sub-buffer, an image, or the address of an SVM allocation.
	handle     uint64
	start, end int64
	isReadable bool                 // by the host
	arguments  []*manifest.Argument // whose Offset counts from the start of the allocation until listMemory
}

func (r *region) getSize() int64 { return r.end - r.start }

func (l *launch) describeArguments(bound []boundArgument, parameters []parameter) error {
	l.manifest.Arguments = make([]manifest.Argument, len(bound))
	for index, parameter := range parameters {
		argument := &l.manifest.Arguments[index]
		argument.Name, argument.Type, argument.ElementType = parameter.name, parameter.typeName, parameter.elementType
		if err := l.describeArgument(argument, bound[index], parameter); err != nil {
			return fmt.Errorf("argument %d: %w", index, err)
		}
		if bound[index].Kind == argumentReleased {
			l.addNote(fmt.Sprintf("the program had released the memory of argument %d, so it is unset here", index))
		}
	}
	l.listMemory()
	return nil
}

func (l *launch) describeArgument(argument *manifest.Argument, bound boundArgument, declared parameter) error {
	var word uint64
	if len(bound.value) == 8 {
		word = binary.NativeEndian.Uint64(bound.value)
	}
	isLocal := declared.addressQualifier == getConstant("CL_KERNEL_ARG_ADDRESS_LOCAL")
	takesMemory := !isLocal && (strings.HasSuffix(declared.typeName, "*") ||
		strings.HasPrefix(declared.typeName, "image") && opaqueTypePattern.MatchString(declared.typeName))
	switch {
	case bound.Kind == argumentUnset || bound.Kind == argumentReleased:
		argument.Kind = manifest.UnsetArgument
		l.hasUnsetArgument = l.hasUnsetArgument || bound.Kind == argumentUnset
	case word == 0 && (takesMemory || bound.Kind == argumentSVMPointer):
		argument.Kind = manifest.NullArgument
	case bound.Kind == argumentWithoutValue:
		argument.Kind, argument.Size = manifest.LocalArgument, int64(bound.Size)
	case bound.Kind == argumentSVMPointer && bound.AllocationAddress == 0:
		return errors.New("the SVM pointer is in no allocation of clSVMAlloc, so the size of its memory is unknown")
	case bound.Kind == argumentSVMPointer:
		argument.Kind, argument.Offset = manifest.SVMArgument, int64(word-bound.AllocationAddress)
		l.addRegion(argument, region{kind: manifest.SVMMemory, handle: bound.AllocationAddress, end: int64(bound.AllocationSize)})
	case bound.Kind == argumentMemoryObject:
		return l.describeMemoryObject(argument, word)
	case bound.Kind == argumentSampler:
		argument.Kind, argument.Sampler = manifest.SamplerArgument, describeSampler(l.agent, word)
	case takesMemory || opaqueTypePattern.MatchString(declared.typeName):
		return fmt.Errorf("its type is %s, but its value is no live buffer, image or sampler that a core function of "+
			"OpenCL created", declared.typeName)
	default:
		argument.Kind, argument.Value = manifest.ValueArgument, bound.value
		if scalar, laneCount := manifest.ParseElementType(argument.ElementType); scalar.GetSize()*laneCount != int64(bound.Size) {
			argument.ElementType = ""
		}
	}
	return nil
}

func describeSampler(a *agent, sampler uint64) *manifest.Sampler {
	query := func(name string) uint32 { return uint32(a.queryNumber("clGetSamplerInfo", name, sampler)) }
	return &manifest.Sampler{
		HasNormalizedCoordinates: query("CL_SAMPLER_NORMALIZED_COORDS") != 0,
		AddressingMode:           manifest.FormatConstant(manifest.AddressingModes, query("CL_SAMPLER_ADDRESSING_MODE")),
		FilterMode:               manifest.FormatConstant(manifest.FilterModes, query("CL_SAMPLER_FILTER_MODE")),
	}
}

func (l *launch) queryMemory(name string, handle uint64) uint64 {
	return l.agent.queryNumber("clGetMemObjectInfo", name, handle)
}

func (l *launch) isHostReadable(handle uint64) bool {
	return l.queryMemory("CL_MEM_FLAGS", handle)&(getConstant("CL_MEM_HOST_WRITE_ONLY")|getConstant("CL_MEM_HOST_NO_ACCESS")) == 0
}

func (l *launch) describeMemoryObject(argument *manifest.Argument, handle uint64) error {
	flags := l.queryMemory("CL_MEM_FLAGS", handle)
	for _, access := range []string{"CL_MEM_READ_ONLY", "CL_MEM_WRITE_ONLY"} {
		if flags&getConstant(access) != 0 {
			argument.Access = access
		}
	}
	objectType := l.queryMemory("CL_MEM_TYPE", handle)
	if objectType == getConstant("CL_MEM_OBJECT_BUFFER") {
		argument.Kind = manifest.BufferArgument
		return l.addBuffer(argument, handle)
	}
	query := func(name string) int64 { return int64(l.agent.queryNumber("clGetImageInfo", name, handle)) }
	format := uint64(query("CL_IMAGE_FORMAT"))
	image := &manifest.Image{
		Type:         manifest.FormatConstant(manifest.ImageTypes, uint32(objectType)),
		ChannelOrder: manifest.FormatConstant(manifest.ChannelOrders, uint32(format)),
		ChannelType:  manifest.FormatConstant(manifest.ChannelTypes, uint32(format>>32)),
		PixelSize:    query("CL_IMAGE_ELEMENT_SIZE"), Width: query("CL_IMAGE_WIDTH"),
	}
	if !strings.Contains(image.Type, "1D") {
		image.Height = query("CL_IMAGE_HEIGHT")
	}
	if strings.HasSuffix(image.Type, "3D") {
		image.Depth = query("CL_IMAGE_DEPTH")
	}
	if strings.HasSuffix(image.Type, "ARRAY") {
		image.ArraySize = query("CL_IMAGE_ARRAY_SIZE")
	}
	argument.Kind, argument.Image = manifest.ImageArgument, image
	parent := cmp.Or(uint64(query("CL_IMAGE_BUFFER")), l.queryMemory("CL_MEM_ASSOCIATED_MEMOBJECT", handle))
	if parent != 0 && l.queryMemory("CL_MEM_TYPE", parent) == getConstant("CL_MEM_OBJECT_BUFFER") {
		if image.Height > 0 {
			image.RowPitch = query("CL_IMAGE_ROW_PITCH")
		}
		return l.addBuffer(argument, parent)
	}
	extent := image.GetRegion()
	size := extent[0] * extent[1] * extent[2] * image.PixelSize
	if size <= 0 || extent[0]*image.PixelSize > dataCapacity {
		return fmt.Errorf("the driver describes an image of %d pixels of %d bytes", extent, image.PixelSize)
	}
	l.addRegion(argument, region{kind: manifest.ImageMemory, handle: handle, end: size, isReadable: l.isHostReadable(handle)})
	return nil
}

func (l *launch) addBuffer(argument *manifest.Argument, handle uint64) error {
	if argument.Size = int64(l.queryMemory("CL_MEM_SIZE", handle)); argument.Size <= 0 {
		return errors.New("the driver gives no CL_MEM_SIZE for its buffer")
	}
	if parent := l.queryMemory("CL_MEM_ASSOCIATED_MEMOBJECT", handle); parent != 0 {
		argument.IsSubBuffer, argument.Offset = true, int64(l.queryMemory("CL_MEM_OFFSET", handle))
		handle = parent
	}
	l.addRegion(argument, region{
		kind: manifest.BufferMemory, handle: handle, start: argument.Offset, end: argument.Offset + argument.Size,
		isReadable: l.isHostReadable(handle),
	})
	return nil
}

func (l *launch) addRegion(argument *manifest.Argument, added region) {
	added.arguments = []*manifest.Argument{argument}
	// The merged region takes the index of the first that it overlaps, which keeps the order of the arguments.
	index := len(l.regions)
	for otherIndex, other := range slices.Backward(l.regions) {
		if other.kind == added.kind && other.handle == added.handle && other.start < added.end && added.start < other.end {
			added.start, added.end = min(added.start, other.start), max(added.end, other.end)
			added.arguments = append(other.arguments, added.arguments...)
			l.regions, index = slices.Delete(l.regions, otherIndex, otherIndex+1), otherIndex
		}
	}
	l.regions = slices.Insert(l.regions, index, &added)
}

// listMemory makes each region a Memory of the manifest.
func (l *launch) listMemory() {
	l.manifest.Memory = []manifest.Memory{}
	for index, r := range l.regions {
		for _, argument := range r.arguments {
			argument.Memory, argument.Offset = new(index), argument.Offset-r.start
		}
		l.manifest.Memory = append(l.manifest.Memory, manifest.Memory{
			Kind: r.kind, Size: r.getSize(), Input: l.makeArrayName(r, "input"),
		})
	}
}

// makeArrayName names a region's file after its first argument.
func (l *launch) makeArrayName(r *region, suffix string) string {
	for index := range l.manifest.Arguments {
		if argument := &l.manifest.Arguments[index]; argument == r.arguments[0] {
			return fmt.Sprintf("%d-%s.%s.npy", index, makeFileName(cmp.Or(argument.Name, "argument")), suffix)
		}
	}
	return ""
}

// makeArrayHeader gives the array the type of the region's first argument, if that divides its size.
func (r *region) makeArrayHeader() npy.Header {
	argument := r.arguments[0]
	scalar := argument.GetScalarType()
	if r.kind == manifest.ImageMemory && argument.Image.PixelSize%scalar.GetSize() == 0 {
		image := argument.Image
		shape := []int64{image.ArraySize, image.Depth, image.Height, image.Width, image.PixelSize / scalar.GetSize()}
		return npy.Header{Type: scalar, Shape: slices.DeleteFunc(shape, func(length int64) bool { return length == 0 })}
	}
	_, laneCount := manifest.ParseElementType(argument.ElementType)
	if elementSize := laneCount * scalar.GetSize(); laneCount > 1 && r.getSize()%elementSize == 0 {
		return npy.Header{Type: scalar, Shape: []int64{r.getSize() / elementSize, laneCount}}
	}
	if r.getSize()%scalar.GetSize() != 0 {
		scalar = npy.Uint8
	}
	return npy.Header{Type: scalar, Shape: []int64{r.getSize() / scalar.GetSize()}}
}
