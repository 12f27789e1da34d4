// A stream is a sequence of records in a chain of chunks. The trace format calls it a lane.
//
// Invariants:
// - One thread at a time writes to a stream, so a record that fits in the current chunk takes no lock.
// - The chunk's `used` field covers only whole records, however the process ends.
// - From begin_record and from each reserve_payload, FIXED_PAYLOAD_SIZE bytes can be written without a check.
// - Writing never fails. After a write error, records go to discard_buffer until resume_stream succeeds.
#ifndef CLTAP_STREAM_H
#define CLTAP_STREAM_H

#include "clock.h"
#include "format_gen.h"
#include "run_supply.h"
#include "varint.h"

enum {
  // Holds every number and handle of the function with the most parameters. The generator checks that.
  FIXED_PAYLOAD_SIZE = 304,
  // Holds a record's head too, and the bytes that a wide store writes past a value.
  FIXED_RECORD_SIZE = FIXED_PAYLOAD_SIZE + 32,
};

struct stream {
  uint8_t *next_record; // in the chunk, or discard_buffer
  uint8_t *chunk_end;   // NULL while records are discarded, and before the first chunk
  struct chunk_header *chunk;
  uint64_t last_time;
  uint64_t call_count;
  struct clock clock;

  // The open record has its head at next_record. Its payload follows the head, or is in heap_payload.
  uint8_t *payload_end;
  size_t short_payload_limit; // 0 if commit_record has more to do than to store a one-byte size
  uint8_t *heap_payload;

  uint32_t id;
  uint32_t thread_id;
  uint32_t slot;
  uint64_t chunk_count;
  uint64_t range_count;
  bool is_permanent; // its slots are never reused
  bool is_discarding;
  struct run run;
  struct run_supply supply;
  uint8_t discard_buffer[FIXED_RECORD_SIZE];
};

// The stream gets its first chunk with its first record.
void init_stream(struct stream *stream, uint32_t id, uint32_t thread_id);
// Initializes a stream that discards every record, and needs no cleanup.
void init_discarding_stream(struct stream *stream);
// Moves to a new chunk, or starts to discard records. Does nothing to a stream that discards already.
COLD void advance_stream(struct stream *stream);
// Tries to end the discarding of records, and reports success. No call may be open in the stream.
bool resume_stream(struct stream *stream);
void reset_stream_after_fork(struct stream *stream);

// Writes a whole record whose payload is a copy of `bytes`.
void write_record(struct stream *stream, unsigned op, uint64_t time, const void *bytes, size_t size);

// These two are the slow paths of reserve_payload and commit_record.
COLD uint8_t *move_payload_to_heap(struct stream *stream, const uint8_t *cursor, size_t size);
void commit_long_record(struct stream *stream, unsigned op, uint8_t *cursor);

ALWAYS_INLINE bool has_capacity(const struct stream *stream, size_t size) {
  return (uintptr_t)stream->next_record + size <= (uintptr_t)stream->chunk_end;
}

ALWAYS_INLINE uint8_t *get_size_byte(uint8_t *record, unsigned op) {
  return record + (op < VARINT_CONTINUATION ? 1 : 2);
}

// Like begin_record, for a caller that has called advance_stream if the chunk lacked the capacity.
ALWAYS_INLINE uint8_t *write_record_head(struct stream *stream, unsigned op, uint64_t time) {
  uint8_t *record = stream->next_record;
  uint64_t elapsed = time - stream->last_time;
  if (UNLIKELY(elapsed >= VARINT_CONTINUATION) && (int64_t)elapsed < 0) {
    elapsed = 0;
  } else {
    stream->last_time = time;
  }
  write_varint(record, op);
  return write_varint(get_size_byte(record, op) + 1, elapsed);
}

// Opens a record, and returns the cursor at which its payload starts. A time before the last record's counts as equal.
ALWAYS_INLINE uint8_t *begin_record(struct stream *stream, unsigned op, uint64_t time) {
  if (UNLIKELY(!has_capacity(stream, FIXED_RECORD_SIZE))) {
    advance_stream(stream);
  }
  return write_record_head(stream, op, time);
}

// Makes `size` more bytes writable, which may move the payload and so the cursor.
// Returns false, and changes nothing, if memory is exhausted or the record will be discarded.
ALWAYS_INLINE bool reserve_payload(struct stream *stream, uint8_t **cursor, size_t size) {
  if (LIKELY((uintptr_t)*cursor + size + FIXED_RECORD_SIZE <= (uintptr_t)stream->payload_end)) {
    return true;
  }
  uint8_t *moved_cursor = move_payload_to_heap(stream, *cursor, size);
  if (moved_cursor) {
    *cursor = moved_cursor;
  }
  return moved_cursor != NULL;
}

ALWAYS_INLINE void publish_records(struct stream *stream, uint8_t *end) {
  struct chunk_header *chunk = stream->chunk;
  stream->next_record = end;
  STORE_RELEASE(chunk->used, (uint32_t)(end - (uint8_t *)chunk));
}

// Closes the open record, whose payload ends at `cursor`. `payload` is what begin_record returned.
ALWAYS_INLINE void commit_record(struct stream *stream, unsigned op, const uint8_t *payload, uint8_t *cursor) {
  size_t size = (uintptr_t)cursor - (uintptr_t)payload;
  if (UNLIKELY(size >= stream->short_payload_limit)) {
    commit_long_record(stream, op, cursor);
    return;
  }
  *get_size_byte(stream->next_record, op) = (uint8_t)size;
  publish_records(stream, cursor);
  if (op >= OP_ENTER) {
    stream->call_count++;
  }
}

#endif
