// Runs a kernel LAUNCH_COUNT times inside a range of cltap.h, and prints a checksum of its results.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#include "cltap.h"

enum { ELEMENT_COUNT = 4096, LAUNCH_COUNT = 25 };

static void check_status(cl_int status) {
  if (status != CL_SUCCESS) {
    fprintf(stderr, "status %d\n", status);
    exit(1);
  }
}

int main(void) {
  cltap_set_parent("00-0123456789abcdef0123456789abcdef-0123456789abcdef-01");
  cltap_range_begin("before the first call");
  cl_platform_id platform;
  cl_device_id device;
  cl_int status;
  check_status(clGetPlatformIDs(1, &platform, NULL));
  check_status(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
  const char *source = "kernel void add_index(global int *values) { values[get_global_id(0)] += get_global_id(0); }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
  check_status(clBuildProgram(program, 1, &device, "", NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, "add_index", &status);
  static cl_int values[ELEMENT_COUNT];
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof values, NULL, &status);
  check_status(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
  check_status(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
  cltap_range_end();

  cltap_range_begin("launches");
  for (int i = 0; i < LAUNCH_COUNT; i++) {
    check_status(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){ELEMENT_COUNT}, NULL, 0, NULL, NULL));
  }
  check_status(clFinish(queue));
  cltap_range_end();

  check_status(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
  long long sum = 0;
  for (int i = 0; i < ELEMENT_COUNT; i++) {
    sum += values[i];
  }
  cl_command_queue_properties properties = 0;
  check_status(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL));
  printf("sum %lld, queue properties %d\n", sum, (int)properties);
  check_status(clReleaseMemObject(buffer));
  check_status(clReleaseKernel(kernel));
  check_status(clReleaseProgram(program));
  check_status(clReleaseCommandQueue(queue));
  check_status(clReleaseContext(context));
  return 0;
}
