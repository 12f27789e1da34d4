// Leaks events through one helper from one caller, and buffers through another from two. With an argument it aborts.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdlib.h>

static cl_context context;

static cl_event create_event(void) {
  return clCreateUserEvent(context, NULL); // event
}

static cl_mem create_buffer(void) {
  return clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL); // buffer
}

int main(int argc, char **argv) {
  cl_platform_id platform;
  cl_device_id device;
  if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 1;
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  for (int i = 0; i < 20; i++) {
    clReleaseEvent(create_event());
    create_event(); // leak
    create_buffer(); // first
    create_buffer();
  }
  if (argc > 1 && argv[1]) abort();
  return 0;
}
