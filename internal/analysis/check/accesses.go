package check

import (
	"slices"
	"strings"

	"cltap/trace"
)

// mapRead is CL_MAP_READ.
const mapRead = 1

// extent is where a command uses memory.
type extent struct {
	span
	isExact bool // it uses all of the span, and not only some part of it
}

// access is one command's use of one view.
type access struct {
	extent
	command  *command
	view     *view
	argument *Argument // nil for a transfer

	mayWrite    bool
	writes      bool // certainly
	readsInput  bool // it certainly reads what was there before
	isAtomic    bool
	isMapping   bool // a map or an unmap
	observation *trace.MemoryObservation
	// changed is what the snapshots show that the launch wrote, or empty.
	changed extent
}

// mapping is a region that is mapped.
type mapping struct {
	extent
	command    *command
	address    uint64
	isWritable bool
}

// endpoint names the parameters that describe one side of a transfer. All but the first may be missing from a function.
type endpoint struct {
	memory, offset, origin, rowPitch, slicePitch string
}

func makeEndpoint(memory, prefix string) endpoint {
	return endpoint{memory, prefix + "offset", prefix + "origin", prefix + "row_pitch", prefix + "slice_pitch"}
}

var (
	bufferEndpoint    = endpoint{"buffer", "offset", "buffer_origin", "buffer_row_pitch", "buffer_slice_pitch"}
	imageEndpoint     = endpoint{memory: "image", origin: "origin"}
	hostEndpoint      = endpoint{"ptr", "", "host_origin", "host_row_pitch", "host_slice_pitch"}
	imageHostEndpoint = endpoint{memory: "ptr"}
	svmEndpoint       = endpoint{memory: "svm_ptr"}
)

// transfers has the source and the destination of each function that moves data. A zero endpoint is none.
var transfers = map[string][2]endpoint{
	"clEnqueueReadBuffer":        {bufferEndpoint, hostEndpoint},
	"clEnqueueReadBufferRect":    {bufferEndpoint, hostEndpoint},
	"clEnqueueWriteBuffer":       {hostEndpoint, bufferEndpoint},
	"clEnqueueWriteBufferRect":   {hostEndpoint, bufferEndpoint},
	"clEnqueueFillBuffer":        {{}, bufferEndpoint},
	"clEnqueueCopyBuffer":        {makeEndpoint("src_buffer", "src_"), makeEndpoint("dst_buffer", "dst_")},
	"clEnqueueCopyBufferRect":    {makeEndpoint("src_buffer", "src_"), makeEndpoint("dst_buffer", "dst_")},
	"clEnqueueReadImage":         {imageEndpoint, imageHostEndpoint},
	"clEnqueueWriteImage":        {imageHostEndpoint, imageEndpoint},
	"clEnqueueFillImage":         {{}, imageEndpoint},
	"clEnqueueCopyImage":         {makeEndpoint("src_image", "src_"), makeEndpoint("dst_image", "dst_")},
	"clEnqueueCopyImageToBuffer": {makeEndpoint("src_image", "src_"), {memory: "dst_buffer", offset: "dst_offset"}},
	"clEnqueueCopyBufferToImage": {{memory: "src_buffer", offset: "src_offset"}, makeEndpoint("dst_image", "dst_")},
	"clEnqueueSVMMemcpy":         {{memory: "src_ptr"}, {memory: "dst_ptr"}},
	"clEnqueueSVMMemFill":        {{}, svmEndpoint},
}

var mappedEndpoints = map[string]endpoint{
	"clEnqueueMapBuffer": bufferEndpoint, "clEnqueueMapImage": imageEndpoint, "clEnqueueSVMMap": svmEndpoint,
}

func getTriple(call *trace.Call, name string) (triple [3]uint64) {
	copy(triple[:], call.Arg(name).Uints(nil))
	return triple
}

func computeRectangle(origin, region [3]uint64, rowPitch, slicePitch uint64) extent {
	if rowPitch == 0 {
		rowPitch = region[0]
	}
	if slicePitch == 0 {
		slicePitch = rowPitch * region[1]
	}
	size := region[0] + (region[1]-1)*rowPitch + (region[2]-1)*slicePitch
	return extent{newSpan(origin[0]+origin[1]*rowPitch+origin[2]*slicePitch, size), size == region[0]*region[1]*region[2]}
}

// decodeEndpoint returns nil if the memory is not known.
func (t *memoryTable) decodeEndpoint(call *trace.Call, e endpoint) *access {
	memory := call.Arg(e.memory)
	v, base := t.views[memory.Object().Number], uint64(0)
	if memory.Form() == trace.Number {
		v, base = t.findByAddress(memory.Uint()), memory.Uint()
	} else if v == nil || memory.Object().Kind != "mem" {
		return nil
	} else {
		base = v.bounds.start
	}
	var used extent
	switch origin, region := getTriple(call, e.origin), getTriple(call, "region"); {
	case v.isImage && !v.isPixelSpace:
		return &access{extent: extent{span: v.bounds}, view: v}
	case v.isImage:
		used = computeRectangle(origin, region, v.width, v.width*v.height)
	case call.Arg(e.origin).Form() == trace.Numbers:
		used = computeRectangle(origin, region, call.Arg(e.rowPitch).Uint(), call.Arg(e.slicePitch).Uint())
	case e == imageHostEndpoint:
		used = computeImageHostExtent(call, region)
	default:
		used = extent{newSpan(call.Arg(e.offset).Uint(), call.Bytes), true}
	}
	used.span = used.shift(base).intersect(v.bounds)
	return &access{extent: used, view: v}
}

