package main

// This file has the functions by which attach_linux.c and direct_linux.c enter Go.

/*
#include <stddef.h>
#include <stdint.h>
*/
import "C"

import (
	"unsafe"

	"github.com/ebitengine/purego"

	"cltap/internal/opencl/icd"
	"cltap/layer"
)

// OpenCL's status codes.
const (
	success          = 0
	invalidValue     = -30
	platformNotFound = -1001
)

func callFunction(function uintptr, arguments ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(function, arguments...)
	return result
}

// listPlatforms answers as clGetPlatformIDs does.
func listPlatforms(platforms []uintptr, capacity uint32, list *uintptr, count *uint32) int32 {
	if list == nil && count == nil || list != nil && capacity == 0 {
		return invalidValue
	}
	if count != nil {
		*count = uint32(len(platforms))
	}
	if list != nil {
		copy(unsafe.Slice(list, capacity), platforms)
	}
	if len(platforms) == 0 {
		return platformNotFound
	}
	return success
}

//export goListPlatforms
func goListPlatforms(
	loaderPath *C.char, loaderBase C.uintptr_t, capacity C.uint32_t, list unsafe.Pointer, count *C.uint32_t,
) C.int32_t {
	a, isKnown := getAttachment(C.GoString(loaderPath), uintptr(loaderBase))
	if !isKnown {
		a.attachAsDriver()
	}
	if a.tracedLister != 0 {
		return C.int32_t(callFunction(a.tracedLister, uintptr(capacity), uintptr(list), uintptr(unsafe.Pointer(count))))
	}
	return C.int32_t(listPlatforms(a.offeredHandles, uint32(capacity), (*uintptr)(list), (*uint32)(count)))
}

//export goAttachLayer
func goAttachLayer(loaderPath *C.char, loaderBase C.uintptr_t, next unsafe.Pointer) unsafe.Pointer {
	a, isKnown := getAttachment(C.GoString(loaderPath), uintptr(loaderBase))
	route := a.attachAsLayer((*[layer.SlotCount]uintptr)(next), isKnown)
	if route == nil {
		return nil
	}
	return unsafe.Pointer(route.GetTable())
}

//export goAttachDirectly
func goAttachDirectly(libraryPath *C.char, exported unsafe.Pointer) C.uintptr_t {
	return C.uintptr_t(uintptr(unsafe.Pointer(attachDirectly(C.GoString(libraryPath), (*[layer.SlotCount]uintptr)(exported)))))
}

// goGetPlatformInfo is the clGetPlatformInfo that ocl-icd gets by name, for its own use.
//
//export goGetPlatformInfo
func goGetPlatformInfo(
	handle C.uintptr_t, name C.uint32_t, capacity C.size_t, value unsafe.Pointer, size *C.size_t,
) C.int32_t {
	if p := offeredPlatforms[uintptr(handle)]; p != nil {
		return C.int32_t(p.queryForLoader(
			uintptr(handle), uintptr(name), uintptr(capacity), uintptr(value), uintptr(unsafe.Pointer(size))))
	}
	const result = "cl_khr_icd\x00" // serves the placeholder as its extensions and as its suffix
	if size != nil {
		*size = C.size_t(len(result))
	}
	if value != nil {
		copy(unsafe.Slice((*byte)(value), capacity), result)
	}
	return success
}

// A loader calls the next two for a platform of cl_khr_icd 2.0 that the library has handed over.

//export goGetPlatformFunction
func goGetPlatformFunction(handle C.uintptr_t, name *C.char) C.uintptr_t {
	p := offeredPlatforms[uintptr(handle)]
	return C.uintptr_t(p.vendor.Function(p.Platform, C.GoString(name), 0))
}

//export goSetDispatchData
func goSetDispatchData(handle, data C.uintptr_t) C.int32_t {
	vendor := offeredPlatforms[uintptr(handle)].vendor
	function := vendor.EntryPoint("clIcdSetPlatformDispatchDataKHR", icd.Loader{Kind: icd.OCLICD})
	return C.int32_t(callFunction(function, uintptr(handle), uintptr(data)))
}
