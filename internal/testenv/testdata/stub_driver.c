// A small driver that starts no thread and compiles nothing. A second thread may query its platform and devices,
// and use events that it holds.
//
// A kernel does nothing, and a transfer copies its data at once. A command completes when its queue is flushed. As
// on NVIDIA, an event has times if its queue had CL_QUEUE_PROFILING_ENABLE when the command was enqueued.
//
//   STUB_SUFFIX      a macro: the platform's CL_PLATFORM_ICD_SUFFIX_KHR
//   STUB_EXTENSIONS  a variable: the platform's extensions, in place of cl_khr_icd
//   STUB_LOG         a variable: the file that gets a line for each call that concerns device timing
//   STUB_UNMAPPED_PLATFORM  a variable: if it is set, CL_DEVICE_PLATFORM gives an unmapped address
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_PROPERTY_COUNT = 16, SUB_DEVICE_COUNT = 2, COMMAND_DURATION_NS = 1000 };

typedef void context_callback(const char *, const void *, size_t, void *);
typedef void printf_callback(const char *, size_t, size_t, void *);
typedef void event_callback(cl_event, cl_int, void *);

struct registration {
  struct registration *next;
  event_callback *callback;
  void *user_data;
};

// One structure serves every kind of object.
struct object {
  const cl_icd_dispatch *dispatch;
  _Atomic cl_uint reference_count;
  struct object *parent; // retained
  char *data;            // the name of a kernel, or the content of a buffer

  // Of a context:
  context_callback *notify;
  printf_callback *print;
  void *user_data;
  struct object *default_queue;

  // Of a queue, and as they were at the enqueue, of an event:
  cl_command_queue_properties properties;

  // Of a queue:
  cl_queue_properties list[MAX_PROPERTY_COUNT];
  size_t list_size;
  struct object *first_pending;
  struct object *last_pending;

  // Of an event:
  struct object *next_pending;
  struct registration *registrations;
  _Atomic cl_ulong end_time; // 0 until it is complete
};

static cl_icd_dispatch dispatch;
static struct object platform = {.dispatch = &dispatch, .reference_count = 1};
static struct object root_device = {.dispatch = &dispatch, .reference_count = 1};
static FILE *log_file;
// Protects registrations, and orders them with completions.
static pthread_mutex_t registration_mutex = PTHREAD_MUTEX_INITIALIZER;

static void log_call(const char *format, ...) {
  if (!log_file) {
    return;
  }
  va_list arguments;
  va_start(arguments, format);
  flockfile(log_file);
  vfprintf(log_file, format, arguments);
  fputc('\n', log_file);
  fflush(log_file);
  funlockfile(log_file);
  va_end(arguments);
}

static void set_status(cl_int *errcode_ret, cl_int status) {
  if (errcode_ret) {
    *errcode_ret = status;
  }
}

static void *create_object(void *parent, cl_int *errcode_ret) {
  struct object *object = calloc(1, sizeof *object);
  object->dispatch = &dispatch;
  object->reference_count = 1;
  object->parent = parent;
  if (parent) {
    object->parent->reference_count++;
  }
  set_status(errcode_ret, CL_SUCCESS);
  return object;
}

static cl_int retain_object(struct object *object) {
  object->reference_count++;
  return CL_SUCCESS;
}

static cl_int release_object(struct object *object) {
  if (object == &root_device || --object->reference_count > 0) {
    return CL_SUCCESS;
  }
  if (object->parent) {
    if (object->parent->default_queue == object) {
      object->parent->default_queue = NULL;
    }
    release_object(object->parent);
  }
  free(object->data);
  free(object);
  return CL_SUCCESS;
}

// The output parameters of a query.
struct response {
  size_t capacity;
  void *value;
  size_t *size;
};

static cl_int write_bytes(struct response response, const void *bytes, size_t size) {
  if (response.value && response.capacity < size) {
    return CL_INVALID_VALUE;
  }
  if (response.value) {
    memcpy(response.value, bytes, size);
  }
  if (response.size) {
    *response.size = size;
  }
  return CL_SUCCESS;
}

static cl_int write_text(struct response response, const char *text) {
  return write_bytes(response, text, strlen(text) + 1);
}

static cl_int write_handle(struct response response, const struct object *handle) {
  return write_bytes(response, &handle, sizeof handle);
}

