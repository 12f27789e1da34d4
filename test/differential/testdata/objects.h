// The objects of a script, and what the interpreter observes about each.
#pragma once

#include <CL/cl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { MAX_OBJECT_COUNT = 4096, ELEMENT_COUNT = 16, BUFFER_SIZE = ELEMENT_COUNT * sizeof(cl_uint) };
enum { MAX_DESCRIPTION_SIZE = 256 };

enum kind { UNUSED, CONTEXT, QUEUE, BUFFER, PROGRAM, KERNEL, EVENT, HOST_MEMORY, MAPPING, CALLBACK };

struct object {
  enum kind kind;
  void *handle;        // for a callback, the handle that it expects; for host memory or a mapping, the address
  int reference_count; // the references that the script holds

  // For a callback:
  atomic_int call_count;
  bool received_handle;
  cl_int received_status;
  cl_int nested_status; // of the OpenCL call that the callback made
  cl_command_queue queue;
  cl_mem buffer;

  char last_description[MAX_DESCRIPTION_SIZE];
};

// The table of the current seed. Earlier tables stay allocated, since a driver may still refer to them.
static struct object *objects;

static void *get_handle(long id) {
  return objects[id].handle;
}

static struct object *define_object(long id, enum kind kind, void *handle) {
  struct object *object = &objects[id];
  object->kind = kind;
  object->handle = handle;
  object->reference_count = handle ? 1 : 0;
  return object;
}

static uint32_t compute_checksum(const cl_uint *elements) {
  uint32_t checksum = 0;
  for (int i = 0; i < ELEMENT_COUNT; i++) {
    checksum = checksum * 31 + elements[i];
  }
  return checksum;
}

static void describe_queue(FILE *output, cl_command_queue queue) {
  cl_uint reference_count = 0;
  cl_command_queue_properties properties = 0;
  cl_queue_properties list[16] = {0};
  size_t list_size = 0;
  clGetCommandQueueInfo(queue, CL_QUEUE_REFERENCE_COUNT, sizeof reference_count, &reference_count, NULL);
  clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
  cl_int list_status = clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &list_size);
  fprintf(output, "queue references=%u properties=%lu list_status=%d list=", reference_count, properties, list_status);
  for (size_t i = 0; list_status == CL_SUCCESS && i < list_size / sizeof *list; i++) {
    fprintf(output, "%lu,", list[i]);
  }
}

static void describe_event(FILE *output, cl_event event) {
  cl_uint reference_count = 0;
  cl_int status = 0;
  cl_command_type type = 0;
  cl_ulong time = 0;
  clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof reference_count, &reference_count, NULL);
  clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
  clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL);
  fprintf(output, "event references=%u status=%d type=%#x", reference_count, status, type);
  if (type != CL_COMMAND_USER) {
    cl_int profiling_status = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL);
    fprintf(output, " profiling_status=%d", profiling_status);
  }
}

static void describe_object(FILE *output, const struct object *object) {
  cl_uint count = 0;
  switch (object->kind) {
  case CONTEXT:
    clGetContextInfo(object->handle, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL);
    fprintf(output, "context references=%u", count);
    break;
  case BUFFER:
    clGetMemObjectInfo(object->handle, CL_MEM_REFERENCE_COUNT, sizeof count, &count, NULL);
    fprintf(output, "buffer references=%u", count);
    break;
  case PROGRAM:
    clGetProgramInfo(object->handle, CL_PROGRAM_REFERENCE_COUNT, sizeof count, &count, NULL);
    fprintf(output, "program references=%u", count);
    break;
  case KERNEL:
    clGetKernelInfo(object->handle, CL_KERNEL_REFERENCE_COUNT, sizeof count, &count, NULL);
    fprintf(output, "kernel references=%u", count);
    break;
  case QUEUE:
    describe_queue(output, object->handle);
    break;
  case EVENT:
    describe_event(output, object->handle);
    break;
  case HOST_MEMORY:
    fprintf(output, "host_memory checksum=%u", compute_checksum(object->handle));
    break;
  case CALLBACK:
    fprintf(output, "callback calls=%d ", atomic_load(&object->call_count));
    fprintf(output, "received_handle=%d received_status=%d nested_status=%d", object->received_handle,
            object->received_status, object->nested_status);
    break;
  default:
    fprintf(output, "mapping");
    break;
  }
}

// Prints the description of each object that the script holds, if it has changed since it was last printed.
static void print_changed_objects(void) {
  for (int id = 1; id < MAX_OBJECT_COUNT; id++) {
    struct object *object = &objects[id];
    if (object->reference_count == 0) {
      continue;
    }
    char description[MAX_DESCRIPTION_SIZE] = "";
    FILE *output = fmemopen(description, sizeof description, "w");
    describe_object(output, object);
    fclose(output);
    if (strcmp(description, object->last_description) != 0) {
      printf("  %d: %s\n", id, description);
      strcpy(object->last_description, description);
    }
  }
}
