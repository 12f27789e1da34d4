// Records what a pointer leads to, where that holds no handle. Each value starts with a tag: see docs/format.md.
#ifndef CLTAP_VALUES_H
#define CLTAP_VALUES_H

#include "call.h"

#define UNREADABLE_TEXT SIZE_MAX

struct code_digest {
  uint64_t size;
  uint64_t hash;
  bool is_known;
};

// Returns the length of a string, or UNREADABLE_TEXT if its NUL cannot be reached.
size_t measure_text(struct call *call, const char *text);
void put_text(struct call *call, const char *text);
void put_texts(struct call *call, const char *const *texts, size_t count);
// Records program code as its size and its hash. If `is_text`, a piece without a size ends at a NUL.
struct code_digest put_code(struct call *call, const void *pieces, size_t count, const size_t *sizes, bool is_text);
// Records an array of integers of 4 or 8 bytes. Returns their product, or 0 if they cannot be read.
uint64_t put_numbers(struct call *call, const void *numbers, size_t count, size_t element_size);
// The slow path of put_readable_bytes. Returns the new cursor.
uint8_t *write_bytes(struct stream *stream, uint8_t *cursor, const void *memory, size_t size);

// Records that a pointer is NULL, or that what it leads to is not recorded.
ALWAYS_INLINE void put_absent(struct call *call, const void *memory) {
  put_number(call, memory ? TAG_ABSENT : TAG_NULL);
}

// Starts an encoded value of up to `max_size` bytes. Returns its tag for end_encoded, or NULL if it has
// recorded the value as absent.
ALWAYS_INLINE uint8_t *begin_encoded(struct call *call, size_t max_size) {
  if (UNLIKELY(!reserve_payload(call->stream, &call->cursor, max_size))) {
    put_number(call, TAG_ABSENT);
    return NULL;
  }
  return call->cursor++;
}

ALWAYS_INLINE void end_encoded(struct call *call, uint8_t *tag) {
  uint64_t number = TAG_DATA + 2 * (uint64_t)(call->cursor - tag - 1) + 1;
  if (UNLIKELY(number >= VARINT_CONTINUATION)) {
    call->cursor = insert_varint(tag, call->cursor, number);
  } else {
    *tag = (uint8_t)number;
  }
}

// Records an integer of 4 or 8 bytes that the driver has written.
ALWAYS_INLINE void put_output_number(struct call *call, const void *output, size_t size) {
  if (!output) {
    put_number(call, TAG_NULL);
    return;
  }
  uint8_t *tag = call->cursor++;
  put_number(call, size == sizeof(uint64_t) ? *(const uint64_t *)output : *(const uint32_t *)output);
  end_encoded(call, tag);
}

ALWAYS_INLINE void put_short_bytes(struct call *call, const void *memory, size_t size) {
  uint8_t *cursor = call->cursor;
  cursor[0] = (uint8_t)(TAG_DATA + 2 * size);
  __builtin_memcpy(cursor + 1, memory, size);
  call->cursor = cursor + 1 + size;
}

// Records memory that is known to be readable.
ALWAYS_INLINE void put_readable_bytes(struct call *call, const void *memory, size_t size) {
  if (LIKELY(size == sizeof(uint32_t))) {
    put_short_bytes(call, memory, sizeof(uint32_t));
  } else if (size == sizeof(uint64_t)) {
    put_short_bytes(call, memory, sizeof(uint64_t));
  } else {
    call->cursor = write_bytes(call->stream, call->cursor, memory, size);
  }
}

// Records memory that the driver has written.
ALWAYS_INLINE void put_output_bytes(struct call *call, const void *output, size_t size) {
  if (output) {
    put_readable_bytes(call, output, size);
  } else {
    put_number(call, TAG_NULL);
  }
}

ALWAYS_INLINE void put_bytes(struct call *call, const void *memory, size_t size) {
  if (is_readable(call, memory, size)) {
    put_readable_bytes(call, memory, size);
  } else {
    put_absent(call, memory);
  }
}

#endif
