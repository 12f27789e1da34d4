// attach.h on Linux, where a loader may also find the library as one of its drivers.
#include "attach.h"

#include <string.h>

#include "../layer/api_gen.h"
#include "../layer/os.h"
#include "_cgo_export.h"
#include "direct.h"
#include "go_runtime.h"
#include "loader_workarounds.h"
#include "suffixes.h"

// Only ocl-icd asks a driver for clGetPlatformInfo by name.
static THREAD_LOCAL bool is_loader_ocl_icd;

EXPORT cl_int clIcdGetPlatformIDsKHR(cl_uint capacity, cl_platform_id *platforms, cl_uint *count) {
  void *loader = __builtin_return_address(0);
  if (count) {
    *count = 0;
  }
  if (!enter_go()) {
    if (is_loader_ocl_icd) {
      request_layer((uintptr_t)loader); // for replace_extension_lookup
    }
    return CL_PLATFORM_NOT_FOUND_KHR;
  }
  char *loader_path = (char *)os_get_image_path(loader);
  cl_int status = goListPlatforms(loader_path, (uintptr_t)os_get_image_base(loader), capacity, platforms, count);
  leave_go();
  return status;
}

// A loader calls the next three only for platforms that clIcdGetPlatformIDsKHR has given it.

static cl_int get_platform_info(uintptr_t platform, cl_uint name, size_t capacity, void *value, size_t *size) {
  if (!enter_go()) {
    return CL_INVALID_PLATFORM;
  }
  cl_int status = goGetPlatformInfo(platform, name, capacity, value, size);
  leave_go();
  return status;
}

static uintptr_t get_platform_function(uintptr_t platform, char *name) {
  if (!enter_go()) {
    return 0;
  }
  uintptr_t function = goGetPlatformFunction(platform, name);
  leave_go();
  return function;
}

static cl_int set_dispatch_data(uintptr_t platform, uintptr_t data) {
  if (!enter_go()) {
    return CL_INVALID_PLATFORM;
  }
  cl_int status = goSetDispatchData(platform, data);
  leave_go();
  return status;
}

// Loaders ask for the first four names for themselves, and the preloaded library for the fifth. Any other is the
// program's.
EXPORT void *clGetExtensionFunctionAddress(const char *name) {
  if (strcmp(name, "clIcdGetPlatformIDsKHR") == 0) {
    return clIcdGetPlatformIDsKHR;
  }
  if (strcmp(name, "clGetPlatformInfo") == 0) {
    is_loader_ocl_icd = true;
    return get_platform_info;
  }
  if (strcmp(name, "clIcdGetFunctionAddressForPlatformKHR") == 0) {
    return get_platform_function;
  }
  if (strcmp(name, "clIcdSetPlatformDispatchDataKHR") == 0) {
    return set_dispatch_data;
  }
  if (strcmp(name, DIRECT_SERVICES_NAME) == 0) {
    return (void *)&direct_services;
  }
  return find_function_by_suffix(name);
}

void **attach_layer(void *loader, void **next) {
  static void *untraced_table[SLOT_COUNT];
  end_layer_request();
  if (is_loader_ocl_icd) {
    void *lookup = replace_extension_lookup(next);
    next[FUNCTION_clGetExtensionFunctionAddress] = lookup;
    untraced_table[FUNCTION_clGetExtensionFunctionAddress] = lookup;
    is_loader_ocl_icd = false;
  }
  if (!enter_go()) {
    return untraced_table;
  }
  void **table = goAttachLayer((char *)os_get_image_path(loader), (uintptr_t)os_get_image_base(loader), next);
  leave_go();
  return table ? table : untraced_table;
}
