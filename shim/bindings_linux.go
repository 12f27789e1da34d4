package main

// This file gives Go the functions of the shim's C modules for Linux.

/*
#include <stdlib.h>
#include "../layer/os.h"
#include "loader_workarounds.h"
#include "suffixes.h"
*/
import "C"

import "unsafe"

// findVariable returns the address of a variable's value in the program's environment, or nil.
// The runtime's copy of the environment is not the program's.
func findVariable(name string) *byte {
	cName := (*C.char)(unsafe.Pointer(&[]byte(name + "\x00")[0]))
	return (*byte)(unsafe.Pointer(C.os_get_variable(cName)))
}

func requestLayer(loaderBase uintptr) bool { return bool(C.request_layer(C.uintptr_t(loaderBase))) }

func getPlaceholderPlatform() uintptr { return uintptr(C.get_placeholder_platform()) }

func getEmptyPlatformLister() uintptr { return uintptr(C.get_empty_platform_lister()) }

func addSuffix(suffix string, getAddress uintptr) {
	C.add_suffix(C.CString(suffix), C.uintptr_t(getAddress))
}
