package api

var (
	memProperties = properties("cl_mem_properties", "properties")
	hostPtr       = ptr("host_ptr")
	imageType     = val("cl_mem_object_type", "image_type")
	imageFormat   = in("cl_image_format", "image_format", "1")
	imageShape    = join(imageFormat, in("cl_image_desc", "image_desc", "1"))
)

// sizeOfResult is the Bytes of a function whose driver decides how large the new object is.
const sizeOfResult = "mem_size(result)"

// memoryFunctions are the core functions of buffers, images, pipes and shared virtual memory.
var memoryFunctions = []Function{
	create("cl_mem", "clCreateBuffer", context, memFlags, sizes("size"), hostPtr).bytes("size"),
	create("cl_mem", "clCreateBufferWithProperties", context, memProperties, memFlags, sizes("size"), hostPtr).bytes("size"),
	create("cl_mem", "clCreateSubBuffer", mem("buffer"), memFlags, val("cl_buffer_create_type", "buffer_create_type"),
		in("cl_buffer_region", "buffer_create_info", "1").declared("const void *")),
	create("cl_mem", "clCreateImage", context, memFlags, imageShape, hostPtr).bytes(sizeOfResult),
	create("cl_mem", "clCreateImageWithProperties", context, memProperties, memFlags, imageShape, hostPtr).bytes(sizeOfResult),
	create("cl_mem", "clCreateImage2D", context, memFlags, imageFormat,
		sizes("image_width", "image_height", "image_row_pitch"), hostPtr).bytes(sizeOfResult),
	create("cl_mem", "clCreateImage3D", context, memFlags, imageFormat,
		sizes("image_width", "image_height", "image_depth", "image_row_pitch", "image_slice_pitch"), hostPtr).bytes(sizeOfResult),
	create("cl_mem", "clCreatePipe", context, memFlags, number("pipe_packet_size", "pipe_max_packets"),
		properties("cl_pipe_properties", "properties")).bytes("(size_t)pipe_packet_size * pipe_max_packets"),
	call("clRetainMemObject", Retain, mem("memobj")),
	call("clReleaseMemObject", Release, mem("memobj")),
	call("clSetMemObjectDestructorCallback", Other, mem("memobj"), callback("pfn_notify", mem("memobj"))),
	query("clGetMemObjectInfo", "cl_mem_info", mem("memobj")),
	query("clGetImageInfo", "cl_image_info", mem("image")),
	query("clGetPipeInfo", "cl_pipe_info", mem("pipe")),
	call("clGetSupportedImageFormats", Query, context, memFlags, imageType,
		outList("cl_image_format", "num_entries", "image_formats", "num_image_formats")),

	returning("void *", "clSVMAlloc", Alloc, context, memFlags, sizes("size"), number("alignment")).bytes("size"),
	returning("void", "clSVMFree", Free, context, ptr("svm_pointer")),
}