static cl_int list_object(struct object *object, void **list, cl_uint *count) {
  if (list) {
    list[0] = object;
  }
  if (count) {
    *count = 1;
  }
  return CL_SUCCESS;
}

static cl_int get_platform_ids(cl_uint capacity, void **platforms, cl_uint *count) {
  return list_object(&platform, platforms, count);
}

static cl_int get_device_ids(void *handle, cl_device_type type, cl_uint capacity, void **devices, cl_uint *count) {
  return list_object(&root_device, devices, count);
}

static cl_int get_platform_info(void *handle, cl_uint query, size_t capacity, void *value, size_t *size) {
  struct response response = {capacity, value, size};
  switch (query) {
  case CL_PLATFORM_ICD_SUFFIX_KHR:
    return write_text(response, STUB_SUFFIX);
  case CL_PLATFORM_EXTENSIONS:
    return write_text(response, getenv("STUB_EXTENSIONS") ? getenv("STUB_EXTENSIONS") : "cl_khr_icd");
  case CL_PLATFORM_VERSION:
    return write_text(response, "OpenCL 3.0 stub");
  case CL_PLATFORM_PROFILE:
    return write_text(response, "FULL_PROFILE");
  case CL_PLATFORM_NAME:
  case CL_PLATFORM_VENDOR:
    return write_text(response, "stub");
  default:
    return CL_INVALID_VALUE;
  }
}

static cl_int get_device_info(void *device, cl_uint query, size_t capacity, void *value, size_t *size) {
  struct response response = {capacity, value, size};
  switch (query) {
  case CL_DEVICE_NAME:
    return write_text(response, "stub device");
  case CL_DEVICE_VERSION:
    return write_text(response, "OpenCL 3.0 stub");
  case CL_DEVICE_PLATFORM:
    return write_handle(response, getenv("STUB_UNMAPPED_PLATFORM") ? (void *)2 : &platform);
  default:
    return CL_INVALID_VALUE;
  }
}

static cl_int create_sub_devices(void *device, const void *properties, cl_uint capacity, void **list, cl_uint *count) {
  if (list && capacity < SUB_DEVICE_COUNT) {
    return CL_INVALID_VALUE;
  }
  for (int i = 0; list && i < SUB_DEVICE_COUNT; i++) {
    list[i] = create_object(NULL, NULL);
  }
  if (count) {
    *count = SUB_DEVICE_COUNT;
  }
  return CL_SUCCESS;
}

static void *create_context_from_type(const cl_context_properties *properties, cl_device_type type,
                                      context_callback *notify, void *user_data, cl_int *errcode_ret) {
  struct object *context = create_object(NULL, errcode_ret);
  context->notify = notify;
  context->user_data = user_data;
  for (; properties && properties[0]; properties += 2) {
    if (properties[0] == CL_PRINTF_CALLBACK_ARM) {
      context->print = (printf_callback *)properties[1];
    }
  }
  return context;
}

static void *create_context(const cl_context_properties *properties, cl_uint device_count, const void *devices,
                            context_callback *notify, void *user_data, cl_int *errcode_ret) {
  return create_context_from_type(properties, CL_DEVICE_TYPE_ALL, notify, user_data, errcode_ret);
}

static void *create_queue(void *context, void *device, cl_command_queue_properties properties, cl_int *errcode_ret) {
  log_call("create_queue properties=%lu", properties);
  struct object *queue = create_object(context, errcode_ret);
  queue->properties = properties;
  return queue;
}

static void *create_queue_with_properties(struct object *context, void *device, const cl_queue_properties *list,
                                          cl_int *errcode_ret) {
  cl_command_queue_properties properties = 0;
  size_t count = 0;
  for (; list && list[count]; count += 2) {
    if (list[count] == CL_QUEUE_PROPERTIES) {
      properties = list[count + 1];
    }
  }
  size_t list_size = list ? (count + 1) * sizeof *list : 0;
  log_call("create_queue properties=%lu list_size=%zu", properties, list_size);
  bool is_default = properties & CL_QUEUE_ON_DEVICE_DEFAULT;
  if (is_default && context->default_queue) {
    set_status(errcode_ret, retain_object(context->default_queue));
    return context->default_queue;
  }
  struct object *queue = create_object(context, errcode_ret);
  queue->properties = properties;
  queue->list_size = list_size;
  if (list) {
    memcpy(queue->list, list, list_size);
  }
  if (is_default) {
    context->default_queue = queue;
  }
  return queue;
}

