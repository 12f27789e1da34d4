// The operations that create, release and wait for objects. Each returns an OpenCL status, unless it says otherwise.
#pragma once

#include "objects.h"
#include "script.h"

// The variants of create_queue, create_buffer and set_event_callback. The generator has the same lists.
enum { QUEUE_FROM_BITFIELD, QUEUE_FROM_LIST, QUEUE_FROM_NULL_LIST, QUEUE_FROM_EMPTY_LIST };
enum { BUFFER_COPIES_HOST_MEMORY, BUFFER_USES_HOST_MEMORY };
enum { CALLBACK_RECORDS, CALLBACK_QUERIES_TIMES, CALLBACK_ENQUEUES };

static cl_device_id device;

// Returns memory that is never freed, so a command may use it at any later time.
static cl_uint *allocate_elements(cl_uint first_value) {
  enum { DEVICE_ALIGNMENT = 128 };
  _Static_assert((int)BUFFER_SIZE <= DEVICE_ALIGNMENT, "one aligned block holds a buffer");
  cl_uint *elements = aligned_alloc(DEVICE_ALIGNMENT, DEVICE_ALIGNMENT);
  for (int i = 0; i < ELEMENT_COUNT; i++) {
    elements[i] = first_value + i;
  }
  return elements;
}

static long create_context(const struct step *step) {
  cl_int status;
  define_object(step->id, CONTEXT, clCreateContext(NULL, 1, &device, NULL, NULL, &status));
  return status;
}

static long create_queue(const struct step *step) {
  cl_context context = get_handle(step->context);
  const cl_queue_properties list[] = {CL_QUEUE_PROPERTIES, step->value, 0};
  const cl_queue_properties empty_list[] = {0};
  cl_command_queue queue;
  cl_int status;
  switch (step->variant) {
  case QUEUE_FROM_BITFIELD:
    queue = clCreateCommandQueue(context, device, step->value, &status);
    break;
  case QUEUE_FROM_LIST:
    queue = clCreateCommandQueueWithProperties(context, device, list, &status);
    break;
  case QUEUE_FROM_NULL_LIST:
    queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
    break;
  default:
    queue = clCreateCommandQueueWithProperties(context, device, empty_list, &status);
    break;
  }
  define_object(step->id, QUEUE, queue);
  return status;
}

static long create_buffer(const struct step *step) {
  cl_mem_flags flags = step->variant == BUFFER_USES_HOST_MEMORY ? CL_MEM_USE_HOST_PTR : CL_MEM_COPY_HOST_PTR;
  cl_uint *elements = allocate_elements(step->value);
  cl_int status;
  cl_mem buffer = clCreateBuffer(get_handle(step->context), flags, BUFFER_SIZE, elements, &status);
  define_object(step->id, BUFFER, buffer);
  return status;
}

// Only the first program of a process is built from source, which takes longer than a whole seed.
static long create_program(const struct step *step) {
  static const char *source = "kernel void mix_in(global uint *elements, uint value) {"
                              "  size_t i = get_global_id(0);"
                              "  elements[i] = elements[i] * 3 + value;"
                              "}";
  static unsigned char *binary;
  static size_t binary_size;
  cl_context context = get_handle(step->context);
  cl_program program;
  if (binary) {
    program = clCreateProgramWithBinary(context, 1, &device, &binary_size, (const unsigned char **)&binary, NULL, NULL);
  } else {
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  }
  define_object(step->id, PROGRAM, program);
  cl_int status = clBuildProgram(program, 1, &device, "", NULL, NULL);
  if (status != CL_SUCCESS || binary) {
    return status;
  }
  clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof binary_size, &binary_size, NULL);
  binary = malloc(binary_size);
  return clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
}

static long create_kernel(const struct step *step) {
  cl_int status;
  define_object(step->id, KERNEL, clCreateKernel(get_handle(step->program), "mix_in", &status));
  return status;
}

static long create_user_event(const struct step *step) {
  cl_int status;
  define_object(step->id, EVENT, clCreateUserEvent(get_handle(step->context), &status));
  return status;
}

