#include "stream.h"

#include <stdio.h>
#include <stdlib.h>

void check_status(cl_int status, const char *file, int line) {
  if (status != CL_SUCCESS) {
    fprintf(stderr, "%s:%d: OpenCL status %d\n", file, line, status);
    exit(1);
  }
}

void *allocate_array(size_t count, size_t element_size) {
  void *memory = calloc(count, element_size);
  if (memory == NULL) {
    perror("calloc");
    exit(1);
  }
  return memory;
}

static void count_command(stream *s) {
  s->call_count++;
  s->command_count++;
}

void open_stream(stream *s, const device_context *shared, cl_command_queue_properties properties, int step_count) {
  cl_int status;
  s->is_cpu = shared->is_cpu;

  const cl_queue_properties property_list[] = {CL_QUEUE_PROPERTIES, properties, 0};
  s->queue = clCreateCommandQueueWithProperties(shared->context, shared->device, property_list, &status);
  CHECK_STATUS(status);
  s->kernel = clCreateKernel(shared->program, "iterate", &status);
  CHECK_STATUS(status);
  float zeros[ELEMENT_COUNT] = {0};
  s->buffer = clCreateBuffer(shared->context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, &status);
  CHECK_STATUS(status);

  set_argument(s, s->kernel, 0, sizeof s->buffer, &s->buffer);
  set_step_count(s, step_count);
  const size_t global_size = DEFAULT_GLOBAL_SIZE;
  launch_kernel(s, s->kernel, &global_size, NULL, NULL);
  finish_queue(s);
}

void close_stream(stream *s) {
  CHECK_STATUS(clReleaseKernel(s->kernel));
  CHECK_STATUS(clReleaseMemObject(s->buffer));
  CHECK_STATUS(clReleaseCommandQueue(s->queue));
}

void set_argument(stream *s, cl_kernel kernel, cl_uint index, size_t size, const void *value) {
  CHECK_STATUS(clSetKernelArg(kernel, index, size, value));
  s->call_count++;
}

void set_step_count(stream *s, int step_count) {
  if (s->is_cpu) {
    // A CPU runs the work-items in sequence, so each gets a share of the steps.
    step_count = 1 + step_count / DEFAULT_GLOBAL_SIZE;
  }
  set_argument(s, s->kernel, 1, sizeof step_count, &step_count);
}

void launch_kernel(stream *s, cl_kernel kernel, const size_t *global_size, const cl_event *wait_event,
                   cl_event *event) {
  // PoCL compiles a kernel again for each local size, so on a CPU the driver does not choose one.
  static const size_t cpu_local_size = 1;
  const size_t *local_size = s->is_cpu ? &cpu_local_size : NULL;
  cl_uint wait_count = wait_event != NULL;
  cl_int status =
      clEnqueueNDRangeKernel(s->queue, kernel, 1, NULL, global_size, local_size, wait_count, wait_event, event);
  CHECK_STATUS(status);
  count_command(s);
}

void write_buffer(stream *s, cl_bool blocking, size_t size, const void *data, const cl_event *wait_event,
                  cl_event *event) {
  cl_uint wait_count = wait_event != NULL;
  CHECK_STATUS(clEnqueueWriteBuffer(s->queue, s->buffer, blocking, 0, size, data, wait_count, wait_event, event));
  count_command(s);
}

void read_buffer(stream *s, size_t size, void *data) {
  CHECK_STATUS(clEnqueueReadBuffer(s->queue, s->buffer, CL_TRUE, 0, size, data, 0, NULL, NULL));
  count_command(s);
}

void *map_buffer(stream *s, size_t size) {
  cl_int status;
  void *address = clEnqueueMapBuffer(s->queue, s->buffer, CL_TRUE, CL_MAP_WRITE, 0, size, 0, NULL, NULL, &status);
  CHECK_STATUS(status);
  count_command(s);
  return address;
}

void unmap_buffer(stream *s, void *address) {
  CHECK_STATUS(clEnqueueUnmapMemObject(s->queue, s->buffer, address, 0, NULL, NULL));
  count_command(s);
}

void flush_queue(stream *s) {
  CHECK_STATUS(clFlush(s->queue));
  s->call_count++;
}

void finish_queue(stream *s) {
  CHECK_STATUS(clFinish(s->queue));
  s->call_count++;
}

cl_ulong get_timestamp(stream *s, cl_event event, cl_profiling_info name) {
  cl_ulong timestamp;
  CHECK_STATUS(clGetEventProfilingInfo(event, name, sizeof timestamp, &timestamp, NULL));
  s->call_count++;
  return timestamp;
}

void release_event(stream *s, cl_event event) {
  if (event == NULL) {
    return;
  }
  CHECK_STATUS(clReleaseEvent(event));
  s->call_count++;
}