static cl_int get_queue_info(struct object *queue, cl_uint query, size_t capacity, void *value, size_t *size) {
  struct response response = {capacity, value, size};
  switch (query) {
  case CL_QUEUE_CONTEXT:
    return write_handle(response, queue->parent);
  case CL_QUEUE_DEVICE:
    return write_handle(response, &root_device);
  case CL_QUEUE_REFERENCE_COUNT:
    return write_bytes(response, &(cl_uint){queue->reference_count}, sizeof(cl_uint));
  case CL_QUEUE_PROPERTIES:
    return write_bytes(response, &queue->properties, sizeof queue->properties);
  case CL_QUEUE_PROPERTIES_ARRAY:
    return write_bytes(response, queue->list, queue->list_size);
  default:
    return CL_INVALID_VALUE;
  }
}

static cl_int set_queue_property(struct object *queue, cl_bitfield properties, cl_bool enable, cl_bitfield *previous) {
  log_call("set_queue_property properties=%lu enable=%u", properties, enable);
  if (previous) {
    *previous = queue->properties;
  }
  queue->properties = enable ? queue->properties | properties : queue->properties & ~properties;
  return CL_SUCCESS;
}

static void complete_event(struct object *event) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  pthread_mutex_lock(&registration_mutex);
  event->end_time = now.tv_sec * 1000000000UL + now.tv_nsec;
  pthread_mutex_unlock(&registration_mutex);
  while (event->registrations) {
    struct registration *registration = event->registrations;
    event->registrations = registration->next;
    registration->callback((cl_event)event, CL_COMPLETE, registration->user_data);
    free(registration);
  }
}

static void complete_commands(struct object *queue) {
  retain_object(queue);
  while (queue->first_pending) {
    struct object *event = queue->first_pending;
    queue->first_pending = event->next_pending;
    complete_event(event);
    release_object(event);
  }
  release_object(queue);
}

static cl_int flush_queue(struct object *queue) {
  log_call("flush");
  complete_commands(queue);
  return CL_SUCCESS;
}

static cl_int finish_queue(struct object *queue) {
  log_call("finish properties=%lu", queue->properties);
  complete_commands(queue);
  return CL_SUCCESS;
}

static cl_int release_queue(struct object *queue) {
  complete_commands(queue);
  return release_object(queue);
}

static cl_int wait_for_events(cl_uint count, struct object **events) {
  log_call("wait_for_events");
  for (cl_uint i = 0; i < count; i++) {
    complete_commands(events[i]->parent);
  }
  return CL_SUCCESS;
}

static cl_int enqueue_command(struct object *queue, cl_bool blocking, struct object **event_ret) {
  struct object *event = create_object(queue, NULL);
  event->properties = queue->properties;
  if (queue->first_pending) {
    queue->last_pending->next_pending = event;
  } else {
    queue->first_pending = event;
  }
  queue->last_pending = event;
  if (event_ret) {
    retain_object(event);
    *event_ret = event;
  }
  if (blocking) {
    complete_commands(queue);
  }
  return CL_SUCCESS;
}

static cl_int enqueue_marker(struct object *queue, struct object **event) {
  return enqueue_command(queue, CL_FALSE, event);
}

static cl_int enqueue_marker_with_wait_list(struct object *queue, cl_uint wait_count, const void *wait_list,
                                            struct object **event) {
  return enqueue_command(queue, CL_FALSE, event);
}

static cl_int enqueue_kernel(struct object *queue, void *kernel, cl_uint work_dim, const size_t *offset,
                             const size_t *global_size, const size_t *local_size, cl_uint wait_count,
                             const void *wait_list, struct object **event) {
  log_call("launch properties=%lu", queue->properties);
  const struct object *context = queue->parent;
  if (context->print) {
    context->print("kernel output", strlen("kernel output"), true, context->user_data);
  }
  return enqueue_command(queue, CL_FALSE, event);
}

