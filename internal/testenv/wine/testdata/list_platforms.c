// Prints "platform NAME" for each platform, or the status of clGetPlatformIDs. It exits 1 if there is no platform.
#include <stdio.h>

#include "cltap_abi.h"

__declspec(dllimport) cl_int clGetPlatformIDs(cl_uint capacity, cl_platform_id *platforms, cl_uint *count);
__declspec(dllimport) cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info query, size_t capacity,
                                               void *value, size_t *size);

int main(void) {
  cl_platform_id platforms[32];
  cl_uint platform_count = 0;
  cl_int status = clGetPlatformIDs(32, platforms, &platform_count);
  if (status != CL_SUCCESS) {
    printf("status %d\n", status);
    return 1;
  }
  for (cl_uint index = 0; index < platform_count; index++) {
    char name[256] = "";
    clGetPlatformInfo(platforms[index], CL_PLATFORM_NAME, sizeof name, name, NULL);
    printf("platform %s\n", name);
  }
  fflush(stdout);
  return 0;
}
