#include "forks.h"

#include "object_table.h"

static uint32_t fork_count;
static bool needs_record;

void count_fork(void) {
  fork_count++;
  needs_record = get_inherited_count(KIND_DEVICE) > 0 || get_inherited_count(KIND_CONTEXT) > 0;
}

uint32_t get_fork_count(void) {
  return fork_count;
}

bool record_fork(struct stream *stream) {
  if (!LOAD_RELAXED(needs_record) || !EXCHANGE(needs_record, false)) {
    return false;
  }
  uint8_t *payload = begin_record(stream, OP_EXTENSION, read_clock(&stream->clock));
  uint8_t *cursor = write_varint(payload, EXTENSION_FORK);
  cursor = write_varint(cursor, get_inherited_count(KIND_DEVICE));
  cursor = write_varint(cursor, get_inherited_count(KIND_CONTEXT));
  commit_record(stream, OP_EXTENSION, payload, cursor);
  return true;
}
