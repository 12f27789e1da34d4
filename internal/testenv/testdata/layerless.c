// An ICD loader that behaves as the one in the CUDA toolkit does: it has no layers, knows nothing of
// cl_khr_icd 2.0, loads OCL_ICD_FILENAMES before the folder, and needs a slash at the end of
// OCL_ICD_VENDORS.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#include <CL/cl_icd.h>
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TABLE(object) (*(cl_icd_dispatch *const *)(object))

enum { MAX_PLATFORMS = 32 };

static cl_platform_id platforms[MAX_PLATFORMS];
static struct {
  void *library;
  void *(*address_of)(const char *);
  char suffix[64];
} vendors[MAX_PLATFORMS];
static cl_uint count;

static void add_library(const char *name) {
  void *library = dlopen(name, RTLD_NOW);
  if (!library) return;
  for (cl_uint i = 0; i < count; i++)
    if (vendors[i].library == library) return;
  void *(*address_of)(const char *) = dlsym(library, "clGetExtensionFunctionAddress");
  cl_int (*list)(cl_uint, cl_platform_id *, cl_uint *) = address_of ? address_of("clIcdGetPlatformIDsKHR") : NULL;
  cl_platform_id found[MAX_PLATFORMS];
  cl_uint n = 0, before = count;
  if (!list || list(0, NULL, &n) || n > MAX_PLATFORMS - count || list(n, found, NULL)) n = 0;
  for (cl_uint i = 0; i < n; i++) {
    if (TABLE(found[i])->clGetPlatformInfo(found[i], CL_PLATFORM_ICD_SUFFIX_KHR, sizeof vendors->suffix,
                                           vendors[count].suffix, NULL))
      continue;
    vendors[count].library = library;
    vendors[count].address_of = address_of;
    platforms[count++] = found[i];
  }
  if (count == before) dlclose(library);
}

static int ends_with(const char *text, const char *end) {
  return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static void add_file(const char *folder, const char *name) {
  char path[4096], library[4096];
  snprintf(path, sizeof path, "%s%s", folder, name);
  FILE *file = ends_with(name, ".icd") ? fopen(path, "re") : NULL;
  if (!file) return;
  size_t length = fread(library, 1, sizeof library - 1, file);
  fclose(file);
  if (length && library[length - 1] == '\n') length--;
  library[length] = 0;
  if (length) add_library(library);
}

static void discover(void) {
  char *filenames = getenv("OCL_ICD_FILENAMES"); // It cuts up the environment's own string.
  for (char *name; (name = strsep(&filenames, ":"));)
    if (*name) add_library(name);

  const char *named = getenv("OCL_ICD_VENDORS");
  char *folder = strdup(named ? named : "/etc/OpenCL/vendors/");
  struct dirent **entries = NULL;
  int n = scandir(folder, &entries, NULL, NULL);
  for (int i = 0; i < n; i++) {
    add_file(folder, entries[i]->d_name);
    free(entries[i]);
  }
  free(entries);
  free(folder);
}

static void start(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, discover);
}

static cl_platform_id platform_in(const cl_context_properties *properties) {
  for (; properties && *properties; properties += 2)
    if (*properties == CL_CONTEXT_PLATFORM) return (cl_platform_id)properties[1];
  return platforms[0];
}

static void *fail(cl_int *status, cl_int code) {
  if (status) *status = code;
  return NULL;
}

#define OWN_clGetPlatformIDs
cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *list, cl_uint *total) {
  start();
  if ((list && !room) || (!list && !total)) return CL_INVALID_VALUE;
  if (total) *total = count;
  if (list) memcpy(list, platforms, (room < count ? room : count) * sizeof *list);
  return count ? CL_SUCCESS : CL_PLATFORM_NOT_FOUND_KHR;
}

#define OWN_clGetExtensionFunctionAddress
void *clGetExtensionFunctionAddress(const char *name) {
  start();
  for (cl_uint i = 0; name && i < count; i++)
    if (*vendors[i].suffix && ends_with(name, vendors[i].suffix)) return vendors[i].address_of(name);
  return NULL;
}

typedef void notify(const char *, const void *, size_t, void *);

#define OWN_clCreateContext
cl_context clCreateContext(const cl_context_properties *properties, cl_uint n, const cl_device_id *devices,
                           notify *callback, void *data, cl_int *status) {
  if (!n || !devices) return fail(status, CL_INVALID_VALUE);
  if (!devices[0]) return fail(status, CL_INVALID_DEVICE);
  return TABLE(devices[0])->clCreateContext(properties, n, devices, callback, data, status);
}

#define OWN_clCreateContextFromType
cl_context clCreateContextFromType(const cl_context_properties *properties, cl_device_type type, notify *callback,
                                   void *data, cl_int *status) {
  start();
  cl_platform_id platform = platform_in(properties);
  if (!platform) return fail(status, CL_INVALID_PLATFORM);
  return TABLE(platform)->clCreateContextFromType(properties, type, callback, data, status);
}

#define OWN_clGetGLContextInfoKHR
cl_int clGetGLContextInfoKHR(const cl_context_properties *properties, cl_gl_context_info query, size_t room,
                             void *value, size_t *size) {
  start();
  cl_platform_id platform = platform_in(properties);
  return platform ? TABLE(platform)->clGetGLContextInfoKHR(properties, query, room, value, size) : CL_INVALID_PLATFORM;
}

#define OWN_clWaitForEvents
cl_int clWaitForEvents(cl_uint n, const cl_event *events) {
  if (!n || !events) return CL_INVALID_VALUE;
  return events[0] ? TABLE(events[0])->clWaitForEvents(n, events) : CL_INVALID_EVENT;
}

#define OWN_clUnloadCompiler
cl_int clUnloadCompiler(void) { return CL_SUCCESS; }

// What a function returns for a NULL first argument. Only the platform's functions get their own code.
static intptr_t refuse(const char *name) {
  if (strstr(name, "clCreate") || strstr(name, "Clone") || strstr(name, "Link") || strstr(name, "EnqueueMap") ||
      strstr(name, "Alloc") || strstr(name, "Address"))
    return 0;
  return strstr(name, "Platform") || strstr(name, "DeviceIDs") ? CL_INVALID_PLATFORM : CL_INVALID_VALUE;
}

// Every other function goes by its first argument. None takes more than 14, or any that is not a
// whole number or a pointer, so one signature forwards them all.
typedef intptr_t word;
#define PARAMETERS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l, word m, word n
#define FORWARD(name)                                                                      \
  word forward_##name(PARAMETERS) __asm__(#name);                                          \
  word forward_##name(PARAMETERS) {                                                        \
    if (!a) return refuse(#name);                                                          \
    return ((word(*)(PARAMETERS))(void *)TABLE(a)->name)(a, b, c, d, e, f, g, h, i, j, k, l, m, n); \
  }
#include "functions.h"
