package explain

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"cltap/trace"
)

func (f failure) getGlobalSize() []uint64 { return f.findArgument("global_work_size").Uints(nil) }
func (f failure) getLocalSize() []uint64  { return f.findArgument("local_work_size").Uints(nil) }

// multiplySizes multiplies sizes, and stops at the largest number rather than overflow.
func multiplySizes(sizes ...uint64) uint64 {
	total := uint64(1)
	for _, n := range sizes {
		high, low := bits.Mul64(total, n)
		if total = low; high != 0 {
			total = math.MaxUint64
		}
	}
	return total
}

func explainRequiredGroup(f failure) string {
	kernel, local := f.findObject("kernel"), f.getLocalSize()
	required := f.Fact(kernel, "CL_KERNEL_COMPILE_WORK_GROUP_SIZE").Uints(nil)
	if len(required) != 3 || required[0] == 0 || len(local) > 3 {
		return ""
	}
	if len(local) == 0 {
		return fmt.Sprintf("%s requires local size %s (reqd_work_group_size), but none was given", formatName(kernel), Extent(required))
	}
	if !slices.Equal(slices.Concat(local, []uint64{1, 1})[:3], required) {
		return fmt.Sprintf("%s requires local size %s (reqd_work_group_size), not %s", formatName(kernel), Extent(required), Extent(local))
	}
	return ""
}

func explainGroupOverLimit(f failure) string {
	local := f.getLocalSize()
	limit, known := f.findNumber(f.findObject("kernel"), "CL_KERNEL_WORK_GROUP_SIZE")
	switch {
	case !known || len(local) == 0 || multiplySizes(local...) <= limit:
		return ""
	case len(local) == 1:
		return fmt.Sprintf("local size %d is over this kernel's limit of %d", local[0], limit)
	}
	return fmt.Sprintf("local size %s makes %d work-items, over this kernel's limit of %d", Extent(local), multiplySizes(local...), limit)
}

func explainItemsOverLimit(f failure) string {
	local := f.getLocalSize()
	for _, device := range f.listDevices() {
		limits := f.Fact(device, "CL_DEVICE_MAX_WORK_ITEM_SIZES").Uints(nil)
		for i := range min(len(local), len(limits)) {
			if local[i] > limits[i] {
				return fmt.Sprintf("local size %d%s is over the device's limit of %d", local[i], formatDimension(i, local), limits[i])
			}
		}
	}
	return ""
}

func explainUnevenGroups(f failure) string {
	global, local := f.getGlobalSize(), f.getLocalSize()
	for i := range min(len(global), len(local)) {
		if local[i] == 0 {
			return "local size is 0" + formatDimension(i, local)
		}
		if global[i]%local[i] != 0 {
			return fmt.Sprintf("global size %d is not a multiple of local size %d%s", global[i], local[i], formatDimension(i, local))
		}
	}
	return ""
}

func formatDimension(i int, size []uint64) string {
	if len(size) == 1 {
		return ""
	}
	return fmt.Sprintf(" in dimension %d", i)
}

func explainWorkDimensions(f failure) string {
	asked := f.findArgument("work_dim")
	if asked.Form() != trace.Number {
		return ""
	}
	if asked.Uint() == 0 {
		return "work_dim is 0, and must be at least 1"
	}
	if limit, known := f.findDeviceLimit("CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS"); known && asked.Uint() > limit {
		return fmt.Sprintf("work_dim %d is over the device's limit of %d", asked.Uint(), limit)
	}
	return ""
}

func explainEmptyRange(f failure) string {
	if isNull(f.findArgument("global_work_size")) {
		return "global_work_size is NULL"
	}
	global := f.getGlobalSize()
	if i := slices.Index(global, 0); i >= 0 {
		return "global size is 0" + formatDimension(i, global)
	}
	return ""
}

func explainLocalMemory(f failure) string {
	kernel := f.findObject("kernel")
	needed, _ := f.findNumber(kernel, "CL_KERNEL_LOCAL_MEM_SIZE")
	if limit, known := f.findDeviceLimit("CL_DEVICE_LOCAL_MEM_SIZE"); known && needed > limit {
		return fmt.Sprintf("%s needs %d bytes of local memory, and the device has %d", formatName(kernel), needed, limit)
	}
	return ""
}
