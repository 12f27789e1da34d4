// The buffers that hold the program's bytes together with their guards.
//
// PoCL cannot make an image from a sub-buffer. So on its CPU device the storage uses host memory of the
// instrumentation's, over which an image can get a buffer of its own.
#ifndef CLTAP_INSTRUMENT_STORAGE_H
#define CLTAP_INSTRUMENT_STORAGE_H

#include "memory.h"

enum {
  KERNEL_ACCESS_FLAGS = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY,
  HOST_ACCESS_FLAGS = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS,
  HOST_POINTER_FLAGS = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR,
};

// Sets the storage and the host_block of a record that has its size, context and flags. `contents` may be NULL.
// Returns false if the driver refuses.
bool create_storage(const struct driver *driver, struct memory *memory, cl_device_id device, const void *contents);
// Returns a buffer that is no sub-buffer and shares the bytes of a record with a host_block, or NULL.
cl_mem create_alias(const struct driver *driver, const struct memory *memory);

#endif
