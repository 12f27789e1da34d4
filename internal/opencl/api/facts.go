package api

import "slices"

// Fact is a query that the recorder makes about the objects of a call that has failed, so that
// the failure can be explained with its numbers. An object that an answer names is asked about too.
type Fact struct {
	Function string // it takes the object, then perhaps a device or an argument's index
	Query    string
	When     When
}

// When says at what point a fact is gathered.
type When string

// OnEnqueue is for a command buffer's own queue, which the recorder knows without asking. The last
// two are only for CLTAP_SAVE_PROGRAMS. Source comes first, since a compiler can crash.
const (
	OnFailure   When = "ON_FAILURE"
	OnEnqueue   When = "ON_ENQUEUE"
	BeforeBuild When = "BEFORE_BUILD"
	AfterBuild  When = "AFTER_BUILD"
)

// ArgsSet is the one fact that the recorder knows itself: bit i is set if argument i of a kernel is.
const ArgsSet = "args_set"

func facts(function string, queries ...string) (list []Fact) {
	for _, query := range queries {
		list = append(list, Fact{Function: function, Query: query, When: OnFailure})
	}
	return list
}

func at(when When, list []Fact) []Fact {
	for i := range list {
		list[i].When = when
	}
	return list
}

// Facts holds every such query. A queue's device comes first, which makes it the first device
// that a kernel is asked about.
var Facts = slices.Concat(
	facts("clGetCommandQueueInfo", "CL_QUEUE_DEVICE", "CL_QUEUE_CONTEXT", "CL_QUEUE_PROPERTIES"),
	facts("clGetKernelInfo", ArgsSet, "CL_KERNEL_NUM_ARGS", "CL_KERNEL_CONTEXT"),
	facts("clGetKernelWorkGroupInfo", "CL_KERNEL_WORK_GROUP_SIZE", "CL_KERNEL_COMPILE_WORK_GROUP_SIZE", "CL_KERNEL_LOCAL_MEM_SIZE"),
	facts("clGetKernelArgInfo", "CL_KERNEL_ARG_TYPE_NAME", "CL_KERNEL_ARG_ADDRESS_QUALIFIER"),
	facts("clGetMemObjectInfo", "CL_MEM_SIZE", "CL_MEM_FLAGS", "CL_MEM_TYPE", "CL_MEM_CONTEXT"),
	facts("clGetImageInfo", "CL_IMAGE_WIDTH", "CL_IMAGE_HEIGHT", "CL_IMAGE_DEPTH", "CL_IMAGE_ARRAY_SIZE", "CL_IMAGE_FORMAT"),
	facts("clGetEventInfo", "CL_EVENT_CONTEXT", "CL_EVENT_COMMAND_TYPE", "CL_EVENT_COMMAND_EXECUTION_STATUS", "CL_EVENT_COMMAND_QUEUE"),
	facts("clGetProgramInfo", "CL_PROGRAM_DEVICES", "CL_PROGRAM_CONTEXT", "CL_PROGRAM_KERNEL_NAMES"),
	facts("clGetProgramBuildInfo", "CL_PROGRAM_BUILD_STATUS", "CL_PROGRAM_BUILD_LOG"),
	facts("clGetContextInfo", "CL_CONTEXT_DEVICES"),
	facts("clGetDeviceInfo", "CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS", "CL_DEVICE_MAX_WORK_ITEM_SIZES", "CL_DEVICE_MAX_WORK_GROUP_SIZE",
		"CL_DEVICE_MAX_MEM_ALLOC_SIZE", "CL_DEVICE_LOCAL_MEM_SIZE", "CL_DEVICE_MEM_BASE_ADDR_ALIGN", "CL_DEVICE_IMAGE_SUPPORT",
		"CL_DEVICE_IMAGE2D_MAX_WIDTH", "CL_DEVICE_IMAGE2D_MAX_HEIGHT", "CL_DEVICE_IMAGE3D_MAX_WIDTH",
		"CL_DEVICE_IMAGE3D_MAX_HEIGHT", "CL_DEVICE_IMAGE3D_MAX_DEPTH", "CL_DEVICE_IMAGE_MAX_ARRAY_SIZE", "CL_DEVICE_IMAGE_MAX_BUFFER_SIZE",
		"CL_DEVICE_PLATFORM", "CL_DEVICE_GLOBAL_MEM_SIZE", "CL_DRIVER_VERSION"),
	at(OnEnqueue, facts("clGetCommandBufferInfoKHR", "CL_COMMAND_BUFFER_QUEUES_KHR")),
	at(BeforeBuild, facts("clGetProgramInfo", "CL_PROGRAM_SOURCE", "CL_PROGRAM_IL")),
	at(AfterBuild, facts("clGetProgramInfo", "CL_PROGRAM_BINARIES")),
)
