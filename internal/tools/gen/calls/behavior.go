package calls

import (
	"fmt"
	"slices"
	"strings"

	"cltap/internal/opencl/api"
	"cltap/internal/tools/gen/abi"
)

// This file generates what interceptors do besides recording and translating their parameters.

const hasSucceeded = "call.status == CL_SUCCESS"

// isTimed reports whether the function's commands are timed on the device.
func (i *interceptor) isTimed() bool { return i.Enqueues() && i.Role != api.Enqueue }

// findBlockingFlag returns the parameter that makes the function wait for its command, or "".
func (i *interceptor) findBlockingFlag() string {
	index := slices.IndexFunc(i.Params, func(p api.Param) bool { return strings.HasPrefix(p.Name, "blocking") })
	if index < 0 {
		return ""
	}
	return i.Params[index].Name
}

// findSizeArray returns the parameter whose product is the size of a timed command, or "".
func (i *interceptor) findSizeArray() string {
	for _, name := range []string{"global_work_size", "region"} {
		if i.isTimed() && i.Param(name) != nil {
			return name
		}
	}
	return ""
}

func (i *interceptor) addRoleBehavior() {
	switch i.Role {
	case api.Retain:
		i.afterDriver.add("count_retain(&call, %s);", formatFirstObject(i.Params[0].Type))
	case api.Release:
		i.beforeDriver.add("struct object *released = count_release(&call, %s);", formatFirstObject(i.Params[0].Type))
		i.afterDriver.add("undo_failed_release(&call, released);")
	case api.SetArg:
		i.afterDriver.addIf(hasSucceeded, "mark_argument_set(&call, arg_index);")
	case api.Build:
		i.addBuild()
	}
	if i.isTimed() {
		i.addTiming()
	} else if i.Enqueues() {
		i.afterDriver.addIf("UNLIKELY(settings.synchronizes_commands) && "+hasSucceeded, "wait_for_command(&call);")
	}
	if i.Enqueues() {
		i.afterExit.addIf("UNLIKELY(settings.synchronizes_commands)", "record_sync_failure(call);")
	}
	if i.Bytes != "" {
		i.addByteCount()
	}
	// Programs probe with queries that fail, and the status says all there is to say.
	if i.Role != api.Query || i.Name == "clGetEventProfilingInfo" {
		argumentIndex := "NO_ARGUMENT_INDEX"
		if i.Role == api.SetArg {
			argumentIndex = "arg_index"
		}
		i.afterDriver.addIf("UNLIKELY("+hasFailed+")", "record_facts(call, ON_FAILURE, "+argumentIndex+");",
			"record_held_bytes(call.stream, call.status);")
	}
}

func (i *interceptor) addBuild() {
	if i.Returns == "cl_program" { // Its log and its binaries are the new program's.
		i.afterDriver.addIf("result",
			"add_call_object(&call, register_object(&call, result, KIND_PROGRAM, ORIGIN_CREATED));")
	} else {
		i.beforeDriver.add("uint64_t previous_origin = set_build_options(&call, options);")
		i.afterDriver.addIf("UNLIKELY("+hasFailed+")", "undo_rejected_build(&call, previous_origin);")
	}
	i.beforeDriver.addIf("settings.saves_programs", "record_facts(call, BEFORE_BUILD, NO_ARGUMENT_INDEX);")
	i.afterDriver.addIf("settings.saves_programs && "+hasSucceeded, "record_facts(call, AFTER_BUILD, NO_ARGUMENT_INDEX);")
}

func (i *interceptor) addByteCount() {
	condition := hasSucceeded
	if hasResult(i.Function) {
		condition += " && result"
	}
	if i.Param("image_desc") != nil { // An image over a buffer holds no memory of its own.
		condition += " && !(image_desc && image_desc->mem_object)"
	}
	if i.Param("region") != nil {
		condition += " && region"
	}
	i.afterDriver.addIf(condition, "byte_count = "+i.Bytes+";")
}

