// Uses every platform in turn, and prints what it finds and computes. It also keeps its own count of the
// calls that it made, a line "call NAME" for each. It stays on one thread and within OpenCL 1.2, so
// that every driver runs it.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CALL(function, ...) (puts("call " #function), function(__VA_ARGS__))
#define NEED(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(...) NEED(CALL(__VA_ARGS__) == CL_SUCCESS)

enum { ITEMS = 64, LAUNCHES = 20 };

static _Atomic(void *) seen;

static void on_event(cl_event event, cl_int status, void *data) { seen = status == CL_COMPLETE && !data ? event : data; }
static void on_build(cl_program program, void *data) { seen = data ? data : program; }

static void await_callback(void *handle) {
  while (!seen) usleep(100);
  NEED(atomic_exchange(&seen, NULL) == handle);
}

static void *extension(cl_platform_id platform, const char *name) {
  void *function = CALL(clGetExtensionFunctionAddressForPlatform, platform, name);
  printf("%s: %s\n", name, function ? "present" : "absent");
  return function;
}

// Calls whichever of these the platform has.
static void use_extensions(cl_platform_id platform, cl_context context, cl_command_queue queue) {
  cl_int status = 1;
  void *(*clCreateCommandBufferKHR)(cl_uint, cl_command_queue *, void *, cl_int *) = extension(platform, "clCreateCommandBufferKHR");
  cl_int (*clReleaseCommandBufferKHR)(void *) = extension(platform, "clReleaseCommandBufferKHR");
  if (clCreateCommandBufferKHR && clReleaseCommandBufferKHR) {
    void *commands = CALL(clCreateCommandBufferKHR, 1, &queue, NULL, &status);
    printf("command buffer: %d\n", status);
    if (commands) OK(clReleaseCommandBufferKHR, commands);
  }
  cl_program (*clCreateProgramWithILKHR)(cl_context, const void *, size_t, cl_int *) = extension(platform, "clCreateProgramWithILKHR");
  if (clCreateProgramWithILKHR) {
    NEED(!CALL(clCreateProgramWithILKHR, context, NULL, 0, &status));
    printf("program from no IL: %d\n", status);
  }
  cl_mem (*clCreateBufferNV)(cl_context, cl_mem_flags, cl_bitfield, size_t, void *, cl_int *) = extension(platform, "clCreateBufferNV");
  if (clCreateBufferNV) {
    cl_mem buffer = CALL(clCreateBufferNV, context, CL_MEM_READ_WRITE, 0, 64, NULL, &status);
    OK(clReleaseMemObject, buffer);
  }
  void *(*clHostMemAllocINTEL)(cl_context, void *, size_t, cl_uint, cl_int *) = extension(platform, "clHostMemAllocINTEL");
  cl_int (*clMemFreeINTEL)(cl_context, void *) = extension(platform, "clMemFreeINTEL");
  if (clHostMemAllocINTEL && clMemFreeINTEL) {
    void *memory = CALL(clHostMemAllocINTEL, context, NULL, 64, 0, &status);
    printf("host memory: %d\n", status);
    if (memory) OK(clMemFreeINTEL, context, memory);
  }
  extension(platform, "clNoSuchFunctionKHR");
}

static void use_device(cl_platform_id platform, cl_device_id device) {
  cl_platform_id owner;
  OK(clGetDeviceInfo, device, CL_DEVICE_PLATFORM, sizeof owner, &owner, NULL);
  NEED(owner == platform);
  cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
  cl_context context = CALL(clCreateContext, properties, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = CALL(clCreateCommandQueue, context, device, 0, NULL);
  cl_command_queue_properties flags;
  OK(clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL);
  NEED(flags == 0);

  const char *source = "kernel void add(global int *v, int n) { v[get_global_id(0)] += n * get_global_id(0); }";
  cl_program program = CALL(clCreateProgramWithSource, context, 1, &source, NULL, NULL);
  OK(clBuildProgram, program, 1, &device, "", on_build, NULL);
  await_callback(program);
  cl_kernel kernel = CALL(clCreateKernel, program, "add", NULL);
  cl_int values[ITEMS] = {0};
  cl_mem buffer = CALL(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
  OK(clSetKernelArg, kernel, 0, sizeof buffer, &buffer);
  size_t items = ITEMS;
  cl_event done;
  for (cl_int n = 1; n <= LAUNCHES; n++) {
    OK(clSetKernelArg, kernel, 1, sizeof n, &n);
    OK(clEnqueueNDRangeKernel, queue, kernel, 1, NULL, &items, NULL, 0, NULL, n == LAUNCHES ? &done : NULL);
  }
  OK(clSetEventCallback, done, CL_COMPLETE, on_event, NULL);
  OK(clEnqueueReadBuffer, queue, buffer, CL_TRUE, 0, sizeof values, values, 1, &done, NULL);
  OK(clFinish, queue);
  await_callback(done);
  NEED(values[ITEMS - 1] == (ITEMS - 1) * LAUNCHES * (LAUNCHES + 1) / 2);
  printf("computed %d\n", values[ITEMS - 1]);

  cl_ulong time;
  printf("profiling: %d\n", CALL(clGetEventProfilingInfo, done, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
  printf("bad index: %d\n", CALL(clSetKernelArg, kernel, 9, sizeof buffer, &buffer));
  use_extensions(platform, context, queue);
  OK(clReleaseEvent, done);
  OK(clReleaseKernel, kernel);
  OK(clReleaseMemObject, buffer);
  OK(clReleaseProgram, program);
  OK(clReleaseCommandQueue, queue);
  OK(clReleaseContext, context);
}

int main(void) {
  cl_platform_id platforms[16];
  cl_uint count;
  char name[256];
  setvbuf(stdout, NULL, _IOLBF, 0);
  OK(clGetPlatformIDs, 16, platforms, &count);
  cl_int status = clGetPlatformIDs(0, platforms, NULL);
  printf("call clGetPlatformIDs\nno room: %d\n", status);
  for (cl_uint i = 0; i < count; i++) {
    OK(clGetPlatformInfo, platforms[i], CL_PLATFORM_VERSION, sizeof name, name, NULL);
    printf("platform %u: %s\n", i, name);
    cl_device_id device;
    if (CALL(clGetDeviceIDs, platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS) use_device(platforms[i], device);
  }
  return 0;
}