static long set_user_event(const struct step *step) {
  return clSetUserEventStatus(get_handle(step->id), step->value);
}

static long retain_object(const struct step *step) {
  struct object *object = &objects[step->id];
  object->reference_count++;
  switch (object->kind) {
  case CONTEXT:
    return clRetainContext(object->handle);
  case QUEUE:
    return clRetainCommandQueue(object->handle);
  case BUFFER:
    return clRetainMemObject(object->handle);
  case PROGRAM:
    return clRetainProgram(object->handle);
  case KERNEL:
    return clRetainKernel(object->handle);
  case EVENT:
    return clRetainEvent(object->handle);
  default:
    reject_step(step, "id is not an OpenCL object");
  }
}

static long release_object(const struct step *step) {
  struct object *object = &objects[step->id];
  object->reference_count--;
  switch (object->kind) {
  case CONTEXT:
    return clReleaseContext(object->handle);
  case QUEUE:
    return clReleaseCommandQueue(object->handle);
  case BUFFER:
    return clReleaseMemObject(object->handle);
  case PROGRAM:
    return clReleaseProgram(object->handle);
  case KERNEL:
    return clReleaseKernel(object->handle);
  case EVENT:
    return clReleaseEvent(object->handle);
  default:
    reject_step(step, "id is not an OpenCL object");
  }
}

static long flush_queue(const struct step *step) {
  return clFlush(get_handle(step->queue));
}

static long finish_queue(const struct step *step) {
  return clFinish(get_handle(step->queue));
}

static long wait_for_event(const struct step *step) {
  cl_event event = get_handle(step->id);
  return clWaitForEvents(1, &event);
}

// Returns the checksum of host memory or of a mapping.
static long get_checksum(const struct step *step) {
  return compute_checksum(get_handle(step->id));
}

static void record_callback(struct object *callback, void *handle, cl_int status) {
  callback->received_handle = handle == callback->handle;
  callback->received_status = status;
  atomic_fetch_add(&callback->call_count, 1);
}

static void record_buffer_destruction(cl_mem buffer, void *callback) {
  record_callback(callback, buffer, CL_SUCCESS);
}

static void record_context_destruction(cl_context context, void *callback) {
  record_callback(callback, context, CL_SUCCESS);
}

static long set_destructor_callback(const struct step *step) {
  void *handle = get_handle(step->source);
  struct object *callback = define_object(step->id, CALLBACK, handle);
  if (objects[step->source].kind == CONTEXT) {
    return clSetContextDestructorCallback(handle, record_context_destruction, callback);
  }
  return clSetMemObjectDestructorCallback(handle, record_buffer_destruction, callback);
}

static void record_completion(cl_event event, cl_int status, void *callback) {
  record_callback(callback, event, status);
}

static void query_times_on_completion(cl_event event, cl_int status, void *user_data) {
  struct object *callback = user_data;
  cl_ulong time;
  callback->nested_status = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL);
  record_callback(callback, event, status);
}

static void enqueue_on_completion(cl_event event, cl_int status, void *user_data) {
  struct object *callback = user_data;
  const cl_uint *elements = allocate_elements(77);
  callback->nested_status =
      clEnqueueWriteBuffer(callback->queue, callback->buffer, CL_FALSE, 0, BUFFER_SIZE, elements, 0, NULL, NULL);
  record_callback(callback, event, status);
}

static long set_event_callback(const struct step *step) {
  static void (*const functions[])(cl_event, cl_int, void *) = {
      [CALLBACK_RECORDS] = record_completion,
      [CALLBACK_QUERIES_TIMES] = query_times_on_completion,
      [CALLBACK_ENQUEUES] = enqueue_on_completion,
  };
  cl_event event = get_handle(step->source);
  struct object *callback = define_object(step->id, CALLBACK, event);
  callback->queue = get_handle(step->queue);
  callback->buffer = get_handle(step->buffer);
  return clSetEventCallback(event, CL_COMPLETE, functions[step->variant], callback);
}
