// A driver that passes calls to Wine's own opencl.dll, and so to the host's driver.
//
// A host's handle begins with a table of System V functions, so the bridge hands out proxies. Wine refuses event
// callbacks, so a thread waits for each such event.
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include "../../../../layer/api_gen.h"

enum { MAX_ARGUMENT_COUNT = 10, MAX_LIST_LENGTH = 16 };

typedef uintptr_t word;
typedef word (*host_function)(word, word, word, word, word, word, word, word, word, word);

struct proxy {
  void **table;
  word host_handle;
  struct proxy *next;
};

static void *table[SLOT_COUNT];
static struct proxy *proxies;
static SRWLOCK proxies_lock;
static HMODULE host;
static HANDLE threads[MAXIMUM_WAIT_OBJECTS]; // one for each event callback
static DWORD thread_count;

#define HOST(name) ((name##_fn)(void *)GetProcAddress(host, #name))

// Returns host_handle itself if it has no proxy and is_new is false.
static word find_proxy(word host_handle, bool is_new) {
  AcquireSRWLockExclusive(&proxies_lock);
  struct proxy *proxy = proxies;
  while (proxy && proxy->host_handle != host_handle) {
    proxy = proxy->next;
  }
  if (!proxy && is_new && host_handle) {
    proxy = malloc(sizeof *proxy);
    *proxy = (struct proxy){table, host_handle, proxies};
    proxies = proxy;
  }
  ReleaseSRWLockExclusive(&proxies_lock);
  return proxy ? (word)proxy : host_handle;
}

static word get_host_handle(word proxy) {
  return proxy ? ((struct proxy *)proxy)->host_handle : 0;
}

// Each letter of `kinds` describes one argument:
//   .  unchanged       h  a handle             l  a list of handles, whose length is the previous argument
//   o  a new handle    a  a kernel argument    q  a query's result, whose size is the previous argument
static word forward_call(const char *name, const char *kinds, bool returns_handle, const word *original) {
  word a[MAX_ARGUMENT_COUNT];
  word list[MAX_LIST_LENGTH];
  memcpy(a, original, sizeof a);
  for (size_t i = 0; kinds[i]; i++) {
    bool is_list = kinds[i] == 'l' || (kinds[i] == 'a' && a[i - 1] == sizeof(word));
    if (kinds[i] == 'h') {
      a[i] = get_host_handle(a[i]);
    } else if (is_list && a[i]) {
      for (cl_uint j = 0; j < (kinds[i] == 'l' ? (cl_uint)a[i - 1] : 1); j++) {
        list[j] = get_host_handle(((word *)a[i])[j]);
      }
      a[i] = (word)list;
    }
  }
  host_function function = (host_function)(void *)GetProcAddress(host, name);
  word result = function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9]);
  for (size_t i = 0; kinds[i] && (cl_int)result == CL_SUCCESS; i++) {
    if (a[i] && (kinds[i] == 'o' || (kinds[i] == 'q' && a[i - 1] >= sizeof(word)))) {
      *(word *)a[i] = find_proxy(*(word *)a[i], kinds[i] == 'o');
    }
  }
  return returns_handle ? find_proxy(result, true) : result;
}

