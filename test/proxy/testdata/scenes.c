// The places where handles hide, one scene for each. The argument names the scene.
#include "common.h"

#include <pthread.h>
#include <sys/mman.h>

// Callbacks leave the handle that they got where their user_data points.
typedef _Atomic(void *) mailbox;

static void *wait_for(mailbox *box) {
	for (int i = 0; i < 60000 && !*box; i++) usleep(1000);
	return atomic_exchange(box, NULL);
}

static void on_program(cl_program program, void *box) { *(mailbox *)box = program; }
static void on_mem(cl_mem mem, void *box) { *(mailbox *)box = mem; }
static void on_context(cl_context ending, void *box) { *(mailbox *)box = ending; }

static void on_event(cl_event event, cl_int state, void *box) {
	bool usable = state == CL_COMPLETE && ASK(cl_command_queue, clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE) == queue;
	*(mailbox *)box = usable ? (void *)event : box;
}

static void on_svm(cl_command_queue from, cl_uint count, void **pointers, void *box) {
	*(mailbox *)box = count == 1 && pointers[0] ? (void *)from : box;
}

static void callbacks(void) {
	mailbox box = NULL;
	cl_program program = MADE(clCreateProgramWithSource(context, 1, &add_source, NULL, &status));
	MUST(clBuildProgram(program, 0, NULL, NULL, on_program, &box));
	CLAIM(wait_for(&box) == program);

	// This one runs after the program has let go of the event.
	cl_event gate = MADE(clCreateUserEvent(context, &status)), event;
	MUST(clEnqueueMarkerWithWaitList(queue, 1, &gate, &event));
	MUST(clSetEventCallback(event, CL_COMPLETE, on_event, &box));
	MUST(clReleaseEvent(event));
	MUST(clSetUserEventStatus(gate, CL_COMPLETE));
	MUST(clFinish(queue));
	CLAIM(wait_for(&box) == event);

	cl_mem buffer = counting_buffer();
	MUST(clSetMemObjectDestructorCallback(buffer, on_mem, &box));
	MUST(clReleaseMemObject(buffer));
	CLAIM(wait_for(&box) == buffer);
}

static void late_callbacks(void) {
	mailbox box = NULL;
	cl_program part = MADE(clCreateProgramWithSource(context, 1, &add_source, NULL, &status));
	MUST(clCompileProgram(part, 0, NULL, NULL, 0, NULL, NULL, on_program, &box));
	CLAIM(wait_for(&box) == part);
	// The driver names the new program before the call has returned it.
	cl_program linked = MADE(clLinkProgram(context, 1, &device, NULL, 1, &part, on_program, &box, &status));
	CLAIM(wait_for(&box) == linked);

	void *memory = clSVMAlloc(context, CL_MEM_READ_WRITE, 64, 0);
	MUST(clEnqueueSVMFree(queue, 1, &memory, on_svm, &box, 0, NULL, NULL));
	MUST(clFinish(queue));
	CLAIM(wait_for(&box) == queue);

	// Nothing that the tracer holds may keep a context alive.
	open_context();
	cl_mem buffer = counting_buffer();
	CLAIM(last_of(buffer) == N - 1);
	MUST(clSetContextDestructorCallback(context, on_context, &box));
	MUST(clReleaseMemObject(buffer));
	MUST(clReleaseCommandQueue(queue));
	MUST(clReleaseContext(context));
	CLAIM(wait_for(&box) == context);
}

struct __attribute__((packed)) native_args {
	char amount;
	void *from, *to;
};

static void native_add(void *block) {
	struct native_args *args = block;
	((int *)args->to)[N - 1] += ((int *)args->from)[1] + args->amount;
}

static void native_kernel(void) {
	cl_mem buffers[] = {counting_buffer(), counting_buffer()};
	struct native_args args = {100, buffers[0], buffers[1]}, before = args;
	const void *places[] = {(char *)&args + offsetof(struct native_args, from), (char *)&args + offsetof(struct native_args, to)};
	MUST(clEnqueueNativeKernel(queue, native_add, &args, sizeof args, 2, buffers, places, 0, NULL, NULL));
	CLAIM(!memcmp(&args, &before, sizeof args));
	CLAIM(last_of(buffers[1]) == N + 100);
	SHOW(clEnqueueNativeKernel(queue, native_add, &args, sizeof args, 2, buffers, NULL, 0, NULL, NULL));
	SHOW(clEnqueueNativeKernel(queue, native_add, NULL, sizeof args, 2, buffers, places, 0, NULL, NULL));
}

