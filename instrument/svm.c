// Guard bytes around SVM allocations. The program gets a pointer into a larger allocation.
#include <stdlib.h>

#include "hooks.h"
#include "memory.h"

// Returns NULL if the driver refuses.
static void *allocate_with_guards(const struct driver *driver, cl_context context, cl_bitfield flags, size_t size,
                                  cl_uint alignment) {
  if (size == 0 || size > SIZE_MAX / 2 || alignment > GUARD_SIZE || !find_only_device(driver, context)) {
    return NULL;
  }
  recorder.mute_notifications();
  uint8_t *storage = NEXT(driver, clSVMAlloc)(context, flags, size + 2 * (size_t)GUARD_SIZE, alignment);
  recorder.unmute_notifications();
  if (!storage) {
    return NULL;
  }
  struct memory *memory = create_memory(MEMORY_SVM, storage + GUARD_SIZE, size);
  if (memory) {
    memory->has_guards = true;
    memory->storage = storage;
    memory->storage_offset = GUARD_SIZE;
  }
  if (!memory || !register_memory(memory)) {
    NEXT(driver, clSVMFree)(context, storage);
    return NULL;
  }
  return storage + GUARD_SIZE;
}

void *hook_clSVMAlloc(const struct driver *driver, cl_context context, cl_bitfield flags, size_t size,
                      cl_uint alignment) {
  void *pointer = features.has_guards ? allocate_with_guards(driver, context, flags, size, alignment) : NULL;
  if (pointer) {
    return pointer;
  }
  pointer = NEXT(driver, clSVMAlloc)(context, flags, size, alignment);
  struct memory *memory = pointer ? create_memory(MEMORY_SVM, pointer, size) : NULL;
  if (memory) {
    register_memory(memory);
  }
  return pointer;
}

// Returns a new reference to the allocation that starts at `pointer`, or NULL.
static struct memory *find_allocation_by_start(const void *pointer) {
  struct memory *memory = find_svm_allocation(pointer);
  if (memory && memory->entry.handle != pointer) {
    release_memory(memory);
    return NULL;
  }
  return memory;
}

void hook_clSVMFree(const struct driver *driver, cl_context context, void *pointer) {
  struct memory *memory = find_allocation_by_start(pointer);
  if (memory) {
    pointer = memory->storage;
    unregister_memory(memory);
    release_memory(memory);
  }
  NEXT(driver, clSVMFree)(context, pointer);
}

struct free_request {
  svm_free_callback callback;
  void *user_data;
  void *pointers[]; // the program's, and then as many of the driver's
};

static void run_free_callback(cl_command_queue queue, cl_uint count, void **storages, void *user_data) {
  struct free_request *request = user_data;
  request->callback(queue, count, request->pointers, request->user_data);
  free(request);
}

// The driver may free an allocation, and give its address out again, before clEnqueueSVMFree returns. So the records
// leave the table before the call.
static cl_int enqueue_free(const struct driver *driver, cl_command_queue queue, cl_uint count, void **pointers,
                           void **storages, cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
  struct memory **records = calloc(count, sizeof *records);
  if (!records) {
    return CL_OUT_OF_HOST_MEMORY;
  }
  for (cl_uint i = 0; i < count; i++) {
    records[i] = find_allocation_by_start(pointers[i]);
    if (records[i]) {
      unregister_memory(records[i]);
    }
  }
  cl_int status = NEXT(driver, clEnqueueSVMFree)(queue, count, storages, NULL, NULL, wait_count, wait_list, event);
  for (cl_uint i = 0; i < count; i++) {
    if (records[i] && status != CL_SUCCESS) {
      records[i]->is_released = false;
      register_memory(records[i]);
    } else {
      release_memory(records[i]);
    }
  }
  free(records);
  return status;
}

cl_int hook_clEnqueueSVMFree(const struct driver *driver, cl_command_queue queue, cl_uint count, void **pointers,
                             svm_free_callback callback, void *user_data, cl_uint wait_count, const cl_event *wait_list,
                             cl_event *event) {
  if (count == 0 || !pointers) {
    return NEXT(driver, clEnqueueSVMFree)(queue, count, pointers, callback, user_data, wait_count, wait_list, event);
  }
  struct free_request *request = malloc(sizeof *request + 2 * sizeof(void *) * count);
  if (!request) {
    return CL_OUT_OF_HOST_MEMORY;
  }
  request->callback = callback;
  request->user_data = user_data;
  void **storages = request->pointers + count;
  for (cl_uint i = 0; i < count; i++) {
    struct memory *memory = find_allocation_by_start(pointers[i]);
    request->pointers[i] = pointers[i];
    storages[i] = memory ? memory->storage : pointers[i];
    release_memory(memory);
  }
  // With a callback, the program frees the memory itself.
  cl_int status = callback ? NEXT(driver, clEnqueueSVMFree)(queue, count, storages, run_free_callback, request,
                                                            wait_count, wait_list, event)
                           : enqueue_free(driver, queue, count, pointers, storages, wait_count, wait_list, event);
  if (!callback || status != CL_SUCCESS) {
    free(request);
  }
  return status;
}
