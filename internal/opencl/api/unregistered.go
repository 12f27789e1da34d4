package api

var (
	svmRectCopy = join(ptr("dst_ptr"), constPtr("src_ptr"), xyz("dst_origin", "src_origin", "region"),
		sizes("dst_row_pitch", "dst_slice_pitch", "src_row_pitch", "src_slice_pitch"))
	pitchedRegion   = join(xyz("origin", "region"), sizes("row_pitch", "slice_pitch"))
	globalVariable  = join(program, text("name"))
	kernelAttribute = join(kernel, device, number("k_attr"), sizes("param_value_size"))
)

// recordPoCL is one of PoCL's own commands for command buffers, which take no properties.
func recordPoCL(name string, runs ...params) Function {
	return call(name, Other, commandBuffer, queue, join(runs...), syncPoints)
}

// unregisteredFunctions are those that drivers offer, but the Khronos registry lacks.
var unregisteredFunctions = []Function{
	create("cl_mem", "clCreateBufferNV", context, memFlags, val("cl_bitfield", "flags_NV"), sizes("size"), hostPtr).bytes("size"),
	call("clSetKernelAttributeNV", Other, kernelAttribute, raw("param_value", "param_value_size")),
	call("clGetKernelAttributeNV", Query, kernelAttribute, ptr("param_value"), out("size_t", "param_value_size_ret")),

	recordPoCL("clCommandSVMMemcpyPOCL", copySVM),
	recordPoCL("clCommandSVMMemcpyRectPOCL", svmRectCopy),
	recordPoCL("clCommandSVMMemfillPOCL", ptr("svm_ptr"), sizes("size"), pattern),
	recordPoCL("clCommandSVMMemfillRectPOCL", ptr("svm_ptr"), pitchedRegion, pattern),
	recordPoCL("clCommandReadBufferPOCL", mem("buffer"), sizes("offset", "size"), ptr("ptr")),
	recordPoCL("clCommandWriteBufferPOCL", mem("buffer"), sizes("offset", "size"), constPtr("ptr")),
	recordPoCL("clCommandReadBufferRectPOCL", mem("buffer"), hostRect, ptr("ptr")),
	recordPoCL("clCommandWriteBufferRectPOCL", mem("buffer"), hostRect, constPtr("ptr")),
	recordPoCL("clCommandReadImagePOCL", mem("image"), pitchedRegion, ptr("ptr")),
	recordPoCL("clCommandWriteImagePOCL", mem("image"), pitchedRegion, constPtr("ptr")),
	enqueue("clEnqueueSVMMemcpyRectPOCL", Transfer, boolean("blocking"), svmRectCopy).bytes(volume),
	enqueue("clEnqueueSVMMemFillRectPOCL", Transfer, ptr("svm_ptr"), pitchedRegion, pattern, sizes("size")).bytes(volume),
	create("cl_program", "clCreateProgramWithDefinedBuiltInKernelsEXP", context, deviceList,
		list("cl_uint", "num_kernels", "kernel_ids"),
		params{{Name: "kernel_names", C: "const char **", Type: "char", Pass: Texts, Len: "num_kernels"}},
		ptr("kernel_attributes").declared("const void **"), outArray("status", "device_support", "num_devices")),

	create("cl_mem", "clCreatePipeINTEL", context, memFlags, number("pipe_packet_size", "pipe_max_packets"),
		properties("cl_pipe_properties", "properties"), hostPtr, ptr("size_ret").declared("size_t *")),
	call("clGetDeviceFunctionPointerINTEL", Query, device, program, text("function_name"),
		out("cl_ulong", "function_pointer_ret")),
	call("clGetDeviceGlobalVariablePointerINTEL", Query, device, program, text("global_variable_name"),
		out("size_t", "global_variable_size_ret"), out("void *", "global_variable_pointer_ret")),
	enqueue("clEnqueueReadGlobalVariableINTEL", Transfer, globalVariable, boolean("blocking_read"),
		sizes("size", "offset"), ptr("ptr")).bytes("size"),
	enqueue("clEnqueueWriteGlobalVariableINTEL", Transfer, globalVariable, boolean("blocking_write"),
		sizes("size", "offset"), constPtr("ptr")).bytes("size"),
	call("clGetKernelMaxConcurrentWorkGroupCountINTEL", Query, queue, kernel, number("work_dim"),
		sizeArrays("work_dim", "global_work_offset", "local_work_size"), out("size_t", "max_work_group_count")),
	alias("clGetKernelSuggestedLocalWorkSizeINTEL", programFunctions, "clGetKernelSuggestedLocalWorkSize"),
	// The callback of Intel's own tracer sees the driver's calls, so the driver's handles are right for it.
	call("clCreateTracingHandleINTEL", Other, device, ptr("callback"), ptr("user_data"), out("void *", "handle")),
	call("clDestroyTracingHandleINTEL", Other, ptr("handle")),
	call("clEnableTracingINTEL", Other, ptr("handle")),
	call("clDisableTracingINTEL", Other, ptr("handle")),
	call("clGetTracingStateINTEL", Query, ptr("handle"), out("cl_bool", "enable")),
	call("clSetTracingPointINTEL", Other, ptr("handle"), number("fid"), boolean("enable")),
}
