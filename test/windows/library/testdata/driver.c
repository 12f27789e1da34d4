// A driver with one of each object, which starts no thread. Its functions set the last error to values of their own.
// It is never unloaded, as many drivers are not.
#include <stdbool.h>
#include <string.h>
#include <windows.h>

#include "../../../../layer/api_gen.h"

static void *table[SLOT_COUNT];
static struct {
  void **table;
} platform = {table}, device = {table}, context = {table}, queue = {table}, event = {table};

// The last error with which the program's latest call arrived.
__declspec(dllexport) DWORD received_error;
// clFlush calls this.
__declspec(dllexport) void (*flush_hook)(void);

static void (*pending_callback)(void *event, cl_int status, void *user_data);
static void *pending_user_data;

static void exchange_last_error(DWORD error) {
  received_error = GetLastError();
  SetLastError(error);
}

static cl_int store_result(const void *result, size_t result_size, size_t capacity, void *value, size_t *size) {
  if (size) {
    *size = result_size;
  }
  if (value) {
    memcpy(value, result, min(capacity, result_size));
  }
  return CL_SUCCESS;
}

static cl_int list_object(void *object, void **objects, cl_uint *count) {
  if (objects) {
    *objects = object;
  }
  if (count) {
    *count = 1;
  }
  return CL_SUCCESS;
}

static void *create_object(void *object, cl_int *status) {
  exchange_last_error(101);
  if (status) {
    *status = CL_SUCCESS;
  }
  return object;
}

static cl_int list_platforms(cl_uint capacity, void **platforms, cl_uint *count) {
  return list_object(&platform, platforms, count);
}

static cl_int list_devices(void *owner, cl_ulong type, cl_uint capacity, void **devices, cl_uint *count) {
  exchange_last_error(102);
  return list_object(&device, devices, count);
}

// Answers a query of any object.
static cl_int get_info(void *object, cl_uint name, size_t capacity, void *value, size_t *size) {
  SetLastError(103);
  const char *text = name == CL_PLATFORM_VERSION || name == CL_DEVICE_VERSION ? "OpenCL 1.2 test" : "cl_khr_icd";
  if (object == &platform || name == CL_DEVICE_VERSION || name == CL_DEVICE_NAME) {
    return store_result(text, strlen(text) + 1, capacity, value, size);
  }
  if (name == CL_DEVICE_QUEUE_PROPERTIES) {
    return store_result(&(cl_ulong){CL_QUEUE_PROFILING_ENABLE}, sizeof(cl_ulong), capacity, value, size);
  }
  return CL_INVALID_VALUE;
}

static cl_int get_time(void *object, cl_uint name, size_t capacity, void *value, size_t *size) {
  SetLastError(104);
  return store_result(&(cl_ulong){1000 * (name - CL_PROFILING_COMMAND_QUEUED + 1)}, sizeof(cl_ulong), capacity, value, size);
}

static void *create_context(void *properties, cl_uint count, void *devices, void *notify, void *data, cl_int *status) {
  return create_object(&context, status);
}

static void *create_queue(void *owner, void *target, cl_ulong properties, cl_int *status) {
  return create_object(&queue, status);
}

static cl_int enqueue_write(void *owner, void *buffer, cl_uint is_blocking, size_t offset, size_t size, void *data,
                            cl_uint wait_count, void *wait_list, void **new_event) {
  exchange_last_error(105);
  return size == 0 ? CL_INVALID_VALUE : list_object(&event, new_event, NULL);
}

static cl_int set_event_callback(void *object, cl_int status, void *function, void *user_data) {
  SetLastError(106);
  pending_callback = function;
  pending_user_data = user_data;
  return CL_SUCCESS;
}

// Runs the latest event callback, if there is one.
__declspec(dllexport) void complete_event(void) {
  if (pending_callback) {
    pending_callback(&event, CL_COMPLETE, pending_user_data);
  }
  pending_callback = NULL;
}

static cl_int release_object(void *object) {
  SetLastError(107);
  return CL_SUCCESS;
}

// Leaves the last error as it is.
static cl_int flush_queue(void *object) {
  exchange_last_error(GetLastError());
  if (flush_hook) {
    flush_hook();
  }
  return CL_SUCCESS;
}

__declspec(dllexport) void *clGetExtensionFunctionAddress(const char *name) {
  HMODULE library;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, (WCHAR *)table, &library);
  return strcmp(name, "clIcdGetPlatformIDsKHR") == 0 ? list_platforms : NULL;
}

static void *table[SLOT_COUNT] = {
    [FUNCTION_clGetPlatformInfo] = get_info,
    [FUNCTION_clGetDeviceIDs] = list_devices,
    [FUNCTION_clGetDeviceInfo] = get_info,
    [FUNCTION_clCreateContext] = create_context,
    [FUNCTION_clGetContextInfo] = get_info,
    [FUNCTION_clCreateCommandQueue] = create_queue,
    [FUNCTION_clGetCommandQueueInfo] = get_info,
    [FUNCTION_clEnqueueWriteBuffer] = enqueue_write,
    [FUNCTION_clSetEventCallback] = set_event_callback,
    [FUNCTION_clGetEventInfo] = get_info,
    [FUNCTION_clGetEventProfilingInfo] = get_time,
    [FUNCTION_clReleaseEvent] = release_object,
    [FUNCTION_clFlush] = flush_queue,
    [FUNCTION_clFinish] = release_object,
};
