// The calls that wait for the device, and the transfers from host memory.
#include "hooks.h"
#include "inspection.h"
#include "uploads.h"

// A call that may wait for a queue.
struct queue_call {
  cl_command_queue queue;
  bool is_blocking;
  uint64_t inspection_serial;
  struct upload *upload;
};

// `source` is NULL unless the call transfers from host memory.
static struct queue_call begin_queue_call(cl_command_queue queue, bool is_blocking, const void *source, size_t size) {
  struct queue_call call = {.queue = queue, .is_blocking = is_blocking, .inspection_serial = get_inspection_serial()};
  if (is_blocking) {
    verify_uploads();
  } else if (source) {
    call.upload = copy_upload_source(queue, source, size);
  }
  return call;
}

static cl_int end_queue_call(struct queue_call call, bool proves_completion, cl_int status) {
  watch_upload(call.upload, status);
  if (call.is_blocking && status == CL_SUCCESS) {
    forget_uploads(call.queue);
    if (proves_completion) {
      evaluate_queue(call.queue, call.inspection_serial, false);
    }
  }
  return status;
}

static cl_int end_read(struct queue_call call, cl_int status) {
  return end_queue_call(call, true, status);
}

// A blocking write may return once the driver has copied its source.
static cl_int end_write(struct queue_call call, cl_int status) {
  return end_queue_call(call, false, status);
}

// Returns how many bytes at the start of a rectangular region in host memory are contiguous.
static size_t get_contiguous_size(size_t row_size, const size_t region[3], size_t row_pitch, size_t slice_pitch) {
  if (row_pitch != 0 && row_pitch != row_size) {
    return row_size;
  }
  size_t slice_size = row_size * region[1];
  return slice_pitch != 0 && slice_pitch != slice_size ? slice_size : slice_size * region[2];
}

cl_int hook_clFinish(const struct driver *driver, cl_command_queue queue) {
  struct queue_call call = begin_queue_call(queue, true, NULL, 0);
  cl_int status = NEXT(driver, clFinish)(queue);
  if (status == CL_SUCCESS) {
    forget_uploads(queue);
    evaluate_queue(queue, call.inspection_serial, true);
  }
  return status;
}

cl_int hook_clWaitForEvents(const struct driver *driver, cl_uint count, const cl_event *events) {
  verify_uploads();
  cl_int status = NEXT(driver, clWaitForEvents)(count, events);
  for (cl_uint i = 0; status == CL_SUCCESS && i < count; i++) {
    evaluate_event(events[i]);
  }
  return status;
}

cl_int hook_clEnqueueReadBuffer(const struct driver *driver, cl_command_queue queue, cl_mem buffer, cl_bool is_blocking,
                                size_t offset, size_t size, void *destination, cl_uint wait_count,
                                const cl_event *wait_list, cl_event *event) {
  struct queue_call call = begin_queue_call(queue, is_blocking, NULL, 0);
  return end_read(call, NEXT(driver, clEnqueueReadBuffer)(queue, buffer, is_blocking, offset, size, destination,
                                                          wait_count, wait_list, event));
}

cl_int hook_clEnqueueWriteBuffer(const struct driver *driver, cl_command_queue queue, cl_mem buffer,
                                 cl_bool is_blocking, size_t offset, size_t size, const void *source,
                                 cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
  struct queue_call call = begin_queue_call(queue, is_blocking, source, size);
  return end_write(call, NEXT(driver, clEnqueueWriteBuffer)(queue, buffer, is_blocking, offset, size, source,
                                                            wait_count, wait_list, event));
}

cl_int hook_clEnqueueReadBufferRect(const struct driver *driver, cl_command_queue queue, cl_mem buffer,
                                    cl_bool is_blocking, const size_t *buffer_origin, const size_t *host_origin,
                                    const size_t *region, size_t buffer_row_pitch, size_t buffer_slice_pitch,
                                    size_t host_row_pitch, size_t host_slice_pitch, void *destination,
                                    cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
  struct queue_call call = begin_queue_call(queue, is_blocking, NULL, 0);
  return end_read(call,
                  NEXT(driver, clEnqueueReadBufferRect)(queue, buffer, is_blocking, buffer_origin, host_origin, region,
                                                        buffer_row_pitch, buffer_slice_pitch, host_row_pitch,
                                                        host_slice_pitch, destination, wait_count, wait_list, event));
}

