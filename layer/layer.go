// Package layer is the call path: the generated interceptors and the C core that they stand on. call.h states its
// invariants, and docs/design.md lists its modules. Go only sets it up, through this file and routes.go.
package layer

/*
#cgo CFLAGS: -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Werror -Wno-unused-parameter
#cgo CFLAGS: -fvisibility=hidden -fno-strict-aliasing
#include <stdlib.h>
#include "call.h"
#include "log.h"
#include "metadata.h"
#include "recorder.h"
#include "settings.h"
*/
import "C"

import (
	_ "embed"
	"errors"
	"unsafe"

	"cltap/internal/config"
	"cltap/internal/tracedir"
)

//go:embed schema_gen.json.gz
var schema string

// Options is what recording needs beside the user's settings.
type Options struct {
	PathPrefix       string // of the trace file
	Description      string // of the process, as JSON
	StartTime        int64  // of the process
	ExporterPath     string // of the cltap that is to follow each trace file, or ""
	MayStartThreads  bool
	PruneDirectory   unsafe.Pointer // a C function that a forked child calls before it adds its file, or nil
	UsesCycleCounter bool
}

// GetBootTime returns when the system started, on the trace's clock.
func GetBootTime() int64 { return int64(C.get_boot_time()) }

// GetTime returns the time on the trace's clock.
func GetTime() int64 { return int64(C.get_system_time()) }

// Start turns recording on. The trace file is created for the first record.
func Start(settings config.Settings, options Options) error {
	C.settings = C.struct_settings{
		synchronizes_commands: C.bool(settings.Sync),
		saves_programs:        C.bool(settings.SavePrograms),
		records_stacks:        C.bool(settings.Stacks),
		may_start_threads:     C.bool(options.MayStartThreads),
		trace_size_limit:      C.uint64_t(settings.TraceLimit),
		process_start_time:    C.uint64_t(options.StartTime),
		path_prefix:           C.CString(options.PathPrefix),
		process_description:   C.CString(options.Description),
		schema:                (*C.char)(unsafe.Pointer(unsafe.StringData(schema))), // It lies in the library's image.
		schema_size:           C.size_t(len(schema)),
		prune_directory:       (*[0]byte)(options.PruneDirectory),
	}
	switch settings.DeviceTime {
	case "sample":
		C.settings.device_time = C.DEVICE_TIME_SAMPLE
	case "all":
		C.settings.device_time = C.DEVICE_TIME_ALL
	}
	if options.ExporterPath != "" {
		C.settings.exporter_path = C.CString(options.ExporterPath)
	}
	if options.PruneDirectory != nil {
		C.settings.marker_prefix = C.CString(tracedir.GetMarkerPrefix(options.PathPrefix))
	}
	if options.UsesCycleCounter {
		C.enable_cycle_counter()
	}
	if !C.start_recorder() {
		return errors.New("no memory is left for the table of objects")
	}
	return nil
}

// makeCString returns a copy in Go's memory, which is valid for the duration of a call.
func makeCString(text string) *C.char { return (*C.char)(unsafe.Pointer(&[]byte(text + "\x00")[0])) }

// AddNote adds a trace.Note, as JSON, to the trace.
func AddNote(json string) { C.add_note(makeCString(json)) }

// LogWarning writes one line on the program's stderr.
func LogWarning(message, cause string) { C.log_warning(makeCString(message), makeCString(cause)) }

// IsReadable reports whether size bytes can be read at an address.
func IsReadable(address uintptr, size int) bool {
	return bool(C.os_is_memory_readable(C.uintptr_t(address), C.size_t(size)))
}
