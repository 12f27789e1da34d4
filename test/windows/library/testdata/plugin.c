// A DLL that imports OpenCL.dll, and calls it from DllMain for every reason.
#include <stdio.h>
#include <windows.h>

#include "cltap_abi.h"

cl_int clGetPlatformIDs(cl_uint capacity, cl_platform_id *platforms, cl_uint *count);
cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint capacity, cl_device_id *devices,
                      cl_uint *count);

static cl_int status;

__declspec(dllexport) int get_plugin_status(void) {
  return status;
}

BOOL WINAPI DllMain(HINSTANCE library, DWORD reason, void *reserved) {
  cl_platform_id platform = NULL;
  cl_uint device_count = 0;
  status = clGetPlatformIDs(1, &platform, NULL);
  if (status == CL_SUCCESS) {
    status = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, NULL, &device_count);
  }
  printf("DllMain for reason %lu: status %d, %u device\n", reason, status, device_count);
  // With these events the program has one of its threads call OpenCL while this one holds the loader lock.
  HANDLE request = OpenEventA(EVENT_ALL_ACCESS, FALSE, "request");
  HANDLE response = OpenEventA(EVENT_ALL_ACCESS, FALSE, "response");
  if (reason == DLL_PROCESS_ATTACH && request) {
    printf("wait result %lu\n", SignalObjectAndWait(request, response, 20000, FALSE));
  }
  fflush(stdout);
  return TRUE;
}
