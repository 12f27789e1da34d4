// Loads the library into each x86-64 process that this process creates on Windows, before that one's entry point runs.
#ifndef CLTAP_CHILDREN_H
#define CLTAP_CHILDREN_H

#include "../layer/base.h"

// Returns 0 or a Windows error. The caller serializes calls.
uint32_t inject_into_children(void);

#endif
