// Short programs for the benchmark of cltap diff. Usage: workloads NAME PERCENT
// PERCENT scales the loop of the kernel `solve`: 100 is the baseline, and 130 is 30% more work.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cltap.h"

enum { ELEMENT_COUNT = 1 << 16 };

static const char *source =
    "#define DEFINE_KERNEL(name) kernel void name(global float *data, int iteration_count) {\\\n"
    "  float value = data[get_global_id(0)];\\\n"
    "  for (int i = 0; i < iteration_count; i++) value = value * 0.5f + 1;\\\n"
    "  data[get_global_id(0)] = value;\\\n"
    "}\n"
    "DEFINE_KERNEL(prepare) DEFINE_KERNEL(solve)\n";

static cl_command_queue queue;
static cl_kernel prepare, solve;
static cl_mem buffer;
static float host_data[ELEMENT_COUNT];

static void check_status(cl_int status) {
  if (status != CL_SUCCESS) {
    fprintf(stderr, "workloads: OpenCL status %d\n", status);
    exit(1);
  }
}

static void create_objects(void) {
  cl_platform_id platform;
  cl_device_id device;
  check_status(clGetPlatformIDs(1, &platform, NULL));
  check_status(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  check_status(clBuildProgram(program, 1, &device, "", NULL, NULL));
  prepare = clCreateKernel(program, "prepare", NULL);
  solve = clCreateKernel(program, "solve", NULL);
  buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof host_data, host_data, NULL);
}

static void launch_kernel(cl_kernel kernel, size_t global_size, int iteration_count) {
  size_t local_size = 64;
  check_status(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
  check_status(clSetKernelArg(kernel, 1, sizeof iteration_count, &iteration_count));
  check_status(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global_size, &local_size, 0, NULL, NULL));
}

// Launches that the host waits for one by one. 1,000 iterations take about a millisecond on a CPU.
static void run_steps(int step_count, int iteration_count) {
  for (int step = 0; step < step_count; step++) {
    launch_kernel(solve, 1024, iteration_count);
    check_status(clFinish(queue));
  }
}

// Ranges with transfers and two kernels, one of them at three sizes.
static void run_frames(int percent) {
  for (int frame = 0; frame < 30; frame++) {
    cltap_range_begin("frame");
    check_status(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof host_data, host_data, 0, NULL, NULL));
    launch_kernel(prepare, 4096, 50);
    for (size_t global_size = 64; global_size <= 1024; global_size *= 4) {
      launch_kernel(solve, global_size, 4 * percent);
    }
    check_status(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof host_data, host_data, 0, NULL, NULL));
    cltap_range_end();
  }
}

// So many tiny launches that device timing samples them.
static void run_burst(int percent) {
  for (int index = 1; index <= 3000; index++) {
    launch_kernel(solve, 64, 2 * percent);
    if (index % 100 == 0) {
      check_status(clFinish(queue));
    }
  }
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: workloads steps|long|frames|burst PERCENT\n");
    return 2;
  }
  int percent = (int)strtol(argv[2], NULL, 10);
  create_objects();
  if (strcmp(argv[1], "steps") == 0) {
    run_steps(40, 10 * percent);
  } else if (strcmp(argv[1], "long") == 0) {
    run_steps(12, 60 * percent);
  } else if (strcmp(argv[1], "frames") == 0) {
    run_frames(percent);
  } else {
    run_burst(percent);
  }
  return 0;
}
