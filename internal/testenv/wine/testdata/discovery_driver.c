// A driver and layer for tests of discovery. Its one platform, with one device, is named after its file: "a" for
// a.dll. A marker anywhere in its path selects a fault:
//
//   @crash, @hang, @exit, @abort            in clIcdGetPlatformIDsKHR
//   @crash-attach, @fail-attach             in DllMain
//   @crash-devices                          in clGetDeviceIDs
//   @conflict                               crashes if a module named peer.dll is loaded
//   @no-platform, @no-device                an empty list
//   @no-entry, @no-suffix                   breaks a rule of cl_khr_icd
//   @icd2                                   no fault: it uses cl_khr_icd 2.0
//   @crash-layer, @hide                     as a layer: crashes in its initializer, or hides all platforms
//
// As a layer it prints a line when it is initialized, called and deinitialized. With -DVENDOR_LIBRARY it exports
// the API itself, and with -DIMPORT=NAME it imports the function NAME.
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include "cltap_abi.h"

#define EXPORT __declspec(dllexport)
#define ICD2_TAG ((void *)0x4F50454E434C3331)

enum { SLOT_GET_PLATFORM_IDS, SLOT_GET_PLATFORM_INFO, SLOT_GET_DEVICE_IDS, SLOT_GET_DEVICE_INFO };
enum { SLOT_UNLOAD_COMPILER = 31, SLOT_COUNT = 160 };

static char module_path[4 * MAX_PATH];
static char platform_name[4 * MAX_PATH];
static void *dispatch_table[SLOT_COUNT];
static struct {
  void **dispatch_table;
  void *dispatch_data;
} platform = {dispatch_table, NULL}, device = {dispatch_table, NULL};

#ifdef IMPORT
__declspec(dllimport) int IMPORT(void);
EXPORT int call_import(void) {
  return IMPORT();
}
#endif

static bool has_marker(const char *marker) {
  const char *match = strstr(module_path, marker);
  return match && match[strlen(marker)] != '-';
}

static void crash_if(bool condition) {
  static int *volatile null_pointer;
  if (condition) {
    *null_pointer = 1;
  }
}

static cl_int copy_result(const void *value, size_t size, size_t capacity, void *output, size_t *output_size) {
  if (output && capacity < size) {
    return CL_INVALID_VALUE;
  }
  if (output) {
    memcpy(output, value, size);
  }
  if (output_size) {
    *output_size = size;
  }
  return CL_SUCCESS;
}

static cl_int get_platform_info(cl_platform_id id, cl_uint query, size_t capacity, void *output, size_t *size) {
  if (query == CL_PLATFORM_ICD_SUFFIX_KHR && has_marker("@no-suffix")) {
    return CL_INVALID_VALUE;
  }
  const char *value = platform_name;
  if (query == CL_PLATFORM_VERSION) {
    value = "OpenCL 3.0";
  } else if (query == CL_PLATFORM_EXTENSIONS) {
    value = "cl_khr_icd";
  }
  return copy_result(value, strlen(value) + 1, capacity, output, size);
}

static cl_int list_one(void *object, void **list, cl_uint *count) {
  if (list) {
    *list = object;
  }
  if (count) {
    *count = 1;
  }
  return CL_SUCCESS;
}

static cl_int get_device_ids(cl_platform_id id, cl_device_type type, cl_uint capacity, void **list, cl_uint *count) {
  crash_if(has_marker("@crash-devices"));
  return has_marker("@no-device") ? CL_DEVICE_NOT_FOUND : list_one(&device, list, count);
}

static cl_int get_device_info(cl_device_id id, cl_uint query, size_t capacity, void *output, size_t *size) {
  if (query == CL_DEVICE_NAME) {
    return copy_result("test device", sizeof "test device", capacity, output, size);
  }
  if (query == CL_DEVICE_TYPE) {
    return copy_result(&(cl_device_type){CL_DEVICE_TYPE_GPU}, sizeof(cl_device_type), capacity, output, size);
  }
  return CL_INVALID_VALUE;
}

static cl_int get_platform_ids(cl_uint capacity, void **list, cl_uint *count) {
  crash_if(has_marker("@crash") || (has_marker("@conflict") && GetModuleHandleA("peer.dll")));
  if (has_marker("@hang")) {
    Sleep(INFINITE);
  }
  if (has_marker("@exit")) {
    puts("no license");
    exit(0);
  }
  if (has_marker("@abort")) {
    abort();
  }
  if (has_marker("@no-platform")) {
    return CL_PLATFORM_NOT_FOUND_KHR;
  }
  if (has_marker("@icd2")) {
    dispatch_table[SLOT_GET_PLATFORM_IDS] = ICD2_TAG;
    dispatch_table[SLOT_UNLOAD_COMPILER] = ICD2_TAG;
  } else {
    dispatch_table[SLOT_GET_PLATFORM_INFO] = get_platform_info;
    dispatch_table[SLOT_GET_DEVICE_IDS] = get_device_ids;
    dispatch_table[SLOT_GET_DEVICE_INFO] = get_device_info;
  }
  return list_one(&platform, list, count);
}

