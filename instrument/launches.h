// A launch, as clEnqueueNDRangeKernel or clEnqueueTask states it.
#ifndef CLTAP_INSTRUMENT_LAUNCHES_H
#define CLTAP_INSTRUMENT_LAUNCHES_H

#include "state.h"

struct launch {
  cl_command_queue queue;
  cl_kernel kernel;
  bool is_task;
  cl_uint dimension_count;
  const size_t *global_offset;
  const size_t *global_size;
  const size_t *local_size;
  cl_uint wait_count;
  const cl_event *wait_list;
  cl_uint own_wait_count; // of the events in wait_list that a capture has added
};

// Enqueues the launch, between the snapshots of an inspection if the features need one.
cl_int instrument_launch(const struct driver *driver, const struct launch *launch, cl_event *event);

#endif