static void sub_devices(void) {
	cl_device_id whole = device, parts[1];
	cl_device_partition_property counts[] = {CL_DEVICE_PARTITION_BY_COUNTS, 1, 0, 0};
	MUST(clCreateSubDevices(whole, counts, 1, parts, NULL));
	device = parts[0];
	CLAIM(ASK(cl_device_id, clGetDeviceInfo, device, CL_DEVICE_PARENT_DEVICE) == whole);
	CLAIM(ASK(cl_platform_id, clGetDeviceInfo, device, CL_DEVICE_PLATFORM) == platform);
	open_context();
	cl_mem buffer = counting_buffer();
	launch(adder(build(add_source), buffer, 7), NULL);
	CLAIM(last_of(buffer) == N + 6);
	MUST(clReleaseDevice(device));
	CLAIM(ASK(cl_device_id, clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE) == device);
	// A root device outlives any number of releases.
	for (int i = 0; i < 3; i++) MUST(clReleaseDevice(whole));
	CLAIM(ASK(cl_platform_id, clGetDeviceInfo, whole, CL_DEVICE_PLATFORM) == platform);
}

static void images(void) {
	cl_mem pixels = counting_buffer(), result = counting_buffer();
	cl_image_format format = {CL_RGBA, CL_SIGNED_INT32};
	cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = N / 4, .mem_object = pixels};
	cl_mem image = MADE(clCreateImage(context, CL_MEM_READ_ONLY, &format, &shape, NULL, &status));
	CLAIM(shape.mem_object == pixels);
	CLAIM(ASK(cl_mem, clGetImageInfo, image, CL_IMAGE_BUFFER) == pixels);

	int four[4] = {40};
	shape = (cl_image_desc){.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 1, .image_height = 1};
	cl_mem flat = MADE(clCreateImage(context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, &format, &shape, four, &status));
	cl_sampler sampler = MADE(clCreateSampler(context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST, &status));
	CLAIM(ASK(cl_context, clGetSamplerInfo, sampler, CL_SAMPLER_CONTEXT) == context);
	cl_program program = build("kernel void peek(global int *to, image1d_buffer_t a, image2d_t b, sampler_t s) {"
	                           "  to[get_global_id(0)] = read_imagei(a, 1).y + read_imagei(b, s, (int2)(5, 5)).x; }");
	cl_kernel kernel = MADE(clCreateKernel(program, "peek", &status));
	void *args[] = {result, image, flat, sampler};
	for (int i = 0; i < 4; i++) MUST(clSetKernelArg(kernel, i, sizeof *args, args + i));
	launch(kernel, NULL);
	CLAIM(last_of(result) == 45);
}

static void programs(void) {
	cl_program first = build(add_source);
	size_t size = ASK(size_t, clGetProgramInfo, first, CL_PROGRAM_BINARY_SIZES);
	const unsigned char *binary = malloc(size);
	MUST(clGetProgramInfo(first, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
	cl_program second = MADE(clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, &status));
	MUST(clBuildProgram(second, 0, NULL, NULL, NULL, NULL));
	CLAIM(ASK(cl_device_id, clGetProgramInfo, second, CL_PROGRAM_DEVICES) == device);

	// There is one kernel. Some drivers clear the spare places, and some leave them.
	cl_kernel kernels[3] = {NULL, (cl_kernel)8, (cl_kernel)16};
	MUST(clCreateKernelsInProgram(second, 3, kernels, NULL));
	SHOW(kernels[1]), SHOW(kernels[2]);
	CLAIM(ASK(cl_program, clGetKernelInfo, kernels[0], CL_KERNEL_PROGRAM) == second);
	cl_mem buffer = counting_buffer();
	launch(adder(second, buffer, 1), NULL);
	CLAIM(last_of(buffer) == N);
}

// Objects that the program has released, but that another keeps alive, come back as they were.
static void released(void) {
	cl_mem buffer = counting_buffer();
	cl_mem part = MADE(clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 16}, &status));
	cl_program program = build(add_source);
	cl_kernel kernel = adder(program, buffer, 2);
	MUST(clReleaseMemObject(buffer));
	MUST(clReleaseProgram(program));
	MUST(clReleaseContext(context));
	// Whatever was let go too early is taken by these.
	for (int i = 0; i < 5000; i++)
		MUST(clReleaseMemObject(MADE(clCreateBuffer(ASK(cl_context, clGetMemObjectInfo, part, CL_MEM_CONTEXT), 0, 4, NULL, &status))));

	CLAIM(ASK(cl_context, clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT) == context);
	CLAIM(ASK(cl_program, clGetKernelInfo, kernel, CL_KERNEL_PROGRAM) == program);
	CLAIM(ASK(cl_mem, clGetMemObjectInfo, part, CL_MEM_ASSOCIATED_MEMOBJECT) == buffer);
	MUST(clRetainContext(context));
	MUST(clRetainMemObject(buffer));
	cl_context_properties properties[3];
	MUST(clGetContextInfo(context, CL_CONTEXT_PROPERTIES, sizeof properties, properties, NULL));
	CLAIM(properties[1] == (cl_context_properties)platform);
	cl_event event;
	launch(adder(program, buffer, 3), &event);
	CLAIM(last_of(buffer) == N + 2);
	CLAIM(ASK(cl_context, clGetEventInfo, event, CL_EVENT_CONTEXT) == context);
}

