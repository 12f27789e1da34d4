// Guard bytes around buffers. The program gets a sub-buffer of a larger buffer, the storage. That is a real handle, so
// the driver checks every command's bounds, and extension functions accept it. The hooks here hide that it is one.
#include <stdlib.h>

#include "hooks.h"
#include "storage.h"

enum { GUARDABLE_FLAGS = KERNEL_ACCESS_FLAGS | HOST_ACCESS_FLAGS | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR };

// Whether a sub-buffer of the driver has a reference of its own to the context.
static bool sub_buffers_retain_context;

static cl_mem_flags query_flags(const struct driver *driver, cl_mem buffer) {
  cl_mem_flags flags = 0;
  NEXT(driver, clGetMemObjectInfo)(buffer, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
  return flags;
}

static cl_uint query_reference_count(const struct driver *driver, cl_context context) {
  cl_uint count = 0;
  NEXT(driver, clGetContextInfo)(context, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL);
  return count;
}

static void register_plain_buffer(const struct driver *driver, cl_mem buffer, size_t size) {
  struct memory *memory = buffer ? create_memory(MEMORY_BUFFER, buffer, size) : NULL;
  if (memory) {
    memory->is_readable = (query_flags(driver, buffer) & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS)) == 0;
    register_memory(memory);
  }
}

