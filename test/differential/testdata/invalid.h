// The operations with an invalid argument. None changes an object of the script.
#pragma once

#include "commands.h"

enum { UNDEFINED_PROPERTY = 1 << 20 };

static cl_int enqueue_read_past_end(const struct step *step, struct command command) {
  return clEnqueueReadBuffer(command.queue, get_handle(step->buffer), step->blocking, BUFFER_SIZE, BUFFER_SIZE,
                             allocate_elements(0), 0, NULL, command.event);
}

static cl_int enqueue_write_from_null(const struct step *step, struct command command) {
  return clEnqueueWriteBuffer(command.queue, get_handle(step->buffer), step->blocking, 0, BUFFER_SIZE, NULL, 0, NULL,
                              command.event);
}

static cl_int enqueue_write_to_null(const struct step *step, struct command command) {
  return clEnqueueWriteBuffer(command.queue, NULL, step->blocking, 0, BUFFER_SIZE, allocate_elements(0), 0, NULL,
                              command.event);
}

// It requests no event, since PoCL 7.1 dereferences the event of a copy that it refuses.
static cl_int enqueue_copy_past_end(const struct step *step, struct command command) {
  cl_mem buffer = get_handle(step->buffer);
  return clEnqueueCopyBuffer(command.queue, buffer, buffer, 0, BUFFER_SIZE, BUFFER_SIZE, 0, NULL, NULL);
}

static cl_int enqueue_map_past_end(const struct step *step, struct command command) {
  cl_int status;
  clEnqueueMapBuffer(command.queue, get_handle(step->buffer), step->blocking, CL_MAP_READ, BUFFER_SIZE, BUFFER_SIZE, 0,
                     NULL, command.event, &status);
  return status;
}

static cl_int enqueue_launch_without_dimensions(const struct step *step, struct command command) {
  size_t work_size = ELEMENT_COUNT;
  return clEnqueueNDRangeKernel(command.queue, get_handle(step->kernel), 0, NULL, &work_size, NULL, 0, NULL,
                                command.event);
}

static cl_int enqueue_with_null_wait_list(const struct step *step, struct command command) {
  return clEnqueueReadBuffer(command.queue, get_handle(step->buffer), step->blocking, 0, BUFFER_SIZE,
                             allocate_elements(0), 1, NULL, command.event);
}

static long set_argument_past_last(const struct step *step) {
  cl_mem buffer = get_handle(step->buffer);
  return clSetKernelArg(get_handle(step->kernel), 7, sizeof buffer, &buffer);
}

static long query_queue_into_one_byte(const struct step *step) {
  cl_queue_properties value[16];
  cl_command_queue_info query = step->blocking ? CL_QUEUE_PROPERTIES : CL_QUEUE_PROPERTIES_ARRAY;
  return clGetCommandQueueInfo(get_handle(step->queue), query, 1, value, NULL);
}

static long create_empty_buffer(const struct step *step) {
  cl_int status;
  clCreateBuffer(get_handle(step->context), CL_MEM_READ_WRITE, 0, NULL, &status);
  return status;
}

// Some drivers accept these lists.
static long create_queue_from_list(const struct step *step, const cl_queue_properties *list) {
  cl_int status;
  cl_command_queue queue = clCreateCommandQueueWithProperties(get_handle(step->context), device, list, &status);
  if (queue) {
    clReleaseCommandQueue(queue);
  }
  return status;
}

static long create_queue_with_undefined_bit(const struct step *step) {
  const cl_queue_properties list[] = {CL_QUEUE_PROPERTIES, UNDEFINED_PROPERTY, 0};
  return create_queue_from_list(step, list);
}

static long create_queue_with_undefined_key(const struct step *step) {
  const cl_queue_properties list[] = {UNDEFINED_PROPERTY, 1, 0};
  return create_queue_from_list(step, list);
}

static long create_queue_with_repeated_key(const struct step *step) {
  const cl_queue_properties list[] = {CL_QUEUE_PROPERTIES, 0, CL_QUEUE_PROPERTIES, 0, 0};
  return create_queue_from_list(step, list);
}
