#include "memory.h"

#include <search.h>
#include <stdlib.h>

#include "os.h"

// LOCK_STATE protects these.
static void *memory_objects;
static void *svm_allocations;
static cl_context counted_context;
static cl_uint guarded_buffer_count;

// Ranges that overlap are equal, so a pointer finds the allocation that holds it.
static int compare_ranges(const void *left_record, const void *right_record) {
  const struct memory *left = left_record;
  const struct memory *right = right_record;
  uintptr_t left_start = (uintptr_t)left->entry.handle;
  uintptr_t right_start = (uintptr_t)right->entry.handle;
  return (left_start >= right_start + right->size) - (right_start >= left_start + left->size);
}

// Each allocation gets another pattern, or a kernel that copies past the ends of two would change nothing. All are
// floats near -3e-16, so that adding one to another changes it.
static uint32_t make_guard_pattern(void) {
  static uint32_t pattern_count;
  uint32_t serial = ADD_AND_FETCH(pattern_count, 1);
  return 0xA5800000 | (0x10 + serial % 0x61) << 16 | (0x11 + serial * 7 % 0xDF) << 8 | (0x13 + serial * 13 % 0xE3);
}

struct memory *create_memory(enum memory_kind kind, void *handle, size_t size) {
  struct memory *memory = malloc(sizeof *memory);
  if (memory) {
    *memory = (struct memory){
        .entry = {.handle = handle, .program_reference_count = 1},
        .kind = kind,
        .size = size,
        .storage = handle,
        .is_readable = true,
        .guard_pattern = make_guard_pattern(),
        .record_reference_count = 1,
    };
  }
  return memory;
}

bool register_memory(struct memory *memory) {
  os_lock(LOCK_STATE);
  bool is_added;
  if (memory->kind == MEMORY_SVM) {
    void **node = tsearch(memory, &svm_allocations, compare_ranges);
    is_added = node && *node == memory;
  } else {
    is_added = add_entry(&memory_objects, &memory->entry);
  }
  os_unlock(LOCK_STATE);
  if (!is_added) {
    release_memory(memory);
  }
  return is_added;
}

void unregister_memory(struct memory *memory) {
  os_lock(LOCK_STATE);
  bool was_released = memory->is_released;
  memory->is_released = true;
  if (!was_released && memory->kind == MEMORY_SVM) {
    tdelete(memory, &svm_allocations, compare_ranges);
  } else if (!was_released) {
    remove_entry(&memory_objects, &memory->entry);
  }
  os_unlock(LOCK_STATE);
  if (!was_released) {
    release_memory(memory);
  }
}

struct memory *find_memory_object(cl_mem handle) {
  os_lock(LOCK_STATE);
  struct memory *memory = find_entry(&memory_objects, handle);
  if (memory) {
    memory->record_reference_count++;
  }
  os_unlock(LOCK_STATE);
  return memory;
}

struct memory *find_svm_allocation(const void *pointer) {
  os_lock(LOCK_STATE);
  struct memory **node = tfind(&(struct memory){.entry.handle = pointer, .size = 1}, &svm_allocations, compare_ranges);
  struct memory *memory = node ? *node : NULL;
  if (memory) {
    memory->record_reference_count++;
  }
  os_unlock(LOCK_STATE);
  return memory;
}

void release_memory(struct memory *memory) {
  os_lock(LOCK_STATE);
  while (memory && --memory->record_reference_count == 0) {
    struct memory *parent = memory->parent;
    free(memory->damaged_guards);
    free(memory);
    memory = parent;
  }
  os_unlock(LOCK_STATE);
}

static void count_guarded_buffer(const void *node, VISIT order, int depth) {
  const struct memory *memory = *(struct memory *const *)node;
  if ((order == postorder || order == leaf) && memory->has_guards && !memory->parent) {
    guarded_buffer_count += memory->context == counted_context;
  }
}

cl_uint count_guarded_buffers(cl_context context) {
  os_lock(LOCK_STATE);
  counted_context = context;
  guarded_buffer_count = 0;
  twalk(memory_objects, count_guarded_buffer);
  cl_uint count = guarded_buffer_count;
  os_unlock(LOCK_STATE);
  return count;
}

cl_device_id find_only_device(const struct driver *driver, cl_context context) {
  cl_device_id device = NULL;
  size_t size = 0;
  recorder.mute_notifications();
  cl_int status = NEXT(driver, clGetContextInfo)(context, CL_CONTEXT_DEVICES, 0, NULL, &size);
  if (status == CL_SUCCESS && size == sizeof device) {
    NEXT(driver, clGetContextInfo)(context, CL_CONTEXT_DEVICES, sizeof device, &device, NULL);
  }
  recorder.unmute_notifications();
  return device;
}

size_t query_pixel_size(const struct driver *driver, cl_mem image) {
  size_t size = 0;
  recorder.mute_notifications();
  NEXT(driver, clGetImageInfo)(image, CL_IMAGE_ELEMENT_SIZE, sizeof size, &size, NULL);
  recorder.unmute_notifications();
  return size;
}