// What a program could notice of device timing.
static void unprofiled(void) {
	cl_event event;
	cl_ulong time;
	launch(adder(build(add_source), counting_buffer(), 1), &event);
	MUST(clWaitForEvents(1, &event));
	CLAIM(ASK(cl_command_queue_properties, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES) == 0);
	SHOW(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
}

static void reuse(void) {
	enum { ROUNDS = 500 };
	cl_mem buffers[ROUNDS];
	bool reused = false;
	for (int i = 0; i < ROUNDS; i++) {
		buffers[i] = MADE(clCreateBuffer(context, 0, 1 + i, NULL, &status));
		MUST(clReleaseMemObject(buffers[i]));
		for (int j = 0; j < i; j++) reused |= buffers[j] == buffers[i];
	}
	CLAIM(reused);
}

// A driver refuses these calls without reading past the end of what they point to.
static void overstated(void) {
	size_t page = sysconf(_SC_PAGESIZE);
	char *end = (char *)mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + page;
	mprotect(end, page, PROT_NONE);
	size_t *sizes = (size_t *)end - 3;
	sizes[0] = sizes[1] = sizes[2] = 1;
	cl_kernel kernel = adder(build(add_source), counting_buffer(), 1);
	CLAIM(clEnqueueNDRangeKernel(queue, kernel, 4, NULL, sizes, NULL, 0, NULL, NULL) == CL_INVALID_WORK_DIMENSION);
	CLAIM(clEnqueueNDRangeKernel(queue, kernel, -1, sizes, sizes, sizes, 0, NULL, NULL) == CL_INVALID_WORK_DIMENSION);
	// Passing a buffer's size in place of sizeof(cl_mem) is a common slip.
	CLAIM(clSetKernelArg(kernel, 0, 1 << 20, end - 8) == CL_INVALID_ARG_SIZE);
	CLAIM(clSetKernelArg(kernel, 1, 64, end - 8) == CL_INVALID_ARG_SIZE);
	CLAIM(clEnqueueMarkerWithWaitList(queue, 5, NULL, NULL) == CL_INVALID_EVENT_WAIT_LIST);
	CLAIM(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, 1 << 20, end - 8, NULL) == CL_SUCCESS);
	CLAIM(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1000, (cl_device_id *)end - 1, NULL) == CL_SUCCESS);
}

// PoCL 7.1 survives refusing this only where it is asked for no event.
static void refused_copy(void) {
	char *memory = clSVMAlloc(context, CL_MEM_READ_WRITE, 64, 0);
	CLAIM(clEnqueueSVMMemcpy(queue, CL_TRUE, memory + 8, memory, 32, 0, NULL, NULL) == CL_MEM_COPY_OVERLAP);
}

// PoCL 7.1 does not offer these by name. The first is in its table all the same.
static void unoffered(void) {
	CLAIM(clSetCommandQueueProperty(queue, CL_QUEUE_PROFILING_ENABLE, CL_FALSE, NULL) == CL_INVALID_OPERATION);
	CLAIM(!clCreateEventFromEGLSyncKHR(context, NULL, NULL, &status) && status == CL_INVALID_OPERATION);
}

static atomic_int mistakes;

static void *churn(void *shared) {
	for (int i = 0; i < 2000; i++) {
		cl_mem part = MADE(clCreateSubBuffer(shared, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 4}, &status));
		cl_event event = MADE(clCreateUserEvent(context, &status));
		MUST(clRetainMemObject(shared));
		mistakes += ASK(cl_mem, clGetMemObjectInfo, part, CL_MEM_ASSOCIATED_MEMOBJECT) != shared;
		mistakes += ASK(cl_context, clGetEventInfo, event, CL_EVENT_CONTEXT) != context;
		MUST(clSetUserEventStatus(event, CL_COMPLETE));
		MUST(clReleaseEvent(event));
		MUST(clReleaseMemObject(shared));
		MUST(clReleaseMemObject(part));
	}
	return NULL;
}

static void threads(void) {
	pthread_t all[4];
	cl_mem shared = counting_buffer();
	for (int i = 0; i < 4; i++) pthread_create(all + i, NULL, churn, shared);
	for (int i = 0; i < 4; i++) pthread_join(all[i], NULL);
	CLAIM(mistakes == 0);
	CLAIM(ASK(cl_uint, clGetMemObjectInfo, shared, CL_MEM_REFERENCE_COUNT) == 1);
}

int main(int argc, char **argv) {
	static const struct scene scenes[] = {
		{"callbacks", callbacks}, {"late-callbacks", late_callbacks}, {"native-kernel", native_kernel},
		{"sub-devices", sub_devices}, {"images", images}, {"programs", programs}, {"released", released},
		{"unprofiled", unprofiled}, {"reuse", reuse}, {"overstated", overstated}, {"threads", threads},
		{"refused-copy", refused_copy}, {"unoffered", unoffered}, {NULL, NULL},
	};
	return play(scenes, argv[argc - 1]);
}
