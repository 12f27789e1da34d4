#include "kernel_arguments.h"

enum { CACHE_INDEX_BITS = 11 };

static uint64_t accepted_keys[1 << CACHE_INDEX_BITS];
static THREAD_LOCAL uint64_t *last_added_set;

// Returns 0 for an argument that cannot be cached.
static uint64_t make_key(const struct object *kernel, cl_uint index, const void *value, size_t size) {
  uintptr_t address = (uintptr_t)value;
  if (!kernel || is_released(kernel) || size == 0 || size > OS_MIN_PAGE_SIZE - address % OS_MIN_PAGE_SIZE) {
    return 0;
  }
  const uint64_t parts[] = {LOAD_RELAXED(kernel->packed_handle), (uint64_t)index << 32 | size,
                            address / OS_MIN_PAGE_SIZE};
  uint64_t key = 0;
  for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
    key = (key ^ key >> 32 ^ parts[i]) * HASH_MULTIPLIER;
  }
  return key;
}

// A key is in one of two adjacent entries.
static uint64_t *get_cache_set(uint64_t key) {
  return &accepted_keys[key >> (64 - CACHE_INDEX_BITS) & ~1ULL];
}

bool probe_kernel_argument(const struct object *kernel, cl_uint index, const void *value, size_t size) {
  if (!value || size > MAX_VALUE_SIZE) {
    return false;
  }
  uint64_t key = make_key(kernel, index, value, size);
  uint64_t *set = get_cache_set(key);
  if (size == 0 || (key != 0 && (LOAD_RELAXED(set[0]) == key || LOAD_RELAXED(set[1]) == key))) {
    return true;
  }
  if (!os_is_memory_readable((uintptr_t)value, size)) {
    return false;
  }
  STORE_RELAXED(set[1], LOAD_RELAXED(set[0]));
  STORE_RELAXED(set[0], key);
  last_added_set = set;
  return true;
}

void forget_last_kernel_argument(void) {
  if (last_added_set) {
    STORE_RELAXED(last_added_set[0], 0);
    STORE_RELAXED(last_added_set[1], 0);
    last_added_set = NULL;
  }
}
