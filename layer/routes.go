package layer

/*
#include "os.h"
#include "recorder.h"

// Go holds addresses in other libraries as integers.

static struct route *add_route_at(enum attach_mode mode, uintptr_t loader_base, uintptr_t *next, size_t count) {
  return add_route(mode, (void *)loader_base, (void **)next, count);
}

static uintptr_t register_platform_at(struct route *route, uintptr_t platform) {
  return (uintptr_t)register_platform(route, (void *)platform);
}

static uintptr_t set_next(struct route *route, unsigned function, uintptr_t next) {
  route->next[function] = (void *)next;
  return (uintptr_t)get_entry_point(route, function);
}

static const char *get_function_name(unsigned function) {
  return function_names[function];
}

static uintptr_t get_unsupported_function(unsigned slot) {
  return (uintptr_t)unsupported_functions[slot];
}

static int overwrite_table(uintptr_t table, uintptr_t *functions, size_t count) {
  return os_overwrite_pointers((void **)table, (void **)functions, count);
}
*/
import "C"

import (
	"syscall"
	"unsafe"
)

// AttachMode is how a route comes between a loader and a driver.
type AttachMode = C.enum_attach_mode

// The attach modes.
const (
	AttachProxy  AttachMode = C.ATTACH_PROXY
	AttachLayer  AttachMode = C.ATTACH_LAYER
	AttachTable  AttachMode = C.ATTACH_TABLE
	AttachDirect AttachMode = C.ATTACH_DIRECT
)

// SlotCount is the length of a whole dispatch table.
const SlotCount = C.SLOT_COUNT

// The slots that the shim treats specially.
const (
	SlotGetPlatformIDs              = C.FUNCTION_clGetPlatformIDs
	SlotGetPlatformInfo             = C.FUNCTION_clGetPlatformInfo
	SlotGetExtensionFunctionAddress = C.FUNCTION_clGetExtensionFunctionAddress
)

// GetSlotName returns the function in a slot of the dispatch table, or "" if Linux has none there.
func GetSlotName(slot int) string { return C.GoString(C.get_function_name(C.unsigned(slot))) }

// GetUnsupportedFunction returns a function for a slot that only fails, with CL_INVALID_OPERATION.
func GetUnsupportedFunction(slot int) uintptr {
	return uintptr(C.get_unsupported_function(C.unsigned(slot)))
}

func getCArray(functions []uintptr) *C.uintptr_t {
	return (*C.uintptr_t)(unsafe.Pointer(unsafe.SliceData(functions)))
}

// OverwriteTable replaces the first functions of a dispatch table, even if it is read-only.
func OverwriteTable(table uintptr, functions []uintptr) error {
	if errno := C.overwrite_table(C.uintptr_t(table), getCArray(functions), C.size_t(len(functions))); errno != 0 {
		return syscall.Errno(errno)
	}
	return nil
}

// Route is one path through the library. See routes.h.
type Route C.struct_route

// NewRoute returns a route to the functions of a dispatch table, or nil if none is left.
func NewRoute(mode AttachMode, loaderBase uintptr, next []uintptr) *Route {
	return (*Route)(C.add_route_at(mode, C.uintptr_t(loaderBase), getCArray(next), C.size_t(len(next))))
}

// GetTable returns the dispatch table that leads into the route.
func (r *Route) GetTable() *[SlotCount]uintptr {
	return (*[SlotCount]uintptr)(unsafe.Pointer(&r.table))
}

// SetNext makes a function of the route go on to next, and returns its entry point.
func (r *Route) SetNext(slot int, next uintptr) uintptr {
	return uintptr(C.set_next((*C.struct_route)(r), C.unsigned(slot), C.uintptr_t(next)))
}

// SetDiscovering says whether queries about platforms are the loader's own. That ends by itself when a platform's
// suffix has been read.
func (r *Route) SetDiscovering(isDiscovering bool) { r.is_discovering = C.bool(isDiscovering) }

// ExpectSorting marks the three device counts by which ocl-icd orders a platform as the loader's own.
func (r *Route) ExpectSorting() { r.sorting_call_count += 3 }

// RegisterPlatform names a platform that the route leads to. On a route of proxies, it returns its proxy.
func (r *Route) RegisterPlatform(platform uintptr) uintptr {
	return uintptr(C.register_platform_at((*C.struct_route)(r), C.uintptr_t(platform)))
}
