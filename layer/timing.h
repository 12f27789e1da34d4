// Records when commands ran on the device.
//
// A timed command's times are read in an event callback, or at once if its call has waited for it. The driver keeps
// the event alive until the callback has run. So:
// - The library holds no reference to any object once an intercepted call has returned. deferred_samples.h has the
//   one exception.
// - It never flushes a queue, waits for a command, or asks for the status of an unfinished one.
#ifndef CLTAP_TIMING_H
#define CLTAP_TIMING_H

#include "call.h"
#include "sampler.h"

// The timing of the command that one call enqueues.
struct command_timing {
  struct object *queue;
  struct command_group *group;
  uint64_t call_index;
  uint64_t earlier_started_count; // of the queue's callbacks
  cl_event *event_output;         // where the driver stores the event of a timed command; otherwise NULL
  cl_event own_event;             // if the program asked for none
  cl_event event;                 // the driver's handle, if the command is timed
};

// Comes just before the driver is called, and returns where the driver is to store the event.
// `size` is the command's work items or bytes. `event` is where the program wants its event, or NULL.
cl_event *begin_command_timing(struct call *call, struct command_timing *timing, unsigned function, uint64_t size,
                               cl_event *event);
// Comes when the driver has returned, and sets the call's outcome.
void end_command_enqueue(struct call *call, struct command_timing *timing);
// Comes after the exit record. `event` is as it was for begin_command_timing.
void finish_command_timing(struct call *call, const struct command_timing *timing, bool is_complete,
                           const cl_event *event);

#endif
