package calls

import (
	"slices"

	"cltap/internal/opencl/api"
)

// hasStack reports whether every call of the function has a stack, and not only a call that fails.
func hasStack(function api.Function) bool {
	return function.Enqueues() || slices.Contains([]api.Role{api.Create, api.Alloc, api.Build, api.Wait}, function.Role)
}

// addStack adds the steps of layer/stacks.h. The stack's number precedes the other inputs.
func (i *interceptor) addStack() {
	if !hasStack(i.Function) {
		i.afterDriver.addIf("UNLIKELY("+hasFailed+")", "record_call_stack(call.stream);")
		return
	}
	i.beforeEntry.add("uint32_t stack_number = capture_stack();")
	i.inputs = slices.Insert(i.inputs, 0, "put_number(&call, stack_number);")
}