func computeImageHostExtent(call *trace.Call, region [3]uint64) extent {
	getPitch := func(name string) uint64 { return call.Arg(name).Uint() + call.Arg("input_"+name).Uint() }
	region[0] = call.Bytes / max(region[1]*region[2], 1)
	used := computeRectangle([3]uint64{}, region, getPitch("row_pitch"), getPitch("slice_pitch"))
	used.isExact = used.isExact && getPitch("slice_pitch") == 0 // which separates the rows of a 1D image array
	return used
}

func getMapFlags(call *trace.Call) uint64 {
	return call.Arg("map_flags").Uint() | call.Arg("flags").Uint()
}

// decodeAccesses takes a command that launches no kernel.
func (t *memoryTable) decodeAccesses(call *trace.Call, command *command) {
	name := call.Function.Name
	add := func(a *access, writes bool) {
		if a != nil {
			a.command, a.mayWrite, a.writes, a.readsInput = command, writes, writes, !writes
			command.accesses = append(command.accesses, a)
		}
	}
	if endpoints, isTransfer := transfers[name]; isTransfer {
		add(t.decodeEndpoint(call, endpoints[0]), false)
		add(t.decodeEndpoint(call, endpoints[1]), true)
	} else if e, isMap := mappedEndpoints[name]; isMap {
		if a := t.decodeEndpoint(call, e); a != nil && a.view != t.host && a.view.flags&memFineGrain == 0 {
			add(a, false)
			a.isMapping, a.readsInput = true, getMapFlags(call) == mapRead
			a.mayWrite = !a.readsInput
			if a.view.flags&memAllocHostPtr != 0 { // Programs map such a buffer with any flags to get pinned memory.
				a.view.allocation.markWritten(a.span)
			}
		}
	} else if name == "clEnqueueUnmapMemObject" || name == "clEnqueueSVMUnmap" {
		add(t.removeMapping(call), true)
	} else if !strings.Contains(name, "Migrate") && !strings.Contains(name, "Free") {
		t.applyOpaqueCall(call, nil)
	}
}

// applyMapping takes a command whose accesses have been checked.
func (t *memoryTable) applyMapping(call *trace.Call, command *command) {
	const maxMappingCount = 1024 // of one allocation
	if _, isMap := mappedEndpoints[call.Function.Name]; !isMap || len(command.accesses) == 0 {
		return
	}
	a := command.accesses[0]
	if mappings := &a.view.allocation.mappings; len(*mappings) < maxMappingCount {
		address := call.Arg("result").Uint()
		if call.Function.Name == "clEnqueueSVMMap" {
			address = call.Arg("svm_ptr").Uint()
		}
		*mappings = append(*mappings, mapping{a.extent, command, address, a.mayWrite})
	}
}

// removeMapping returns the access by which an unmap writes, or nil.
func (t *memoryTable) removeMapping(call *trace.Call) *access {
	address, v := call.Arg("mapped_ptr").Uint(), t.views[call.Arg("memobj").Object().Number]
	if call.Function.Name == "clEnqueueSVMUnmap" {
		address = call.Arg("svm_ptr").Uint()
		v = t.findByAddress(address)
	}
	if v == nil {
		return nil
	}
	mappings := &v.allocation.mappings
	index := slices.IndexFunc(*mappings, func(m mapping) bool { return m.address == address })
	if index < 0 {
		*mappings = nil // One of them has ended.
		return nil
	}
	removed := (*mappings)[index]
	*mappings = slices.Delete(*mappings, index, index+1)
	if !removed.isWritable {
		return nil
	}
	return &access{extent: removed.extent, view: v, isMapping: true}
}

// describeCommand returns "kernel blur" or "clEnqueueReadBuffer".
func (a *access) describeCommand() string {
	if a.command.kernel == "" {
		return a.command.function
	}
	return "kernel " + a.command.kernel
}

// describeArgument returns " through argument 0 (input)", or "" for a transfer.
func (a *access) describeArgument() string {
	if a.argument == nil {
		return ""
	}
	return " through " + a.argument.String()
}

// newFinding returns a finding about the access, whose first call is its command.
func (a *access) newFinding(code Code, role string) *Finding {
	return &Finding{
		Code: code, Kernel: a.command.kernel, Argument: a.argument, Object: a.view.name,
		Calls: []Call{a.command.describe(role)},
	}
}
