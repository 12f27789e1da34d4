#include "comparison.h"

#include <string.h>

enum { BLOCK_SIZE = 256, WORD_SIZE = 4 };

struct difference find_difference(const uint8_t *before, const uint8_t *after, size_t size) {
  if (memcmp(before, after, size) == 0) {
    return (struct difference){0};
  }
  size_t start = 0;
  while (size - start > BLOCK_SIZE && memcmp(before + start, after + start, BLOCK_SIZE) == 0) {
    start += BLOCK_SIZE;
  }
  while (before[start] == after[start]) {
    start++;
  }
  size_t end = size;
  while (end > BLOCK_SIZE && memcmp(before + end - BLOCK_SIZE, after + end - BLOCK_SIZE, BLOCK_SIZE) == 0) {
    end -= BLOCK_SIZE;
  }
  while (before[end - 1] == after[end - 1]) {
    end--;
  }
  return (struct difference){start, end};
}

size_t count_changed_words(const uint8_t *before, const uint8_t *after, struct difference difference) {
  size_t count = difference.end % WORD_SIZE != 0; // The last byte that differs is in a partial word.
  for (size_t word = difference.start / WORD_SIZE; word < difference.end / WORD_SIZE; word++) {
    count += ((const uint32_t *)before)[word] != ((const uint32_t *)after)[word];
  }
  return count;
}

ALWAYS_INLINE bool is_nan(const uint8_t *numbers, size_t index, unsigned width_index) {
  switch (width_index) {
  case 0:
    return (((const uint16_t *)numbers)[index] & 0x7FFF) > 0x7C00;
  case 1:
    return (((const uint32_t *)numbers)[index] & 0x7FFFFFFF) > 0x7F800000;
  default:
    return (((const uint64_t *)numbers)[index] & 0x7FFFFFFFFFFFFFFF) > 0x7FF0000000000000;
  }
}

// The inner loop has no exit, so that the compiler vectorizes it.
ALWAYS_INLINE bool scan_for_nan(const uint8_t *bytes, size_t size, unsigned width_index) {
  size_t count = size / (2U << width_index);
  unsigned found = 0;
  for (size_t block = 0; block < count && !found; block += BLOCK_SIZE) {
    for (size_t i = block; i < MIN(block + BLOCK_SIZE, count); i++) {
      found |= is_nan(bytes, i, width_index);
    }
  }
  return found;
}

bool has_nan(const uint8_t *bytes, size_t size, unsigned width_index) {
  switch (width_index) {
  case 0:
    return scan_for_nan(bytes, size, 0);
  case 1:
    return scan_for_nan(bytes, size, 1);
  default:
    return scan_for_nan(bytes, size, 2);
  }
}

struct new_nans find_new_nans(const uint8_t *before, const uint8_t *after, size_t size, struct difference difference,
                              unsigned width_index) {
  size_t width = 2U << width_index;
  size_t first = difference.start / width;
  size_t end = MIN((difference.end + width - 1) / width, size / width);
  struct new_nans nans = {0};
  if (first >= end || !has_nan(after + first * width, (end - first) * width, width_index)) {
    return nans;
  }
  for (size_t i = first; i < end; i++) {
    if (is_nan(after, i, width_index) && memcmp(before + i * width, after + i * width, width) != 0) {
      nans.first_offset = nans.count == 0 ? i * width : nans.first_offset;
      nans.count++;
    }
  }
  return nans;
}
