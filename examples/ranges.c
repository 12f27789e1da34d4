// ranges serves "requests" on an OpenCL device, and shows each kernel under the request that
// caused it. Each argument is the W3C traceparent of one request, as a server would get it from its
// own tracing library or from an HTTP header.
//
//   cc -Iinclude examples/ranges.c -o ranges -lOpenCL -ldl
//   cltap run -- ./ranges 00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#include "cltap.h"

enum { COUNT = 1024 };

static cl_command_queue queue;
static cl_kernel kernel;
static cl_mem buffer;

static void check(cl_int status) {
  if (status == CL_SUCCESS) return;
  fprintf(stderr, "ranges: OpenCL error %d\n", status);
  exit(1);
}

static void set_up(void) {
  cl_platform_id platform;
  cl_device_id device;
  cl_int status;
  check(clGetPlatformIDs(1, &platform, NULL));
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
  check(status);
  queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
  check(status);
  buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, COUNT * sizeof(int), NULL, &status);
  check(status);
  const char *source = "kernel void square(global int *v) { v[get_global_id(0)] *= v[get_global_id(0)]; }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
  check(status);
  check(clBuildProgram(program, 1, &device, "", NULL, NULL));
  kernel = clCreateKernel(program, "square", &status);
  check(status);
  check(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
  check(clReleaseProgram(program));
  check(clReleaseContext(context));
}

static int serve(int number) {
  int values[COUNT];
  size_t size = COUNT;
  cl_event written;
  for (int i = 0; i < COUNT; i++) values[i] = number;

  cltap_range_begin("compute");
  check(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof values, values, 0, NULL, &written));
  check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 1, &written, NULL));
  check(clReleaseEvent(written));
  cltap_range_end();

  check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
  return values[0];
}

int main(int argc, char **argv) {
  cltap_range_begin("set up");
  set_up();
  cltap_range_end();

  for (int i = 1; i < argc || i == 1; i++) {
    cltap_set_parent(argv[i]); // NULL when there are no arguments
    cltap_range_begin("request");
    printf("request %d: %d\n", i, serve(i + 1));
    cltap_range_end();
    cltap_set_parent(NULL);
  }

  check(clReleaseKernel(kernel));
  check(clReleaseMemObject(buffer));
  check(clReleaseCommandQueue(queue));
  return 0;
}
