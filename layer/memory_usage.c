#include "memory_usage.h"

#include "objects.h"

static int64_t held_bytes;

static void add_held_bytes(int64_t change) {
  int64_t held = ADD_AND_FETCH(held_bytes, change);
  if (change > 0) {
    raise_peak_memory((uint64_t)held);
  }
}

void count_memory_object(struct object *memory, uint64_t byte_count) {
  if (memory && byte_count != 0) {
    STORE_RELAXED(memory->byte_count, byte_count);
    add_held_bytes((int64_t)byte_count);
  }
}

void count_memory_release(const struct call *call, uint64_t byte_count) {
  if (call->outcome == FREED_BIT) {
    add_held_bytes(-(int64_t)byte_count);
  }
}

void count_allocation(const struct call *call, void *address, uint64_t byte_count) {
  struct call in_place = *call;
  in_place.is_proxy = false;
  if (address) {
    count_memory_object(register_object(&in_place, toggle_allocation_key(address), KIND_ALLOCATION, ORIGIN_CREATED),
                        byte_count);
  }
}

struct object *count_free(const void *address) {
  struct object *allocation = address ? find_object(toggle_allocation_key(address), false) : NULL;
  if (get_kind(allocation) != KIND_ALLOCATION || get_reference_count(allocation) == 0 || is_inherited(allocation)) {
    return NULL;
  }
  add_held_bytes(-(int64_t)LOAD_RELAXED(allocation->byte_count));
  touch_object(allocation);
  ADD_AND_FETCH(allocation->state, -1);
  return allocation;
}

void undo_failed_free(const struct call *call, struct object *allocation) {
  if (allocation && call->status != CL_SUCCESS) {
    ADD_AND_FETCH(allocation->state, 1);
    add_held_bytes((int64_t)LOAD_RELAXED(allocation->byte_count));
  }
}

void count_enqueued_frees(void *const *addresses, size_t count) {
  for (size_t i = 0; addresses && i < count; i++) {
    count_free(addresses[i]);
  }
}

uint64_t get_held_bytes(void) {
  return (uint64_t)LOAD_RELAXED(held_bytes);
}

void reset_memory_usage_after_fork(void) {
  held_bytes = 0;
}
