package api

var (
	contextProperties = properties("cl_context_properties", "properties")
	contextNotify     = callback("pfn_notify", text("errinfo"), constPtr("private_info"), sizes("cb"))
	deviceType        = val("cl_device_type", "device_type")
	foundDevices      = outList("cl_device_id", "num_entries", "devices", "num_devices")
	eventList         = list("cl_event", "num_events", "event_list")
	sampler           = val("cl_sampler", "sampler")
)

// objectFunctions are the core functions of platforms, devices, contexts, queues, samplers and events.
var objectFunctions = []Function{
	call("clGetPlatformIDs", Query, outList("cl_platform_id", "num_entries", "platforms", "num_platforms")),
	query("clGetPlatformInfo", "cl_platform_info", platform),
	returning("void *", "clGetExtensionFunctionAddress", Query, text("func_name")),
	returning("void *", "clGetExtensionFunctionAddressForPlatform", Query, platform, text("func_name")),

	call("clGetDeviceIDs", Query, platform, deviceType, foundDevices),
	query("clGetDeviceInfo", "cl_device_info", device),
	call("clCreateSubDevices", Create, val("cl_device_id", "in_device"),
		properties("cl_device_partition_property", "properties"),
		outList("cl_device_id", "num_devices", "out_devices", "num_devices_ret")),
	call("clRetainDevice", Retain, device),
	call("clReleaseDevice", Release, device),
	call("clGetDeviceAndHostTimer", Query, device, out("cl_ulong", "device_timestamp"), out("cl_ulong", "host_timestamp")),
	call("clGetHostTimer", Query, device, out("cl_ulong", "host_timestamp")),

	create("cl_context", "clCreateContext", contextProperties, list("cl_device_id", "num_devices", "devices"), contextNotify),
	create("cl_context", "clCreateContextFromType", contextProperties, deviceType, contextNotify),
	call("clRetainContext", Retain, context),
	call("clReleaseContext", Release, context),
	query("clGetContextInfo", "cl_context_info", context),
	call("clSetContextDestructorCallback", Other, context, callback("pfn_notify", context)),

	create("cl_command_queue", "clCreateCommandQueue", context, device, val("cl_command_queue_properties", "properties")),
	create("cl_command_queue", "clCreateCommandQueueWithProperties", context, device,
		properties("cl_queue_properties", "properties")),
	call("clRetainCommandQueue", Retain, queue),
	call("clReleaseCommandQueue", Release, queue),
	query("clGetCommandQueueInfo", "cl_command_queue_info", queue),
	call("clSetCommandQueueProperty", Other, queue, val("cl_command_queue_properties", "properties"),
		boolean("enable"), out("cl_command_queue_properties", "old_properties")),
	call("clSetDefaultDeviceCommandQueue", Other, context, device, queue),
	call("clFlush", Other, queue),
	call("clFinish", Wait, queue),

	create("cl_sampler", "clCreateSampler", context, boolean("normalized_coords"),
		val("cl_addressing_mode", "addressing_mode"), val("cl_filter_mode", "filter_mode")),
	create("cl_sampler", "clCreateSamplerWithProperties", context, properties("cl_sampler_properties", "sampler_properties")),
	call("clRetainSampler", Retain, sampler),
	call("clReleaseSampler", Release, sampler),
	query("clGetSamplerInfo", "cl_sampler_info", sampler),

	create("cl_event", "clCreateUserEvent", context),
	call("clRetainEvent", Retain, event),
	call("clReleaseEvent", Release, event),
	call("clWaitForEvents", Wait, eventList),
	query("clGetEventInfo", "cl_event_info", event),
	query("clGetEventProfilingInfo", "cl_profiling_info", event),
	call("clSetUserEventStatus", Other, event, val("cl_execution_status", "execution_status")),
	call("clSetEventCallback", Other, event, val("cl_execution_status", "command_exec_callback_type"),
		callback("pfn_notify", event, val("cl_execution_status", "event_command_status"))),
}
