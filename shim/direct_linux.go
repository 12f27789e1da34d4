package main

import (
	"cmp"
	"path/filepath"

	"cltap/internal/opencl/icd"
	"cltap/layer"
)

// attachDirectly returns a route to the functions that a vendor library exports, or nil if it is not to be traced.
// A function that it lacks fails, for the library's own calls: the program has no way to reach that slot.
func attachDirectly(libraryPath string, exported *[layer.SlotCount]uintptr) *layer.Route {
	if startTracing(); !isTracing {
		return nil
	}
	icd.Resident(libraryPath) // keeps it loaded, since the route leads into it
	if absolutePath, err := filepath.Abs(libraryPath); err == nil {
		libraryPath = absolutePath
	}
	next := make([]uintptr, layer.SlotCount)
	for slot, function := range exported {
		next[slot] = cmp.Or(function, layer.GetUnsupportedFunction(slot))
	}
	route := new(attachment).addRoute(layer.AttachDirect, next, libraryPath)
	if route == nil {
		return nil
	}
	for slot, function := range exported {
		if function == 0 { // The instrumentation may have put a hook there.
			route.SetNext(slot, next[slot])
		}
	}
	addAttachNote("direct", libraryPath)
	return route
}
