// The operations that enqueue a command. Each returns the status of the call.
#pragma once

#include "operations.h"

// The arguments that every enqueue function takes.
struct command {
  cl_command_queue queue;
  cl_uint wait_count;
  const cl_event *wait_list;
  cl_event *event;
};

typedef cl_int enqueue_function(const struct step *step, struct command command);

static long run_command(const struct step *step, enqueue_function *enqueue) {
  cl_event wait_list[MAX_WAIT_COUNT];
  for (unsigned i = 0; i < step->wait_count; i++) {
    wait_list[i] = get_handle(step->wait_list[i]);
  }
  cl_event event = NULL;
  struct command command = {
      .queue = get_handle(step->queue),
      .wait_count = step->wait_count,
      .wait_list = step->wait_count ? wait_list : NULL,
      .event = step->event ? &event : NULL,
  };
  cl_int status = enqueue(step, command);
  if (step->event) {
    define_object(step->event, EVENT, event);
  }
  return status;
}

static cl_int enqueue_write(const struct step *step, struct command command) {
  return clEnqueueWriteBuffer(command.queue, get_handle(step->buffer), step->blocking, 0, BUFFER_SIZE,
                              allocate_elements(step->value), command.wait_count, command.wait_list, command.event);
}

static cl_int enqueue_read(const struct step *step, struct command command) {
  struct object *destination = define_object(step->id, HOST_MEMORY, allocate_elements(0));
  return clEnqueueReadBuffer(command.queue, get_handle(step->buffer), step->blocking, 0, BUFFER_SIZE,
                             destination->handle, command.wait_count, command.wait_list, command.event);
}

static cl_int enqueue_copy(const struct step *step, struct command command) {
  return clEnqueueCopyBuffer(command.queue, get_handle(step->source), get_handle(step->buffer), 0, 0, BUFFER_SIZE,
                             command.wait_count, command.wait_list, command.event);
}

static cl_int enqueue_fill(const struct step *step, struct command command) {
  cl_uint pattern = step->value;
  return clEnqueueFillBuffer(command.queue, get_handle(step->buffer), &pattern, sizeof pattern, 0, BUFFER_SIZE,
                             command.wait_count, command.wait_list, command.event);
}

static cl_int enqueue_map(const struct step *step, struct command command) {
  cl_int status;
  cl_map_flags flags = CL_MAP_READ | CL_MAP_WRITE;
  void *address = clEnqueueMapBuffer(command.queue, get_handle(step->buffer), step->blocking, flags, 0, BUFFER_SIZE,
                                     command.wait_count, command.wait_list, command.event, &status);
  define_object(step->id, MAPPING, address);
  return status;
}

static cl_int enqueue_unmap(const struct step *step, struct command command) {
  cl_uint *elements = get_handle(step->id);
  elements[0] += step->value;
  return clEnqueueUnmapMemObject(command.queue, get_handle(step->buffer), elements, command.wait_count,
                                 command.wait_list, command.event);
}

static cl_int enqueue_launch(const struct step *step, struct command command) {
  cl_kernel kernel = get_handle(step->kernel);
  cl_mem buffer = get_handle(step->buffer);
  cl_uint value = step->value;
  size_t work_size = ELEMENT_COUNT;
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  clSetKernelArg(kernel, 1, sizeof value, &value);
  return clEnqueueNDRangeKernel(command.queue, kernel, 1, NULL, &work_size, &work_size, command.wait_count,
                                command.wait_list, command.event);
}

static cl_int enqueue_marker(const struct step *step, struct command command) {
  (void)step;
  return clEnqueueMarkerWithWaitList(command.queue, command.wait_count, command.wait_list, command.event);
}

static cl_int enqueue_barrier(const struct step *step, struct command command) {
  (void)step;
  return clEnqueueBarrierWithWaitList(command.queue, command.wait_count, command.wait_list, command.event);
}
