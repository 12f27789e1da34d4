#include "hash.h"

#define PRIME_1 0x9e3779b185ebca87ULL
#define PRIME_2 0xc2b2ae3d27d4eb4fULL
#define PRIME_3 0x165667b19e3779f9ULL
#define PRIME_4 0x85ebca77c2b2ae63ULL
#define PRIME_5 0x27d4eb2f165667c5ULL

static uint64_t rotate_left(uint64_t value, unsigned bit_count) {
  return value << bit_count | value >> (64 - bit_count);
}

ALWAYS_INLINE uint64_t load_bytes(const uint8_t *bytes, size_t size) {
  uint64_t value = 0;
  __builtin_memcpy(&value, bytes, size);
  return value;
}

static uint64_t accumulate(uint64_t accumulator, uint64_t word) {
  return rotate_left(accumulator + word * PRIME_2, 31) * PRIME_1;
}

static void add_stripe(struct hash_state *restrict state, const uint8_t *stripe) {
  for (size_t i = 0; i < ARRAY_LENGTH(state->accumulators); i++) {
    state->accumulators[i] = accumulate(state->accumulators[i], load_bytes(stripe + 8 * i, 8));
  }
}

void init_hash(struct hash_state *state) {
  *state = (struct hash_state){.accumulators = {PRIME_1 + PRIME_2, PRIME_2, 0, -PRIME_1}};
}

void update_hash(struct hash_state *state, const uint8_t *bytes, size_t size) {
  for (size_t offset = 0; offset < size;) {
    size_t partial_size = state->total_size % HASH_STRIPE_SIZE;
    if (partial_size == 0 && size - offset >= HASH_STRIPE_SIZE) {
      add_stripe(state, bytes + offset);
      offset += HASH_STRIPE_SIZE;
      state->total_size += HASH_STRIPE_SIZE;
      continue;
    }
    state->partial_stripe[partial_size] = bytes[offset++];
    state->total_size++;
    if (partial_size + 1 == HASH_STRIPE_SIZE) {
      struct hash_state copy = *state;
      add_stripe(state, copy.partial_stripe);
    }
  }
}

static uint64_t merge_accumulators(const uint64_t accumulators[4]) {
  static const unsigned rotations[4] = {1, 7, 12, 18};
  uint64_t hash = 0;
  for (size_t i = 0; i < 4; i++) {
    hash += rotate_left(accumulators[i], rotations[i]);
  }
  for (size_t i = 0; i < 4; i++) {
    hash = (hash ^ accumulate(0, accumulators[i])) * PRIME_1 + PRIME_4;
  }
  return hash;
}

uint64_t finish_hash(const struct hash_state *state) {
  uint64_t hash = state->total_size >= HASH_STRIPE_SIZE ? merge_accumulators(state->accumulators) : PRIME_5;
  hash += state->total_size;

  const uint8_t *tail = state->partial_stripe;
  size_t size = state->total_size % HASH_STRIPE_SIZE;
  for (; size >= 8; size -= 8, tail += 8) {
    hash = rotate_left(hash ^ accumulate(0, load_bytes(tail, 8)), 27) * PRIME_1 + PRIME_4;
  }
  for (; size >= 4; size -= 4, tail += 4) {
    hash = rotate_left(hash ^ load_bytes(tail, 4) * PRIME_1, 23) * PRIME_2 + PRIME_3;
  }
  for (; size >= 1; size--, tail++) {
    hash = rotate_left(hash ^ *tail * PRIME_5, 11) * PRIME_1;
  }

  hash = (hash ^ hash >> 33) * PRIME_2;
  hash = (hash ^ hash >> 29) * PRIME_3;
  return hash ^ hash >> 32;
}
