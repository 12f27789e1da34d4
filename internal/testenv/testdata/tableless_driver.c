// A vendor library whose handles have no dispatch table: reading through one faults. It exports a part of OpenCL, and
// calls its own exported functions, as real drivers do. The ICD at ICD_PATH, a macro, does the work.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define TAG ((uintptr_t)1 << 54)
#define TOGGLE_LIST(count, handles) copy_list((void *[MAX_LIST_LENGTH]){0}, count, handles)

enum { MAX_LIST_LENGTH = 64 };

static cl_platform_id icd_platform;
static const cl_icd_dispatch *icd;

// Turns the ICD's handle into this library's, or back.
static void *toggle(const void *handle) { return (void *)(handle ? (uintptr_t)handle ^ TAG : 0); }

static void toggle_array(void *handles, size_t count) {
  for (size_t i = 0; handles && i < count; i++) ((void **)handles)[i] = toggle(((void **)handles)[i]);
}

static void *copy_list(void **copy, size_t count, const void *handles) {
  if (!handles) return NULL;
  if (count > MAX_LIST_LENGTH) abort();
  toggle_array(memcpy(copy, handles, count * sizeof *copy), count);
  return copy;
}

// Translates the handles that a successful call has stored.
static cl_int finish_call(cl_int status, void *handles, size_t count) {
  if (status == CL_SUCCESS) toggle_array(handles, count);
  return status;
}

cl_int clGetPlatformIDs(cl_uint capacity, cl_platform_id *platforms, cl_uint *count) {
  if (!icd) {
    void *(*get_address)(const char *) = dlsym(dlopen(ICD_PATH, RTLD_NOW), "clGetExtensionFunctionAddress");
    ((clIcdGetPlatformIDsKHR_fn)get_address("clIcdGetPlatformIDsKHR"))(1, &icd_platform, NULL);
    icd = *(const cl_icd_dispatch **)icd_platform;
  }
  if (platforms && capacity == 0) return CL_INVALID_VALUE;
  if (platforms) *platforms = toggle(icd_platform);
  if (count) *count = 1;
  return CL_SUCCESS;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint capacity, cl_device_id *devices, cl_uint *count) {
  return finish_call(icd->clGetDeviceIDs(toggle(platform), type, capacity ? 1 : 0, devices, count), devices, 1);
}

static int is_handle_query(cl_uint name) {
  static const cl_uint names[] = {
      CL_DEVICE_PLATFORM, CL_CONTEXT_DEVICES, CL_QUEUE_CONTEXT,       CL_QUEUE_DEVICE,   CL_MEM_CONTEXT,
      CL_PROGRAM_CONTEXT, CL_PROGRAM_DEVICES, CL_KERNEL_CONTEXT,      CL_KERNEL_PROGRAM, CL_MEM_ASSOCIATED_MEMOBJECT,
      CL_EVENT_CONTEXT,   CL_EVENT_COMMAND_QUEUE};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    if (names[i] == name) return 1;
  }
  return 0;
}

#define QUERY(function, type)                                                                                 \
  cl_int function(type handle, cl_uint name, size_t capacity, void *value, size_t *size) {                    \
    return finish_call(icd->function(toggle(handle), name, capacity, value, size), value, is_handle_query(name)); \
  }
QUERY(clGetPlatformInfo, cl_platform_id)
QUERY(clGetDeviceInfo, cl_device_id)
QUERY(clGetContextInfo, cl_context)
QUERY(clGetCommandQueueInfo, cl_command_queue)
QUERY(clGetMemObjectInfo, cl_mem)
QUERY(clGetProgramInfo, cl_program)
QUERY(clGetKernelInfo, cl_kernel)
QUERY(clGetEventInfo, cl_event)
QUERY(clGetEventProfilingInfo, cl_event)

#define UNARY(function, type) \
  cl_int function(type handle) { return icd->function(toggle(handle)); }
#define COUNTED(kind, type) UNARY(clRetain##kind, type) UNARY(clRelease##kind, type)
COUNTED(Context, cl_context)
COUNTED(CommandQueue, cl_command_queue)
COUNTED(MemObject, cl_mem)
COUNTED(Program, cl_program)
COUNTED(Kernel, cl_kernel)
COUNTED(Event, cl_event)
UNARY(clFlush, cl_command_queue)

cl_int clFinish(cl_command_queue queue) {
  clFlush(queue);
  return icd->clFinish(toggle(queue));
}

void *clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name) { return NULL; }

// No standard has this function.
double clScaleTABLELESS(double value, int factor) { return value * factor; }

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *data, cl_int *status) {
  return toggle(icd->clCreateContext(NULL, count, TOGGLE_LIST(count, devices), notify, data, status));
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device, cl_command_queue_properties bits, cl_int *status) {
  return toggle(icd->clCreateCommandQueue(toggle(context), toggle(device), bits, status));
}

cl_command_queue clCreateCommandQueueWithProperties(cl_context context, cl_device_id device,
                                                    const cl_queue_properties *properties, cl_int *status) {
  return toggle(icd->clCreateCommandQueueWithProperties(toggle(context), toggle(device), properties, status));
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *memory, cl_int *status) {
  return toggle(icd->clCreateBuffer(toggle(context), flags, size, memory, status));
}

