// Just enough of a driver for examples/device_query.c, for machines that have no real one.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <string.h>
#include <unistd.h>

static cl_icd_dispatch table;
static struct {
  cl_icd_dispatch *dispatch;
} platform = {&table}, device = {&table};

static cl_int answer(const void *value, size_t size, size_t room, void *out, size_t *size_out) {
  if (out && room < size) return CL_INVALID_VALUE;
  if (out) memcpy(out, value, size);
  if (size_out) *size_out = size;
  return CL_SUCCESS;
}

static cl_int platform_info(cl_platform_id p, cl_platform_info name, size_t room, void *out, size_t *size) {
  if (p != (void *)&platform) return CL_INVALID_PLATFORM;
  const char *text = name == CL_PLATFORM_VERSION ? "OpenCL 3.0 small" : name == CL_PLATFORM_EXTENSIONS ? "cl_khr_icd" : "Small";
  return answer(text, strlen(text) + 1, room, out, size);
}

static cl_int device_info(cl_device_id d, cl_device_info name, size_t room, void *out, size_t *size) {
  cl_ulong number = 4096;
  if (d != (void *)&device) return CL_INVALID_DEVICE;
  if (name == CL_DEVICE_NAME) return answer("Slow", sizeof "Slow", room, out, size);
  if (name == CL_DEVICE_MAX_COMPUTE_UNITS) {
    usleep(50000); // long enough to check the trace's clock by
    return answer(&number, sizeof(cl_uint), room, out, size);
  }
  if (name != CL_DEVICE_LOCAL_MEM_SIZE && name != CL_DEVICE_MAX_WORK_GROUP_SIZE) return CL_INVALID_VALUE;
  return answer(&number, sizeof number, room, out, size);
}

static cl_int device_ids(cl_platform_id p, cl_device_type type, cl_uint room, cl_device_id *out, cl_uint *count) {
  if (p != (void *)&platform || !type) return CL_INVALID_VALUE;
  if (room) *out = (void *)&device;
  if (count) *count = 1;
  return CL_SUCCESS;
}

static cl_int platform_ids(cl_uint room, cl_platform_id *out, cl_uint *count) {
  if (room) *out = (void *)&platform;
  if (count) *count = 1;
  return CL_SUCCESS;
}

static cl_icd_dispatch table = {.clGetPlatformInfo = platform_info, .clGetDeviceIDs = device_ids, .clGetDeviceInfo = device_info};

void *clGetExtensionFunctionAddress(const char *name) {
  return strcmp(name, "clIcdGetPlatformIDsKHR") == 0 ? (void *)platform_ids : strcmp(name, "clGetPlatformInfo") == 0 ? (void *)platform_info : NULL;
}
