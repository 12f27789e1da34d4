// A program that imports plugin.c, whose DllMain therefore calls OpenCL before the entry point.
#include "cltap_abi.h"

cl_int clGetPlatformIDs(cl_uint capacity, cl_platform_id *platforms, cl_uint *count);
int get_plugin_status(void);

int main(void) {
  cl_uint platform_count = 0;
  return get_plugin_status() || clGetPlatformIDs(0, NULL, &platform_count);
}
