#include "storage.h"

#include <stdlib.h>
#include <string.h>

// Host memory that is freed with the last buffer that uses it.
struct host_block {
  uint32_t reference_count;
  void *allocation;
  uint8_t *bytes; // in the allocation, aligned to GUARD_SIZE
};

static void release_block(cl_mem buffer, void *user_data) {
  struct host_block *block = user_data;
  if (ADD_AND_FETCH(block->reference_count, -1) == 0) {
    free(block->allocation);
    free(block);
  }
}

// The memory is zeroed, so that a program which reads what it never wrote does not get the data of freed snapshots.
static struct host_block *allocate_block(size_t size) {
  struct host_block *block = malloc(sizeof *block);
  uint8_t *allocation = block ? calloc(1, size + GUARD_SIZE) : NULL;
  if (!allocation) {
    free(block);
    return NULL;
  }
  *block = (struct host_block){1, allocation, allocation + -(uintptr_t)allocation % GUARD_SIZE};
  return block;
}

static cl_mem create_buffer_in_block(const struct driver *driver, cl_context context, cl_mem_flags flags,
                                     struct host_block *block, size_t offset, size_t size) {
  cl_mem buffer = NEXT(driver, clCreateBuffer)(context, flags | CL_MEM_USE_HOST_PTR, size, block->bytes + offset, NULL);
  if (buffer) {
    ADD_AND_FETCH(block->reference_count, 1);
    NEXT(driver, clSetMemObjectDestructorCallback)(buffer, release_block, block);
  }
  return buffer;
}

static bool is_pocl_cpu(const struct driver *driver, cl_device_id device) {
  cl_device_type type = 0;
  char version[256] = "";
  NEXT(driver, clGetDeviceInfo)(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
  NEXT(driver, clGetDeviceInfo)(device, CL_DEVICE_VERSION, sizeof version, version, NULL);
  return (type & CL_DEVICE_TYPE_CPU) != 0 && (strstr(version, "PoCL") || strstr(version, "pocl"));
}

bool create_storage(const struct driver *driver, struct memory *memory, cl_device_id device, const void *contents) {
  bool uses_block = is_pocl_cpu(driver, device);
  size_t size = memory->size + 2 * (size_t)GUARD_SIZE;
  struct host_block *block = uses_block || contents ? allocate_block(size) : NULL;
  if ((uses_block || contents) && !block) {
    return false;
  }
  if (contents) {
    memcpy(block->bytes + GUARD_SIZE, contents, memory->size);
  }
  if (uses_block) {
    memory->storage =
        create_buffer_in_block(driver, memory->context, memory->flags & CL_MEM_READ_WRITE, block, 0, size);
    memory->host_block = block;
  } else {
    cl_mem_flags flags = memory->flags & (CL_MEM_READ_WRITE | HOST_POINTER_FLAGS);
    memory->storage = NEXT(driver, clCreateBuffer)(memory->context, flags, size, block ? block->bytes : NULL, NULL);
  }
  if (block) {
    release_block(NULL, block);
  }
  return memory->storage != NULL;
}

cl_mem create_alias(const struct driver *driver, const struct memory *memory) {
  cl_mem_flags flags = memory->flags & (KERNEL_ACCESS_FLAGS | HOST_ACCESS_FLAGS);
  return create_buffer_in_block(driver, memory->context, flags, memory->host_block, GUARD_SIZE, memory->size);
}