// The host has one device, and every kernel argument of 8 bytes is a buffer.
#define FORWARDED_FUNCTIONS(X)                                                                                         \
  X(clGetDeviceIDs, "h..o.", false)                                                                                    \
  X(clGetDeviceInfo, "h..q.", false)                                                                                   \
  X(clCreateContext, "..l...", true)                                                                                   \
  X(clGetContextInfo, "h..q.", false)                                                                                  \
  X(clCreateCommandQueue, "hh..", true)                                                                                \
  X(clGetCommandQueueInfo, "h..q.", false)                                                                             \
  X(clReleaseCommandQueue, "h", false)                                                                                 \
  X(clCreateBuffer, "h....", true)                                                                                     \
  X(clGetMemObjectInfo, "h..q.", false)                                                                                \
  X(clReleaseMemObject, "h", false)                                                                                    \
  X(clCreateProgramWithSource, "h....", true)                                                                          \
  X(clBuildProgram, "h.l...", false)                                                                                   \
  X(clGetProgramInfo, "h..q.", false)                                                                                  \
  X(clGetProgramBuildInfo, "hh....", false)                                                                            \
  X(clReleaseProgram, "h", false)                                                                                      \
  X(clCreateKernel, "h..", true)                                                                                       \
  X(clSetKernelArg, "h..a", false)                                                                                     \
  X(clGetKernelInfo, "h..q.", false)                                                                                   \
  X(clGetKernelArgInfo, "h.....", false)                                                                               \
  X(clGetKernelWorkGroupInfo, "hh....", false)                                                                         \
  X(clReleaseKernel, "h", false)                                                                                       \
  X(clEnqueueWriteBuffer, "hh.....lo", false)                                                                          \
  X(clEnqueueReadBuffer, "hh.....lo", false)                                                                           \
  X(clEnqueueNDRangeKernel, "hh.....lo", false)                                                                        \
  X(clFinish, "h", false)                                                                                              \
  X(clGetEventInfo, "h..q.", false)                                                                                    \
  X(clGetEventProfilingInfo, "h....", false)                                                                           \
  X(clRetainEvent, "h", false)                                                                                         \
  X(clReleaseEvent, "h", false)

// Reading more arguments than the caller passed is harmless in this calling convention.
#define DEFINE_FUNCTION(name, kinds, returns_handle)                                                                   \
  static word forward_##name(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j) {         \
    return forward_call(#name, kinds, returns_handle, (word[]){a, b, c, d, e, f, g, h, i, j});                         \
  }
FORWARDED_FUNCTIONS(DEFINE_FUNCTION)

// Wine removes cl_khr_icd from the host's extensions.
static cl_int get_platform_info(word platform, cl_uint name, size_t capacity, char *value, size_t *size) {
  if (name != CL_PLATFORM_ICD_SUFFIX_KHR && name != CL_PLATFORM_EXTENSIONS) {
    return HOST(clGetPlatformInfo)((cl_platform_id)get_host_handle(platform), name, capacity, value, size);
  }
  static const char text[] = "cl_khr_icd";
  if (size) {
    *size = sizeof text;
  }
  if (value && capacity >= sizeof text) {
    strcpy(value, text);
  }
  return CL_SUCCESS;
}

struct callback {
  word event;
  void (*function)(word event, cl_int status, void *user_data);
  void *user_data;
};

static DWORD WINAPI run_callback(void *argument) {
  struct callback *callback = argument;
  cl_event event = (cl_event)get_host_handle(callback->event);
  callback->function(callback->event, HOST(clWaitForEvents)(1, &event), callback->user_data);
  HOST(clReleaseEvent)(event);
  free(callback);
  return 0;
}

static cl_int set_event_callback(word event, cl_int status, void *function, void *user_data) {
  struct callback *callback = malloc(sizeof *callback);
  *callback = (struct callback){event, function, user_data};
  HOST(clRetainEvent)((cl_event)get_host_handle(event));
  threads[thread_count++] = CreateThread(NULL, 0, run_callback, callback, 0, NULL);
  return CL_SUCCESS;
}

// No thread may be left at exit: Wine terminates it with SIGQUIT, for which PoCL's compiler has a fatal handler.
static cl_int release_context(word context) {
  WaitForMultipleObjects(thread_count, threads, TRUE, INFINITE);
  return HOST(clReleaseContext)((cl_context)get_host_handle(context));
}

static cl_int list_platforms(cl_uint capacity, word *platforms, cl_uint *count) {
  host = LoadLibraryW(L"C:\\windows\\system32\\opencl.dll");
#define ADD_FUNCTION(name, kinds, returns_handle) table[FUNCTION_##name] = forward_##name;
  FORWARDED_FUNCTIONS(ADD_FUNCTION)
  table[FUNCTION_clGetPlatformInfo] = get_platform_info;
  table[FUNCTION_clReleaseContext] = release_context;
  table[FUNCTION_clSetEventCallback] = set_event_callback;
  word arguments[MAX_ARGUMENT_COUNT] = {capacity, (word)platforms, (word)count};
  return (cl_int)forward_call("clGetPlatformIDs", ".o.", false, arguments);
}

__declspec(dllexport) void *clGetExtensionFunctionAddress(const char *name) {
  return strcmp(name, "clIcdGetPlatformIDsKHR") == 0 ? list_platforms : NULL;
}
