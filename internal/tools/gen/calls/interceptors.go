package calls

import (
	"fmt"
	"slices"
	"strings"

	"cltap/internal/opencl/api"
	"cltap/internal/tools/gen/abi"
)

// statements are lines of C.
type statements []string

func (s *statements) add(format string, args ...any) { *s = append(*s, fmt.Sprintf(format, args...)) }

// addIf adds statements that run under a condition.
func (s *statements) addIf(condition string, body ...string) {
	s.add("if (%s) {", condition)
	s.addBlock(body)
}

// addIfElse adds one statement for each outcome of a condition.
func (s *statements) addIfElse(condition, ifTrue, ifFalse string) {
	s.add("if (%s) {", condition)
	s.add("  %s", ifTrue)
	s.add("} else {")
	s.addBlock([]string{ifFalse})
}

func (s *statements) addBlock(body []string) {
	for _, statement := range body {
		s.add("  %s", statement)
	}
	s.add("}")
}

// interceptor holds the parts of one interceptor, in the order in which they run. layer/call.h has the steps
// between them.
type interceptor struct {
	api.Function
	beforeEntry  statements
	inputs       statements // record the arguments, and turn them into the driver's
	beforeDriver statements
	driverCall   string     // an expression
	afterDriver  statements // once the timer has stopped; may change call.outcome and byte_count
	outputs      statements // record the results, and turn them into the program's
	afterExit    statements
}

// includedModules are those that the interceptors call.
var includedModules = []string{
	"call", "callbacks", "completion", "deferred_samples",
	"discovery", "embedded_handles", "facts", "handles", "kernel_arguments",
	"kernel_descriptions", "memory_usage", "notifications", "properties", "queries", "queues", "settings", "stacks",
	"synchronization", "timing",
	"evidence", "signatures",
}

// GenerateInterceptors returns layer/interceptors_gen.c.
func GenerateInterceptors() []byte {
	var p printer
	p.WriteString(banner)
	for _, module := range includedModules {
		p.printLine(`#include "%s.h"`, module)
	}
	p.printLine("\n// For the expressions of api.Function.Bytes.")
	p.printLine("#define mem_size(mem) query_number(call.route, FUNCTION_clGetMemObjectInfo, mem, CL_MEM_SIZE)")
	p.printLine("#define pixel_size(image) query_number(call.route, FUNCTION_clGetImageInfo, image, CL_IMAGE_ELEMENT_SIZE)")
	p.printLine("\n// A record starts with at most three numbers.")
	p.printLine(`_Static_assert(%d * MAX_HANDLE_SIZE + 3 * MAX_VARINT_SIZE <= FIXED_PAYLOAD_SIZE, "payload");`+"\n",
		countMaxParameters())
	p.printRuleTables()
	for index, function := range listRecordedFunctions() {
		i := interceptor{Function: function, driverCall: formatNextCall(function)}
		for _, parameter := range function.Params {
			i.addParameter(parameter)
		}
		i.addResult()
		i.addRoleBehavior()
		i.addFunctionBehavior()
		i.addCompletionTracking()
		i.addMemoryUsage()
		i.addStack()
		p.printInterceptor(&i, index)
	}
	return p.Bytes()
}

func countMaxParameters() (count int) {
	for _, function := range api.Functions {
		count = max(count, len(function.Params))
	}
	return count
}

func formatNextCall(function api.Function) string {
	return fmt.Sprintf("NEXT(call.route, %s)(%s)", function.Name, abi.Args(function.Params))
}

// formatDriverStep calls the driver, unless the inputs could not be translated for it, and stops the timer.
func (i *interceptor) formatDriverStep() (step statements) {
	const cannotCall = "UNLIKELY(call.is_out_of_memory)"
	status, failure := "CL_SUCCESS", "NULL"
	step.add("restore_last_error(&call);")
	switch {
	case i.Returns == "void":
		step.addIf("!"+cannotCall, i.driverCall+";")
		step.add("stop_timer(&call, CL_SUCCESS);")
		return step
	case i.Returns == "cl_int":
		status, failure = "result", "CL_OUT_OF_HOST_MEMORY"
	case i.Param("errcode_ret") != nil:
		status, failure = "*errcode_ret", "fail_out_of_memory(errcode_ret)"
	}
	step.add("%s = %s ? %s : (%s);", abi.Declare(i.Returns, "result"), cannotCall, failure, i.driverCall)
	if isHandle(i.Returns) {
		step.add("__builtin_prefetch(get_bucket(result), 1); // overlaps the reading of the clock")
	}
	step.add("stop_timer(&call, %s);", status)
	return step
}

func (p *printer) printInterceptor(i *interceptor, index int) {
	var prologue statements
	prologue.add("struct call_storage storage;")
	prologue.add("struct call call;")
	prologue.addIf("!begin_call(&call, &storage, FUNCTION_"+i.Name+")", "return "+formatNextCall(i.Function)+";")
	epilogue := statements{"end_call(&call);"}
	if i.Returns != "void" {
		epilogue.add("return result;")
	}
	body := slices.Concat(
		prologue,
		i.beforeEntry,
		statements{fmt.Sprintf("begin_entry(&call, %d);", index)},
		i.inputs,
		statements{fmt.Sprintf("end_entry(&call, %d);", index)},
		i.beforeDriver,
		i.formatDriverStep(),
		statements{"uint64_t byte_count = 0;"},
		i.afterDriver,
		statements{fmt.Sprintf("begin_exit(&call, byte_count, %t);", len(i.outputs) > 0)},
		i.outputs,
		statements{"end_exit(&call);"},
		i.afterExit,
		epilogue,
	)
	p.printLine("\n%s {\n  %s\n}", abi.Function(i.Function, "intercept_"+i.Name), strings.Join(body, "\n  "))
}
