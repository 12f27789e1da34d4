// Counts the memory that the program holds, so that its peak and its live allocations outlast the size limit.
#ifndef CLTAP_MEMORY_USAGE_H
#define CLTAP_MEMORY_USAGE_H

#include "call.h"

// Comes after the call that created a memory object. `memory` may be NULL.
void count_memory_object(struct object *memory, uint64_t byte_count);
// Comes after a release of the call's memory object, whose size was read before the release.
void count_memory_release(const struct call *call, uint64_t byte_count);

// An SVM or USM allocation has a record of kind KIND_ALLOCATION, which no handle refers to.
void count_allocation(const struct call *call, void *address, uint64_t byte_count);
// Comes before the driver is called, after which another thread may get the same address.
// Returns the record for undo_failed_free, or NULL.
struct object *count_free(const void *address);
void undo_failed_free(const struct call *call, struct object *allocation);
// Comes after a successful call that enqueued the freeing of allocations.
void count_enqueued_frees(void *const *addresses, size_t count);

uint64_t get_held_bytes(void);
// A forked child's trace counts only what the child allocates.
void reset_memory_usage_after_fork(void);

// Returns 0 for an object that is no memory object, or was inherited.
ALWAYS_INLINE uint64_t get_memory_size(const struct object *object) {
  return get_kind(object) == KIND_MEM && !is_inherited(object) ? LOAD_RELAXED(object->byte_count) : 0;
}

#endif
