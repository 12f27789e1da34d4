package api

var (
	deviceList    = list("cl_device_id", "num_devices", "device_list")
	buildOptions  = join(deviceList, text("options"))
	programNotify = callback("pfn_notify", program)
	subGroupQuery = join(val("cl_kernel_sub_group_info", "param_name"), sizes("input_value_size"),
		in("size_t", "input_value", "input_value_size / sizeof(size_t)").declared("const void *"), answer)
)

// CodeForms maps the name of a parameter that passes Code to the name of that form of code.
var CodeForms = map[string]string{"strings": "source", "binaries": "binary", "il": "IL"}

// programFunctions are the core functions of programs and kernels.
var programFunctions = []Function{
	create("cl_program", "clCreateProgramWithSource", context, number("count"),
		params{{Name: "strings", C: "const char **", Type: "char", Pass: Code, Len: "count", Count: "lengths"}},
		in("size_t", "lengths", "count")),
	create("cl_program", "clCreateProgramWithBinary", context, deviceList, in("size_t", "lengths", "num_devices"),
		params{{Name: "binaries", C: "const unsigned char **", Type: "uint8_t", Pass: Code, Len: "num_devices", Count: "lengths"}},
		outArray("status", "binary_status", "num_devices")),
	create("cl_program", "clCreateProgramWithIL", context,
		params{{Name: "il", C: "const void *", Type: "uint8_t", Pass: Code, Count: "length"}}, sizes("length")),
	create("cl_program", "clCreateProgramWithBuiltInKernels", context, deviceList, text("kernel_names")),
	call("clRetainProgram", Retain, program),
	call("clReleaseProgram", Release, program),
	call("clBuildProgram", Build, program, buildOptions, programNotify),
	call("clCompileProgram", Build, program, buildOptions, list("cl_program", "num_input_headers", "input_headers"),
		params{{Name: "header_include_names", C: "const char **", Type: "char", Pass: Texts, Len: "num_input_headers"}},
		programNotify),
	returning("cl_program", "clLinkProgram", Build, context, buildOptions,
		list("cl_program", "num_input_programs", "input_programs"), programNotify, errcode),
	call("clSetProgramReleaseCallback", Other, program, programNotify),
	call("clSetProgramSpecializationConstant", Other, program, number("spec_id"), sizes("spec_size"),
		raw("spec_value", "spec_size")),
	call("clUnloadCompiler", Other),
	call("clUnloadPlatformCompiler", Other, platform),
	query("clGetProgramInfo", "cl_program_info", program),
	query("clGetProgramBuildInfo", "cl_program_build_info", program, device),

	create("cl_kernel", "clCreateKernel", program, text("kernel_name")),
	call("clCreateKernelsInProgram", Create, program, outList("cl_kernel", "num_kernels", "kernels", "num_kernels_ret")),
	create("cl_kernel", "clCloneKernel", val("cl_kernel", "source_kernel")),
	call("clRetainKernel", Retain, kernel),
	call("clReleaseKernel", Release, kernel),
	call("clSetKernelArg", SetArg, argument, sizes("arg_size"),
		params{{Name: "arg_value", C: "const void *", Type: "uint8_t", Pass: KernelArg, Len: "arg_size"}}),
	call("clSetKernelArgSVMPointer", SetArg, argument, constPtr("arg_value")),
	call("clSetKernelExecInfo", Other, kernel, val("cl_kernel_exec_info", "param_name"), sizes("param_value_size"),
		raw("param_value", "param_value_size")),
	query("clGetKernelInfo", "cl_kernel_info", kernel),
	query("clGetKernelArgInfo", "cl_kernel_arg_info", argument),
	query("clGetKernelWorkGroupInfo", "cl_kernel_work_group_info", kernel, device),
	call("clGetKernelSubGroupInfo", Query, kernel, device, subGroupQuery),
	call("clGetKernelSuggestedLocalWorkSize", Query, queue, globalWork,
		outArray("size_t", "suggested_local_work_size", "work_dim")),
}
