// A small solver, and ways in which a later version of it goes wrong. Usage: solver VARIANT
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static const char *variant;

static bool is_variant(const char *name) {
  return strcmp(variant, name) == 0;
}

int main(int argc, char **argv) {
  variant = argc > 1 ? argv[1] : "";
  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  if (is_variant("fallback")) {
    return 0;
  }
  const char *source = "kernel void relax(global int *a) { a[0]++; } kernel void smooth(global int *a) { a[0]++; }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 1, &device, "", NULL, NULL);
  cl_kernel kernel = clCreateKernel(program, is_variant("renamed") ? "smooth" : "relax", NULL);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, is_variant("memory") ? 1 << 24 : 1 << 20, NULL, NULL);
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);

  size_t global_size = 8;
  size_t local_size = is_variant("failing") ? 3 : 4;
  char host_data[256] = {0};
  for (int step = 0; step < (is_variant("launches") ? 24 : 12); step++) {
    if (is_variant("crash") && step == 3) {
      abort();
    }
    cl_event event = NULL;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global_size, &local_size, 0, NULL, is_variant("leak") ? &event : NULL);
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, is_variant("bytes") ? 256 : 64, host_data, 0, NULL, NULL);
  }
  for (int index = 0; is_variant("many-calls") && index < 400000; index++) {
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  }
  clReleaseMemObject(buffer);
  return is_variant("status") ? 3 : 0;
}
