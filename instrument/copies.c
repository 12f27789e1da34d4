// Copies that some drivers get wrong on a sub-buffer: PoCL 3.1 crashes, and rusticl 22.3 ignores its offset. They are
// given the storage instead. A copy that exceeds the program's buffer is passed on unchanged, for the driver to refuse.
#include "hooks.h"
#include "memory.h"

// Makes a range of `size` bytes relative to the buffer's storage.
static void translate_range(cl_mem *buffer, size_t *offset, size_t size) {
  struct memory *memory = find_memory_object(*buffer);
  if (memory && memory->has_guards && *offset <= memory->size && size <= memory->size - *offset) {
    *buffer = memory->storage;
    *offset += memory->storage_offset;
  }
  release_memory(memory);
}

// Returns the origin to use, which may be `translated_origin`.
static const size_t *translate_rectangle(cl_mem *buffer, const size_t *origin, const size_t *region, size_t row_pitch,
                                         size_t slice_pitch, size_t translated_origin[3]) {
  if (!origin || !region) {
    return origin;
  }
  row_pitch = row_pitch ? row_pitch : region[0];
  slice_pitch = slice_pitch ? slice_pitch : row_pitch * region[1];
  size_t size = (origin[2] + region[2] - 1) * slice_pitch + (origin[1] + region[1] - 1) * row_pitch + region[0];
  translated_origin[0] = origin[0];
  translated_origin[1] = origin[1];
  translated_origin[2] = origin[2];
  translate_range(buffer, &translated_origin[0], size);
  return translated_origin;
}

static size_t compute_region_size(const struct driver *driver, cl_mem image, const size_t *region) {
  return region ? query_pixel_size(driver, image) * region[0] * region[1] * region[2] : 0;
}

cl_int hook_clEnqueueCopyBufferRect(const struct driver *driver, cl_command_queue queue, cl_mem source,
                                    cl_mem destination, const size_t *source_origin, const size_t *destination_origin,
                                    const size_t *region, size_t source_row_pitch, size_t source_slice_pitch,
                                    size_t destination_row_pitch, size_t destination_slice_pitch, cl_uint wait_count,
                                    const cl_event *wait_list, cl_event *event) {
  size_t origins[2][3];
  source_origin = translate_rectangle(&source, source_origin, region, source_row_pitch, source_slice_pitch, origins[0]);
  destination_origin = translate_rectangle(&destination, destination_origin, region, destination_row_pitch,
                                           destination_slice_pitch, origins[1]);
  return NEXT(driver, clEnqueueCopyBufferRect)(queue, source, destination, source_origin, destination_origin, region,
                                               source_row_pitch, source_slice_pitch, destination_row_pitch,
                                               destination_slice_pitch, wait_count, wait_list, event);
}

cl_int hook_clEnqueueCopyImageToBuffer(const struct driver *driver, cl_command_queue queue, cl_mem image, cl_mem buffer,
                                       const size_t *origin, const size_t *region, size_t offset, cl_uint wait_count,
                                       const cl_event *wait_list, cl_event *event) {
  translate_range(&buffer, &offset, compute_region_size(driver, image, region));
  return NEXT(driver, clEnqueueCopyImageToBuffer)(queue, image, buffer, origin, region, offset, wait_count, wait_list,
                                                  event);
}

cl_int hook_clEnqueueCopyBufferToImage(const struct driver *driver, cl_command_queue queue, cl_mem buffer, cl_mem image,
                                       size_t offset, const size_t *origin, const size_t *region, cl_uint wait_count,
                                       const cl_event *wait_list, cl_event *event) {
  translate_range(&buffer, &offset, compute_region_size(driver, image, region));
  return NEXT(driver, clEnqueueCopyBufferToImage)(queue, buffer, image, offset, origin, region, wait_count, wait_list,
                                                  event);
}
