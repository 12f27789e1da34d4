// Call stacks. Each distinct stack is in the metadata once, and a call has its number. A thread unwinds a stack the
// first time that it sees it, and afterwards finds it in its stack tree.
#ifndef CLTAP_STACKS_H
#define CLTAP_STACKS_H

#include "stream.h"

// Returns the number of the calling thread's stack, without the library's own innermost frames. Returns 0 if stacks
// are off, if memory is exhausted, or if they have filled their share of the metadata.
uint32_t capture_stack(void);
// Gives the open call its stack, if its entry record has none.
COLD void record_call_stack(struct stream *stream);

#endif
