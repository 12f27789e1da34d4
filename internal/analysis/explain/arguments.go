package explain

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/trace"
)

const handleSize = 8

func explainUnsetArguments(f failure) string {
	kernel := f.findObject("kernel")
	count, _ := f.findNumber(kernel, "CL_KERNEL_NUM_ARGS")
	set, known := f.findNumber(kernel, "args_set")
	var unset []uint64
	for i := range min(count, 64) {
		if set>>i&1 == 0 {
			unset = append(unset, i)
		}
	}
	if !known || len(unset) == 0 {
		return ""
	}
	subject := fmt.Sprintf("argument %d of %s was", unset[0], formatName(kernel))
	if len(unset) > 1 {
		subject = fmt.Sprintf("arguments %s of %s were", formatList(unset), formatName(kernel))
	}
	for _, index := range unset {
		if earlier := f.history.Model.FindFailedArgument(kernel, index); earlier != nil {
			return subject + " never set; this follows from " + f.explainEarlierSetting(earlier)
		}
	}
	if namesake, exists := f.history.Model.FindNamesake(f.Call, kernel, int(unset[0])); exists {
		return fmt.Sprintf("%s never set on `%s`; argument %d was set on `%s`, another object of the same name%s",
			subject, kernel, unset[0], namesake.Kernel, formatOrigin("", namesake.Origin))
	}
	return subject + " never set"
}

// explainEarlierSetting describes an earlier call that failed to set an argument, with its own cause.
func (f failure) explainEarlierSetting(call *trace.Call) string {
	earlier := failure{Call: call, status: call.StatusName(), args: call.Args(nil), history: f.history, isEarlier: true}
	var cause string
	if earlier.status == "CL_INVALID_ARG_SIZE" {
		cause = explainArgumentSize(earlier)
	} else {
		cause = cmp.Or(explainBadObject("mem")(earlier), explainArgumentValue(earlier))
	}
	return describeFailedCall(call) + ": " + cmp.Or(cause, Meaning(earlier.status))
}

func explainArgumentIndex(f failure) string {
	kernel, index := f.findObject("kernel"), f.findArgument("arg_index").Uint()
	if count, known := f.findNumber(kernel, "CL_KERNEL_NUM_ARGS"); known && index >= count {
		return fmt.Sprintf("%s has %s, counted from 0, so there is no argument %d", formatName(kernel),
			text.Plural(count, "argument"), index)
	}
	return ""
}

// findParameter returns the declaration of the argument being set, from the driver or else from the program's source.
// It is zero if neither gives it.
func (f failure) findParameter() trace.KernelParameter {
	kernel, index := f.findObject("kernel"), f.findArgument("arg_index").Uint()
	parameters := f.history.Model.FindParameters(kernel, f.GetKernelDescription(f.Function.FindParam("kernel")))
	count, isCountKnown := f.findNumber(kernel, "CL_KERNEL_NUM_ARGS")
	if index < uint64(len(parameters)) && (!isCountKnown || count == uint64(len(parameters))) {
		return parameters[index]
	}
	if space, known := f.findNumber(kernel, "CL_KERNEL_ARG_ADDRESS_QUALIFIER"); known {
		typeName := string(f.Fact(kernel, "CL_KERNEL_ARG_TYPE_NAME").Bytes())
		return trace.KernelParameter{TypeName: typeName, AddressSpace: trace.AddressSpace(space)}
	}
	return trace.KernelParameter{}
}

// formatArgument names the argument being set.
func (f failure) formatArgument() string {
	return fmt.Sprintf("argument %d of %s", f.findArgument("arg_index").Uint(), formatName(f.findObject("kernel")))
}

func takesMemoryObject(parameter trace.KernelParameter) bool {
	return parameter.AddressSpace == trace.GlobalSpace || parameter.AddressSpace == trace.ConstantSpace
}

// formatMemoryParameter returns, for a parameter that takes a cl_mem, a phrase such as "a global pointer (int* a)".
func formatMemoryParameter(parameter trace.KernelParameter) string {
	declaration := strings.TrimSpace(parameter.TypeName + " " + parameter.Name)
	switch {
	case !strings.HasSuffix(parameter.TypeName, "*"):
		return "a memory object (" + declaration + ")"
	case parameter.AddressSpace == trace.ConstantSpace:
		return "a constant pointer (" + declaration + ")"
	}
	return "a global pointer (" + declaration + ")"
}

var scalarSizes = map[string]uint64{
	"char": 1, "uchar": 1, "short": 2, "ushort": 2, "half": 2, "int": 4, "uint": 4, "float": 4, "long": 8, "ulong": 8, "double": 8,
}

