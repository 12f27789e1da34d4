// Launches kernels of several origins, and prints what a query of the library's could have changed.
// The argument is how many more times it creates and launches `scale`.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static const char *source = "// kernel void scale(void) {}\n"
                            "struct pair { int first, second, third; };\n"
                            "kernel void clear(global float *data) { data[0] = 0; }\n"
                            "kernel void scale(global float *data, float gain, uchar2 mask, struct pair pair,\n"
                            "                  local int *scratch) {\n"
                            "  local float tile[64];\n"
                            "  tile[get_local_id(0)] = gain + mask.x + pair.first;\n"
                            "  scratch[0] = 1;\n"
                            "  barrier(CLK_LOCAL_MEM_FENCE);\n"
                            "  data[0] = tile[63 - get_local_id(0)] + scratch[0];\n"
                            "}\n";
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_mem buffer;
static int notification_count;

static void count_notification(const char *message, const void *details, size_t size, void *user_data) {
  (void)message, (void)details, (void)size, (void)user_data;
  notification_count++;
}

static cl_program build_program(const char *options) {
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  printf("build %d\n", clBuildProgram(program, 1, &device, options, NULL, NULL));
  return program;
}

static cl_program rebuild_from_binary(cl_program original) {
  size_t size = 0;
  clGetProgramInfo(original, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
  const unsigned char *binary = malloc(size);
  clGetProgramInfo(original, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
  cl_program program = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, NULL);
  printf("build %d\n", clBuildProgram(program, 1, &device, NULL, NULL, NULL));
  return program;
}

static void launch_and_release(cl_kernel kernel) {
  size_t size = 64;
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  cl_int status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, &size, 0, NULL, NULL);
  if (status != CL_SUCCESS) {
    printf("launch %d\n", status);
  }
  clFinish(queue);
  clReleaseKernel(kernel);
}

static void launch_scale(cl_program program) {
  cl_kernel kernel = clCreateKernel(program, "scale", NULL);
  float gain = 0.5f;
  cl_uchar2 mask = {{1, 255}};
  int pair[3] = {1, 2, 3};
  clSetKernelArg(kernel, 1, sizeof gain, &gain);
  clSetKernelArg(kernel, 2, sizeof mask, &mask);
  clSetKernelArg(kernel, 3, sizeof pair, pair);
  clSetKernelArg(kernel, 4, 32, NULL);
  launch_and_release(kernel);
}

int main(int argc, char **argv) {
  cl_platform_id platform;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  context = clCreateContext(NULL, 1, &device, count_notification, NULL, NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
  buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 256, NULL, NULL);

  cl_program plain = build_program("-DPLAIN");
  cl_kernel kernels[2];
  clCreateKernelsInProgram(plain, 2, kernels, NULL);
  launch_and_release(clCreateKernel(plain, "clear", NULL));
  launch_and_release(clCreateKernel(rebuild_from_binary(plain), "clear", NULL));
  char options[64] = "";
  clGetProgramBuildInfo(plain, device, CL_PROGRAM_BUILD_OPTIONS, sizeof options, options, NULL);
  printf("options %s, %d notifications\n", options, notification_count);

  cl_program described = build_program("-cl-kernel-arg-info");
  printf("rejected build %d\n", clBuildProgram(described, 1, NULL, "-DREJECTED", NULL, NULL));
  for (int count = argc > 1 ? atoi(argv[1]) : 0; count >= 0; count--) {
    launch_scale(described);
  }
  printf("%d notifications\n", notification_count);
  return 0;
}