func (i *interceptor) addTiming() {
	size := "0"
	if i.findSizeArray() != "" {
		size = "command_size"
	} else if i.Param("size") != nil {
		size = "size"
	}
	isComplete := "false"
	if flag := i.findBlockingFlag(); flag != "" {
		isComplete = flag + " != CL_FALSE"
	}
	i.beforeDriver.add("struct command_timing timing;")
	i.beforeDriver.add("cl_event *program_event = event;")
	i.beforeDriver.add("event = begin_command_timing(&call, &timing, FUNCTION_%s, %s, event);", i.Name, size)
	i.afterDriver.add("event = program_event;")
	i.afterDriver.add("end_command_enqueue(&call, &timing);")
	i.afterDriver.add("bool is_complete = %s;", isComplete)
	i.afterDriver.addIf("UNLIKELY(settings.synchronizes_commands) && "+hasSucceeded,
		"is_complete |= wait_for_command(&call);")
	i.afterExit.add("finish_command_timing(&call, &timing, is_complete, event);")
	i.afterExit.addIf("call.outcome == TIMING_TIMED", "record_cpu_time(call.stream, is_complete);")
}

func (i *interceptor) addFunctionBehavior() {
	arguments := abi.Args(i.Params)
	switch i.Name {
	case "clGetPlatformIDs":
		i.beforeEntry.add("mark_platform_listing(&call);")
	case "clGetPlatformInfo":
		i.beforeEntry.add("mark_platform_query(&call, param_name, param_value);")
	case "clGetDeviceIDs":
		i.beforeEntry.add("mark_device_listing(&call);")
	case "clGetExtensionFunctionAddress":
		i.afterDriver.add("result = wrap_extension_function(&call, NULL, func_name, result);")
	case "clGetExtensionFunctionAddressForPlatform":
		i.afterDriver.add("result = wrap_extension_function(&call, platform, func_name, result);")

	case "clCreateContext", "clCreateContextFromType":
		i.beforeDriver.add("pfn_notify = filter_notifications(pfn_notify);")
	case "clCreateProgramWithSource":
		i.afterExit.addIf(hasSucceeded, "record_kernel_signatures(call, result, count, strings, lengths);")
	case "clCreateImage", "clCreateImageWithProperties":
		i.addImageFormats("is_readable(&call, image_desc, sizeof *image_desc) ? image_desc->image_type : 0")
	case "clCreateImage2D":
		i.addImageFormats("CL_MEM_OBJECT_IMAGE2D")
	case "clCreateImage3D":
		i.addImageFormats("CL_MEM_OBJECT_IMAGE3D")
	case "clEnqueueNativeKernel":
		i.inputs.addIf("call.is_proxy",
			"args = pass_native_arguments(&call, args, cb_args, num_mem_objects, &args_mem_loc);")
	case "clUpdateMutableCommandsKHR":
		i.inputs.addIf("call.is_proxy", "configs = pass_command_updates(&call, num_configs, config_types, configs);")

	case "clCreateCommandQueue":
		i.addQueueCreation("bits")
	case "clCreateCommandQueueWithProperties", "clCreateCommandQueueWithPropertiesKHR":
		i.addQueueCreation("list")
	case "clGetCommandQueueInfo":
		i.driverCall = "get_queue_info(&call, " + arguments + ")"
	case "clSetCommandQueueProperty":
		i.driverCall = "set_queue_property(&call, " + arguments + ")"
	case "clGetEventProfilingInfo":
		i.driverCall = "get_event_times(&call, " + arguments + ")"
	case "clEnqueueCommandBufferKHR":
		i.beforeDriver.addIf("num_queues == 0", "record_facts(call, ON_ENQUEUE, NO_ARGUMENT_INDEX);")
		i.driverCall = "would_refuse_command_buffer(&call, num_queues) ? CL_INCOMPATIBLE_COMMAND_QUEUE_KHR : " +
			i.driverCall

	case "clCreateUserEvent":
		i.afterExit.addIf("UNLIKELY(settings.synchronizes_commands)", "add_unset_user_event(find_handle(&call, result));")
	case "clSetUserEventStatus":
		i.afterExit.addIf("UNLIKELY(settings.synchronizes_commands) && "+hasSucceeded,
			fmt.Sprintf("remove_unset_user_event(%s);", formatFirstObject("cl_event")))
	}
}

