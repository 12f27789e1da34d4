package explain

import (
	"fmt"
	"math/bits"
	"strings"

	"cltap/trace"
)

// access is one side of a transfer: the parameters that name its object and its place in it.
type access struct{ verb, preposition, object, place string }

var bufferAccesses = map[string][]access{
	"clEnqueueReadBuffer":  {{"reading", "from", "buffer", "offset"}},
	"clEnqueueWriteBuffer": {{"writing", "to", "buffer", "offset"}},
	"clEnqueueFillBuffer":  {{"filling", "of", "buffer", "offset"}},
	"clEnqueueMapBuffer":   {{"mapping", "of", "buffer", "offset"}},
	"clEnqueueCopyBuffer":  {{"copying", "from", "src_buffer", "src_offset"}, {"copying", "to", "dst_buffer", "dst_offset"}},
}

// describeOverrun describes an access that ends after its buffer does, or returns "".
func (f failure) describeOverrun(a access, offset, size uint64) string {
	holds, known := f.findNumber(f.findObject(a.object), "CL_MEM_SIZE")
	switch {
	case !known || !isOutOfBounds(offset, size, holds):
		return ""
	case offset == 0:
		return fmt.Sprintf("%s %d bytes %s a buffer of %d", a.verb, size, a.preposition, holds)
	}
	return fmt.Sprintf("%s %d bytes at offset %d %s a buffer of %d", a.verb, size, offset, a.preposition, holds)
}

func explainBufferRange(f failure) string {
	size := f.findArgument("size").Uint()
	for _, a := range bufferAccesses[f.Function.Name] {
		if explanation := f.describeOverrun(a, f.findArgument(a.place).Uint(), size); explanation != "" {
			return explanation
		}
		if size == 0 {
			return a.verb + " 0 bytes, which this driver does not allow"
		}
	}
	return ""
}

// The place of a rectangle is the stem of its origin and pitch parameters.
var rectangleAccesses = map[string][]access{
	"clEnqueueReadBufferRect":  {{"reading", "from", "buffer", "buffer"}},
	"clEnqueueWriteBufferRect": {{"writing", "to", "buffer", "buffer"}},
	"clEnqueueCopyBufferRect":  {{"copying", "from", "src_buffer", "src"}, {"copying", "to", "dst_buffer", "dst"}},
}

func explainRectangleRange(f failure) string {
	region := f.findArgument("region").Uints(nil)
	for _, a := range rectangleAccesses[f.Function.Name] {
		origin := f.findArgument(a.place + "_origin").Uints(nil)
		if len(region) != 3 || len(origin) != 3 {
			return ""
		}
		if multiplySizes(region...) == 0 {
			return describeEmptyRegion(region)
		}
		row, slice := f.findArgument(a.place+"_row_pitch").Uint(), f.findArgument(a.place+"_slice_pitch").Uint()
		if row == 0 {
			row = region[0]
		} else if row < region[0] {
			return fmt.Sprintf("%s_row_pitch %d is less than the region's width of %d bytes", a.place, row, region[0])
		}
		if slice == 0 {
			slice = row * region[1]
		}
		end := (origin[2]+region[2]-1)*slice + (origin[1]+region[1]-1)*row + origin[0] + region[0]
		if holds, known := f.findNumber(f.findObject(a.object), "CL_MEM_SIZE"); known && end > holds {
			return fmt.Sprintf("%s a rectangle that ends at byte %d %s a buffer of %d", a.verb, end, a.preposition, holds)
		}
	}
	return ""
}

func describeEmptyRegion(region []uint64) string {
	return fmt.Sprintf("region %s is empty: a dimension that is not used must be 1", Extent(region))
}

// getSubBufferRegion returns the region that clCreateSubBuffer was asked for.
func (f failure) getSubBufferRegion() (origin, size uint64, ok bool) {
	region := f.findArgument("buffer_create_info")
	return region.Field("origin").Uint(), region.Field("size").Uint(), region.Form() == trace.Record
}

func explainSubBufferRange(f failure) string {
	if origin, size, ok := f.getSubBufferRegion(); ok {
		return f.describeOverrun(access{verb: "taking", preposition: "from", object: "buffer"}, origin, size)
	}
	return ""
}

func explainMisalignedSubBuffer(f failure) string {
	origin, _, ok := f.getSubBufferRegion()
	if alignment, known := f.findDeviceLimit("CL_DEVICE_MEM_BASE_ADDR_ALIGN"); ok && known && alignment >= 8 && origin%(alignment/8) != 0 {
		return fmt.Sprintf("origin %d is not a multiple of the device's alignment of %d bytes", origin, alignment/8)
	}
	return ""
}

