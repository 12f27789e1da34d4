#include "observation.h"

#include <stdlib.h>
#include <string.h>

#include "../layer/varint.h"

enum { INITIAL_CAPACITY = 256 };

struct observation begin_observation(enum observation_kind kind, struct call_id call) {
  struct observation observation = {.payload = malloc(INITIAL_CAPACITY), .capacity = INITIAL_CAPACITY};
  append_number(&observation, EXTENSION_OBSERVATION);
  append_number(&observation, kind);
  append_number(&observation, call.lane);
  append_number(&observation, call.index);
  return observation;
}

void append_number(struct observation *observation, uint64_t number) {
  uint8_t encoded[32];
  append_bytes(observation, encoded, (size_t)(write_varint(encoded, number) - encoded));
}

void append_bytes(struct observation *observation, const void *bytes, size_t size) {
  if (observation->payload && size > observation->capacity - observation->size) {
    observation->capacity = 2 * (observation->size + size);
    uint8_t *grown = realloc(observation->payload, observation->capacity);
    if (!grown) {
      free(observation->payload);
    }
    observation->payload = grown;
  }
  if (observation->payload) {
    memcpy(observation->payload + observation->size, bytes, size);
    observation->size += size;
  }
}

void commit_observation(struct observation *observation) {
  if (observation->payload) {
    recorder.write_extension(observation->payload, observation->size);
  }
  free(observation->payload);
  observation->payload = NULL;
}
