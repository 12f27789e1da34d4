// Watches the sources of non-blocking transfers. Each is copied when it is enqueued, and compared as the program begins
// a call that could tell it that the transfer has finished. Whether an earlier call has told it is for the reader of
// the trace to decide.
#ifndef CLTAP_INSTRUMENT_UPLOADS_H
#define CLTAP_INSTRUMENT_UPLOADS_H

#include "state.h"

struct upload;

// Comes before the driver's call. Returns NULL if the source is not watched.
struct upload *copy_upload_source(cl_command_queue queue, const void *source, size_t size);
// Comes after the driver's call, with its status. Accepts NULL.
void watch_upload(struct upload *upload, cl_int status);
// Writes an observation for each watched source that has changed.
void verify_uploads(void);
// Stops watching the transfers of a queue that the program has waited for.
void forget_uploads(cl_command_queue queue);

#endif
