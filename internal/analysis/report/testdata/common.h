// What the test programs share: a device, a queue, some kernels and a buffer.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(call)                                                       \
  do {                                                                    \
    cl_int checked = (call);                                              \
    if (checked) exit(fprintf(stderr, "%s gave %d\n", #call, checked) > 0); \
  } while (0)
#define REPEAT(n) for (long i = 0; i < (n); i++)

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel bump, spin, wild;
static cl_mem data;
static char host[1 << 16];

static const char *source =
    "kernel void bump(global int *v) { v[get_global_id(0)]++; }\n"
    "kernel void spin(global uint *v) { uint x = v[get_global_id(0)]; for (int i = 0; i < 2000; i++) x = x * x + i; v[get_global_id(0)] = x; }\n"
    "kernel void wild(global int *v) { v[(1L << 44) + get_global_id(0)] = 1; }\n";

static cl_mem buffer(size_t size) { return clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, NULL); }

static cl_program build(const char *options) {
  cl_program made = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  CHECK(clBuildProgram(made, 0, NULL, options, NULL, NULL));
  return made;
}

static cl_kernel kernel(const char *name) {
  cl_kernel made = clCreateKernel(program, name, NULL);
  CHECK(clSetKernelArg(made, 0, sizeof data, &data));
  return made;
}

static void launch_on(cl_command_queue on, cl_kernel what, size_t size, cl_event after, cl_event *event) {
  size_t local = 4;
  CHECK(clEnqueueNDRangeKernel(on, what, 1, NULL, &size, &local, after != NULL, after ? &after : NULL, event));
}

static void launch(cl_kernel what) { launch_on(queue, what, 4, NULL, NULL); }
static void read_back(size_t size) { CHECK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, size, host, 0, NULL, NULL)); }

typedef struct {
  const char *name;
  void (*run)(void);
} scene;

// How often a scene repeats itself, where that is up to the caller.
static long rounds;

// play runs the scene that argv names, and releases what it shares with the others.
static int play(const scene *scenes, int argc, char **argv) {
  while (argc > 1 && scenes->name && strcmp(scenes->name, argv[1]) != 0) scenes++;
  if (argc < 2 || !scenes->name) return 2;
  rounds = argc > 2 ? atol(argv[2]) : 0;
  setvbuf(stdout, NULL, _IOLBF, 0);
  cl_platform_id platform;
  CHECK(clGetPlatformIDs(1, &platform, NULL));
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
  program = build("");
  data = buffer(sizeof host);
  bump = kernel("bump"), spin = kernel("spin"), wild = kernel("wild");
  // The driver may compile a kernel at its first launch.
  launch(bump);
  read_back(sizeof host);
  scenes->run();
  CHECK(clFinish(queue));
  CHECK(clReleaseKernel(bump) | clReleaseKernel(spin) | clReleaseKernel(wild) | clReleaseMemObject(data));
  CHECK(clReleaseProgram(program) | clReleaseCommandQueue(queue) | clReleaseContext(context));
  return 0;
}
