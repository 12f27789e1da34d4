// null_platform has a common bug: it counts the platforms but never fetches one, so it passes NULL.
// Some loaders forgive that in clGetDeviceIDs; none does in a context's properties. It exits 1.
//
//   cc null_platform.c -o null_platform -lOpenCL
//   cltap doctor -- ./null_platform
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>

static int failed(const char *function, cl_int status) {
  fprintf(stderr, "null_platform: %s returned %d\n", function, status);
  return 1;
}

int main(void) {
  cl_platform_id platform = NULL;
  cl_uint count;
  cl_int status = clGetPlatformIDs(0, NULL, &count); // meant: clGetPlatformIDs(1, &platform, &count)
  if (status != CL_SUCCESS) return failed("clGetPlatformIDs", status);

  cl_device_id device;
  status = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  if (status != CL_SUCCESS) return failed("clGetDeviceIDs", status);

  cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
  cl_context context = clCreateContext(properties, 1, &device, NULL, NULL, &status);
  if (status != CL_SUCCESS) return failed("clCreateContext", status);

  puts("null_platform: this loader accepts a NULL platform everywhere");
  clReleaseContext(context);
  return 0;
}
