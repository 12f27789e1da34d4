// Lists the program's live objects in the trace, so that they outlast the calls that created them.
#ifndef CLTAP_SNAPSHOT_H
#define CLTAP_SNAPSHOT_H

#include "stream.h"

// No record may be open in the stream.
void write_snapshot(struct stream *stream);

#endif
