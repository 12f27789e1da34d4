// A service. Usage: server healthy|leaking|failing|hung|long-lived
// It prints a line once it is in that state, and goes on until it is killed.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  const char *mode = argv[argc - 1];
  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  const char *source = "kernel void answer(global int *a) { a[0]++; }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 1, &device, "", NULL, NULL);
  cl_kernel kernel = clCreateKernel(program, "answer", NULL);
  cl_mem weights = clCreateBuffer(context, CL_MEM_READ_WRITE, 1 << 20, NULL, NULL);
  clSetKernelArg(kernel, 0, sizeof weights, &weights);
  for (int index = 0; strcmp(mode, "long-lived") == 0 && index < 6000000; index++) {
    clSetKernelArg(kernel, 0, sizeof weights, &weights);
  }

  size_t global_size = 8;
  size_t local_size = strcmp(mode, "failing") == 0 ? 3 : 4;
  for (int request = 0; request < 60000; request++) {
    cl_mem scratch = clCreateBuffer(context, CL_MEM_READ_WRITE, 4096, NULL, NULL);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global_size, &local_size, 0, NULL, NULL);
    clFinish(queue);
    if (strcmp(mode, "leaking") != 0) {
      clReleaseMemObject(scratch);
    }
    if (request == 20) {
      puts("ready");
      fflush(stdout);
    }
    if (request == 20 && strcmp(mode, "hung") == 0) {
      cl_event never_set = clCreateUserEvent(context, NULL);
      clEnqueueMarkerWithWaitList(queue, 1, &never_set, NULL);
      clFinish(queue);
    }
    usleep(5000);
  }
  return 0;
}