cl_int hook_clEnqueueWriteBufferRect(const struct driver *driver, cl_command_queue queue, cl_mem buffer,
                                     cl_bool is_blocking, const size_t *buffer_origin, const size_t *host_origin,
                                     const size_t *region, size_t buffer_row_pitch, size_t buffer_slice_pitch,
                                     size_t host_row_pitch, size_t host_slice_pitch, const void *source,
                                     cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
  const uint8_t *start = NULL;
  size_t size = 0;
  if (source && host_origin && region) {
    size_t row_pitch = host_row_pitch ? host_row_pitch : region[0];
    size_t slice_pitch = host_slice_pitch ? host_slice_pitch : row_pitch * region[1];
    start = (const uint8_t *)source + host_origin[0] + host_origin[1] * row_pitch + host_origin[2] * slice_pitch;
    size = get_contiguous_size(region[0], region, row_pitch, slice_pitch);
  }
  struct queue_call call = begin_queue_call(queue, is_blocking, start, size);
  return end_write(call,
                   NEXT(driver, clEnqueueWriteBufferRect)(queue, buffer, is_blocking, buffer_origin, host_origin,
                                                          region, buffer_row_pitch, buffer_slice_pitch, host_row_pitch,
                                                          host_slice_pitch, source, wait_count, wait_list, event));
}

cl_int hook_clEnqueueReadImage(const struct driver *driver, cl_command_queue queue, cl_mem image, cl_bool is_blocking,
                               const size_t *origin, const size_t *region, size_t row_pitch, size_t slice_pitch,
                               void *destination, cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
  struct queue_call call = begin_queue_call(queue, is_blocking, NULL, 0);
  return end_read(call, NEXT(driver, clEnqueueReadImage)(queue, image, is_blocking, origin, region, row_pitch,
                                                         slice_pitch, destination, wait_count, wait_list, event));
}

cl_int hook_clEnqueueWriteImage(const struct driver *driver, cl_command_queue queue, cl_mem image, cl_bool is_blocking,
                                const size_t *origin, const size_t *region, size_t row_pitch, size_t slice_pitch,
                                const void *source, cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
  size_t pixel_size = is_blocking ? 0 : query_pixel_size(driver, image);
  // The rows of a 1D image array are slice_pitch apart.
  size_t pitch = region && region[2] == 1 && slice_pitch != 0 ? slice_pitch : row_pitch;
  size_t size = region ? get_contiguous_size(pixel_size * region[0], region, pitch, slice_pitch) : 0;
  struct queue_call call = begin_queue_call(queue, is_blocking, source, size);
  return end_write(call, NEXT(driver, clEnqueueWriteImage)(queue, image, is_blocking, origin, region, row_pitch,
                                                           slice_pitch, source, wait_count, wait_list, event));
}

void *hook_clEnqueueMapBuffer(const struct driver *driver, cl_command_queue queue, cl_mem buffer, cl_bool is_blocking,
                              cl_map_flags flags, size_t offset, size_t size, cl_uint wait_count,
                              const cl_event *wait_list, cl_event *event, cl_int *status) {
  struct queue_call call = begin_queue_call(queue, is_blocking, NULL, 0);
  void *pointer = NEXT(driver, clEnqueueMapBuffer)(queue, buffer, is_blocking, flags, offset, size, wait_count,
                                                   wait_list, event, status);
  end_read(call, pointer ? CL_SUCCESS : CL_MAP_FAILURE);
  return pointer;
}

cl_int hook_clEnqueueSVMMemcpy(const struct driver *driver, cl_command_queue queue, cl_bool is_blocking,
                               void *destination, const void *source, size_t size, cl_uint wait_count,
                               const cl_event *wait_list, cl_event *event) {
  struct memory *source_allocation = find_svm_allocation(source); // which kernels may change
  struct queue_call call = begin_queue_call(queue, is_blocking, source_allocation ? NULL : source, size);
  release_memory(source_allocation);
  return end_read(call, NEXT(driver, clEnqueueSVMMemcpy)(queue, is_blocking, destination, source, size, wait_count,
                                                         wait_list, event));
}

cl_int hook_clEnqueueSVMMap(const struct driver *driver, cl_command_queue queue, cl_bool is_blocking,
                            cl_map_flags flags, void *pointer, size_t size, cl_uint wait_count,
                            const cl_event *wait_list, cl_event *event) {
  struct queue_call call = begin_queue_call(queue, is_blocking, NULL, 0);
  return end_read(
      call, NEXT(driver, clEnqueueSVMMap)(queue, is_blocking, flags, pointer, size, wait_count, wait_list, event));
}