// Returns NULL if the context has several devices, or the driver refuses.
static cl_mem create_guarded_buffer(const struct driver *driver, cl_context context, cl_mem_flags flags, size_t size,
                                    const void *contents) {
  cl_device_id device = find_only_device(driver, context);
  struct memory *memory = device ? create_memory(MEMORY_BUFFER, NULL, size) : NULL;
  if (!memory) {
    return NULL;
  }
  memory->has_guards = true;
  memory->storage_offset = GUARD_SIZE;
  memory->context = context;
  memory->flags = flags;
  cl_mem buffer = NULL;
  if (create_storage(driver, memory, device, contents)) {
    cl_buffer_region region = {GUARD_SIZE, size};
    cl_uint context_reference_count = query_reference_count(driver, context);
    buffer = NEXT(driver, clCreateSubBuffer)(memory->storage, flags & ~(cl_mem_flags)HOST_POINTER_FLAGS,
                                             CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
    STORE_RELAXED(sub_buffers_retain_context, query_reference_count(driver, context) > context_reference_count);
    NEXT(driver, clReleaseMemObject)(memory->storage); // The sub-buffer keeps it alive.
  }
  if (!buffer) {
    release_memory(memory);
    return NULL;
  }
  memory->entry.handle = buffer;
  if (!register_memory(memory)) {
    NEXT(driver, clReleaseMemObject)(buffer);
    return NULL;
  }
  return buffer;
}

// Takes the buffer that the program asked for, which shows that the arguments are valid, and returns it or its
// replacement.
static cl_mem add_guards(const struct driver *driver, cl_mem plain_buffer, cl_context context, size_t size,
                         const void *host_pointer) {
  if (!plain_buffer) {
    return NULL;
  }
  cl_mem_flags flags = query_flags(driver, plain_buffer);
  cl_mem guarded_buffer = NULL;
  if (features.has_guards && (flags & ~(cl_mem_flags)GUARDABLE_FLAGS) == 0 && NEXT(driver, clCreateSubBuffer)) {
    recorder.mute_notifications();
    guarded_buffer = create_guarded_buffer(driver, context, flags, size, host_pointer);
    recorder.unmute_notifications();
  }
  if (!guarded_buffer) {
    register_plain_buffer(driver, plain_buffer, size);
    return plain_buffer;
  }
  NEXT(driver, clReleaseMemObject)(plain_buffer);
  return guarded_buffer;
}

cl_mem hook_clCreateBuffer(const struct driver *driver, cl_context context, cl_mem_flags flags, size_t size,
                           void *host_pointer, cl_int *status) {
  cl_mem buffer = NEXT(driver, clCreateBuffer)(context, flags, size, host_pointer, status);
  return add_guards(driver, buffer, context, size, host_pointer);
}

cl_mem hook_clCreateBufferWithProperties(const struct driver *driver, cl_context context,
                                         const cl_mem_properties *properties, cl_mem_flags flags, size_t size,
                                         void *host_pointer, cl_int *status) {
  cl_mem buffer = NEXT(driver, clCreateBufferWithProperties)(context, properties, flags, size, host_pointer, status);
  if (!properties) {
    return add_guards(driver, buffer, context, size, host_pointer);
  }
  register_plain_buffer(driver, buffer, size);
  return buffer;
}

// Gives `flags` the parent's flags of one group if it has none. Returns false if it allows what the parent forbids.
static bool inherit_flags(cl_mem_flags *flags, cl_mem_flags parent_flags, cl_mem_flags group) {
  cl_mem_flags own = *flags & group;
  cl_mem_flags inherited = parent_flags & group;
  if (own == 0) {
    *flags |= inherited;
  }
  return own == 0 || own == inherited || own == CL_MEM_HOST_NO_ACCESS || (inherited & ~CL_MEM_READ_WRITE) == 0;
}

// The storage is larger and has fewer restrictions than the program's buffer. So what only the latter would refuse is
// passed on with a region that the storage refuses too, with the same CL_INVALID_VALUE.
static cl_mem create_guarded_sub_buffer(const struct driver *driver, struct memory *parent, cl_mem_flags flags,
                                        cl_buffer_create_type type, const cl_buffer_region *region, cl_int *status) {
  bool is_valid = inherit_flags(&flags, parent->flags, KERNEL_ACCESS_FLAGS) &&
                  inherit_flags(&flags, parent->flags, HOST_ACCESS_FLAGS) && region->origin <= parent->size &&
                  region->size <= parent->size - region->origin;
  cl_buffer_region storage_region = {GUARD_SIZE, parent->size + 2 * (size_t)GUARD_SIZE};
  if (is_valid) {
    storage_region = (cl_buffer_region){GUARD_SIZE + region->origin, region->size};
  }
  cl_mem buffer = NEXT(driver, clCreateSubBuffer)(parent->storage, flags, type, &storage_region, status);
  struct memory *memory = buffer ? create_memory(MEMORY_BUFFER, buffer, region->size) : NULL;
  if (!memory) {
    return buffer;
  }
  memory->has_guards = true;
  memory->storage = parent->storage;
  memory->storage_offset = storage_region.origin;
  memory->parent = find_memory_object((cl_mem)parent->entry.handle);
  if (register_memory(memory)) {
    hook_clRetainMemObject(driver, (cl_mem)parent->entry.handle);
  }
  return buffer;
}

cl_mem hook_clCreateSubBuffer(const struct driver *driver, cl_mem handle, cl_mem_flags flags,
                              cl_buffer_create_type type, const void *info, cl_int *status) {
  const cl_buffer_region *region = info;
  struct memory *parent = find_memory_object(handle);
  cl_mem buffer;
  if (parent && parent->has_guards && !parent->parent) {
    buffer = region && type == CL_BUFFER_CREATE_TYPE_REGION
                 ? create_guarded_sub_buffer(driver, parent, flags, type, region, status)
                 : NEXT(driver, clCreateSubBuffer)(parent->storage, flags, type, info, status);
  } else {
    buffer = NEXT(driver, clCreateSubBuffer)(handle, flags, type, info, status);
    register_plain_buffer(driver, buffer, buffer && region ? region->size : 0);
  }
  release_memory(parent);
  return buffer;
}

cl_int hook_clRetainMemObject(const struct driver *driver, cl_mem handle) {
  struct memory *memory = find_memory_object(handle);
  if (memory) {
    ADD_AND_FETCH(memory->entry.program_reference_count, 1);
  }
  release_memory(memory);
  return NEXT(driver, clRetainMemObject)(handle);
}

// Returns the parent that the object has held, if this was its last reference.
static cl_mem count_release(cl_mem handle) {
  struct memory *memory = find_memory_object(handle);
  cl_mem parent = NULL;
  if (memory && ADD_AND_FETCH(memory->entry.program_reference_count, -1) == 0) {
    parent = memory->parent ? (cl_mem)memory->parent->entry.handle : NULL;
    unregister_memory(memory);
  }
  release_memory(memory);
  return parent;
}

cl_int hook_clReleaseMemObject(const struct driver *driver, cl_mem handle) {
  cl_mem parent = count_release(handle);
  cl_int status = NEXT(driver, clReleaseMemObject)(handle);
  if (parent) {
    count_release(parent);
    NEXT(driver, clReleaseMemObject)(parent);
  }
  return status;
}

static void correct_answer(const struct memory *memory, cl_mem_info name, void *value) {
  const struct memory *parent = memory->parent;
  if (name == CL_MEM_FLAGS && !parent) {
    *(cl_mem_flags *)value = memory->flags;
  } else if (name == CL_MEM_FLAGS && (*(cl_mem_flags *)value & CL_MEM_USE_HOST_PTR) != 0) {
    *(cl_mem_flags *)value ^= CL_MEM_USE_HOST_PTR | (parent->flags & HOST_POINTER_FLAGS);
  } else if (name == CL_MEM_OFFSET && memory->kind == MEMORY_BUFFER) {
    *(size_t *)value = memory->storage_offset - GUARD_SIZE;
  } else if (name == CL_MEM_HOST_PTR) {
    *(void **)value = NULL;
  } else if (name == CL_MEM_ASSOCIATED_MEMOBJECT && *(cl_mem *)value) {
    *(const void **)value = parent ? parent->entry.handle : NULL;
  }
}

cl_int hook_clGetMemObjectInfo(const struct driver *driver, cl_mem handle, cl_uint name, size_t capacity, void *value,
                               size_t *size) {
  cl_int status = NEXT(driver, clGetMemObjectInfo)(handle, name, capacity, value, size);
  struct memory *memory = status == CL_SUCCESS && value ? find_memory_object(handle) : NULL;
  if (memory && (memory->has_guards || memory->parent)) {
    correct_answer(memory, name, value);
  }
  release_memory(memory);
  return status;
}

cl_int hook_clGetContextInfo(const struct driver *driver, cl_context context, cl_uint name, size_t capacity,
                             void *value, size_t *size) {
  cl_int status = NEXT(driver, clGetContextInfo)(context, name, capacity, value, size);
  if (status == CL_SUCCESS && value && name == CL_CONTEXT_REFERENCE_COUNT && LOAD_RELAXED(sub_buffers_retain_context)) {
    *(cl_uint *)value -= count_guarded_buffers(context);
  }
  return status;
}

struct destructor {
  destructor_callback callback;
  cl_mem buffer;
  void *user_data;
};

static void run_destructor(cl_mem storage, void *user_data) {
  struct destructor destructor = *(struct destructor *)user_data;
  free(user_data);
  destructor.callback(destructor.buffer, destructor.user_data);
}

// Commands on the program's sub-buffers keep the storage alive and not the buffer, so the callback goes on the storage.
cl_int hook_clSetMemObjectDestructorCallback(const struct driver *driver, cl_mem handle, destructor_callback callback,
                                             void *user_data) {
  struct memory *memory = find_memory_object(handle);
  cl_mem storage = memory && memory->has_guards && !memory->parent ? memory->storage : NULL;
  release_memory(memory);
  struct destructor *destructor = storage && callback ? malloc(sizeof *destructor) : NULL;
  if (!destructor) {
    return NEXT(driver, clSetMemObjectDestructorCallback)(handle, callback, user_data);
  }
  *destructor = (struct destructor){callback, handle, user_data};
  cl_int status = NEXT(driver, clSetMemObjectDestructorCallback)(storage, run_destructor, destructor);
  if (status != CL_SUCCESS) {
    free(destructor);
  }
  return status;
}