// addImageFormats takes an expression for the type of the image that the function creates.
func (i *interceptor) addImageFormats(imageType string) {
	i.afterDriver.addIf("UNLIKELY("+hasFailed+")", "record_image_formats(call, flags, "+imageType+");")
}

// referenceCountQueries are of the objects that a driver's reference to an event can hold.
var referenceCountQueries = map[string]string{
	"clGetContextInfo":      "CL_CONTEXT_REFERENCE_COUNT",
	"clGetCommandQueueInfo": "CL_QUEUE_REFERENCE_COUNT",
	"clGetEventInfo":        "CL_EVENT_REFERENCE_COUNT",
	"clGetMemObjectInfo":    "CL_MEM_REFERENCE_COUNT",
	"clGetKernelInfo":       "CL_KERNEL_REFERENCE_COUNT",
}

// addCompletionTracking adds the steps of layer/completion.h and layer/deferred_samples.h.
func (i *interceptor) addCompletionTracking() {
	const (
		releaseEvents    = "release_deferred_samples();"
		waitForCallbacks = "wait_for_overdue_callbacks();"
		recordSamples    = "record_completed_samples();"
	)
	if query, exists := referenceCountQueries[i.Name]; exists {
		i.beforeDriver.addIf("UNLIKELY(param_name == "+query+")", releaseEvents, waitForCallbacks)
	}
	switch i.Name {
	case "clReleaseCommandQueue":
		i.beforeDriver.addIf("call.outcome == FREED_BIT", releaseEvents)
	case "clReleaseContext":
		i.beforeDriver.addIf("call.outcome == FREED_BIT", releaseEvents, waitForCallbacks)
	case "clFinish":
		i.beforeDriver.add("struct queue_state *state = get_queue_state(%s);", formatFirstObject("cl_command_queue"))
		i.beforeDriver.add("uint64_t started_count = get_started_count(state);")
		i.afterExit.addIf(hasSucceeded, "mark_commands_complete(state, started_count);", recordSamples)
	case "clWaitForEvents":
		i.afterExit.addIf(hasSucceeded, "mark_events_complete(call.is_proxy, num_events, event_list);", recordSamples)
	case "clGetEventInfo":
		i.afterExit.addIf(hasSucceeded+" && param_name == CL_EVENT_COMMAND_EXECUTION_STATUS && param_value && "+
			"*(const cl_int *)param_value == CL_COMPLETE", "mark_events_complete(call.is_proxy, 1, &event);", recordSamples)
	case "clSetUserEventStatus":
		i.beforeDriver.addIf("UNLIKELY(execution_status < CL_COMPLETE)", "expect_lost_callbacks();")
	}
}

// addMemoryUsage adds the steps of layer/memory_usage.h.
func (i *interceptor) addMemoryUsage() {
	switch {
	case i.Role == api.Create && i.Returns == "cl_mem":
		i.afterExit.add("count_memory_object(find_handle(&call, result), byte_count);")
	case i.Name == "clReleaseMemObject":
		const readSize = "uint64_t memory_size = get_memory_size(call.first_object);"
		i.beforeDriver = slices.Insert(i.beforeDriver, 0, readSize)
		i.afterDriver.add("count_memory_release(&call, memory_size);")
	case i.Role == api.Alloc:
		i.afterExit.add("count_allocation(&call, result, byte_count);")
	case i.Role == api.Free:
		i.beforeDriver.add("struct object *allocation = count_free(%s);", i.Params[len(i.Params)-1].Name)
		i.afterDriver.add("undo_failed_free(&call, allocation);")
	case i.Enqueues() && strings.HasPrefix(i.Name, "clEnqueueSVMFree"):
		i.afterDriver.addIf(hasSucceeded, "count_enqueued_frees(svm_pointers, num_svm_pointers);")
	}
}

// addQueueCreation takes the member of struct queue_request that holds the function's properties.
func (i *interceptor) addQueueCreation(member string) {
	i.beforeDriver.add("struct queue_request request = {.function = FUNCTION_%s, .context = context, .device = device, "+
		".%s = properties};", i.Name, member)
	i.driverCall = "create_queue(&call, &request, errcode_ret)"
	i.afterExit.add("init_queue_timing(&call, &request, find_handle(&call, result));")
}
