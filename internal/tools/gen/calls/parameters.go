package calls

import (
	"fmt"
	"slices"
	"strings"

	"cltap/internal/opencl/api"
)

// This file generates the recording and the translation of parameters and results.

const hasFailed = "call.status != CL_SUCCESS"

// formatPutNumber casts a value to its own size, so that a negative one is not sign-extended.
func formatPutNumber(typeName, value string) string {
	t, function := api.TypeNamed(typeName), "put_number"
	if t.Class == api.Enum {
		function = "put_enum"
	}
	return fmt.Sprintf("%s(&call, (uint%d_t)%s);", function, 8*t.Size, value)
}

// formatPassValue returns the statement that records a number or a handle, and translates the latter.
func formatPassValue(typeName, value string) string {
	if isHandle(typeName) {
		return fmt.Sprintf("%[1]s = pass_handle(&call, %[1]s);", value)
	}
	return formatPutNumber(typeName, value)
}

// formatLength returns how many elements a parameter has. An invalid work_dim must not lead past an array.
func formatLength(p api.Param) string {
	if p.Len == "work_dim" {
		return "MIN(work_dim, 3)"
	}
	return p.Len
}

// formatFirstObject returns the record of the function's first handle, which is NULL unless it has that type.
func formatFirstObject(typeName string) string {
	return "get_call_object(&call, 0, " + formatKind(typeName) + ")"
}

func (i *interceptor) addParameter(p api.Param) {
	switch p.Pass {
	case api.ByValue:
		i.inputs.add("%s", formatPassValue(p.Type, p.Name))
	case api.UserData:
		i.inputs.add("%s", formatPutNumber("void *", p.Name))
	case api.Callback:
		i.inputs.add("%s", formatPutNumber("void *", p.Name))
		i.addCallback(p)
	case api.Text:
		i.inputs.add("put_text(&call, %s);", p.Name)
	case api.Texts:
		i.inputs.add("put_texts(&call, %s, %s);", p.Name, p.Len)
	case api.Code:
		if p.Len == "" {
			i.inputs.add("struct code_digest digest = put_code(&call, %[1]s && %[2]s ? &%[1]s : NULL, 1, &%[2]s, false);",
				p.Name, p.Count)
		} else {
			i.inputs.add("struct code_digest digest = put_code(&call, %s, %s, %s, %t);", p.Name, p.Len, p.Count,
				p.Type == "char")
		}
		i.afterExit.add("set_program_code(find_handle(&call, result), %q, digest);", api.CodeForms[p.Name])
	case api.KernelArg:
		i.addKernelArgument(p)
	case api.Properties:
		i.inputs.add("%[1]s = pass_properties(&call, %[1]s, %[2]s);", p.Name, formatRuleTable(p.Type))
	case api.Status:
		i.beforeDriver.add("cl_int own_status = CL_SUCCESS;")
		i.beforeDriver.addIf("!errcode_ret", "errcode_ret = &own_status;")
	case api.In:
		i.addInput(p)
	case api.Out, api.Info:
		i.addOutput(p)
	}
}

func (i *interceptor) addKernelArgument(p api.Param) {
	i.inputs.add("void *real_handle;")
	i.inputs.add("%[1]s = pass_kernel_argument(&call, arg_index, %[1]s, %[2]s, &real_handle);", p.Name, p.Len)
	i.afterDriver.addIf("UNLIKELY("+hasFailed+")", "forget_last_kernel_argument();")
}

func (i *interceptor) addInput(p api.Param) {
	switch t := api.TypeNamed(p.Type); t.Class {
	case api.Handle:
		i.inputs.add("%[1]s = pass_handles(&call, %[1]s, %[2]s);", p.Name, p.Len)
	case api.Byte, api.Char:
		i.inputs.add("put_bytes(&call, %s, %s);", p.Name, p.Len)
	case api.Struct:
		i.addStructInput(p, t)
	default:
		put := fmt.Sprintf("put_numbers(&call, %s, %s, %d);", p.Name, formatLength(p), t.Size)
		if p.Name == i.findSizeArray() {
			put = "uint64_t command_size = " + put
		}
		i.inputs.add("%s", put)
	}
}

// addStructInput gives the driver a translated copy of a struct that holds a handle.
func (i *interceptor) addStructInput(p api.Param, t *api.Type) {
	copyName, tagName := p.Name+"_copy", p.Name+"_tag"
	i.inputs.add("%s %s;", t.Name, copyName)
	i.inputs.add("if (is_readable(&call, %s, sizeof %s)) {", p.Name, copyName)
	i.inputs.add("  %s = *(const %s *)%s;", copyName, t.Name, p.Name)
	i.inputs.add("  uint8_t *%s = call.cursor++;", tagName)
	for _, field := range t.Fields {
		i.inputs.add("  %s", formatPassValue(field.Type, copyName+"."+field.Name))
	}
	i.inputs.add("  end_encoded(&call, %s);", tagName)
	if slices.ContainsFunc(t.Fields, func(f api.Field) bool { return isHandle(f.Type) }) {
		i.inputs.add("  %[1]s = call.is_proxy ? &%[2]s : %[1]s;", p.Name, copyName)
	}
	i.inputs.add("} else {")
	i.inputs.addBlock([]string{fmt.Sprintf("put_absent(&call, %s);", p.Name)})
}

