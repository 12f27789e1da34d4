// Observations, which are extension records of the trace. trace/format/observation.go describes them.
#ifndef CLTAP_INSTRUMENT_OBSERVATION_H
#define CLTAP_INSTRUMENT_OBSERVATION_H

#include "state.h"

enum { EXTENSION_OBSERVATION = 16 };

enum observation_kind {
  OBSERVATION_START,
  OBSERVATION_SOURCE,
  OBSERVATION_LAUNCH,
  OBSERVATION_HOST_MEMORY,
  OBSERVATION_REPLACEMENT = 16,
};

// The flags of one memory argument in OBSERVATION_LAUNCH.
enum {
  MEMORY_GUARDED = 1,
  MEMORY_COMPARED = 2,
  MEMORY_CONCURRENT = 4,
};

struct observation {
  uint8_t *payload; // NULL once memory is exhausted
  size_t size;
  size_t capacity;
};

struct observation begin_observation(enum observation_kind kind, struct call_id call);
void append_number(struct observation *observation, uint64_t number);
void append_bytes(struct observation *observation, const void *bytes, size_t size);
// Adds the observation to the trace, and frees its payload.
void commit_observation(struct observation *observation);

#endif
