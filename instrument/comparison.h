// Compares two snapshots of the same memory.
#ifndef CLTAP_INSTRUMENT_COMPARISON_H
#define CLTAP_INSTRUMENT_COMPARISON_H

#include "../layer/base.h"

// Floating-point numbers of width index i have 2 << i bytes: half, float and double.
enum { FLOAT_WIDTH_COUNT = 3 };

// The bytes from `start` up to `end` include all that differ. Both are 0 if none does.
struct difference {
  size_t start;
  size_t end;
};

struct new_nans {
  size_t count;
  size_t first_offset;
};

struct difference find_difference(const uint8_t *before, const uint8_t *after, size_t size);
// Counts the aligned 4-byte words that differ.
size_t count_changed_words(const uint8_t *before, const uint8_t *after, struct difference difference);
bool has_nan(const uint8_t *bytes, size_t size, unsigned width_index);
// Finds the numbers that have changed into a NaN.
struct new_nans find_new_nans(const uint8_t *before, const uint8_t *after, size_t size, struct difference difference,
                              unsigned width_index);

#endif