// addOutput records what the driver wrote. To learn how much that is, the driver always gets an address for the
// count, but the record shows whether the program gave one.
func (i *interceptor) addOutput(p api.Param) {
	t, address, count := api.TypeNamed(p.Type), p.Name, formatLength(p)
	if slices.ContainsFunc(i.Params, func(other api.Param) bool { return other.Count == p.Name }) {
		address = fmt.Sprintf("(%[1]s == &own_count ? NULL : %[1]s)", p.Name)
	}
	if p.Count != "" {
		i.beforeDriver.add("%s own_count = %s;", i.Param(p.Count).Type, p.Len)
		i.beforeDriver.addIf(fmt.Sprintf("%s && !%s", p.Name, p.Count), p.Count+" = &own_count;")
		count = fmt.Sprintf("(%s ? MIN(*%s, %s) : 0)", p.Name, p.Count, p.Len)
	}
	isUnwritten := hasFailed
	var put string
	switch {
	case p.Pass == api.Info:
		i.addQueryResult(p, count)
		return
	case t.Class == api.Handle:
		origin := "ORIGIN_CREATED"
		if i.Role == api.Query {
			origin = "ORIGIN_QUERIED"
		}
		i.beforeDriver.addIf(p.Name, "reserve_objects(&call);")
		put = fmt.Sprintf("return_handles(&call, %s, %s, %s, %s);", address, count, formatKind(p.Type), origin)
		if p.Name == "event" && i.findBlockingFlag() != "" {
			isUnwritten += " && !" + i.addEventOfFailedCall()
		}
	case p.Len == "1":
		put = fmt.Sprintf("put_output_number(&call, %s, %d);", address, t.Size)
	case t.Class == api.Byte || t.Class == api.Struct:
		put = fmt.Sprintf("put_output_bytes(&call, %s, (size_t)%s * %d);", address, count, t.Size)
	default:
		put = fmt.Sprintf("put_numbers(&call, %s, %s, %d);", address, count, t.Size)
		if p.Name == "binary_status" { // which says which binary was refused
			isUnwritten += " && call.status != CL_INVALID_BINARY"
		}
	}
	i.outputs.addIfElse("UNLIKELY("+isUnwritten+")", fmt.Sprintf("put_absent(&call, %s);", address), put)
}

// addEventOfFailedCall returns the condition under which a blocking call has an event although it failed.
func (i *interceptor) addEventOfFailedCall() string {
	i.beforeDriver.add("bool may_fail_with_event = %s && num_events_in_wait_list > 0 && "+
		"is_readable(&call, event, sizeof *event);", i.findBlockingFlag())
	i.beforeDriver.add("cl_event previous_event = may_fail_with_event ? *event : NULL;")
	return "(call.status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST && may_fail_with_event && " +
		"*event != previous_event)"
}

func (i *interceptor) addQueryResult(p api.Param, size string) {
	queryType := i.Param(p.Query).Type
	i.outputs.add("if (UNLIKELY(%s)) {", hasFailed)
	i.outputs.add("  put_absent(&call, %s);", p.Name)
	var conditions []string
	for _, rule := range listKeyRules(queryType) {
		conditions = append(conditions, p.Query+" == "+rule.name)
	}
	if len(conditions) > 0 {
		i.outputs.add("} else if (UNLIKELY(%s) && %s) {", strings.Join(conditions, " || "), p.Name)
		i.outputs.add("  call.cursor = return_query_result(call, %s, %s, %s, %s);",
			p.Name, size, formatRuleTable(queryType), p.Query)
	}
	i.outputs.add("} else {")
	i.outputs.addBlock([]string{fmt.Sprintf("put_output_bytes(&call, %s, %s);", p.Name, size)})
}

func (i *interceptor) addResult() {
	switch {
	case isHandle(i.Returns):
		origin := "ORIGIN_CREATED"
		if i.Role == api.Build { // addBuild has registered it
			origin = "ORIGIN_QUERIED"
		}
		i.beforeDriver.add("reserve_objects(&call);")
		i.outputs.add("result = return_handle(&call, result, %s, %s);", formatKind(i.Returns), origin)
	case hasResult(i.Function):
		i.outputs.add("%s", formatPutNumber(i.Returns, "result"))
	}
}

// addCallback has a callback that takes a handle recorded, and given the program's handle.
func (i *interceptor) addCallback(p api.Param) {
	subjectType := p.Signature[0].Type
	if !isHandle(subjectType) {
		return
	}
	if !hasStack(i.Function) {
		i.beforeDriver.add("record_call_stack(call.stream);")
	}
	i.beforeDriver.add("struct closure *closure = wrap_callback(&call, %s, (void **)&%s, &user_data, %d);",
		formatFirstObject(subjectType), p.Name, len(p.Signature))
	isUnused := hasFailed
	if i.Role == api.Build { // A build that fails may still call back, now or later.
		isUnused = "call.is_out_of_memory"
	}
	i.afterExit.addIf("closure && "+isUnused, "free_closure(closure);")
}
