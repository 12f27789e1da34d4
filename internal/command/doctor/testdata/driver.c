// A driver with one device, and one fault for each macro.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef VENDOR
#define VENDOR 0x1234
#endif
#ifndef FAULT
#define FAULT ""
#endif
#ifndef PLATFORM_NAME
#define PLATFORM_NAME "Stub " FAULT
#endif
#ifndef DEVICE_TYPE
#define DEVICE_TYPE CL_DEVICE_TYPE_GPU
#endif
#define IS(name) (strcmp(FAULT, name) == 0)
#define IS_ICD2 (strncmp(FAULT, "icd2", 4) == 0)
#define ICD2_TAG ((void *)0x4F50454E434C3331)
#define PLATFORM_UNLOADABLE 0x0921

static cl_icd_dispatch table;
static struct {
  cl_icd_dispatch *table;
  void *dispatch_data;
} platform = {&table, NULL}, device = {&table, NULL};

static cl_int copy_value(const void *value, size_t size, size_t capacity, void *out, size_t *size_out) {
  if (out && capacity < size) return CL_INVALID_VALUE;
  if (out) memcpy(out, value, size);
  if (size_out) *size_out = size;
  return CL_SUCCESS;
}

static cl_int platform_info(cl_platform_id, cl_platform_info query, size_t capacity, void *out, size_t *size) {
  const char *text = PLATFORM_NAME;
  if (query == CL_PLATFORM_VERSION) text = "OpenCL 3.0 stub";
  if (query == CL_PLATFORM_EXTENSIONS) text = IS("no-extension") ? "" : "cl_khr_icd";
  if (query == CL_PLATFORM_EXTENSIONS && IS("extensions-fail")) return CL_INVALID_VALUE;
  if (query == CL_PLATFORM_EXTENSIONS && (IS("unloadable") || IS("unloadable-fails")))
    text = "cl_khr_icd cl_khr_icd_unloadable";
  if (query == PLATFORM_UNLOADABLE)
    return IS("unloadable") ? copy_value(&(cl_bool){CL_FALSE}, sizeof(cl_bool), capacity, out, size) : CL_INVALID_VALUE;
  if (query == CL_PLATFORM_ICD_SUFFIX_KHR && IS("no-suffix")) return CL_INVALID_VALUE;
  return copy_value(text, strlen(text) + 1, capacity, out, size);
}

// The nodes that NODES names, between colons, stand for a GPU's.
static int can_open_nodes(void) {
  char *nodes = strdup(getenv("NODES") ? getenv("NODES") : ""), *rest;
  int open = 1;
  for (char *node = strtok_r(nodes, ":", &rest); node; node = strtok_r(NULL, ":", &rest)) open &= !access(node, R_OK | W_OK);
  free(nodes);
  return open;
}

static cl_int device_ids(cl_platform_id, cl_device_type, cl_uint, cl_device_id *list, cl_uint *count) {
  if (IS("crash-in-devices")) raise(SIGBUS);
  if (IS("no-device") || !can_open_nodes()) return CL_DEVICE_NOT_FOUND;
  if (list) *list = (cl_device_id)&device;
  if (count) *count = 1;
  return CL_SUCCESS;
}

static cl_int device_info(cl_device_id, cl_device_info query, size_t capacity, void *out, size_t *size) {
  if (query == CL_DEVICE_NAME) return copy_value("Stub \033[2J card", sizeof "Stub \033[2J card", capacity, out, size);
  if (query == CL_DEVICE_TYPE) return copy_value(&(cl_device_type){DEVICE_TYPE}, 8, capacity, out, size);
  if (query == CL_DEVICE_VENDOR_ID) return copy_value(&(cl_uint){VENDOR}, 4, capacity, out, size);
  return CL_INVALID_VALUE;
}

static void at_exit(void) { raise(SIGSEGV); }

static cl_int platform_ids(cl_uint, cl_platform_id *list, cl_uint *count) {
#ifdef ON_DISCOVERY
  ON_DISCOVERY;
#endif
  if (IS("crash")) *(volatile int *)list = 0;
  if (IS("crash-at-exit")) atexit(at_exit);
  if (IS("exit")) puts("stub: no licence"), exit(0);
  while (IS("hang")) pause();
  if (IS("llvm-a") || IS("llvm-b")) {
    const char *first = getenv("STUB_LLVM");
    if (first && strcmp(first, FAULT)) fputs("CommandLine Error: Option registered more than once!\n", stderr), abort();
    setenv("STUB_LLVM", FAULT, 1);
  }
  if (IS("fails-with-loader") && dlsym(RTLD_DEFAULT, "clGetPlatformIDs")) return CL_PLATFORM_NOT_FOUND_KHR;
  if (IS("fails-with-file") && can_open_nodes()) return CL_PLATFORM_NOT_FOUND_KHR;
  if (IS("plugin") && !dlopen("libpiece.so.5", RTLD_NOW)) return CL_PLATFORM_NOT_FOUND_KHR;
  table.clGetPlatformInfo = platform_info, table.clGetDeviceIDs = device_ids, table.clGetDeviceInfo = device_info;
  if (IS_ICD2) table.clGetPlatformIDs = ICD2_TAG;
  if (IS_ICD2 && !IS("icd2-one-tag")) table.clUnloadCompiler = ICD2_TAG;
  if (list) *list = (cl_platform_id)&platform;
  if (count) *count = 1;
  return CL_SUCCESS;
}

static void *find_function(cl_platform_id, const char *name) {
  if (strcmp(name, "clGetPlatformInfo") == 0) return platform_info;
  if (strcmp(name, "clGetDeviceIDs") == 0) return device_ids;
  return strcmp(name, "clGetDeviceInfo") == 0 ? device_info : NULL;
}

static cl_int set_dispatch_data(cl_platform_id, void *data) {
  if (IS("icd2-setter-crash")) raise(SIGSEGV);
  platform.dispatch_data = data;
  device.dispatch_data = data;
  return CL_SUCCESS;
}

void *clGetExtensionFunctionAddress(const char *name) {
  if (IS_ICD2 && strcmp(name, "clIcdGetFunctionAddressForPlatformKHR") == 0)
    return IS("icd2-no-lookup") ? NULL : find_function;
  if (IS_ICD2 && strcmp(name, "clIcdSetPlatformDispatchDataKHR") == 0)
    return IS("icd2-no-setter") ? NULL : set_dispatch_data;
  if (IS("compiler") && strcmp(name, "clBuildProgram") == 0) return dlopen("libnvidia-nvvm.so.4", RTLD_NOW);
  if (strcmp(name, "clGetPlatformInfo") == 0) return platform_info;
  return strcmp(name, "clIcdGetPlatformIDsKHR") == 0 && !IS("no-entry") ? platform_ids : NULL;
}

#ifdef DIRECT
cl_int clGetPlatformIDs(cl_uint capacity, cl_platform_id *list, cl_uint *count) { return platform_ids(capacity, list, count); }
cl_int clGetPlatformInfo(cl_platform_id p, cl_platform_info query, size_t capacity, void *out, size_t *size) {
  return platform_info(p, query, capacity, out, size);
}
cl_int clGetDeviceIDs(cl_platform_id p, cl_device_type type, cl_uint capacity, cl_device_id *list, cl_uint *count) {
  return device_ids(p, type, capacity, list, count);
}
#endif

#ifdef NEEDS_PIECE
int piece(void);
int (*const use_piece)(void) = piece;
#endif

#ifdef LAYER
cl_int clGetLayerInfo(void) { abort(); }
cl_int clInitLayer(void) { abort(); }
#endif
