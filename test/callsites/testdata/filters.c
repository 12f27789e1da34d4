// Launches two kernels from two call sites, leaks one buffer in four at a third, and fails at a fourth.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#define ITEM_COUNT 16384
#define FRAME_COUNT 20

static const char *source =
    "kernel void scale(global float *pixels, float gain) {\n"
    "  float x = pixels[get_global_id(0)];\n"
    "  for (int i = 0; i < 200; i++) x = x * x * gain + 0.25f;\n"
    "  pixels[get_global_id(0)] = x;\n"
    "}\n"
    "kernel void clear(global float *pixels) { pixels[get_global_id(0)] = 0; }\n";

static cl_context context;
static cl_command_queue queue;
static cl_kernel scale_kernel, clear_kernel;
static int failure_count;

static void launch_kernel(cl_kernel kernel, cl_mem pixels, size_t local_size) {
  size_t global_size = ITEM_COUNT;
  clSetKernelArg(kernel, 0, sizeof pixels, &pixels);
  failure_count += !!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global_size, &local_size, 0, NULL, NULL); // launch
}

static void scale_image(cl_mem pixels, float gain, size_t local_size) {
  clSetKernelArg(scale_kernel, 1, sizeof gain, &gain);
  launch_kernel(scale_kernel, pixels, local_size); // scale
  failure_count += !!clFinish(queue); // finish
}

static inline cl_mem create_scratch_buffer(void) {
  return clCreateBuffer(context, CL_MEM_READ_WRITE, 4096, NULL, NULL); // leak
}

static __attribute__((noinline)) void render_frame(int frame_index) {
  cl_mem pixels = clCreateBuffer(context, CL_MEM_READ_WRITE, ITEM_COUNT * sizeof(float), NULL, NULL); // released
  cl_mem scratch = create_scratch_buffer();
  launch_kernel(clear_kernel, pixels, 64);
  scale_image(pixels, 0.5f, 64);
  if (frame_index == FRAME_COUNT - 1) scale_image(pixels, 0.75f, 100); // failure
  if (frame_index % 4) clReleaseMemObject(scratch);
  clReleaseMemObject(pixels);
}

int main(void) {
  cl_platform_id platform;
  cl_device_id device;
  if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 2;
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  if (clBuildProgram(program, 0, NULL, "-cl-kernel-arg-info", NULL, NULL)) return 3; // build
  scale_kernel = clCreateKernel(program, "scale", NULL);
  clear_kernel = clCreateKernel(program, "clear", NULL);
  for (int frame_index = 0; frame_index < FRAME_COUNT; frame_index++) render_frame(frame_index); // render
  clReleaseKernel(scale_kernel);
  clReleaseKernel(clear_kernel);
  clReleaseProgram(program);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
  return failure_count != 1;
}
