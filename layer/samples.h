// A sample is a timed command. These functions read its times and write its record.
#ifndef CLTAP_SAMPLES_H
#define CLTAP_SAMPLES_H

#include "call.h"
#include "sampler.h"

struct sample {
  struct route *route;
  struct queue_state *queue;
  struct command_group *group;
  cl_event event; // the driver's handle
  uint64_t call_index;
  uint32_t stream_id;
  uint32_t fork_count; // A forked child records none of its parent's commands.
};

// For a command that has ended with `status`.
void record_sample(const struct sample *sample, cl_int status);
// Records the command if the driver has its times, and reports whether it had.
bool try_record_sample(const struct sample *sample);
// For a command whose end cannot be observed.
void abandon_sample(const struct sample *sample);
// Has an event callback record the command and call count_finished_callback, or abandons it and makes that call.
// It takes over `sample`, which comes from malloc.
void record_sample_in_callback(struct sample *sample);

#endif
