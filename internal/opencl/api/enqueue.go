package api

// The Bytes of commands that work on a region.
const (
	volume      = "region[0] * region[1] * region[2]"
	imageVolume = volume + " * pixel_size(image)"
)

// The parameters of commands that can also be recorded in a command buffer.
var (
	copyBuffer     = join(mem("src_buffer", "dst_buffer"), sizes("src_offset", "dst_offset", "size"))
	copyBufferRect = join(mem("src_buffer", "dst_buffer"), copyRect)
	copyRect       = join(xyz("src_origin", "dst_origin", "region"),
		sizes("src_row_pitch", "src_slice_pitch", "dst_row_pitch", "dst_slice_pitch"))
	copyImage         = join(mem("src_image", "dst_image"), xyz("src_origin", "dst_origin", "region"))
	copyImageToBuffer = join(mem("src_image", "dst_buffer"), xyz("src_origin", "region"), sizes("dst_offset"))
	copyBufferToImage = join(mem("src_buffer", "dst_image"), sizes("src_offset"), xyz("dst_origin", "region"))
	fillBuffer        = join(mem("buffer"), pattern, sizes("offset", "size"))
	// The size of a fill colour depends on the image's format, so only its address is recorded.
	fillImage = join(mem("image"), constPtr("fill_color"), xyz("origin", "region"))
	copySVM   = join(ptr("dst_ptr"), constPtr("src_ptr"), sizes("size"))
	fillSVM   = join(ptr("svm_ptr"), pattern, sizes("size"))
)

var (
	hostRect = join(xyz("buffer_origin", "host_origin", "region"),
		sizes("buffer_row_pitch", "buffer_slice_pitch", "host_row_pitch", "host_slice_pitch"))
	mapping        = join(boolean("blocking_map"), val("cl_map_flags", "map_flags"))
	migrationFlags = val("cl_mem_migration_flags", "flags")
	svmPointers    = list("void *", "num_svm_pointers", "svm_pointers")
)

// enqueueFunctions are the core functions that put a command on a queue.
var enqueueFunctions = []Function{
	enqueue("clEnqueueNDRangeKernel", Launch, ndRange),
	enqueue("clEnqueueTask", Launch, kernel),
	enqueue("clEnqueueNativeKernel", Launch, val("cl_native_function", "user_func"), ptr("args"), sizes("cb_args"),
		list("cl_mem", "num_mem_objects", "mem_list"), ptr("args_mem_loc").declared("const void **")),

	enqueue("clEnqueueReadBuffer", Transfer, mem("buffer"), boolean("blocking_read"), sizes("offset", "size"),
		ptr("ptr")).bytes("size"),
	enqueue("clEnqueueWriteBuffer", Transfer, mem("buffer"), boolean("blocking_write"), sizes("offset", "size"),
		constPtr("ptr")).bytes("size"),
	enqueue("clEnqueueReadBufferRect", Transfer, mem("buffer"), boolean("blocking_read"), hostRect, ptr("ptr")).bytes(volume),
	enqueue("clEnqueueWriteBufferRect", Transfer, mem("buffer"), boolean("blocking_write"), hostRect,
		constPtr("ptr")).bytes(volume),
	enqueue("clEnqueueCopyBuffer", Transfer, copyBuffer).bytes("size"),
	enqueue("clEnqueueCopyBufferRect", Transfer, copyBufferRect).bytes(volume),
	enqueue("clEnqueueFillBuffer", Transfer, fillBuffer).bytes("size"),
	enqueue("clEnqueueMigrateMemObjects", Transfer, memObjects, migrationFlags),

	enqueue("clEnqueueReadImage", Transfer, mem("image"), boolean("blocking_read"), xyz("origin", "region"),
		sizes("row_pitch", "slice_pitch"), ptr("ptr")).bytes(imageVolume),
	enqueue("clEnqueueWriteImage", Transfer, mem("image"), boolean("blocking_write"), xyz("origin", "region"),
		sizes("input_row_pitch", "input_slice_pitch"), constPtr("ptr")).bytes(imageVolume),
	enqueue("clEnqueueCopyImage", Transfer, copyImage).bytes(volume + " * pixel_size(src_image)"),
	enqueue("clEnqueueCopyImageToBuffer", Transfer, copyImageToBuffer).bytes(volume + " * pixel_size(src_image)"),
	enqueue("clEnqueueCopyBufferToImage", Transfer, copyBufferToImage).bytes(volume + " * pixel_size(dst_image)"),
	enqueue("clEnqueueFillImage", Transfer, fillImage).bytes(imageVolume),

	returning("void *", "clEnqueueMapBuffer", Map, queue, mem("buffer"), mapping, sizes("offset", "size"),
		events, errcode).bytes("size"),
	returning("void *", "clEnqueueMapImage", Map, queue, mem("image"), mapping, xyz("origin", "region"),
		out("size_t", "image_row_pitch"), out("size_t", "image_slice_pitch"), events, errcode).bytes(imageVolume),
	enqueue("clEnqueueUnmapMemObject", Map, mem("memobj"), ptr("mapped_ptr")),

	enqueue("clEnqueueSVMMemcpy", Transfer, boolean("blocking_copy"), copySVM).bytes("size"),
	enqueue("clEnqueueSVMMemFill", Transfer, fillSVM).bytes("size"),
	enqueue("clEnqueueSVMMigrateMem", Transfer, svmPointers, in("size_t", "sizes", "num_svm_pointers"), migrationFlags),
	enqueue("clEnqueueSVMMap", Map, boolean("blocking_map"), val("cl_map_flags", "flags"), ptr("svm_ptr"),
		sizes("size")).bytes("size"),
	enqueue("clEnqueueSVMUnmap", Map, ptr("svm_ptr")),
	enqueue("clEnqueueSVMFree", Enqueue, svmPointers.declared("void **"),
		callback("pfn_free_func", val("cl_command_queue", "queue"), number("num_svm_pointers"),
			ptr("svm_pointers").declared("void **"))),

	enqueue("clEnqueueMarkerWithWaitList", Enqueue),
	enqueue("clEnqueueBarrierWithWaitList", Enqueue),
	call("clEnqueueMarker", Enqueue, queue, out("cl_event", "event")),
	call("clEnqueueBarrier", Enqueue, queue),
	call("clEnqueueWaitForEvents", Enqueue, queue, eventList),
}
