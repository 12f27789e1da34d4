// The parent and the ranges that a program sets through cltap.h.
//
// A thread that has no stream yet keeps its open ranges in memory, and writes them before its first record.
// Every thread keeps its parent, which is written again after a write error.
#ifndef CLTAP_MARKS_H
#define CLTAP_MARKS_H

#include "stream.h"

// `op` is OP_PARENT, OP_RANGE_BEGIN or OP_RANGE_END. `stream` is the calling thread's, or NULL if it has none.
void add_mark(struct stream *stream, unsigned op, const char *text);
// Writes the calling thread's parent, and the ranges that it opened without a stream.
void write_saved_marks(struct stream *stream);

#endif
