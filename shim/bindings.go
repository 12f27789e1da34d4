package main

// This file gives Go the functions of the shim's C modules.

/*
#include "../layer/os.h"
#include "entry_points.h"
*/
import "C"

import "unsafe"

func getLibraryPath() string { return C.GoString(C.get_library_path()) }

func getProgramName() string { return C.GoString(C.os_get_program_name()) }

func getDirectoryPruner() unsafe.Pointer { return C.get_directory_pruner() }