static cl_int enqueue_write(struct object *queue, struct object *buffer, cl_bool blocking, size_t offset, size_t size,
                            const void *source, cl_uint wait_count, const void *wait_list, struct object **event) {
  memcpy(buffer->data + offset, source, size);
  return enqueue_command(queue, blocking, event);
}

static cl_int enqueue_read(struct object *queue, struct object *buffer, cl_bool blocking, size_t offset, size_t size,
                           void *destination, cl_uint wait_count, const void *wait_list, struct object **event) {
  memcpy(destination, buffer->data + offset, size);
  return enqueue_command(queue, blocking, event);
}

static cl_int set_event_callback(struct object *event, cl_int type, event_callback *callback, void *user_data) {
  log_call("set_event_callback");
  pthread_mutex_lock(&registration_mutex);
  bool is_complete = event->end_time != 0;
  if (!is_complete) {
    struct registration *registration = malloc(sizeof *registration);
    *registration = (struct registration){event->registrations, callback, user_data};
    event->registrations = registration;
  }
  pthread_mutex_unlock(&registration_mutex);
  if (is_complete) {
    callback((cl_event)event, CL_COMPLETE, user_data);
  }
  return CL_SUCCESS;
}

static cl_int get_event_info(struct object *event, cl_uint query, size_t capacity, void *value, size_t *size) {
  struct response response = {capacity, value, size};
  cl_int status = event->end_time ? CL_COMPLETE : CL_QUEUED;
  switch (query) {
  case CL_EVENT_COMMAND_QUEUE:
    return write_handle(response, event->parent);
  case CL_EVENT_CONTEXT:
    return write_handle(response, event->parent->parent);
  case CL_EVENT_REFERENCE_COUNT:
    return write_bytes(response, &(cl_uint){event->reference_count}, sizeof(cl_uint));
  case CL_EVENT_COMMAND_EXECUTION_STATUS:
    log_call("get_execution_status");
    return write_bytes(response, &status, sizeof status);
  default:
    return CL_INVALID_VALUE;
  }
}

static cl_int get_profiling_info(struct object *event, cl_uint query, size_t capacity, void *value, size_t *size) {
  if (!event->end_time || !(event->properties & CL_QUEUE_PROFILING_ENABLE)) {
    return CL_PROFILING_INFO_NOT_AVAILABLE;
  }
  cl_ulong time = query < CL_PROFILING_COMMAND_END ? event->end_time - COMMAND_DURATION_NS : event->end_time;
  return write_bytes((struct response){capacity, value, size}, &time, sizeof time);
}

static void *create_buffer(struct object *context, cl_mem_flags flags, size_t size, void *host, cl_int *errcode_ret) {
  static const char private_info[] = "private info";
  if (size == 0) {
    if (context->notify) {
      context->notify("size is 0", private_info, sizeof private_info, context->user_data);
    }
    set_status(errcode_ret, CL_INVALID_BUFFER_SIZE);
    return NULL;
  }
  struct object *buffer = create_object(context, errcode_ret);
  buffer->data = calloc(1, size);
  return buffer;
}

static void *create_program(void *context, cl_uint count, const char **strings, const size_t *lengths,
                            cl_int *errcode_ret) {
  return create_object(context, errcode_ret);
}

// Only a binary that begins with 'B' is valid.
static void *create_program_with_binary(void *context, cl_uint count, const void *devices, const size_t *lengths,
                                        const unsigned char **binaries, cl_int *binary_status, cl_int *errcode_ret) {
  bool all_valid = true;
  for (cl_uint i = 0; i < count; i++) {
    bool valid = binaries[i][0] == 'B';
    all_valid = all_valid && valid;
    if (binary_status) {
      binary_status[i] = valid ? CL_SUCCESS : CL_INVALID_BINARY;
    }
  }
  if (!all_valid) {
    set_status(errcode_ret, CL_INVALID_BINARY);
    return NULL;
  }
  return create_object(context, errcode_ret);
}

static void *create_kernel(void *program, const char *name, cl_int *errcode_ret) {
  struct object *kernel = create_object(program, errcode_ret);
  kernel->data = strdup(name);
  return kernel;
}

static cl_int get_kernel_info(struct object *kernel, cl_uint query, size_t capacity, void *value, size_t *size) {
  if (query != CL_KERNEL_FUNCTION_NAME) {
    return CL_INVALID_VALUE;
  }
  return write_text((struct response){capacity, value, size}, kernel->data);
}

