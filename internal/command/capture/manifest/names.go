package manifest

import (
	"fmt"
	"regexp"
	"strconv"

	"cltap/internal/command/capture/npy"
	"cltap/internal/opencl/api"
)

// The API types whose constants a manifest names.
const (
	ImageTypes      = "cl_mem_object_type"
	ChannelOrders   = "cl_channel_order"
	ChannelTypes    = "cl_channel_type"
	AddressingModes = "cl_addressing_mode"
	FilterModes     = "cl_filter_mode"
	MemoryFlags     = "cl_mem_flags"
)

// GetConstant returns the value of a constant of an API type such as ChannelOrders. A vendor's constant without a name
// is written as a number. It reports false for other text, which a valid manifest does not have.
func GetConstant(typeName, name string) (uint32, bool) {
	for _, constant := range api.TypeNamed(typeName).Names {
		if constant.Name == name {
			return uint32(constant.Value), true
		}
	}
	value, err := strconv.ParseUint(name, 0, 32)
	return uint32(value), err == nil
}

// FormatConstant is the inverse of GetConstant.
func FormatConstant(typeName string, value uint32) string {
	for _, constant := range api.TypeNamed(typeName).Names {
		if constant.Value == int64(value) {
			return constant.Name
		}
	}
	return fmt.Sprintf("%#x", value)
}

var scalarTypes = map[string]npy.Type{
	"char": npy.Int8, "uchar": npy.Uint8, "short": npy.Int16, "ushort": npy.Uint16, "int": npy.Int32,
	"uint": npy.Uint32, "long": npy.Int64, "ulong": npy.Uint64, "half": npy.Float16, "float": npy.Float32,
	"double": npy.Float64,
}

var builtInTypePattern = regexp.MustCompile(`^([a-z]+)(2|3|4|8|16)?$`)

// ParseElementType returns the scalar type of a built-in type such as "float4", and the number of scalars that it
// occupies, which is 4 for a vector of 3. That number is 0 for any other name.
func ParseElementType(name string) (scalar npy.Type, laneCount int64) {
	match := builtInTypePattern.FindStringSubmatch(name)
	if match == nil || scalarTypes[match[1]] == "" {
		return npy.Uint8, 0
	}
	laneCount, _ = strconv.ParseInt(match[2], 10, 64)
	if laneCount == 3 {
		laneCount = 4
	}
	return scalarTypes[match[1]], max(laneCount, 1)
}

var channelScalarTypes = map[string]npy.Type{
	"CL_SNORM_INT8": npy.Int8, "CL_SNORM_INT16": npy.Int16, "CL_UNORM_INT16": npy.Uint16,
	"CL_SIGNED_INT8": npy.Int8, "CL_SIGNED_INT16": npy.Int16, "CL_SIGNED_INT32": npy.Int32,
	"CL_UNSIGNED_INT16": npy.Uint16, "CL_UNSIGNED_INT32": npy.Uint32,
	"CL_HALF_FLOAT": npy.Float16, "CL_FLOAT": npy.Float32,
}

// GetScalarType returns the type in which to compare or print the argument's bytes. It is npy.Uint8 where no other
// is known.
func (a *Argument) GetScalarType() npy.Type {
	if a.Image != nil && channelScalarTypes[a.Image.ChannelType] != "" {
		return channelScalarTypes[a.Image.ChannelType]
	}
	scalar, _ := ParseElementType(a.ElementType)
	return scalar
}

// GetRegion returns the region of the whole image, as clEnqueueReadImage takes it.
func (i *Image) GetRegion() [3]int64 {
	switch i.Type {
	case "CL_MEM_OBJECT_IMAGE1D_ARRAY":
		return [3]int64{i.Width, i.ArraySize, 1}
	case "CL_MEM_OBJECT_IMAGE2D":
		return [3]int64{i.Width, i.Height, 1}
	case "CL_MEM_OBJECT_IMAGE2D_ARRAY":
		return [3]int64{i.Width, i.Height, i.ArraySize}
	case "CL_MEM_OBJECT_IMAGE3D":
		return [3]int64{i.Width, i.Height, i.Depth}
	}
	return [3]int64{i.Width, 1, 1}
}
