// Package api states the OpenCL API once: every type, function, enum and info query. The
// generator in internal/tools/gen makes the interceptors, the trace schema, the ABI header and the mock
// driver from it.
package api

// Class says what the values of a type are.
type Class string

// The classes of type.
const (
	Unsigned Class = "unsigned"
	Signed   Class = "signed"
	Bool     Class = "bool"
	Enum     Class = "enum"    // one of Names
	Flags    Class = "flags"   // a bit field of Names
	Address  Class = "address" // a pointer whose target is not recorded
	Handle   Class = "handle"  // an OpenCL object of Kind
	Char     Class = "char"    // arrays of it are text
	Byte     Class = "byte"    // arrays of it are raw bytes
	Struct   Class = "struct"  // Fields, each of them a number, an address or a handle
	// PropertyList is the element of a zero-terminated list of keys and values. Its Names are
	// the keys, and each says what type its value has.
	PropertyList Class = "properties"
)

// Type is a C type that parameters, fields and query results are made of.
type Type struct {
	Name  string // as in C: "cl_uint", "cl_mem_flags", "cl_kernel", "void *"
	Class Class
	Size  int    // in bytes, on a 64-bit system
	C     string // what the ABI header defines it as; "" for types that C has already
	// Names holds the constants of an Enum, Flags or PropertyList.
	Names []Constant
	// Kind is the stem of a Handle's names in traces: "kernel" gives kernel#3.
	Kind string
	// Bare marks a Handle that need not start with a dispatch word (command buffers, mutable
	// commands, semaphores, accelerators).
	Bare bool
	// Fields holds the members of a Struct, in order.
	Fields []Field
}

// Field is a member of a struct.
type Field struct {
	Name, Type string
	C          string // the type as declared in C, where that is not Type: "const size_t *"
}

// Constant is a named value. For an info query or a property key it also gives the type of the
// value that goes with it.
type Constant struct {
	Name  string
	Value int64
	// Type is the element type of a query's result or of a property's value; "" for neither.
	// Text is an Array of "char". A result with no better description is an Array of "uint8_t".
	Type string
	// Array marks a result of any number of elements, or a property whose value is a
	// zero-terminated list inside the property list (CL_MEM_DEVICE_HANDLE_LIST_KHR).
	Array bool
	// End is what ends such a list. It is zero, except where zero is a valid element.
	End int64
}

// Pass says how a parameter carries its data.
type Pass int

// The ways of passing. Param.Type is always the element type, never the pointer to it.
const (
	// ByValue is a number, an address or a handle.
	ByValue Pass = iota
	// Text is a NUL-terminated string.
	Text
	// In points to Len elements that the call reads. Buffer contents are ByValue addresses.
	In
	// Out points to Len elements that a successful call fills in. Where another Out parameter
	// says how many there are, Count names it.
	Out
	// Status is errcode_ret.
	Status
	// Properties points to a zero-terminated list of a PropertyList type.
	Properties
	// Info is the param_value of a query. Query names the parameter that picks the constant,
	// Len the one with the room in bytes, and Count the one that receives the size.
	Info
	// KernelArg points to Len bytes that may be a handle.
	KernelArg
	// Callback is a function pointer, with the parameters in Signature. Its last is user_data.
	Callback
	// UserData is the pointer that the function's Callback receives.
	UserData
	// Texts points to Len NUL-terminated strings.
	Texts
	// Code is program source, IL or binaries, recorded as a size and a hash. With Len, it
	// points to Len pieces whose sizes are in the array that Count names. Without, it is one
	// piece whose size is the parameter that Count names.
	Code
)

// Param is a parameter of a function.
type Param struct {
	Name string
	C    string // the type as declared in C: "const cl_event *"; "" for a Callback
	Type string // the Name of its Type, or of its elements' Type
	Pass Pass
	// Len is a C expression over the other parameters: "1", "3", "num_events_in_wait_list".
	Len       string
	Count     string
	Query     string
	Signature []Param
}

// Role says what a function does, for the recorder and for readers of traces.
type Role string

// The roles.
const (
	Other    Role = ""
	Query    Role = "query"    // clGet*
	Create   Role = "create"   // returns a new object, or fills an Out array with new objects
	Retain   Role = "retain"   // of its first parameter
	Release  Role = "release"  // of its first parameter
	Build    Role = "build"    // build, compile, link
	SetArg   Role = "setarg"   // takes kernel and arg_index
	Launch   Role = "launch"   // enqueues a kernel, a native kernel or a command buffer
	Transfer Role = "transfer" // enqueues a read, write, copy, fill or migration
	Map      Role = "map"      // enqueues a map or an unmap
	Enqueue  Role = "enqueue"  // enqueues anything else
	Wait     Role = "wait"     // clFinish, clWaitForEvents
	Alloc    Role = "alloc"    // returns the address of new SVM or USM memory
	Free     Role = "free"     // frees such memory
)

// Function is an OpenCL entry point.
type Function struct {
	Name    string
	Returns string // a Type's Name, or "void". "cl_int" is a status.
	Role    Role
	Params  []Param
	// Bytes is a C expression for the size that a successful Transfer or Map moves, or that a
	// Create or Alloc allocates. It may call pixel_size(image) and mem_size(buffer), and
	// result is the value that the function returned.
	Bytes string
	// DraftOf is set where this entry is an earlier signature of the function with that name. A
	// platform has the draft if its cl_khr_command_buffer is older than DraftsEnd.
	DraftOf string
}

// DraftsEnd is cl_khr_command_buffer 0.9.5, which gave every recorded command a property list.
const DraftsEnd = 9<<12 | 5

// PublicName is the name by which programs ask for the function.
func (f Function) PublicName() string {
	if f.DraftOf != "" {
		return f.DraftOf
	}
	return f.Name
}

// Enqueues reports whether the function puts a command on a queue.
func (f Function) Enqueues() bool {
	return f.Role == Launch || f.Role == Transfer || f.Role == Map || f.Role == Enqueue
}