func explainBufferSize(f failure) string {
	size := f.findArgument("size").Uint()
	if _, part, ok := f.getSubBufferRegion(); ok {
		size = part
	} else if f.findArgument("size").Form() != trace.Number {
		return ""
	}
	if size == 0 {
		return "a buffer cannot have size 0"
	}
	if limit, known := f.findDeviceLimit("CL_DEVICE_MAX_MEM_ALLOC_SIZE"); known && size > limit {
		return fmt.Sprintf("a buffer of %d bytes is over the device's limit of %d for one allocation", size, limit)
	}
	return ""
}

func explainHostPointer(f failure) string {
	flags, pointer := f.findArgument("flags"), f.findArgument("host_ptr")
	if pointer.Form() == trace.Absent {
		return ""
	}
	for _, flag := range []string{"CL_MEM_USE_HOST_PTR", "CL_MEM_COPY_HOST_PTR"} {
		if hasFlag(flags, flag) {
			if isNull(pointer) {
				return "flags has " + flag + ", but host_ptr is NULL"
			}
			return ""
		}
	}
	if !isNull(pointer) {
		return "host_ptr is given, but flags has neither CL_MEM_USE_HOST_PTR nor CL_MEM_COPY_HOST_PTR"
	}
	return ""
}

// exclusiveFlags holds sets of which a memory object may have one member at most.
var exclusiveFlags = [][]string{
	{"CL_MEM_READ_WRITE", "CL_MEM_WRITE_ONLY", "CL_MEM_READ_ONLY"},
	{"CL_MEM_USE_HOST_PTR", "CL_MEM_ALLOC_HOST_PTR"},
	{"CL_MEM_USE_HOST_PTR", "CL_MEM_COPY_HOST_PTR"},
	{"CL_MEM_HOST_WRITE_ONLY", "CL_MEM_HOST_READ_ONLY", "CL_MEM_HOST_NO_ACCESS"},
}

func explainConflictingFlags(f failure) string {
	flags := f.findArgument("flags")
	if flags.Form() != trace.Number {
		return ""
	}
	for _, set := range exclusiveFlags {
		var given []string
		for _, flag := range set {
			if hasFlag(flags, flag) {
				given = append(given, flag)
			}
		}
		if len(given) > 1 {
			return formatList(given) + " cannot be used together"
		}
	}
	return ""
}

func explainCopyOverlap(f failure) string {
	buffer, size := f.findObject("src_buffer"), f.findArgument("size").Uint()
	from, to := f.findArgument("src_offset").Uint(), f.findArgument("dst_offset").Uint()
	if f.isCallOf("clEnqueueCopyBuffer") && buffer.Key() == f.findObject("dst_buffer").Key() && max(from, to)-min(from, to) < size {
		return fmt.Sprintf("copying %d bytes from offset %d to offset %d of %s overlaps itself", size, from, to, formatName(buffer))
	}
	return ""
}

func explainFillPattern(f failure) string {
	if !f.isCallOf("clEnqueueFillBuffer") {
		return ""
	}
	pattern := f.findArgument("pattern_size").Uint()
	if bits.OnesCount64(pattern) != 1 || pattern > 128 {
		return fmt.Sprintf("pattern_size %d is not a power of two from 1 to 128", pattern)
	}
	for _, param := range []string{"offset", "size"} {
		if n := f.findArgument(param).Uint(); n%pattern != 0 {
			return fmt.Sprintf("%s %d is not a multiple of pattern_size %d", param, n, pattern)
		}
	}
	return ""
}

func explainNullPointer(f failure) string {
	if f.Function.Role == trace.RoleTransfer && isNull(f.findArgument("ptr")) {
		return "ptr is NULL"
	}
	return ""
}

func explainHostAccess(f failure) string {
	object, mapFlags := f.findObject("buffer", "image"), f.findArgument("map_flags")
	flags := f.Fact(object, "CL_MEM_FLAGS")
	for _, rule := range []struct {
		verb, forbidden string
		applies         bool
	}{
		{"read", "CL_MEM_HOST_WRITE_ONLY", strings.HasPrefix(f.Function.Name, "clEnqueueRead") || hasFlag(mapFlags, "CL_MAP_READ")},
		{"write", "CL_MEM_HOST_READ_ONLY", strings.HasPrefix(f.Function.Name, "clEnqueueWrite") || hasFlag(mapFlags, "CL_MAP_WRITE") || hasFlag(mapFlags, "CL_MAP_WRITE_INVALIDATE_REGION")},
	} {
		for _, flag := range []string{rule.forbidden, "CL_MEM_HOST_NO_ACCESS"} {
			if rule.applies && hasFlag(flags, flag) {
				return fmt.Sprintf("the host cannot %s %s, which was made with %s", rule.verb, formatName(object), flag)
			}
		}
	}
	return ""
}
