// Records what a reader needs to name a cause, and can derive neither from the calls nor from their facts.
// No record may be open when one of these is called.
#ifndef CLTAP_EVIDENCE_H
#define CLTAP_EVIDENCE_H

#include "call.h"

// These two come before the exit of a failed call, and record nothing unless its status calls for it.
COLD void record_held_bytes(struct stream *stream, cl_int status);
COLD void record_image_formats(struct call call, cl_mem_flags flags, cl_mem_object_type image_type);

// Takes the status of the clFinish that CLTAP_SYNC adds to an enqueue. The program never gets it.
COLD void set_sync_status(cl_int status);
// Comes after the exit of that enqueue.
COLD void record_sync_failure(struct call call);

// Comes after the exit of a timed enqueue. It tells a thread that computes from one that sleeps.
void record_cpu_time(struct stream *stream, bool has_blocked);

#endif
