package main

// This file reads and patches the vendors' dispatch tables.

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"unsafe"

	"cltap/internal/opencl/icd"
	"cltap/internal/text/escape"
	"cltap/layer"
)

const pointerSize = int(unsafe.Sizeof(uintptr(0)))

// tableRoutes is keyed by the address of a patched table. It holds nil for one that could not be patched.
var tableRoutes = map[uintptr]*layer.Route{}

func getWords(address uintptr, count int) []uintptr {
	return unsafe.Slice(*(**uintptr)(unsafe.Pointer(&address)), count)
}

func (p *platform) getTable() uintptr { return getWords(p.ID, 1)[0] }

// tableLengths is in the order of the versions.
var tableLengths = []struct {
	version string
	length  int
}{{"1.0", 81}, {"1.1", 93}, {"1.2", 123}, {"2.0", 137}, {"2.1", 144}, {"2.2", 146}, {"3.0", 149}, {"3.1", 150}}

// getMinTableLength returns how long the platform's table is sure to be. A table does not store its length.
func (p *platform) getMinTableLength() int {
	length := tableLengths[0].length
	version, isWellFormed := strings.CutPrefix(p.Version, "OpenCL ")
	for _, known := range tableLengths {
		if isWellFormed && version >= known.version && version[0] <= '9' {
			length = known.length
		}
	}
	return length
}

// listFunctions returns what a loader would call for each slot. Drivers often have more functions than their
// version calls for, so it reads on as far as memory goes: a slot that holds garbage does harm only if the program
// calls it, and then it does the same harm untraced.
func (p *platform) listFunctions() []uintptr {
	if p.ICD2 {
		return p.lookUpFunctions()
	}
	length := layer.SlotCount
	if !layer.IsReadable(p.getTable(), length*pointerSize) {
		sizeInPage := os.Getpagesize() - int(p.getTable())%os.Getpagesize()
		length = min(length, max(p.getMinTableLength(), sizeInPage/pointerSize))
	}
	return slices.Clone(getWords(p.getTable(), length))
}

// lookUpFunctions is listFunctions for cl_khr_icd 2.0. Where such a driver has no function of a name, older loaders
// use its table, and newer ones fail the call.
func (p *platform) lookUpFunctions() []uintptr {
	functions := make([]uintptr, layer.SlotCount)
	table := getWords(p.getTable(), p.getMinTableLength())
	tag := table[0]
	for slot := range functions {
		name := layer.GetSlotName(slot)
		if name == "" {
			continue
		}
		var inTable uintptr
		if slot < len(table) && table[slot] != tag {
			inTable = table[slot]
		}
		functions[slot] = cmp.Or(p.vendor.Function(p.Platform, name, slot), inTable, layer.GetUnsupportedFunction(slot))
	}
	return functions
}

// patchTables puts the library between a loader that has no layers and its drivers.
func (a *attachment) patchTables(platforms []*platform) {
	addAttachNote("table", a.loader.Path)
	for _, p := range platforms {
		route, isKnown := tableRoutes[p.getTable()]
		if !isKnown {
			route = a.patchTable(p)
			tableRoutes[p.getTable()] = route
		}
		if route == nil {
			continue
		}
		route.RegisterPlatform(p.ID)
		route.SetDiscovering(p.isAheadOfLoader && a.loader.Kind != icd.OCLICD)
		if a.sortsPlatforms(len(platforms)) {
			route.ExpectSorting()
		}
	}
}

// patchTable warns, and returns nil, if it fails.
func (a *attachment) patchTable(p *platform) *layer.Route {
	route := a.addRoute(layer.AttachTable, p.listFunctions(), p.Name)
	if route == nil {
		return nil
	}
	original := getWords(p.getTable(), p.getMinTableLength())
	patched := slices.Clone(route.GetTable()[:len(original)])
	for slot, function := range original {
		if p.ICD2 && function == original[0] { // a tag
			patched[slot] = function
		}
	}
	if err := layer.OverwriteTable(p.getTable(), patched); err != nil {
		layer.LogWarning("not tracing "+escape.Line(p.Name), "its dispatch table cannot be changed: "+err.Error())
		return nil
	}
	return route
}
