// A sequence of the instrumentation's own non-blocking commands on one of the program's queues.
#ifndef CLTAP_INSTRUMENT_CHAIN_H
#define CLTAP_INSTRUMENT_CHAIN_H

#include "memory.h"

struct chain {
  const struct driver *driver;
  cl_command_queue queue;
  // Each command waits for the event of the one before it. Otherwise the order of the queue is enough.
  bool links_events;
  // What the next command waits for.
  cl_uint wait_count;
  const cl_event *wait_list;
  cl_event last_event; // of the last command, or NULL. The chain has a reference to it.
};

// Makes `event` the last event, and takes over the caller's reference.
void extend_chain(struct chain *chain, cl_event event);

// These return false if the driver refuses. Offsets count from the start of the memory's storage.
bool enqueue_write(struct chain *chain, const struct memory *memory, size_t offset, size_t size, const void *source);
// An image is read whole.
bool enqueue_read(struct chain *chain, const struct memory *memory, size_t offset, size_t size, void *destination);
// Reads the GUARD_SIZE bytes before the program's bytes, and then those after them.
bool enqueue_guard_read(struct chain *chain, const struct memory *memory, uint8_t *destination);

#endif
