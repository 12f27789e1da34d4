#include "slots.h"

#include <stdlib.h>

#include "format_gen.h"
#include "os.h"
#include "settings.h"

enum {
  // Under a small limit, slots shrink until there are this many, which leaves slots for many threads.
  PREFERRED_SLOT_COUNT = 2048,
  MIN_SLOT_COUNT = 32,
  MAX_SLOT_COUNT = 1 << 30,
};

static struct slot_layout layout;
static uint32_t slot_count; // in the file

// The released slots, as a queue that is linked through `next`.
static struct {
  uint32_t *next; // indexed by slot
  uint32_t capacity;
  uint32_t oldest;
  uint32_t newest;
  uint32_t count;
} released;

struct slot_layout reset_slots(uint64_t preamble_size) {
  uint64_t limit = settings.trace_size_limit;
  size_t page_size = os_get_page_size();
  uint64_t slot_size = MAX(MAX_CHUNK_SIZE, page_size);
  while (limit != 0 && slot_size > page_size && limit / slot_size < PREFERRED_SLOT_COUNT) {
    slot_size /= 2;
  }
  layout = (struct slot_layout){
      .slot_size = (uint32_t)slot_size,
      .first_slot_offset = (preamble_size + slot_size - 1) / slot_size * slot_size,
  };
  if (limit != 0) {
    uint64_t overhead = layout.first_slot_offset + limit / 256; // The file system adds blocks of its own.
    uint64_t count = (limit - MIN(limit, overhead)) / slot_size;
    layout.max_slot_count = (uint32_t)MIN(MAX(count, MIN_SLOT_COUNT), MAX_SLOT_COUNT);
  }
  slot_count = 0;
  released.count = 0;
  return layout;
}

// The kernel caches a huge page of the file as a unit, and mapping a part of one costs many times more than
// mapping all of it. So a range ends where a huge page does.
static uint32_t count_slots_to_huge_page_end(uint32_t slot) {
  uint64_t offset = layout.first_slot_offset + (uint64_t)slot * layout.slot_size;
  return (uint32_t)((OS_HUGE_PAGE_SIZE - offset % OS_HUGE_PAGE_SIZE) / layout.slot_size);
}

// Returns the length of the longest range that leaves most of the limit to older calls.
static uint32_t get_max_range_length(void) {
  uint32_t held_count = slot_count - released.count;
  uint32_t allowance = layout.max_slot_count / 3;
  uint32_t unused_allowance = allowance - MIN(allowance, held_count);
  return MIN(unused_allowance / 2, layout.max_slot_count / 64) + 1;
}

static struct slot_range find_released_slots(uint32_t count) {
  struct slot_range range = {.first = released.oldest, .is_reused = true};
  count = MIN(count, count_slots_to_huge_page_end(range.first));
  count = MIN(count, released.count);
  for (uint32_t slot = range.first; range.count < count && slot == range.first + range.count; range.count++) {
    slot = released.next[slot];
  }
  return range;
}

struct slot_range find_slots(uint32_t count) {
  if (layout.max_slot_count != 0) {
    count = MIN(count, get_max_range_length());
    if (slot_count == layout.max_slot_count) {
      return find_released_slots(count);
    }
    count = MIN(count, layout.max_slot_count - slot_count);
  }
  return (struct slot_range){.first = slot_count, .count = MIN(count, count_slots_to_huge_page_end(slot_count))};
}

void take_slots(struct slot_range range) {
  if (range.is_reused) {
    released.oldest = released.next[range.first + range.count - 1];
    released.count -= range.count;
  } else {
    slot_count += range.count;
  }
}

static bool grow_released_queue(void) {
  uint32_t capacity = 2 * slot_count;
  uint32_t *next = realloc(released.next, capacity * sizeof *next);
  if (!next) {
    return false;
  }
  released.next = next;
  released.capacity = capacity;
  return true;
}

void release_slots(struct slot_range range) {
  if (layout.max_slot_count == 0 || (released.capacity < slot_count && !grow_released_queue())) {
    return;
  }
  for (uint32_t slot = range.first; slot < range.first + range.count; slot++) {
    if (released.count == 0) {
      released.oldest = slot;
    } else {
      released.next[released.newest] = slot;
    }
    released.next[slot] = slot;
    released.newest = slot;
    released.count++;
  }
}
