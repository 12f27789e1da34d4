package main

/*
#include "instrumentation.h"
*/
import "C"

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/ebitengine/purego"

	"cltap/internal/config"
	"cltap/internal/text/escape"
	"cltap/layer"
)

// instrumentedMode is the attach mode of the first instrumented route from a loader. A call can pass through a layer
// and then through a patched table, and is instrumented only once.
var instrumentedMode *layer.AttachMode

// addInstrumentation returns the functions that a new route is to lead to: next itself, unless instrumentation has
// been requested.
func addInstrumentation(mode layer.AttachMode, next []uintptr) []uintptr {
	features := getVariable(config.EnvInstrument)
	if features == "" || mode != layer.AttachDirect && instrumentedMode != nil && *instrumentedMode != mode {
		return next
	}
	instrumented := slices.Clone(next)
	if err := instrumentTable(features, instrumented); err != nil {
		layer.LogWarning("not instrumenting", escape.Line(err.Error()))
		return next
	}
	if mode != layer.AttachDirect {
		instrumentedMode = &mode
	}
	return instrumented
}

func instrumentTable(features string, table []uintptr) error {
	library, err := purego.Dlopen(config.GetInstrumentationPath(getLibraryPath()), purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return err
	}
	entryPoint, err := purego.Dlsym(library, "cltap_instrument_table")
	if err != nil {
		return err
	}
	cFeatures := (*C.char)(unsafe.Pointer(&[]byte(features + "\x00")[0]))
	cTable := (*C.uintptr_t)(unsafe.Pointer(unsafe.SliceData(table)))
	if !C.instrument_table(C.uintptr_t(entryPoint), cFeatures, cTable, C.size_t(len(table))) {
		return errors.New("the process has too many platforms and loaders")
	}
	return nil
}
