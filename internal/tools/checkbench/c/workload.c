// The workloads of checkbench. Each prints the seconds that its loop took.
//
//   workload calibrate         prints the ITERATIONS at which the kernel takes 1 ms
//   workload kernels ITERATIONS LAUNCH_COUNT   launches with three buffers of 1 MiB, and a wait after every tenth
//   workload service ITERATIONS JOB_COUNT      jobs of an upload, a launch and a blocking read, of 4 KiB each
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WORK_ITEM_COUNT = 1024, LARGE_SIZE = 1 << 20 };

static const char *source = "kernel void decay(global float *values, int count) {"
                            "  size_t i = get_global_id(0); float value = values[i];"
                            "  for (int n = 0; n < count; n++) value = value * 0.99f + 1;"
                            "  values[i] = value; }"
                            "kernel void combine(global const float *a, int count, global const float *b,"
                            "                    global float *result) {"
                            "  size_t i = get_global_id(0); float value = a[i];"
                            "  for (int n = 0; n < count; n++) value = value * 0.99f + b[i];"
                            "  result[i] = value; }";

static cl_command_queue queue;

static void require_success(cl_int status) {
  if (status != CL_SUCCESS) {
    fprintf(stderr, "an OpenCL call failed with %d\n", status);
    exit(1);
  }
}

static double get_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double run_loop(cl_kernel kernel, cl_mem job_buffer, int iteration_count, int launch_count) {
  static float job[WORK_ITEM_COUNT];
  const size_t global_size = WORK_ITEM_COUNT;
  double start = get_seconds();
  for (int i = 1; i <= launch_count; i++) {
    if (job_buffer) {
      require_success(clEnqueueWriteBuffer(queue, job_buffer, CL_FALSE, 0, sizeof job, job, 0, NULL, NULL));
    }
    require_success(clSetKernelArg(kernel, 1, sizeof iteration_count, &iteration_count));
    require_success(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global_size, NULL, 0, NULL, NULL));
    if (job_buffer) {
      require_success(clEnqueueReadBuffer(queue, job_buffer, CL_TRUE, 0, sizeof job, job, 0, NULL, NULL));
    } else if (i % 10 == 0 || i == launch_count) {
      require_success(clFinish(queue));
    }
  }
  return get_seconds() - start;
}

int main(int argc, char **argv) {
  cl_platform_id platform;
  cl_device_id device;
  require_success(argc == 2 || argc == 4 ? clGetPlatformIDs(1, &platform, NULL) : CL_INVALID_VALUE);
  require_success(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  require_success(clBuildProgram(program, 0, NULL, "", NULL, NULL));

  static float zeros[LARGE_SIZE / sizeof(float)];
  int is_service = strcmp(argv[1], "service") == 0;
  cl_kernel kernel = clCreateKernel(program, is_service ? "decay" : "combine", NULL);
  cl_mem buffer = NULL;
  for (cl_uint index = 0; index < (is_service ? 1U : 4U); index++) {
    if (index != 1) {
      size_t size = is_service ? WORK_ITEM_COUNT * sizeof(float) : LARGE_SIZE;
      buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, zeros, NULL);
      require_success(clSetKernelArg(kernel, index, sizeof buffer, &buffer));
    }
  }
  cl_mem job_buffer = is_service ? buffer : NULL;
  run_loop(kernel, job_buffer, 1, 10); // compiles the kernel
  if (argc == 4) {
    printf("%f\n", run_loop(kernel, job_buffer, atoi(argv[2]), atoi(argv[3])));
    return 0;
  }
  enum { LAUNCH_COUNT = 50 };
  double iteration_count = 1000;
  for (int step = 0; step < 5; step++) {
    iteration_count *= 1e-3 * LAUNCH_COUNT / run_loop(kernel, NULL, (int)iteration_count, LAUNCH_COUNT);
  }
  printf("%d\n", (int)iteration_count);
  return 0;
}
