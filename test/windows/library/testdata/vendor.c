// A vendor's own OpenCL.dll, whose handles are small integers. The linker exports every function.
#include <string.h>

#include "cltap_abi.h"

cl_int clGetPlatformIDs(cl_uint capacity, uintptr_t *platforms, cl_uint *count) {
  *platforms = 1;
  return CL_SUCCESS;
}

cl_int clGetDeviceIDs(void *platform, cl_ulong type, cl_uint capacity, uintptr_t *devices, cl_uint *count) {
  *devices = 2;
  if (count) {
    *count = 1;
  }
  return CL_SUCCESS;
}

cl_int clGetDeviceInfo(void *device, cl_uint name, size_t capacity, void *value, size_t *size) {
  static const char version[] = "OpenCL 1.2 vendor";
  if (name != CL_DEVICE_VERSION || (value && capacity < sizeof version)) {
    return CL_INVALID_VALUE;
  }
  if (value) {
    memcpy(value, version, sizeof version);
  }
  if (size) {
    *size = sizeof version;
  }
  return CL_SUCCESS;
}

static uintptr_t create_object(uintptr_t handle, cl_int *status) {
  if (status) {
    *status = CL_SUCCESS;
  }
  return handle;
}

uintptr_t clCreateContext(void *properties, cl_uint count, void *devices, void *notify, void *data, cl_int *status) {
  return create_object(3, status);
}

uintptr_t clCreateCommandQueue(void *context, void *device, cl_ulong properties, cl_int *status) {
  return create_object(4, status);
}

cl_int clGetEventProfilingInfo(void *event, cl_uint name, size_t capacity, void *value, size_t *size) {
  return CL_INVALID_EVENT;
}

cl_int clSetEventCallback(void *event, cl_int status, void *function, void *user_data) {
  return CL_INVALID_EVENT;
}

cl_int clFlush(void *queue) {
  return CL_SUCCESS;
}
