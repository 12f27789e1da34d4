package api

var (
	sharedObjects = list("cl_mem", "num_objects", "mem_objects")
	glTexture     = join(context, memFlags, val("cl_GLenum", "target"), val("cl_GLint", "miplevel"), val("cl_GLuint", "texture"))
	semaphore     = val("cl_semaphore_khr", "sema_object")
	semaphores    = join(list("cl_semaphore_khr", "num_sema_objects", "sema_objects"),
		in("cl_semaphore_payload_khr", "sema_payload_list", "num_sema_objects"))
)

// sharingFunctions share memory and synchronise with other APIs.
var sharingFunctions = []Function{
	query("clGetGLContextInfoKHR", "cl_gl_context_info", contextProperties),
	create("cl_mem", "clCreateFromGLBuffer", context, memFlags, val("cl_GLuint", "bufobj")),
	create("cl_mem", "clCreateFromGLRenderbuffer", context, memFlags, val("cl_GLuint", "renderbuffer")),
	create("cl_mem", "clCreateFromGLTexture", glTexture),
	create("cl_mem", "clCreateFromGLTexture2D", glTexture),
	create("cl_mem", "clCreateFromGLTexture3D", glTexture),
	create("cl_event", "clCreateEventFromGLsyncKHR", context, val("cl_GLsync", "sync")),
	call("clGetGLObjectInfo", Query, mem("memobj"), out("cl_gl_object_type", "gl_object_type"), out("cl_GLuint", "gl_object_name")),
	query("clGetGLTextureInfo", "cl_gl_texture_info", mem("memobj")),
	enqueue("clEnqueueAcquireGLObjects", Enqueue, sharedObjects),
	enqueue("clEnqueueReleaseGLObjects", Enqueue, sharedObjects),
	call("clGetSupportedGLTextureFormatsINTEL", Query, context, memFlags, imageType,
		outList("cl_GLenum", "num_entries", "gl_formats", "num_texture_formats")),

	create("cl_mem", "clCreateFromEGLImageKHR", context, ptr("egldisplay"), ptr("eglimage"), memFlags,
		properties("cl_egl_image_properties_khr", "properties")),
	create("cl_event", "clCreateEventFromEGLSyncKHR", context, ptr("sync"), ptr("display")),
	enqueue("clEnqueueAcquireEGLObjectsKHR", Enqueue, sharedObjects),
	enqueue("clEnqueueReleaseEGLObjectsKHR", Enqueue, sharedObjects),

	call("clGetDeviceIDsFromVA_APIMediaAdapterINTEL", Query, platform,
		val("cl_va_api_device_source_intel", "media_adapter_type"), ptr("media_adapter"),
		val("cl_va_api_device_set_intel", "media_adapter_set"), foundDevices),
	create("cl_mem", "clCreateFromVA_APIMediaSurfaceINTEL", context, memFlags,
		in("cl_uint", "surface", "1").declared("cl_uint *"), number("plane")),
	enqueue("clEnqueueAcquireVA_APIMediaSurfacesINTEL", Enqueue, sharedObjects),
	enqueue("clEnqueueReleaseVA_APIMediaSurfacesINTEL", Enqueue, sharedObjects),
	call("clGetSupportedVA_APIMediaSurfaceFormatsINTEL", Query, context, memFlags, imageType,
		number("plane", "num_entries"), ptr("va_api_formats"), out("cl_uint", "num_surface_formats")),

	enqueue("clEnqueueAcquireExternalMemObjectsKHR", Enqueue, memObjects),
	enqueue("clEnqueueReleaseExternalMemObjectsKHR", Enqueue, memObjects),
	enqueue("clEnqueueAcquireGrallocObjectsIMG", Enqueue, sharedObjects),
	enqueue("clEnqueueReleaseGrallocObjectsIMG", Enqueue, sharedObjects),
	create("cl_mem", "clImportMemoryARM", context, memFlags, properties("cl_import_properties_arm", "properties"),
		ptr("memory"), sizes("size")),

	create("cl_semaphore_khr", "clCreateSemaphoreWithPropertiesKHR", context,
		properties("cl_semaphore_properties_khr", "sema_props")),
	call("clRetainSemaphoreKHR", Retain, semaphore),
	call("clReleaseSemaphoreKHR", Release, semaphore),
	query("clGetSemaphoreInfoKHR", "cl_semaphore_info_khr", semaphore),
	enqueue("clEnqueueWaitSemaphoresKHR", Enqueue, semaphores),
	enqueue("clEnqueueSignalSemaphoresKHR", Enqueue, semaphores),
	call("clGetSemaphoreHandleForTypeKHR", Query, semaphore, device,
		val("cl_external_semaphore_handle_type_khr", "handle_type"), sizes("handle_size"),
		params{{Name: "handle_ptr", C: "void *", Type: "uint8_t", Pass: Out, Len: "handle_size", Count: "handle_size_ret"}},
		out("size_t", "handle_size_ret")),
	call("clReImportSemaphoreSyncFdKHR", Other, semaphore,
		properties("cl_semaphore_reimport_properties_khr", "reimport_props").declared("cl_semaphore_reimport_properties_khr *"),
		val("int", "fd")),
}
