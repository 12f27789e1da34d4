// The enqueue loops. Their names must match loopNames in loops.go.
#ifndef WORKLOADS_H
#define WORKLOADS_H

#include "stream.h"

enum { MAX_STREAM_COUNT = 4, MAX_BLEND_KERNEL_COUNT = 50, BLEND_ARGUMENT_COUNT = 6 };

// The objects that are created before a loop is timed.
typedef struct {
  stream streams[MAX_STREAM_COUNT];
  cl_kernel blend_kernels[MAX_BLEND_KERNEL_COUNT];
} loop_state;

typedef struct {
  const char *name;
  // Runs the loop. The caller finishes the queues afterwards, within the timed interval.
  void (*run)(loop_state *state, long iteration_count);
  long iteration_count; // for a GPU: 0.3 to 0.5 s on an H100
  int step_count;       // of the kernel "iterate"
  int extra_stream_count;
  int blend_kernel_count;
  cl_command_queue_properties queue_properties;
} workload;

// Returns NULL if no workload has that name.
const workload *find_workload(const char *name);

// Sets every argument of a blend kernel and launches it.
void launch_blend_kernel(stream *s, cl_kernel kernel, const float *coefficients);

#endif
