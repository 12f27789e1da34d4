// XXH64 with seed 0, over data that arrives in pieces.
#ifndef CLTAP_HASH_H
#define CLTAP_HASH_H

#include "base.h"

enum { HASH_STRIPE_SIZE = 32 };

struct hash_state {
  uint64_t accumulators[4];
  uint64_t total_size;
  uint8_t partial_stripe[HASH_STRIPE_SIZE];
};

void init_hash(struct hash_state *state);
void update_hash(struct hash_state *state, const uint8_t *bytes, size_t size);
uint64_t finish_hash(const struct hash_state *state);

#endif
