// Scenes for cl_khr_command_buffer. The argument names the scene.
#include "common.h"

#define EXTENSION(name) ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))

static bool has_drafts(void) {
	struct { cl_version version; char name[64]; } list[200] = {0}, *next = list;
	MUST(clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof list, list, NULL));
	while (next->version && strcmp(next->name, "cl_khr_command_buffer")) next++;
	return next->version < 0x9005;
}

static void replay(cl_command_buffer_khr commands, cl_uint queues) {
	cl_event event;
	MUST(EXTENSION(clEnqueueCommandBufferKHR)(queues, queues ? &queue : NULL, commands, 0, NULL, &event));
	MUST(clWaitForEvents(1, &event));
	MUST(clFinish(queue));
	CLAIM(ASK(cl_context, clGetEventInfo, event, CL_EVENT_CONTEXT) == context);
	SHOW(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 8, &(cl_ulong){0}, NULL));
	MUST(clReleaseEvent(event));
}

static void record(void) {
	cl_mem from = counting_buffer(), to = counting_buffer();
	cl_kernel kernel = adder(build(add_source), from, 10);
	cl_command_buffer_khr commands = MADE(EXTENSION(clCreateCommandBufferKHR)(1, &queue, NULL, &status));
	cl_sync_point_khr added;
	MUST(EXTENSION(clCommandNDRangeKernelKHR)(commands, NULL, NULL, kernel, 1, NULL, &(size_t){N}, NULL, 0, NULL, &added, NULL));
	clCommandCopyBufferKHR_fn copy = EXTENSION(clCommandCopyBufferKHR);
	if (has_drafts()) MUST(((clCommandCopyBufferKHR_draft_fn)(void *)copy)(commands, NULL, from, to, 0, 0, 4 * N, 1, &added, NULL, NULL));
	else MUST(copy(commands, NULL, NULL, from, to, 0, 0, 4 * N, 1, &added, NULL, NULL));
	MUST(EXTENSION(clFinalizeCommandBufferKHR)(commands));
	// PoCL 3.1 answers with something that is no queue.
	CLAIM(ASK(cl_command_queue, EXTENSION(clGetCommandBufferInfoKHR), commands, CL_COMMAND_BUFFER_QUEUES_KHR) == queue || has_drafts());
	SHOW(EXTENSION(clEnqueueCommandBufferKHR)(0, NULL, commands, 1, NULL, NULL));
	cl_command_queue profiled = MADE(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &status));
	CLAIM(EXTENSION(clEnqueueCommandBufferKHR)(1, &profiled, commands, 0, NULL, NULL) == CL_INCOMPATIBLE_COMMAND_QUEUE_KHR);
	replay(commands, 0);
	replay(commands, 1);
	CLAIM(last_of(to) == N + 19);
	MUST(EXTENSION(clReleaseCommandBufferKHR)(commands));
}

// PoCL can change sizes only. The mock driver covers changes of arguments.
static void mutate(void) {
	cl_mem buffer = counting_buffer();
	cl_kernel kernel = adder(build(add_source), buffer, 10);
	cl_command_buffer_properties_khr changeable[] = {CL_COMMAND_BUFFER_FLAGS_KHR, CL_COMMAND_BUFFER_MUTABLE_KHR, 0};
	cl_command_buffer_khr commands = MADE(EXTENSION(clCreateCommandBufferKHR)(1, &queue, changeable, &status));
	cl_command_properties_khr fields[] = {CL_MUTABLE_DISPATCH_UPDATABLE_FIELDS_KHR, CL_MUTABLE_DISPATCH_GLOBAL_SIZE_KHR, 0};
	cl_mutable_command_khr command;
	MUST(EXTENSION(clCommandNDRangeKernelKHR)(commands, NULL, fields, kernel, 1, NULL, &(size_t){1}, &(size_t){1}, 0, NULL, NULL, &command));
	MUST(EXTENSION(clFinalizeCommandBufferKHR)(commands));
	clGetMutableCommandInfoKHR_fn info = EXTENSION(clGetMutableCommandInfoKHR);
	CLAIM(ASK(cl_kernel, info, command, CL_MUTABLE_DISPATCH_KERNEL_KHR) == kernel);
	CLAIM(ASK(cl_command_buffer_khr, info, command, CL_MUTABLE_COMMAND_COMMAND_BUFFER_KHR) == commands);
	replay(commands, 0);

	CLAIM(last_of(buffer) == N - 1);
	cl_mutable_dispatch_config_khr config = {.command = command, .global_work_size = &(size_t){N}};
	cl_command_buffer_update_type_khr type = CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR;
	MUST(EXTENSION(clUpdateMutableCommandsKHR)(commands, 1, &type, &(const void *){&config}));
	CLAIM(config.command == command);
	replay(commands, 0);
	CLAIM(last_of(buffer) == N + 9);
	MUST(EXTENSION(clReleaseCommandBufferKHR)(commands));
}

int main(int argc, char **argv) {
	return play((struct scene[]){{"record", record}, {"mutate", mutate}, {NULL, NULL}}, argv[argc - 1]);
}
