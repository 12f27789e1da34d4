package api

var (
	svmProperties = properties("cl_svm_alloc_properties_khr", "properties")
	usmAllocation = join(memProperties, sizes("size"), number("alignment"), errcode)
	accelerator   = val("cl_accelerator_intel", "accelerator")
	hostPipe      = join(program, text("pipe_symbol"))
)

// extensionFunctions are the rest of the extensions in the Khronos registry.
var extensionFunctions = []Function{
	alias("clCreateCommandQueueWithPropertiesKHR", objectFunctions, "clCreateCommandQueueWithProperties"),
	alias("clCreateProgramWithILKHR", programFunctions, "clCreateProgramWithIL"),
	alias("clGetKernelSuggestedLocalWorkSizeKHR", programFunctions, "clGetKernelSuggestedLocalWorkSize"),
	call("clGetKernelSubGroupInfoKHR", Query, val("cl_kernel", "in_kernel"), val("cl_device_id", "in_device"), subGroupQuery),
	call("clTerminateContextKHR", Other, context),
	returning("void *", "clSVMAllocWithPropertiesKHR", Alloc, context, svmProperties, number("svm_type_index"),
		sizes("size"), errcode).bytes("size"),
	call("clSVMFreeWithPropertiesKHR", Free, context, properties("cl_svm_free_properties_khr", "properties"),
		val("cl_svm_free_flags_khr", "flags"), ptr("ptr")),
	query("clGetSVMPointerInfoKHR", "cl_svm_pointer_info_khr", context, device, constPtr("ptr")),
	call("clGetSVMSuggestedTypeIndexKHR", Query, context,
		val("cl_svm_capabilities_khr", "required_capabilities", "desired_capabilities"), svmProperties, sizes("size"),
		out("cl_uint", "suggested_svm_type_index")),

	call("clCreateSubDevicesEXT", Create, val("cl_device_id", "in_device"),
		properties("cl_device_partition_property_ext", "properties"),
		outList("cl_device_id", "num_entries", "out_devices", "num_devices")),
	call("clRetainDeviceEXT", Retain, device),
	call("clReleaseDeviceEXT", Release, device),
	enqueue("clEnqueueMigrateMemObjectEXT", Transfer, memObjects, val("cl_mem_migration_flags_ext", "flags")),
	call("clSetKernelArgDevicePointerEXT", SetArg, argument, val("cl_mem_device_address_ext", "arg_value")),
	query("clGetImageRequirementsInfoEXT", "cl_image_requirements_info_ext", context, memProperties, memFlags, imageShape),

	alias("clSVMAllocARM", memoryFunctions, "clSVMAlloc"),
	alias("clSVMFreeARM", memoryFunctions, "clSVMFree"),
	alias("clEnqueueSVMFreeARM", enqueueFunctions, "clEnqueueSVMFree"),
	alias("clEnqueueSVMMemcpyARM", enqueueFunctions, "clEnqueueSVMMemcpy"),
	alias("clEnqueueSVMMemFillARM", enqueueFunctions, "clEnqueueSVMMemFill"),
	alias("clEnqueueSVMMapARM", enqueueFunctions, "clEnqueueSVMMap"),
	alias("clEnqueueSVMUnmapARM", enqueueFunctions, "clEnqueueSVMUnmap"),
	alias("clSetKernelArgSVMPointerARM", programFunctions, "clSetKernelArgSVMPointer"),
	call("clSetKernelExecInfoARM", Other, kernel, val("cl_kernel_exec_info_arm", "param_name"), sizes("param_value_size"),
		raw("param_value", "param_value_size")),

	returning("void *", "clHostMemAllocINTEL", Alloc, context, usmAllocation).bytes("size"),
	returning("void *", "clDeviceMemAllocINTEL", Alloc, context, device, usmAllocation).bytes("size"),
	returning("void *", "clSharedMemAllocINTEL", Alloc, context, device, usmAllocation).bytes("size"),
	call("clMemFreeINTEL", Free, context, ptr("ptr")),
	call("clMemBlockingFreeINTEL", Free, context, ptr("ptr")),
	query("clGetMemAllocInfoINTEL", "cl_mem_info_intel", context, constPtr("ptr")),
	alias("clSetKernelArgMemPointerINTEL", programFunctions, "clSetKernelArgSVMPointer"),
	enqueue("clEnqueueMemsetINTEL", Transfer, ptr("dst_ptr"), val("cl_int", "value"), sizes("size")).bytes("size"),
	enqueue("clEnqueueMemFillINTEL", Transfer, ptr("dst_ptr"), pattern, sizes("size")).bytes("size"),
	enqueue("clEnqueueMemcpyINTEL", Transfer, boolean("blocking"), copySVM).bytes("size"),
	enqueue("clEnqueueMigrateMemINTEL", Transfer, constPtr("ptr"), sizes("size"), migrationFlags).bytes("size"),
	enqueue("clEnqueueMemAdviseINTEL", Enqueue, constPtr("ptr"), sizes("size"), val("cl_mem_advice_intel", "advice")),
	alias("clCreateBufferWithPropertiesINTEL", memoryFunctions, "clCreateBufferWithProperties"),
	enqueue("clEnqueueReadHostPipeINTEL", Transfer, hostPipe, boolean("blocking_read"), ptr("ptr"), sizes("size")).bytes("size"),
	enqueue("clEnqueueWriteHostPipeINTEL", Transfer, hostPipe, boolean("blocking_write"), constPtr("ptr"),
		sizes("size")).bytes("size"),
	create("cl_accelerator_intel", "clCreateAcceleratorINTEL", context, val("cl_accelerator_type_intel", "accelerator_type"),
		sizes("descriptor_size"), raw("descriptor", "descriptor_size")),
	call("clRetainAcceleratorINTEL", Retain, accelerator),
	call("clReleaseAcceleratorINTEL", Release, accelerator),
	query("clGetAcceleratorInfoINTEL", "cl_accelerator_info_intel", accelerator),

	enqueue("clEnqueueGenerateMipmapIMG", Enqueue, mem("src_image", "dst_image"),
		val("cl_mipmap_filter_mode_img", "mipmap_filter_mode"),
		sizeArrays("2", "array_region", "mip_region")),
	call("clCancelCommandsIMG", Other, in("cl_event", "event_list", "num_events_in_list"), sizes("num_events_in_list")),

	query("clGetDeviceImageInfoQCOM", "cl_image_pitch_info_qcom", device, sizes("image_width", "image_height"), imageFormat),
	call("clSetPerfHintQCOM", Other, context, val("cl_perf_hint_qcom", "perf_hint")),

	call("clSetContentSizeBufferPoCL", Other, mem("buffer", "content_size_buffer")),
}