// getTypeSize returns the size of a built-in scalar or vector type, and 0 for any other.
func getTypeSize(typeName string) uint64 {
	scalar := strings.TrimRight(typeName, "0123456789")
	lanes, _ := strconv.ParseUint(typeName[len(scalar):], 10, 8)
	if lanes == 3 {
		lanes = 4
	}
	return scalarSizes[scalar] * max(lanes, 1)
}

func explainArgumentSize(f failure) string {
	if f.findArgument("arg_size").Form() != trace.Number {
		return ""
	}
	given, subject, parameter := f.findArgument("arg_size").Uint(), f.formatArgument(), f.findParameter()
	isByValue, size := parameter.AddressSpace == trace.PrivateSpace, getTypeSize(parameter.TypeName)
	switch {
	case parameter.AddressSpace == trace.LocalSpace && given == 0:
		return subject + " is local memory, whose size cannot be 0"
	case takesMemoryObject(parameter) && given != handleSize:
		return fmt.Sprintf("%s takes a cl_mem of %d bytes, but arg_size is %d", subject, handleSize, given)
	case isByValue && size != 0 && size != given:
		sentence := fmt.Sprintf("%s has type %s, of %s, but arg_size is %d", subject, parameter.TypeName,
			text.Plural(size, "byte"), given)
		if value := f.findArgument("arg_value").Object(); value.Kind != "" {
			sentence += ", and the value is " + formatName(value)
		}
		return sentence
	case isByValue:
		return fmt.Sprintf("arg_size %d does not suit %s, which has type %s", given, subject, parameter.TypeName)
	}
	return fmt.Sprintf("arg_size %d does not suit %s", given, subject)
}

func explainArgumentValue(f failure) string {
	if !f.isCallOf("clSetKernelArg") {
		return ""
	}
	value, subject := f.findArgument("arg_value"), f.formatArgument()
	switch space := f.findParameter().AddressSpace; {
	case space == trace.LocalSpace && !isNull(value):
		return subject + " is local memory, so arg_value must be NULL"
	case space == trace.PrivateSpace && isNull(value):
		return subject + " is passed by value, but arg_value is NULL"
	case f.status == "CL_INVALID_MEM_OBJECT" && value.Object().Kind != "mem" && !isNull(value):
		return cmp.Or(explainNotMemoryObject(f),
			fmt.Sprintf("%s takes a cl_mem, and %s is no live one", subject, f.formatValue(value)))
	}
	return explainNotMemoryObject(f)
}

// formatValue leaves out the value of an earlier call, which redaction would not find.
func (f failure) formatValue(value trace.Value) string {
	if f.isEarlier {
		return "its value"
	}
	return value.String()
}

// explainNotMemoryObject finds a number or another object in place of a cl_mem, which most drivers dereference.
func explainNotMemoryObject(f failure) string {
	value := f.findArgument("arg_value")
	isObject := value.Form() == trace.Handle && value.Object().Kind != ""
	isNumber := value.Form() == trace.Data && len(value.Bytes()) == handleSize &&
		string(value.Bytes()) != strings.Repeat("\x00", handleSize)
	if !f.isCallOf("clSetKernelArg") || !isNumber && (!isObject || value.Object().Kind == "mem") {
		return ""
	}
	if parameter := f.findParameter(); takesMemoryObject(parameter) {
		return fmt.Sprintf("%s is %s, which takes a cl_mem, and %s is not a memory object", f.formatArgument(),
			formatMemoryParameter(parameter), f.formatValue(value))
	}
	return ""
}

// explainReleasedArgument covers any status, since a driver that reads a freed object fails in any way.
func explainReleasedArgument(f failure) string {
	m := f.history.Model
	if f.Function.Role != trace.RoleLaunch || !m.HasReleasedMemory() {
		return ""
	}
	return DescribeReleasedArgument(m, m.FindLaunch(f.Call), f.Number)
}

// DescribeReleasedArgument names a memory object that was released before the call that launched a kernel with it, or
// returns "". launch may be nil.
func DescribeReleasedArgument(m *model.Model, launch *model.Launch, launchCall uint64) string {
	if launch == nil {
		return ""
	}
	for _, argument := range launch.Arguments {
		if argument.Kind != model.ObjectArgument || argument.Object.Kind != "mem" {
			continue
		}
		if releaseCall := m.FindReleaseCall(argument.Object); releaseCall != 0 && releaseCall < launchCall {
			origin := model.Origin{CallNumber: argument.CallNumber, Stack: m.Reader.FindStack(argument.StackNumber)}
			return fmt.Sprintf("argument %d of %s is still `mem#%d`%s, which was released at call %d; "+
				"a kernel does not retain its arguments", argument.Index, formatName(launch.Kernel), argument.Object.Number,
				formatOrigin("set at ", origin), releaseCall)
		}
	}
	return ""
}
