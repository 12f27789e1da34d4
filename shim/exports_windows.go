package main

// This file has the functions by which attach_windows.c enters Go.

import "C"

//export goStartTracing
func goStartTracing() bool {
	startTracing()
	return isTracing
}

//export goAddAttachNote
func goAddAttachNote(mode, loaderPath *C.char) {
	addAttachNote(C.GoString(mode), C.GoString(loaderPath))
}