cl_mem clCreateSubBuffer(cl_mem buffer, cl_mem_flags flags, cl_buffer_create_type type, const void *region, cl_int *status) {
  return toggle(icd->clCreateSubBuffer(toggle(buffer), flags, type, region, status));
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts, const size_t *sizes, cl_int *status) {
  return toggle(icd->clCreateProgramWithSource(toggle(context), count, texts, sizes, status));
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices, const size_t *sizes,
                                     const unsigned char **binaries, cl_int *statuses, cl_int *status) {
  return toggle(icd->clCreateProgramWithBinary(toggle(context), count, TOGGLE_LIST(count, devices), sizes, binaries, statuses, status));
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void (*notify)(cl_program, void *), void *data) {
  cl_int status = icd->clBuildProgram(toggle(program), count, TOGGLE_LIST(count, devices), options, NULL, NULL);
  if (notify) notify(program, data);
  return status;
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status) {
  return toggle(icd->clCreateKernel(toggle(program), name, status));
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
  int is_handle = size == sizeof(cl_mem) && value && *(const uintptr_t *)value >> 48 == TAG >> 48;
  return icd->clSetKernelArg(toggle(kernel), index, size, is_handle ? TOGGLE_LIST(1, value) : value);
}

cl_event clCreateUserEvent(cl_context context, cl_int *status) { return toggle(icd->clCreateUserEvent(toggle(context), status)); }
cl_int clSetUserEventStatus(cl_event event, cl_int status) { return icd->clSetUserEventStatus(toggle(event), status); }
cl_int clWaitForEvents(cl_uint count, const cl_event *events) { return icd->clWaitForEvents(count, TOGGLE_LIST(count, events)); }

struct closure {
  void *function, *data;
};

static struct closure *create_closure(void *function, void *data) {
  struct closure *closure = malloc(sizeof *closure);
  *closure = (struct closure){function, data};
  return closure;
}

static void run_event_callback(cl_event event, cl_int status, void *data) {
  struct closure *closure = data;
  cl_uint count;
  clGetPlatformIDs(0, NULL, &count); // on a thread of the driver's
  ((void (*)(cl_event, cl_int, void *))closure->function)(toggle(event), status, closure->data);
  free(closure);
}

static void run_destructor(void *handle, void *data) {
  struct closure *closure = data;
  ((void (*)(void *, void *))closure->function)(toggle(handle), closure->data);
  free(closure);
}

cl_int clSetEventCallback(cl_event event, cl_int type, void (*notify)(cl_event, cl_int, void *), void *data) {
  return icd->clSetEventCallback(toggle(event), type, notify ? run_event_callback : NULL, create_closure(notify, data));
}

#define DESTRUCTOR(function, type)                                                                        \
  cl_int function(type handle, void (*notify)(type, void *), void *data) {                                \
    return icd->function(toggle(handle), notify ? (void *)run_destructor : NULL, create_closure(notify, data)); \
  }
DESTRUCTOR(clSetMemObjectDestructorCallback, cl_mem)
DESTRUCTOR(clSetContextDestructorCallback, cl_context)

#define EVENT_PARAMETERS cl_uint wait_count, const cl_event *wait_list, cl_event *event
#define EVENT_ARGUMENTS wait_count, TOGGLE_LIST(wait_count, wait_list), event
#define ENQUEUE(function, ...) finish_call(icd->function(toggle(queue), ##__VA_ARGS__, EVENT_ARGUMENTS), event, 1)

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, EVENT_PARAMETERS) { return ENQUEUE(clEnqueueMarkerWithWaitList); }
cl_int clEnqueueBarrierWithWaitList(cl_command_queue queue, EVENT_PARAMETERS) { return ENQUEUE(clEnqueueBarrierWithWaitList); }

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size, void *memory, EVENT_PARAMETERS) {
  return ENQUEUE(clEnqueueReadBuffer, toggle(buffer), blocks, offset, size, memory);
}

cl_int clEnqueueReadBufferRect(cl_command_queue queue, cl_mem buffer, cl_bool blocks, const size_t *origin, const size_t *host_origin,
                               const size_t *region, size_t row_pitch, size_t slice_pitch, size_t host_row_pitch,
                               size_t host_slice_pitch, void *memory, EVENT_PARAMETERS) {
  return ENQUEUE(clEnqueueReadBufferRect, toggle(buffer), blocks, origin, host_origin, region, row_pitch, slice_pitch,
                 host_row_pitch, host_slice_pitch, memory);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size, const void *memory, EVENT_PARAMETERS) {
  return ENQUEUE(clEnqueueWriteBuffer, toggle(buffer), blocks, offset, size, memory);
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t pattern_size, size_t offset, size_t size, EVENT_PARAMETERS) {
  return ENQUEUE(clEnqueueFillBuffer, toggle(buffer), pattern, pattern_size, offset, size);
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem source, cl_mem destination, size_t source_offset,
                           size_t destination_offset, size_t size, EVENT_PARAMETERS) {
  return ENQUEUE(clEnqueueCopyBuffer, toggle(source), toggle(destination), source_offset, destination_offset, size);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimension_count, const size_t *offsets,
                              const size_t *global_sizes, const size_t *local_sizes, EVENT_PARAMETERS) {
  return ENQUEUE(clEnqueueNDRangeKernel, toggle(kernel), dimension_count, offsets, global_sizes, local_sizes);
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem buffer, void *memory, EVENT_PARAMETERS) {
  return ENQUEUE(clEnqueueUnmapMemObject, toggle(buffer), memory);
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, cl_map_flags flags, size_t offset, size_t size,
                         EVENT_PARAMETERS, cl_int *status) {
  void *memory = icd->clEnqueueMapBuffer(toggle(queue), toggle(buffer), blocks, flags, offset, size, EVENT_ARGUMENTS, status);
  toggle_array(event, memory != NULL);
  return memory;
}
