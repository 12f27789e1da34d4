// Images. They have no guards, and only those of floating-point channels are read, since only they can hold a NaN.
#include "hooks.h"
#include "storage.h"

static size_t query_image_size(const struct driver *driver, cl_mem image, cl_image_info name) {
  size_t value = 0;
  NEXT(driver, clGetImageInfo)(image, name, sizeof value, &value, NULL);
  return MAX(value, 1);
}

// An image's description, with the alias of its buffer in place of the buffer if it needs one.
struct image_source {
  cl_image_desc description;
  struct memory *buffer; // that has been replaced, or NULL
};

// Returns the description for the driver.
static const cl_image_desc *prepare_source(const struct driver *driver, const cl_image_desc *description,
                                           struct image_source *source) {
  struct memory *buffer = description ? find_memory_object(description->mem_object) : NULL;
  cl_mem alias = buffer && buffer->host_block ? create_alias(driver, buffer) : NULL;
  if (!alias) {
    release_memory(buffer);
    return description;
  }
  *source = (struct image_source){*description, buffer};
  source->description.mem_object = alias;
  return &source->description;
}

static void describe_image(const struct driver *driver, struct memory *memory, cl_mem_flags flags,
                           const cl_image_format *format) {
  cl_mem image = memory->storage;
  cl_mem_object_type type = 0;
  recorder.mute_notifications();
  NEXT(driver, clGetMemObjectInfo)(image, CL_MEM_TYPE, sizeof type, &type, NULL);
  size_t *region = memory->image_region;
  region[0] = query_image_size(driver, image, CL_IMAGE_WIDTH);
  region[1] =
      query_image_size(driver, image, type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? CL_IMAGE_ARRAY_SIZE : CL_IMAGE_HEIGHT);
  region[2] =
      query_image_size(driver, image, type == CL_MEM_OBJECT_IMAGE2D_ARRAY ? CL_IMAGE_ARRAY_SIZE : CL_IMAGE_DEPTH);
  memory->size = region[0] * region[1] * region[2] * query_pixel_size(driver, image);
  recorder.unmute_notifications();
  bool is_float = format->image_channel_data_type == CL_FLOAT || format->image_channel_data_type == CL_HALF_FLOAT;
  memory->is_readable = is_float && (flags & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS)) == 0;
}

static cl_mem register_image(const struct driver *driver, cl_mem image, cl_mem_flags flags,
                             const cl_image_format *format, const struct image_source *source) {
  if (source->buffer) {
    NEXT(driver, clReleaseMemObject)(source->description.mem_object); // The image keeps it alive.
  }
  struct memory *memory = image ? create_memory(MEMORY_IMAGE, image, 0) : NULL;
  if (!memory) {
    release_memory(source->buffer);
    return image;
  }
  describe_image(driver, memory, flags, format);
  memory->parent = source->buffer;
  if (register_memory(memory) && source->buffer) {
    hook_clRetainMemObject(driver, (cl_mem)source->buffer->entry.handle);
  }
  return image;
}

cl_int hook_clGetImageInfo(const struct driver *driver, cl_mem image, cl_uint name, size_t capacity, void *value,
                           size_t *size) {
  cl_int status = NEXT(driver, clGetImageInfo)(image, name, capacity, value, size);
  struct memory *memory = status == CL_SUCCESS && value && name == CL_IMAGE_BUFFER ? find_memory_object(image) : NULL;
  if (memory && memory->parent) {
    *(const void **)value = memory->parent->entry.handle;
  }
  release_memory(memory);
  return status;
}

cl_mem hook_clCreateImage(const struct driver *driver, cl_context context, cl_mem_flags flags,
                          const cl_image_format *format, const cl_image_desc *description, void *host_pointer,
                          cl_int *status) {
  struct image_source source = {0};
  description = prepare_source(driver, description, &source);
  cl_mem image = NEXT(driver, clCreateImage)(context, flags, format, description, host_pointer, status);
  return register_image(driver, image, flags, format, &source);
}

cl_mem hook_clCreateImageWithProperties(const struct driver *driver, cl_context context,
                                        const cl_mem_properties *properties, cl_mem_flags flags,
                                        const cl_image_format *format, const cl_image_desc *description,
                                        void *host_pointer, cl_int *status) {
  struct image_source source = {0};
  description = prepare_source(driver, description, &source);
  cl_mem image =
      NEXT(driver, clCreateImageWithProperties)(context, properties, flags, format, description, host_pointer, status);
  return register_image(driver, image, flags, format, &source);
}

cl_mem hook_clCreateImage2D(const struct driver *driver, cl_context context, cl_mem_flags flags,
                            const cl_image_format *format, size_t width, size_t height, size_t row_pitch,
                            void *host_pointer, cl_int *status) {
  cl_mem image = NEXT(driver, clCreateImage2D)(context, flags, format, width, height, row_pitch, host_pointer, status);
  return register_image(driver, image, flags, format, &(struct image_source){0});
}

cl_mem hook_clCreateImage3D(const struct driver *driver, cl_context context, cl_mem_flags flags,
                            const cl_image_format *format, size_t width, size_t height, size_t depth, size_t row_pitch,
                            size_t slice_pitch, void *host_pointer, cl_int *status) {
  cl_mem image = NEXT(driver, clCreateImage3D)(context, flags, format, width, height, depth, row_pitch, slice_pitch,
                                               host_pointer, status);
  return register_image(driver, image, flags, format, &(struct image_source){0});
}
