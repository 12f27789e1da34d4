// canaries passes recognizable values through each path by which a program's data enters a trace.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) check(condition, __LINE__)

static cl_context context;
static cl_device_id device;

static void check(int condition, int line) {
  if (!condition) {
    fprintf(stderr, "canaries.c:%d: unexpected result\n", line);
    exit(1);
  }
}

// Also reads back what a program usually prints after a build.
static cl_program build_program(const char *source, const char *options) {
  static char text[1 << 16];
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 1, &device, options, NULL, NULL);
  clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL);
  clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_OPTIONS, sizeof text, text, NULL);
  clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof text, text, NULL);
  return program;
}

static void launch_variant(cl_command_queue queue, cl_mem buffer, const char *pin) {
  const char *source = "kernel void mix_key(global ulong *v, ulong4 key, ulong salt) { v[0] = key.x + salt + PIN; }";
  char options[64];
  snprintf(options, sizeof options, "-D PIN=%s -DTOKEN=CANARY_OPTION", pin);
  cl_kernel kernel = clCreateKernel(build_program(source, options), "mix_key", NULL);
  const char key[sizeof(cl_ulong4)] = "CANARY_ARGUMENT";
  cl_ulong salt = 0xca7a21e5ca7a21e5;
  size_t global_size = 1;
  CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer) == CL_SUCCESS);
  CHECK(clSetKernelArg(kernel, 1, sizeof key, key) == CL_SUCCESS);
  CHECK(clSetKernelArg(kernel, 2, sizeof salt, &salt) == CL_SUCCESS);
  CHECK(clSetKernelArg(kernel, 9, sizeof salt, &salt) != CL_SUCCESS);
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global_size, NULL, 0, NULL, NULL) == CL_SUCCESS);
  CHECK(clFinish(queue) == CL_SUCCESS);
}

// The arguments are values of the macro PIN, one for each build.
int main(int argc, char **argv) {
  cl_platform_id platform;
  CHECK(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS);
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS);
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
  const char pattern[16] = "CANARY_PATTERN";
  CHECK(clEnqueueFillBuffer(queue, buffer, pattern, sizeof pattern, 0, 64, 0, NULL, NULL) == CL_SUCCESS);
  for (int i = 1; i < argc; i++) {
    launch_variant(queue, buffer, argv[i]);
  }
  build_program("kernel void broken(global int *v) { v[0] = TOKEN + CANARY_IDENTIFIER; } // CANARY_COMMENT",
                "-DTOKEN=CANARY_EXPANSION");
  build_program("#error CANARY_DIRECTIVE\n", NULL);
  build_program("kernel void idle(void) {}", "-no-such-option -DTOKEN=\"a CANARY_QUOTED\"");
  return 0;
}
