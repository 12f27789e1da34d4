// Allocates the slots of the trace file, and reuses the oldest once the file has reached its size limit.
//
// Under a limit, streams hold at most a half of the slots as their current chunks, about a third as runs that
// they have yet to fill, and under a sixth as metadata. So a stream that has had a slot can always get another.
//
// The caller serializes these functions.
#ifndef CLTAP_SLOTS_H
#define CLTAP_SLOTS_H

#include "base.h"

// Adjacent slots.
struct slot_range {
  uint32_t first;
  uint32_t count;
  bool is_reused;
};

struct slot_layout {
  uint32_t slot_size;
  uint64_t first_slot_offset;
  uint32_t max_slot_count; // 0 is no limit
};

// Starts an empty file whose slots follow `preamble_size` bytes.
struct slot_layout reset_slots(uint64_t preamble_size);
// Returns up to `count` slots, or an empty range. They stay available until take_slots gets them.
struct slot_range find_slots(uint32_t count);
void take_slots(struct slot_range range);
// Makes the slots of full chunks available, after all that were released before.
void release_slots(struct slot_range range);

#endif
