// Has CLBlast launch a kernel.
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>

#define ITEM_COUNT 4096

int main(void) {
  cl_platform_id platform;
  cl_device_id device;
  if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 2;
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  static float zeros[ITEM_COUNT];
  cl_mem x = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
  cl_mem y = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
  if (CLBlastSaxpy(ITEM_COUNT, 2.0f, x, 0, 1, y, 0, 1, &queue, NULL)) return 3; // axpy
  return clFinish(queue) != CL_SUCCESS;
}
