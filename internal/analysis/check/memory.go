package check

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/trace"
)

// The bits of cl_mem_flags.
const (
	memWriteOnly    = 1 << 1
	memReadOnly     = 1 << 2
	memUseHostPtr   = 1 << 3
	memAllocHostPtr = 1 << 4
	memCopyHostPtr  = 1 << 5
	memFineGrain    = 1 << 10
	memStandardBits = 1<<13 - 1
)

// span is a range of bytes, or of an image's pixels in row-major order.
type span struct{ start, end uint64 }

var everything = span{0, math.MaxUint64}

func newSpan(start, size uint64) span { return span{start, max(start, start+size)} }

func (s span) getSize() uint64          { return s.end - s.start }
func (s span) overlaps(other span) bool { return max(s.start, other.start) < min(s.end, other.end) }
func (s span) contains(other span) bool { return s.start <= other.start && other.end <= s.end }
func (s span) shift(offset uint64) span { return newSpan(s.start+offset, s.getSize()) }
func (s span) intersect(other span) span {
	start := max(s.start, other.start)
	return span{start, max(start, min(s.end, other.end))}
}

// allocation is the storage that a buffer shares with its sub-buffers and images, an image of its own, an SVM
// allocation, or all other host memory.
type allocation struct {
	written       []span // what something may have written, in no order
	pending       []*access
	mappings      []mapping
	hostRange     span // the host memory that it uses, or empty
	viewCount     int
	hasDestructor bool
	// These say that a command and a launch, which both may write it, were unordered. What changed between that launch's
	// snapshots may then be the other command's work.
	hasUnorderedTransfer, hasUnorderedLaunch bool
}

func (a *allocation) markWritten(written span) {
	const maxSpanCount = 64 // beyond this, the gaps count as written
	for i, known := range a.written {
		if known.start <= written.end && written.start <= known.end || i == maxSpanCount-1 {
			a.written[i] = span{min(known.start, written.start), max(known.end, written.end)}
			return
		}
	}
	a.written = append(a.written, written)
}

func (a *allocation) isUnwritten(bounds span) bool {
	return !slices.ContainsFunc(a.written, bounds.overlaps)
}

// view is a memory object, an SVM allocation, or host memory.
type view struct {
	name         string
	creation     origin
	allocation   *allocation
	bounds       span
	flags        uint64
	isSubBuffer  bool
	isAllocation bool // of SVM or USM

	isImage       bool
	isPixelSpace  bool // its bounds count pixels. An image of a buffer has the buffer's
	width, height uint64
	channelType   string // of an image: "float", "half" or ""
}

// describe returns "mem#3 (16 KiB)".
func (v *view) describe() string {
	if v.isImage || v.bounds == everything {
		return v.name
	}
	return fmt.Sprintf("%s (%s)", v.name, text.Bytes(v.bounds.getSize()))
}

// describeSpan returns "bytes 0 to 255 of mem#3".
func (v *view) describeSpan(part span) string {
	switch {
	case v.bounds == everything:
		return fmt.Sprintf("%s of host memory at %#x", text.Plural(part.getSize(), "byte"), part.start)
	case v.isImage || part == v.bounds:
		return v.describe()
	}
	return fmt.Sprintf("bytes %s to %s of %s", text.Count(part.start-v.bounds.start),
		text.Count(part.end-1-v.bounds.start), v.describe())
}

type memoryTable struct {
	views       map[uint64]*view // by the number of the memory object
	allocations []*view          // of SVM and USM, by address
	host        *view
	hostUsers   map[*allocation]bool // that have a hostRange
	// hasHiddenWriters is set once kernels can reach memory that is not among their arguments.
	hasHiddenWriters bool
}

func newMemoryTable() memoryTable {
	host := &view{name: "host memory", allocation: &allocation{written: []span{everything}}, bounds: everything}
	return memoryTable{views: map[uint64]*view{}, host: host, hostUsers: map[*allocation]bool{}}
}

func (t *memoryTable) addObject(call *trace.Call, object trace.Object) {
	v := &view{name: object.String(), creation: newOrigin(call), flags: call.Arg("flags").Uint()}
	parentObject := call.Arg("buffer").Object()
	name := call.Function.Name
	isPlainImage := strings.HasPrefix(name, "clCreateImage")
	switch {
	case isPlainImage:
		parentObject = v.decodeImage(call)
	case strings.HasPrefix(name, "clCreateBuffer"):
		v.bounds = newSpan(0, call.Arg("size").Uint())
	case name != "clCreateSubBuffer":
		return // It belongs to another API, or is a pipe.
	}
	switch parent := t.views[parentObject.Number]; {
	case parentObject == trace.Object{}:
		v.allocation = t.createAllocation(call, v)
	case parent == nil:
		return
	case isPlainImage:
		v.allocation, v.bounds, v.isPixelSpace = parent.allocation, parent.bounds, false
	default:
		region := call.Arg("buffer_create_info")
		v.allocation, v.isSubBuffer = parent.allocation, true
		v.bounds = newSpan(region.Field("origin").Uint(), region.Field("size").Uint())
		v.flags |= parent.flags & (memReadOnly | memWriteOnly)
	}
	v.allocation.viewCount++
	t.views[object.Number] = v
}

