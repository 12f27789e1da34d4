// What the scenes share. A scene prints what it observes, and nothing that varies between runs.
#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cltap_abi.h"

// Declares functions of the loader.
#define USE(name) extern __typeof__(*(name##_fn)0) name;
USE(clBuildProgram) USE(clCloneKernel) USE(clCompileProgram) USE(clCreateBuffer) USE(clCreateCommandQueue)
USE(clCreateContext) USE(clCreateImage) USE(clCreateKernel) USE(clCreateKernelsInProgram) USE(clCreateProgramWithBinary)
USE(clCreateProgramWithSource) USE(clCreateSampler) USE(clCreateSubBuffer) USE(clCreateSubDevices) USE(clCreateUserEvent)
USE(clEnqueueMarkerWithWaitList) USE(clEnqueueNDRangeKernel) USE(clEnqueueNativeKernel) USE(clEnqueueReadBuffer)
USE(clEnqueueSVMFree) USE(clFinish) USE(clGetCommandQueueInfo) USE(clGetContextInfo) USE(clGetDeviceIDs)
USE(clGetDeviceInfo) USE(clGetEventInfo) USE(clGetEventProfilingInfo) USE(clGetExtensionFunctionAddressForPlatform)
USE(clGetImageInfo) USE(clGetKernelInfo) USE(clGetMemObjectInfo) USE(clGetPlatformIDs) USE(clGetProgramInfo)
USE(clGetSamplerInfo) USE(clLinkProgram) USE(clReleaseCommandQueue) USE(clReleaseContext) USE(clReleaseDevice)
USE(clReleaseEvent) USE(clReleaseKernel) USE(clReleaseMemObject) USE(clReleaseProgram) USE(clRetainContext)
USE(clRetainMemObject) USE(clSVMAlloc) USE(clSetContextDestructorCallback) USE(clSetEventCallback) USE(clSetKernelArg)
USE(clSetMemObjectDestructorCallback) USE(clSetUserEventStatus) USE(clWaitForEvents) USE(clEnqueueSVMMemcpy)
USE(clSetCommandQueueProperty) USE(clCreateEventFromEGLSyncKHR)

#define CLAIM(condition) printf("%s: %s\n", (condition) ? "holds" : "FAILS", #condition)
#define SHOW(number) printf("%s = %ld\n", #number, (long)(number))
#define MUST(call) must(call, #call)
// The object that a call returns. Its last argument is &status.
#define MADE(call) ({ __typeof__(call) made = call; must(status, #call); made; })
// The answer to a query, as a value of a type.
#define ASK(type, function, object, query) ({ type answer; MUST(function(object, query, sizeof answer, &answer, NULL)); answer; })

enum { N = 16 };

static _Thread_local cl_int status;
static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

static const char *add_source = "kernel void add(global int *to, long amount) { to[get_global_id(0)] += amount; }";

static inline void must(cl_int result, const char *call) {
	if (result) printf("FAILS: %s gave %d\n", call, result), exit(1);
}

static inline void open_context(void) {
	cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
	context = MADE(clCreateContext(properties, 1, &device, NULL, NULL, &status));
	queue = MADE(clCreateCommandQueue(context, device, 0, &status));
}

static inline cl_program build(const char *source) {
	cl_program program = MADE(clCreateProgramWithSource(context, 1, &source, NULL, &status));
	MUST(clBuildProgram(program, 1, &device, "", NULL, NULL));
	return program;
}

// A buffer that holds 0, 1, 2 and so on.
static inline cl_mem counting_buffer(void) {
	int numbers[N];
	for (int i = 0; i < N; i++) numbers[i] = i;
	return MADE(clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, sizeof numbers, numbers, &status));
}

static inline int last_of(cl_mem buffer) {
	int last;
	MUST(clEnqueueReadBuffer(queue, buffer, CL_TRUE, (N - 1) * sizeof last, sizeof last, &last, 0, NULL, NULL));
	return last;
}

static inline cl_kernel adder(cl_program program, cl_mem to, int64_t amount) {
	cl_kernel kernel = MADE(clCreateKernel(program, "add", &status));
	MUST(clSetKernelArg(kernel, 0, sizeof to, &to));
	MUST(clSetKernelArg(kernel, 1, sizeof amount, &amount));
	return kernel;
}

static inline void launch(cl_kernel kernel, cl_event *event) {
	MUST(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){N}, NULL, 0, NULL, event));
}

struct scene {
	const char *name;
	void (*play)(void);
};

static inline int play(const struct scene *scenes, const char *name) {
	setlinebuf(stdout);
	MUST(clGetPlatformIDs(1, &platform, NULL));
	MUST(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
	open_context();
	while (scenes->name && strcmp(scenes->name, name)) scenes++;
	if (!scenes->name) return 2;
	scenes->play();
	return 0;
}