static void *get_function_address(cl_platform_id id, const char *name) {
  if (strcmp(name, "clGetPlatformInfo") == 0) {
    return get_platform_info;
  }
  if (strcmp(name, "clGetDeviceIDs") == 0) {
    return get_device_ids;
  }
  return strcmp(name, "clGetDeviceInfo") == 0 ? get_device_info : NULL;
}

static cl_int set_dispatch_data(cl_platform_id id, void *data) {
  platform.dispatch_data = data;
  device.dispatch_data = data;
  return CL_SUCCESS;
}

EXPORT void *clGetExtensionFunctionAddress(const char *name) {
  if (has_marker("@icd2") && strcmp(name, "clIcdGetFunctionAddressForPlatformKHR") == 0) {
    return get_function_address;
  }
  if (has_marker("@icd2") && strcmp(name, "clIcdSetPlatformDispatchDataKHR") == 0) {
    return set_dispatch_data;
  }
  return strcmp(name, "clIcdGetPlatformIDsKHR") == 0 && !has_marker("@no-entry") ? get_platform_ids : NULL;
}

#ifdef VENDOR_LIBRARY
EXPORT cl_int clGetPlatformIDs(cl_uint capacity, void **list, cl_uint *count) {
  return get_platform_ids(capacity, list, count);
}

EXPORT cl_int clGetPlatformInfo(cl_platform_id id, cl_uint query, size_t capacity, void *output, size_t *size) {
  return get_platform_info(id, query, capacity, output, size);
}

EXPORT cl_int clGetDeviceIDs(cl_platform_id id, cl_device_type type, cl_uint capacity, void **list, cl_uint *count) {
  return get_device_ids(id, type, capacity, list, count);
}

EXPORT cl_int clGetDeviceInfo(cl_device_id id, cl_uint query, size_t capacity, void *output, size_t *size) {
  return get_device_info(id, query, capacity, output, size);
}
#endif

static clGetPlatformIDs_fn next_get_platform_ids;

static void print_layer_event(const char *event) {
  printf("%s %s\n", event, platform_name);
  fflush(stdout);
}

static cl_int intercept_get_platform_ids(cl_uint capacity, cl_platform_id *list, cl_uint *count) {
  print_layer_event("call");
  return has_marker("@hide") ? CL_PLATFORM_NOT_FOUND_KHR : next_get_platform_ids(capacity, list, count);
}

EXPORT cl_int clGetLayerInfo(cl_uint query, size_t capacity, void *output, size_t *size) {
  return copy_result(&(cl_uint){100}, sizeof(cl_uint), capacity, output, size);
}

EXPORT cl_int clInitLayer(cl_uint next_count, void *const *next_table, cl_uint *count, void *const **table) {
  static void *const layer_table[] = {intercept_get_platform_ids};
  crash_if(has_marker("@crash-layer"));
  print_layer_event("initialize");
  next_get_platform_ids = next_table[SLOT_GET_PLATFORM_IDS];
  *count = ARRAYSIZE(layer_table);
  *table = layer_table;
  return CL_SUCCESS;
}

EXPORT cl_int clInitLayerWithProperties(cl_uint next_count, void *const *next_table, cl_uint *count,
                                        void *const **table, const cl_properties *properties) {
  return clInitLayer(next_count, next_table, count, table);
}

EXPORT cl_int clDeinitLayer(void) {
  print_layer_event("deinitialize");
  return CL_SUCCESS;
}

BOOL WINAPI DllMain(HINSTANCE instance, DWORD reason, void *reserved) {
  if (reason != DLL_PROCESS_ATTACH) {
    return TRUE;
  }
  WCHAR path[MAX_PATH];
  GetModuleFileNameW(instance, path, ARRAYSIZE(path));
  WideCharToMultiByte(CP_UTF8, 0, path, -1, module_path, sizeof module_path, NULL, NULL);
  strcpy(platform_name, strrchr(module_path, '\\') + 1);
  *strrchr(platform_name, '.') = '\0';
  crash_if(has_marker("@crash-attach"));
  return !has_marker("@fail-attach");
}