static cl_int accept_call(void) {
  return CL_SUCCESS;
}

static cl_int refuse_call(void) {
  return CL_INVALID_OPERATION;
}

// The platform has an extension function only if the function's name ends in its suffix.
static void *find_function(const char *name) {
  if (strcmp(name, "clIcdGetPlatformIDsKHR") == 0) {
    return get_platform_ids;
  }
  if (strcmp(name, "clGetPlatformInfo") == 0) {
    return get_platform_info;
  }
  if (strcmp(name, "clMemFree" STUB_SUFFIX) == 0) {
    return accept_call;
  }
  return NULL;
}

static void *find_function_for_platform(void *handle, const char *name) {
  return find_function(name);
}

void *clGetExtensionFunctionAddress(const char *name) {
  return find_function(name);
}

__attribute__((constructor)) static void initialize_driver(void) {
  if (getenv("STUB_LOG")) {
    log_file = fopen(getenv("STUB_LOG"), "we");
  }
  for (size_t offset = 0; offset < sizeof dispatch; offset += sizeof(void *)) {
    void *function = refuse_call;
    memcpy((char *)&dispatch + offset, &function, sizeof function);
  }
  dispatch.clGetPlatformIDs = (void *)get_platform_ids;
  dispatch.clGetPlatformInfo = (void *)get_platform_info;
  dispatch.clGetExtensionFunctionAddress = (void *)find_function;
  dispatch.clGetExtensionFunctionAddressForPlatform = (void *)find_function_for_platform;
  dispatch.clGetDeviceIDs = (void *)get_device_ids;
  dispatch.clGetDeviceInfo = (void *)get_device_info;
  dispatch.clCreateSubDevices = (void *)create_sub_devices;
  dispatch.clRetainDevice = (void *)retain_object;
  dispatch.clReleaseDevice = (void *)release_object;
  dispatch.clCreateContext = (void *)create_context;
  dispatch.clCreateContextFromType = (void *)create_context_from_type;
  dispatch.clRetainContext = (void *)retain_object;
  dispatch.clReleaseContext = (void *)release_object;
  dispatch.clCreateCommandQueue = (void *)create_queue;
  dispatch.clCreateCommandQueueWithProperties = (void *)create_queue_with_properties;
  dispatch.clGetCommandQueueInfo = (void *)get_queue_info;
  dispatch.clSetCommandQueueProperty = (void *)set_queue_property;
  dispatch.clRetainCommandQueue = (void *)retain_object;
  dispatch.clReleaseCommandQueue = (void *)release_queue;
  dispatch.clFlush = (void *)flush_queue;
  dispatch.clFinish = (void *)finish_queue;
  dispatch.clEnqueueMarker = (void *)enqueue_marker;
  dispatch.clEnqueueMarkerWithWaitList = (void *)enqueue_marker_with_wait_list;
  dispatch.clEnqueueNDRangeKernel = (void *)enqueue_kernel;
  dispatch.clEnqueueWriteBuffer = (void *)enqueue_write;
  dispatch.clEnqueueReadBuffer = (void *)enqueue_read;
  dispatch.clWaitForEvents = (void *)wait_for_events;
  dispatch.clSetEventCallback = (void *)set_event_callback;
  dispatch.clGetEventInfo = (void *)get_event_info;
  dispatch.clGetEventProfilingInfo = (void *)get_profiling_info;
  dispatch.clRetainEvent = (void *)retain_object;
  dispatch.clReleaseEvent = (void *)release_object;
  dispatch.clCreateBuffer = (void *)create_buffer;
  dispatch.clReleaseMemObject = (void *)release_object;
  dispatch.clCreateProgramWithSource = (void *)create_program;
  dispatch.clCreateProgramWithBinary = (void *)create_program_with_binary;
  dispatch.clBuildProgram = (void *)accept_call;
  dispatch.clReleaseProgram = (void *)release_object;
  dispatch.clCreateKernel = (void *)create_kernel;
  dispatch.clGetKernelInfo = (void *)get_kernel_info;
  dispatch.clSetKernelArg = (void *)accept_call;
  dispatch.clReleaseKernel = (void *)release_object;
}
