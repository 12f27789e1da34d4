// Variable-length integers: groups of seven bits, lowest first, with the top bit set on all but the last.
#ifndef CLTAP_VARINT_H
#define CLTAP_VARINT_H

#include <string.h>

#include "base.h"

enum {
  MAX_VARINT_SIZE = 10,
  VARINT_CONTINUATION = 0x80, // also the smallest number that takes two bytes
};

// Returns the end of what it wrote.
ALWAYS_INLINE uint8_t *write_varint(uint8_t *cursor, uint64_t number) {
  while (UNLIKELY(number >= VARINT_CONTINUATION)) {
    *cursor++ = (uint8_t)number | VARINT_CONTINUATION;
    number >>= 7;
  }
  *cursor = (uint8_t)number;
  return cursor + 1;
}

// Like write_varint, for a number that usually takes two bytes, as OpenCL's enums do.
ALWAYS_INLINE uint8_t *write_enum_varint(uint8_t *cursor, uint64_t number) {
  if (UNLIKELY(number >> 14 != 0)) {
    return write_varint(cursor, number);
  }
  cursor[0] = (uint8_t)number | VARINT_CONTINUATION;
  cursor[1] = (uint8_t)(number >> 7);
  return cursor + 2;
}

static inline uint8_t *skip_varint(uint8_t *cursor) {
  while (*cursor >= VARINT_CONTINUATION) {
    cursor++;
  }
  return cursor + 1;
}

static inline uint64_t read_varint(const uint8_t *cursor) {
  uint64_t number = 0;
  for (unsigned shift = 0;; shift += 7) {
    uint8_t byte = *cursor++;
    number |= (uint64_t)(byte % VARINT_CONTINUATION) << shift;
    if (byte < VARINT_CONTINUATION) {
      return number;
    }
  }
}

// Writes a number over the one byte at `placeholder`, and moves the bytes up to `end` if it takes more.
// Returns the new end.
static inline uint8_t *insert_varint(uint8_t *placeholder, uint8_t *end, uint64_t number) {
  uint8_t bytes[MAX_VARINT_SIZE];
  size_t size = (size_t)(write_varint(bytes, number) - bytes);
  memmove(placeholder + size, placeholder + 1, (size_t)(end - placeholder - 1));
  memcpy(placeholder, bytes, size);
  return end + size - 1;
}

#endif
