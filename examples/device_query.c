// device_query lists every OpenCL platform and its devices. It exits 1 when there is no device.
//
//   cc device_query.c -o device_query -lOpenCL
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) check(call, #call)

static void check(cl_int status, const char *call) {
  if (status == CL_SUCCESS) return;
  fprintf(stderr, "device_query: error %d from %s\n", status, call);
  exit(1);
}

static void print_device(cl_device_id device) {
  char name[1024];
  cl_uint units;
  cl_ulong memory;
  size_t group;
  CHECK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
  CHECK(clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL));
  CHECK(clGetDeviceInfo(device, CL_DEVICE_LOCAL_MEM_SIZE, sizeof memory, &memory, NULL));
  CHECK(clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof group, &group, NULL));
  printf("  %s: %u compute units, %llu KiB of local memory, work-groups of up to %zu\n", name, units,
         (unsigned long long)memory / 1024, group);
}

// Returns the number of devices.
static cl_uint print_platform(cl_platform_id platform) {
  char name[1024], version[1024];
  CHECK(clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL));
  CHECK(clGetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof version, version, NULL));
  printf("%s (%s)\n", name, version);

  cl_uint count = 0;
  cl_int status = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, NULL, &count);
  if (status == CL_DEVICE_NOT_FOUND || (status == CL_SUCCESS && count == 0)) {
    puts("  no devices");
    return 0;
  }
  check(status, "clGetDeviceIDs");
  cl_device_id devices[count];
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices, NULL));
  for (cl_uint i = 0; i < count; i++) print_device(devices[i]);
  return count;
}

int main(void) {
  cl_uint count = 0, devices = 0;
  CHECK(clGetPlatformIDs(0, NULL, &count));
  if (count == 0) return 1;
  cl_platform_id platforms[count];
  CHECK(clGetPlatformIDs(count, platforms, NULL));
  for (cl_uint i = 0; i < count; i++) devices += print_platform(platforms[i]);
  return devices == 0;
}
