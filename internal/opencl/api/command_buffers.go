package api

import (
	"slices"
	"strings"
)

var (
	commandBuffer = val("cl_command_buffer_khr", "command_buffer")
	queues        = list("cl_command_queue", "num_queues", "queues")
	syncPoints    = join(list("cl_sync_point_khr", "num_sync_points_in_wait_list", "sync_point_wait_list"),
		out("cl_sync_point_khr", "sync_point"), out("cl_mutable_command_khr", "mutable_handle"))
)

// record is a function that adds a command to a command buffer.
func record(name string, runs ...params) Function {
	return call(name, Other, commandBuffer, queue, properties("cl_command_properties_khr", "properties"),
		join(runs...), syncPoints)
}

// commandBufferFunctions are cl_khr_command_buffer and the extensions that build on it.
var commandBufferFunctions = []Function{
	create("cl_command_buffer_khr", "clCreateCommandBufferKHR", queues,
		properties("cl_command_buffer_properties_khr", "properties")),
	call("clRetainCommandBufferKHR", Retain, commandBuffer),
	call("clReleaseCommandBufferKHR", Release, commandBuffer),
	call("clFinalizeCommandBufferKHR", Other, commandBuffer),
	call("clEnqueueCommandBufferKHR", Launch, queues.declared("cl_command_queue *"), commandBuffer, events),
	query("clGetCommandBufferInfoKHR", "cl_command_buffer_info_khr", commandBuffer),

	record("clCommandNDRangeKernelKHR", ndRange),
	record("clCommandBarrierWithWaitListKHR"),
	record("clCommandCopyBufferKHR", copyBuffer),
	record("clCommandCopyBufferRectKHR", copyBufferRect),
	record("clCommandCopyBufferToImageKHR", copyBufferToImage),
	record("clCommandCopyImageKHR", copyImage),
	record("clCommandCopyImageToBufferKHR", copyImageToBuffer),
	record("clCommandFillBufferKHR", fillBuffer),
	record("clCommandFillImageKHR", fillImage),
	record("clCommandSVMMemcpyKHR", copySVM),
	record("clCommandSVMMemFillKHR", fillSVM),

	call("clUpdateMutableCommandsKHR", Other, commandBuffer,
		list("cl_command_buffer_update_type_khr", "num_configs", "config_types"), ptr("configs").declared("const void **")),
	query("clGetMutableCommandInfoKHR", "cl_mutable_command_info_khr", val("cl_mutable_command_khr", "command")),
	create("cl_command_buffer_khr", "clRemapCommandBufferKHR", commandBuffer, boolean("automatic"), queues,
		list("cl_mutable_command_khr", "num_handles", "handles"),
		outArray("cl_mutable_command_khr", "handles_ret", "num_handles")),
}

// drafts are the recorded commands as they were before DraftsEnd. Only a kernel had properties then.
func drafts() (list []Function) {
	for _, f := range commandBufferFunctions {
		if strings.HasPrefix(f.Name, "clCommand") && f.Param("kernel") == nil {
			f.DraftOf = f.Name
			f.Name += "_draft"
			f.Params = slices.DeleteFunc(slices.Clone(f.Params), func(p Param) bool { return p.Pass == Properties })
			list = append(list, f)
		}
	}
	return list
}
