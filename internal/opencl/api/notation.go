package api

import (
	"slices"
	"strings"
)

// This file holds the notation that the table is written in.

func is(name string, value int64) Constant { return Constant{Name: name, Value: value} }

// one is a query or a property key that goes with one value of a type.
func one(name string, value int64, typ string) Constant {
	return Constant{Name: name, Value: value, Type: typ}
}

// many is a query or a property key that goes with any number of values of a type.
func many(name string, value int64, typ string) Constant {
	return Constant{Name: name, Value: value, Type: typ, Array: true}
}

func (c Constant) endedBy(end int64) Constant {
	c.End = end
	return c
}

func enum(name, c string, names ...Constant) Type {
	size := 8
	if c == "cl_int" || c == "cl_uint" {
		size = 4
	}
	return Type{Name: name, Class: Enum, Size: size, C: c, Names: names}
}

func flags(name string, names ...Constant) Type {
	return Type{Name: name, Class: Flags, Size: 8, C: "cl_bitfield", Names: names}
}

func propertyList(name, c string, keys ...Constant) Type {
	return Type{Name: name, Class: PropertyList, Size: 8, C: c, Names: keys}
}

func handle(name, kind string) Type {
	return Type{Name: name, Class: Handle, Size: 8, C: "struct _" + name + " *", Kind: kind}
}

func bareHandle(name, kind string) Type {
	t := handle(name, kind)
	t.Bare = true
	return t
}

func structure(name string, size int, members ...[]Field) Type {
	return Type{Name: name, Class: Struct, Size: size, C: "struct _" + name, Fields: slices.Concat(members...)}
}

func fields(typ string, names ...string) (list []Field) {
	for _, name := range names {
		list = append(list, Field{Name: name, Type: typ})
	}
	return list
}

// pointers are fields that point to constant data.
func pointers(target string, names ...string) []Field {
	list := fields("void *", names...)
	for i := range list {
		list[i].C = "const " + target + " *"
	}
	return list
}

// params is a run of parameters. Runs that many functions share are named below.
type params []Param

func join(runs ...params) params { return slices.Concat(runs...) }

// call is a function that returns a status.
func call(name string, role Role, runs ...params) Function {
	return returning("cl_int", name, role, runs...)
}

func returning(typ, name string, role Role, runs ...params) Function {
	return Function{Name: name, Returns: typ, Role: role, Params: join(runs...)}
}

// create is a function that returns a new object, and ends with errcode_ret.
func create(typ, name string, runs ...params) Function {
	return returning(typ, name, Create, join(runs...), errcode)
}

// enqueue is a function that starts with a queue, and ends with a wait list and an event.
func enqueue(name string, role Role, runs ...params) Function {
	return call(name, role, queue, join(runs...), events)
}

// query is a function that ends with a param_name of that type and the room for its answer.
func query(name, names string, runs ...params) Function {
	return call(name, Query, join(runs...), val(names, "param_name"), answer)
}

func (f Function) bytes(expression string) Function {
	f.Bytes = expression
	return f
}

// val is one parameter, passed by value, for each name.
func val(typ string, names ...string) (list params) {
	for _, name := range names {
		list = append(list, Param{Name: name, C: cName(typ), Type: typ})
	}
	return list
}

func sizes(names ...string) params  { return val("size_t", names...) }
func mem(names ...string) params    { return val("cl_mem", names...) }
func number(names ...string) params { return val("cl_uint", names...) }
func boolean(name string) params    { return val("cl_bool", name) }

// ptr and constPtr are addresses of memory that is not recorded.
func ptr(name string) params      { return val("void *", name) }
func constPtr(name string) params { return ptr(name).declared("const void *") }

// declared changes the C type of the last parameter.
func (p params) declared(c string) params {
	p = slices.Clone(p)
	p[len(p)-1].C = c
	return p
}

func text(name string) params {
	return params{{Name: name, C: "const char *", Type: "char", Pass: Text}}
}

func in(typ, name, length string) params {
	return params{{Name: name, C: "const " + pointerTo(typ), Type: typ, Pass: In, Len: length}}
}

// list is a count, then an array of that length.
func list(typ, count, name string) params { return join(number(count), in(typ, name, count)) }

// raw points to bytes that are recorded.
func raw(name, size string) params { return in("uint8_t", name, size).declared("const void *") }

// xyz is one array of three sizes for each name.
func xyz(names ...string) params { return sizeArrays("3", names...) }

func sizeArrays(length string, names ...string) (list params) {
	for _, name := range names {
		list = append(list, in("size_t", name, length)...)
	}
	return list
}

func outArray(typ, name, length string) params {
	return params{{Name: name, C: pointerTo(typ), Type: typ, Pass: Out, Len: length}}
}

func out(typ, name string) params { return outArray(typ, name, "1") }

// outList is the room in an array, the array, and the number of elements that there are.
func outList(typ, room, name, count string) params {
	array := outArray(typ, name, room)
	array[0].Count = count
	return join(number(room), array, out("cl_uint", count))
}

func properties(typ, name string) params {
	return params{{Name: name, C: "const " + typ + " *", Type: typ, Pass: Properties}}
}

// callback is a function pointer, then the user_data that it receives after its signature.
func callback(name string, signature ...params) params {
	userData := params{{Name: "user_data", C: "void *", Type: "void *", Pass: UserData}}
	function := Param{Name: name, Type: "void *", Pass: Callback, Signature: join(join(signature...), userData)}
	return join(params{function}, userData)
}

func pointerTo(typ string) string {
	if strings.HasSuffix(typ, "*") {
		return typ + "*"
	}
	return cName(typ) + " *"
}

// cName is what C calls a type. Status codes have no type of their own there.
func cName(typ string) string {
	if typ == "status" {
		return "cl_int"
	}
	return typ
}

// CName is the name by which C code that includes the ABI header knows the type.
func (t Type) CName() string { return cName(t.Name) }

var (
	platform = val("cl_platform_id", "platform")
	device   = val("cl_device_id", "device")
	context  = val("cl_context", "context")
	queue    = val("cl_command_queue", "command_queue")
	program  = val("cl_program", "program")
	kernel   = val("cl_kernel", "kernel")
	event    = val("cl_event", "event")
	memFlags = val("cl_mem_flags", "flags")

	errcode = params{{Name: "errcode_ret", C: "cl_int *", Type: "status", Pass: Status}}
	events  = join(list("cl_event", "num_events_in_wait_list", "event_wait_list"), out("cl_event", "event"))
	answer  = join(sizes("param_value_size"),
		params{{Name: "param_value", C: "void *", Type: "uint8_t", Pass: Info,
			Query: "param_name", Len: "param_value_size", Count: "param_value_size_ret"}},
		out("size_t", "param_value_size_ret"))

	pattern    = join(raw("pattern", "pattern_size"), sizes("pattern_size"))
	globalWork = join(kernel, number("work_dim"), sizeArrays("work_dim", "global_work_offset", "global_work_size"))
	ndRange    = join(globalWork, sizeArrays("work_dim", "local_work_size"))
	memObjects = list("cl_mem", "num_mem_objects", "mem_objects")
	argument   = join(kernel, number("arg_index"))
)

// alias is the function of that name in a list, under the name that an extension gives it.
func alias(name string, functions []Function, original string) Function {
	f := functions[slices.IndexFunc(functions, func(f Function) bool { return f.Name == original })]
	f.Name = name
	return f
}
