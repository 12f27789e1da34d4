package explain

import (
	"cmp"
	"fmt"
	"slices"

	"cltap/trace"
)

// handleTypes gives the C type of each kind of object.
var handleTypes = map[string]string{
	"platform": "cl_platform_id", "device": "cl_device_id", "context": "cl_context", "queue": "cl_command_queue",
	"mem": "cl_mem", "sampler": "cl_sampler", "program": "cl_program", "kernel": "cl_kernel", "event": "cl_event",
}

// explainBadObject finds the argument that should be a live object of the kind, and is not.
func explainBadObject(kind string) func(failure) string {
	return func(f failure) string {
		for i, v := range f.args {
			param := f.Function.Params[i].Name
			if param == "arg_value" && v.Object().Kind == kind && v.Object().Released {
				return f.describeRelease(v.Object())
			}
			if v.Type == nil || v.Type.Name != handleTypes[kind] || f.isOutput(param, v) {
				continue
			}
			for at, object := range v.Objects(nil) {
				where := param
				if v.Form() == trace.Handles {
					where = fmt.Sprintf("%s[%d]", param, at)
				}
				switch {
				case object.Kind == kind && object.Released:
					return f.describeRelease(object)
				case object.Kind == "" && object.Number == 0:
					return where + " is NULL" + f.describeFailedCreation(kind)
				case object.Kind == "":
					return fmt.Sprintf("%s is %s, which is no live %s", where, object, handleTypes[kind])
				}
			}
		}
		return ""
	}
}

// explainWrongKind finds an object given in place of another kind. Drivers that take it on trust fail
// with any status at all.
func explainWrongKind(f failure) string {
	for i, v := range f.args {
		for _, object := range v.Objects(nil) {
			if is := handleTypes[object.Kind]; is != "" && v.Type.Class == trace.ClassHandle && v.Type.Name != is {
				return fmt.Sprintf("%s is `%s`, which is not a %s", f.Function.Params[i].Name, object, v.Type.Name)
			}
		}
	}
	return ""
}

// Misuse names a fault in the arguments of the model's latest call, or returns "". Drivers often crash on one, and so
// never return a status to explain. The text holds no value of a kernel argument, except one in place of a handle.
func (e *Explainer) Misuse(c *trace.Call) string {
	f := failure{Call: c, args: c.Args(nil), history: e}
	for _, v := range f.args {
		for _, object := range v.Objects(nil) {
			if object.Released {
				return f.describeRelease(object)
			}
		}
	}
	return cmp.Or(explainNotMemoryObject(f), explainReleasedArgument(f), explainWrongKind(f))
}

// isOutput reports whether the parameter is one through which the call would have returned objects.
func (f failure) isOutput(param string, v trace.Value) bool {
	return param == "result" || param == "param_value" || param == "event" && f.Function.Enqueues() || v.Form() == trace.Absent
}

func (f failure) describeRelease(object trace.Object) string {
	if call := f.history.Model.FindReleaseCall(object.Key()); call != 0 {
		return fmt.Sprintf("`%s` was released at call %d", object, call)
	}
	return fmt.Sprintf("`%s` was released earlier", object)
}

var contextQueries = map[string]string{
	"queue": "CL_QUEUE_CONTEXT", "mem": "CL_MEM_CONTEXT", "kernel": "CL_KERNEL_CONTEXT",
	"event": "CL_EVENT_CONTEXT", "program": "CL_PROGRAM_CONTEXT",
}

func (f failure) findContext(object trace.Object) trace.Object {
	return f.Fact(object, contextQueries[object.Kind]).Object()
}

func explainMixedContexts(f failure) string {
	var first, home trace.Object
	for _, v := range f.args {
		for _, object := range v.Objects(nil) {
			switch context := f.findContext(object); {
			case context.Kind == "":
			case home.Kind == "":
				first, home = object, context
			case context.Key() != home.Key():
				return fmt.Sprintf("%s belongs to %s, but %s to %s", formatName(object), formatName(context), formatName(first), formatName(home))
			}
		}
	}
	return ""
}

func explainForeignDevice(f failure) string {
	context := f.findObject("context")
	if context.Kind == "" {
		context = f.findContext(f.findObject("program"))
	}
	members := f.Fact(context, "CL_CONTEXT_DEVICES").Objects(nil)
	for _, device := range f.findArgument("device", "device_list").Objects(nil) {
		if len(members) > 0 && !slices.ContainsFunc(members, func(o trace.Object) bool { return o.Key() == device.Key() }) {
			return fmt.Sprintf("%s is not a device of %s, which has %s", formatName(device), formatName(context), formatList(members))
		}
	}
	return ""
}

func explainNoDeviceOfType(f failure) string {
	switch wanted := f.findArgument("device_type"); {
	case wanted.Form() != trace.Number:
		return ""
	case hasFlag(wanted, "CL_DEVICE_TYPE_ALL"):
		return "the platform has no devices"
	default:
		return fmt.Sprintf("the platform has no device of type %s", wanted)
	}
}

// explainEmptyList covers the functions that need at least one of something.
func explainEmptyList(f failure) string {
	var count, items string
	switch f.Function.Name {
	case "clCreateContext":
		count, items = "num_devices", "devices"
	case "clWaitForEvents":
		count, items = "num_events", "event_list"
	case "clCreateProgramWithSource":
		count, items = "count", "strings"
	default:
		return ""
	}
	switch {
	case f.findArgument(count).Uint() == 0:
		return count + " is 0, and at least 1 is needed"
	case isNull(f.findArgument(items)):
		return fmt.Sprintf("%s is %d, but %s is NULL", count, f.findArgument(count).Uint(), items)
	}
	return ""
}

// explainRefusedQuery is the meaning of CL_INVALID_VALUE for a query, with the query's name.
func explainRefusedQuery(f failure) string {
	query, room := f.findArgument("param_name"), f.findArgument("param_value_size")
	switch {
	case f.Function.Role != trace.RoleQuery || query.Form() != trace.Number || room.Form() != trace.Number:
		return ""
	case isNull(f.findArgument("param_value")):
		return fmt.Sprintf("the driver does not answer the query %s", query)
	}
	return fmt.Sprintf("the driver does not answer the query %s, or the answer is over %d bytes", query, room.Uint())
}

// explainRefusedSetting is the meaning of CL_INVALID_VALUE for a function that takes param_value as an input.
func explainRefusedSetting(f failure) string {
	setting, size := f.findArgument("param_name", "k_attr"), f.findArgument("param_value_size")
	if f.Function.Role == trace.RoleQuery || setting.Form() != trace.Number || size.Form() != trace.Number {
		return ""
	}
	return fmt.Sprintf("the driver does not support the setting %s, or refuses its param_value of %d bytes",
		setting, size.Uint())
}
