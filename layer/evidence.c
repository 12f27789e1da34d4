#include "evidence.h"

#include "handles.h"
#include "memory_usage.h"
#include "notifications.h"
#include "queries.h"

// Reading a thread's CPU time is a system call.
#define CPU_TIME_INTERVAL (10 * MILLISECOND)

static THREAD_LOCAL cl_int sync_status;
static THREAD_LOCAL uint64_t next_cpu_record_times[2]; // by has_blocked

static void write_number_record(struct stream *stream, unsigned type, uint64_t number) {
  uint8_t *payload = begin_record(stream, OP_EXTENSION, 0);
  commit_record(stream, OP_EXTENSION, payload, write_varint(write_varint(payload, type), number));
}

void record_held_bytes(struct stream *stream, cl_int status) {
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY) {
    write_number_record(stream, EXTENSION_HELD_BYTES, get_held_bytes());
  }
}

// Returns NULL if the driver lists no format.
static cl_image_format *query_image_formats(struct call *call, cl_context context, cl_mem_flags flags,
                                            cl_mem_object_type image_type, cl_uint *count) {
  clGetSupportedImageFormats_fn query = NEXT(call->route, clGetSupportedImageFormats);
  if (!query || query(context, flags, image_type, 0, NULL, count) != CL_SUCCESS || *count == 0) {
    return NULL;
  }
  cl_image_format *formats = allocate_temporary(call, *count * sizeof *formats);
  return formats && query(context, flags, image_type, *count, formats, NULL) == CL_SUCCESS ? formats : NULL;
}

static void write_image_formats(struct stream *stream, const cl_image_format *formats, size_t count) {
  uint8_t *payload = begin_record(stream, OP_EXTENSION, 0);
  uint8_t *cursor = write_varint(payload, EXTENSION_IMAGE_FORMATS);
  bool is_reserved = reserve_payload(stream, &cursor, count * 2 * MAX_VARINT_SIZE);
  for (size_t i = 0; is_reserved && i < count; i++) {
    cursor = write_varint(cursor, formats[i].image_channel_order);
    cursor = write_varint(cursor, formats[i].image_channel_data_type);
  }
  commit_record(stream, OP_EXTENSION, payload, cursor);
}

void record_image_formats(struct call call, cl_mem_flags flags, cl_mem_object_type image_type) {
  // PoCL refuses a format with CL_INVALID_OPERATION or CL_INVALID_VALUE too.
  bool may_concern_format = call.status == CL_IMAGE_FORMAT_NOT_SUPPORTED ||
                            call.status == CL_INVALID_IMAGE_FORMAT_DESCRIPTOR || call.status == CL_INVALID_OPERATION ||
                            call.status == CL_INVALID_VALUE;
  bool is_image_type = image_type >= CL_MEM_OBJECT_IMAGE2D && image_type <= CL_MEM_OBJECT_IMAGE1D_BUFFER;
  const struct object *context = get_call_object(&call, 0, KIND_CONTEXT);
  if (!may_concern_format || !is_image_type || !context || is_released(context) ||
      !is_object_of_route(call.route, context)) {
    return;
  }
  cl_mem_flags access = flags & (CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY);
  struct call_storage storage;
  struct call inspection = make_call(call.route, &storage);
  cl_uint count = 0;
  mute_notifications();
  const cl_image_format *formats =
      query_image_formats(&inspection, context->real, access ? access : CL_MEM_READ_WRITE, image_type, &count);
  unmute_notifications();
  if (formats) {
    write_image_formats(call.stream, formats, count);
  }
  free_heap_blocks(inspection.heap_blocks);
}

void set_sync_status(cl_int status) {
  sync_status = status;
}

void record_sync_failure(struct call call) {
  if (sync_status == CL_SUCCESS) {
    return;
  }
  call.payload = begin_record(call.stream, OP_EXTENSION, 0);
  call.cursor = call.payload;
  put_number(&call, EXTENSION_SYNC_FAILURE);
  put_number(&call, -(uint32_t)sync_status);
  put_handle(&call, get_call_object(&call, 1, KIND_KERNEL), NULL);
  commit_record(call.stream, OP_EXTENSION, call.payload, call.cursor);
  sync_status = CL_SUCCESS;
}

// A driver may spin while it blocks, so a record after a blocking call is paired with one after the next enqueue.
void record_cpu_time(struct stream *stream, bool has_blocked) {
  uint64_t *next_time = &next_cpu_record_times[has_blocked];
  if (stream->last_time < *next_time) {
    return;
  }
  *next_time = stream->last_time + CPU_TIME_INTERVAL;
  if (has_blocked) {
    next_cpu_record_times[false] = 0;
  }
  write_number_record(stream, EXTENSION_CPU_TIME, os_get_thread_cpu_time());
}
