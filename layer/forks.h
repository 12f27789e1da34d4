// Records that the process was forked after its parent had initialized a driver, whose threads a child lacks.
#ifndef CLTAP_FORKS_H
#define CLTAP_FORKS_H

#include "stream.h"

// Runs in a forked child, after reset_object_table_after_fork.
void count_fork(void);
// Differs between a parent and its child.
uint32_t get_fork_count(void);
// Writes the record at a child's first call, and reports whether it did.
bool record_fork(struct stream *stream);

#endif