func (t *memoryTable) createAllocation(call *trace.Call, v *view) *allocation {
	a := new(allocation)
	hasProperties := call.Arg("properties").Form() == trace.Record || call.Function.Name == "clCreateBufferNV"
	if hasProperties || v.flags&(memUseHostPtr|memCopyHostPtr|^uint64(memStandardBits)) != 0 {
		a.markWritten(everything)
	}
	if address := call.Arg("host_ptr").Uint(); v.flags&memUseHostPtr != 0 {
		a.hostRange, t.hostUsers[a] = newSpan(address, call.Bytes), true
		t.findByAddress(address).allocation.markWritten(everything)
	}
	return a
}

// decodeImage returns the object that the image is made from, if any.
func (v *view) decodeImage(call *trace.Call) trace.Object {
	description := call.Arg("image_desc")
	getSize := func(name string) uint64 { return max(call.Arg(name).Uint(), description.Field(name).Uint(), 1) }
	v.isImage, v.isPixelSpace, v.width, v.height = true, true, getSize("image_width"), 1
	depth := uint64(1)
	switch imageType := call.Function.Name + description.Field("image_type").String(); {
	case strings.HasSuffix(imageType, "1D_ARRAY"):
		v.height = getSize("image_array_size")
	case strings.HasSuffix(imageType, "2D_ARRAY"):
		v.height, depth = getSize("image_height"), getSize("image_array_size")
	case strings.Contains(imageType, "2D"):
		v.height = getSize("image_height")
	case strings.Contains(imageType, "3D"):
		v.height, depth = getSize("image_height"), getSize("image_depth")
	}
	v.bounds = newSpan(0, v.width*v.height*depth)
	v.isPixelSpace = description.Field("num_mip_levels").Uint() <= 1
	switch call.Arg("image_format").Field("image_channel_data_type").String() {
	case "CL_FLOAT":
		v.channelType = "float"
	case "CL_HALF_FLOAT":
		v.channelType = "half"
	}
	return description.Field("mem_object").Object()
}

func (t *memoryTable) releaseObject(number uint64) {
	if v := t.views[number]; v != nil {
		if v.allocation.viewCount--; v.allocation.viewCount == 0 {
			delete(t.hostUsers, v.allocation)
		}
		delete(t.views, number)
	}
}

func (t *memoryTable) searchAllocations(address uint64) (index int, isFound bool) {
	return slices.BinarySearchFunc(t.allocations, address, func(v *view, address uint64) int {
		if v.bounds.start <= address && address < v.bounds.end {
			return 0
		}
		return cmp.Compare(v.bounds.start, address)
	})
}

func (t *memoryTable) addAllocation(call *trace.Call) {
	address := call.Arg("result").Uint()
	if address == 0 {
		return
	}
	v := &view{
		name: fmt.Sprintf("the SVM allocation at %#x", address), creation: newOrigin(call), allocation: new(allocation),
		bounds: newSpan(address, call.Bytes), flags: call.Arg("flags").Uint() & memFineGrain, isAllocation: true,
	}
	// The host can write any other kind without a command.
	if call.Function.Name != "clSVMAlloc" || v.flags&memFineGrain != 0 {
		v.allocation.markWritten(everything)
	}
	if index, isFound := t.searchAllocations(address); isFound {
		t.allocations[index] = v
	} else {
		t.allocations = slices.Insert(t.allocations, index, v)
	}
}

func (t *memoryTable) freeAllocations(call *trace.Call) {
	for _, address := range call.FreedAddresses(nil) {
		if index, isFound := t.searchAllocations(address); isFound {
			t.allocations = slices.Delete(t.allocations, index, index+1)
		}
	}
}

// findByAddress returns the allocation that holds an address, or else host memory.
func (t *memoryTable) findByAddress(address uint64) *view {
	if index, isFound := t.searchAllocations(address); isFound {
		return t.allocations[index]
	}
	return t.host
}

// findArgument returns the memory that an argument leads to, or nil.
func (t *memoryTable) findArgument(argument *model.Argument) *view {
	if argument.Kind == model.ObjectArgument && argument.Object.Kind == "mem" {
		return t.views[argument.Object.Number]
	}
	if v := t.findByAddress(argument.Address); argument.Kind == model.PointerArgument && v != t.host {
		return v
	}
	return nil
}

// isOpaqueCall reports whether a call that enqueues nothing lets later commands use memory in ways that are not followed.
func isOpaqueCall(call *trace.Call) bool {
	name := call.Function.Name
	return strings.HasPrefix(name, "clCommand") || strings.HasPrefix(name, "clSetKernelExecInfo") ||
		strings.HasPrefix(name, "clUpdateMutable")
}

// applyOpaqueCall marks all that a call names as written. launch may be nil.
func (t *memoryTable) applyOpaqueCall(call *trace.Call, launch *model.Launch) {
	if !call.Function.Enqueues() && !strings.HasPrefix(call.Function.Name, "clCommand") {
		t.hasHiddenWriters = true
	}
	for _, value := range call.Args(nil) {
		for _, object := range value.Objects(nil) {
			if v := t.views[object.Number]; v != nil && object.Kind == "mem" {
				v.allocation.markWritten(everything)
			}
		}
		if value.Form() == trace.Number {
			t.findByAddress(value.Uint()).allocation.markWritten(everything)
		}
	}
	if launch == nil {
		return
	}
	for i := range launch.Arguments {
		if v := t.findArgument(&launch.Arguments[i]); v != nil {
			v.allocation.markWritten(everything)
		}
	}
}
