#include "stream.h"

#include <stdlib.h>

enum { MAX_RECORD_HEAD_SIZE = 3 * MAX_VARINT_SIZE };

void init_stream(struct stream *stream, uint32_t id, uint32_t thread_id) {
  *stream = (struct stream){.id = id, .thread_id = thread_id};
}

// Has the next payload follow its head.
static void reset_payload(struct stream *stream) {
  stream->payload_end = stream->chunk_end;
  stream->short_payload_limit = stream->is_discarding ? 0 : VARINT_CONTINUATION;
}

static void start_discarding(struct stream *stream) {
  stream->is_discarding = true;
  stream->next_record = stream->discard_buffer;
  stream->chunk_end = NULL;
  reset_payload(stream);
}

void init_discarding_stream(struct stream *stream) {
  init_stream(stream, 0, 0);
  start_discarding(stream);
}

// Writes the header of a chunk in a slot of the current run, and links the previous chunk to it.
static void start_chunk(struct stream *stream, uint32_t slot, uint32_t continuation) {
  size_t slot_size = get_slot_layout().slot_size;
  uint8_t *address = stream->run.address + (slot - stream->run.slots.first) * slot_size;
  struct chunk_header *previous = stream->chunk;
  stream->chunk = (struct chunk_header *)address;
  *stream->chunk = (struct chunk_header){
      .mark = CHUNK_MARK,
      .lane = stream->id,
      .thread = stream->thread_id,
      .sequence = stream->chunk_count++,
      .calls = stream->call_count,
      .ranges = stream->range_count,
      .time = stream->last_time,
      .continuation = continuation,
  };
  stream->slot = slot;
  stream->chunk_end = address + slot_size;
  stream->is_discarding = false;
  reset_payload(stream);
  publish_records(stream, address + sizeof *stream->chunk);
  if (previous) {
    STORE_RELEASE(previous->next, slot + 1);
  } else {
    count_new_stream(!stream->is_permanent);
  }
}

static int start_run(struct stream *stream, uint32_t continuation) {
  if (!stream->chunk && !stream->is_permanent && !has_slot_for_new_stream()) {
    return ERROR_NO_SLOT;
  }
  struct run next;
  int error = stream->is_permanent ? map_run(&next, 0) : acquire_run(&stream->supply, &next);
  if (error) {
    return error;
  }
  struct run previous = stream->run;
  stream->run = next;
  start_chunk(stream, next.slots.first, continuation);
  if (stream->is_permanent) {
    unmap_run(&previous);
  } else if (previous.address) {
    retire_run(&stream->supply, &previous);
  }
  return 0;
}

static void move_to_next_chunk(struct stream *stream, uint32_t continuation) {
  if (stream->chunk && stream->slot + 1 < stream->run.slots.first + stream->run.slots.count) {
    start_chunk(stream, stream->slot + 1, continuation);
    return;
  }
  struct os_thread_state thread_state = os_save_thread_state();
  int error = start_run(stream, continuation);
  if (error) {
    start_discarding(stream);
    report_write_error(error);
  }
  os_restore_thread_state(thread_state);
}

void advance_stream(struct stream *stream) {
  if (!stream->is_discarding) {
    move_to_next_chunk(stream, CHUNK_STARTS_RECORD);
  }
}

bool resume_stream(struct stream *stream) {
  move_to_next_chunk(stream, CHUNK_FOLLOWS_GAP);
  return !stream->is_discarding;
}

void reset_stream_after_fork(struct stream *stream) {
  unmap_run(&stream->run);
  reset_run_supply_after_fork(&stream->supply);
  init_stream(stream, stream->id, os_get_thread_id());
}

static uint8_t *get_elapsed_time_field(const struct stream *stream) {
  return skip_varint(stream->next_record) + 1;
}

static uint8_t *get_payload(const struct stream *stream) {
  return stream->heap_payload ? stream->heap_payload : skip_varint(get_elapsed_time_field(stream));
}

uint8_t *move_payload_to_heap(struct stream *stream, const uint8_t *cursor, size_t size) {
  if (stream->is_discarding) {
    return NULL;
  }
  size_t used_size = (size_t)(cursor - get_payload(stream));
  size_t capacity = used_size + size + (size_t)4 * FIXED_RECORD_SIZE;
  uint8_t *payload = malloc(capacity);
  if (!payload) {
    return NULL;
  }
  memcpy(payload, get_payload(stream), used_size);
  free(stream->heap_payload);
  stream->heap_payload = payload;
  stream->payload_end = payload + capacity;
  stream->short_payload_limit = 0;
  return payload + used_size;
}

// Writes the open record anew with the given payload, in as many parts as the chunks make necessary.
static void write_parts(struct stream *stream, unsigned op, const uint8_t *payload, size_t size) {
  uint64_t elapsed = read_varint(get_elapsed_time_field(stream));
  while (!stream->is_discarding) {
    size_t capacity = (size_t)(stream->chunk_end - stream->next_record) - MAX_RECORD_HEAD_SIZE;
    size_t part_size = MIN(size, capacity);
    bool is_last_part = part_size == size;
    uint8_t *cursor = write_varint(stream->next_record, is_last_part ? op : OP_PART);
    cursor = write_varint(cursor, part_size);
    cursor = write_varint(cursor, elapsed);
    if (part_size > 0) {
      memcpy(cursor, payload, part_size);
    }
    publish_records(stream, cursor + part_size);
    if (is_last_part) {
      return;
    }
    payload += part_size;
    size -= part_size;
    elapsed = 0;
    move_to_next_chunk(stream, CHUNK_CONTINUES_RECORD);
  }
}

void commit_long_record(struct stream *stream, unsigned op, uint8_t *cursor) {
  size_t size = (size_t)(cursor - get_payload(stream));
  if (stream->heap_payload) {
    write_parts(stream, op, stream->heap_payload, size);
    free(stream->heap_payload);
    stream->heap_payload = NULL;
    reset_payload(stream);
  } else if (!stream->is_discarding) {
    publish_records(stream, insert_varint(get_size_byte(stream->next_record, op), cursor, size));
  }
  if (op < OP_ENTER) {
    return;
  }
  if (stream->is_discarding) {
    count_dropped_call();
  } else {
    stream->call_count++;
  }
}

void write_record(struct stream *stream, unsigned op, uint64_t time, const void *bytes, size_t size) {
  begin_record(stream, op, time);
  write_parts(stream, op, bytes, size);
}
