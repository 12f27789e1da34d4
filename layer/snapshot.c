#include "snapshot.h"

#include "handle_encoding.h"

enum {
  SHARES_IN_LIMIT = 16, // A snapshot takes up to one of these.
  MAX_SNAPSHOT_SIZE = 64 << 20,
  MAX_ENTRY_SIZE = MAX_HANDLE_SIZE + 2 * MAX_VARINT_SIZE,
};

struct snapshot {
  uint8_t *cursor;
  const uint8_t *end;
  uint64_t omitted_count;
  uint64_t omitted_bytes;
};

static void add_entry(struct snapshot *snapshot, const struct object *object) {
  unsigned kind = get_kind(object);
  uint64_t byte_count = kind == KIND_MEM || kind == KIND_ALLOCATION ? LOAD_RELAXED(object->byte_count) : 0;
  if (snapshot->cursor + MAX_ENTRY_SIZE > snapshot->end) {
    snapshot->omitted_count++;
    snapshot->omitted_bytes += byte_count;
    return;
  }
  uint8_t *cursor = snapshot->cursor;
  if (kind == KIND_ALLOCATION) {
    cursor = write_varint(cursor, KIND_RAW);
    cursor = write_varint(cursor, (uintptr_t)toggle_allocation_key(LOAD_RELAXED(object->real)));
  } else {
    cursor = write_handle(cursor, object);
  }
  cursor = write_varint(cursor, get_creator(object));
  snapshot->cursor = write_varint(cursor, byte_count);
}

// The program has no references to a mutable command, which lives as long as its command buffer.
static bool is_held_by_program(const struct object *object) {
  return LOAD_ACQUIRE(object->real) && get_reference_count(object) > 0 && !is_inherited(object) &&
         !has_flag(object, OBJECT_IS_ADOPTED) && get_kind(object) != KIND_MUTABLE_COMMAND;
}

// The record's time comes first. So the release of a listed object ends after it.
void write_snapshot(struct stream *stream) {
  uint8_t *payload = begin_record(stream, OP_EXTENSION, read_clock(&stream->clock));
  struct snapshot snapshot = {.cursor = write_varint(payload, EXTENSION_SNAPSHOT)};
  struct slot_layout layout = get_slot_layout();
  size_t max_size = MIN((size_t)layout.max_slot_count * layout.slot_size / SHARES_IN_LIMIT, MAX_SNAPSHOT_SIZE);

  lock_object_table();
  size_t count = get_object_count();
  size_t size = MIN(count * MAX_ENTRY_SIZE, max_size);
  bool is_reserved = reserve_payload(stream, &snapshot.cursor, size);
  snapshot.end = snapshot.cursor + (is_reserved ? size : 0);
  for (size_t i = 0; i < count; i++) {
    if (is_held_by_program(get_object(i))) {
      add_entry(&snapshot, get_object(i));
    }
  }
  unlock_object_table();

  uint8_t *cursor = write_varint(snapshot.cursor, 0);
  cursor = write_varint(cursor, snapshot.omitted_count);
  cursor = write_varint(cursor, snapshot.omitted_bytes);
  commit_record(stream, OP_EXTENSION, payload, cursor);
}
