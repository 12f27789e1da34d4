// Separates the program's calls from those that loaders and drivers make.
#ifndef CLTAP_PRELOAD_DISPATCH_H
#define CLTAP_PRELOAD_DISPATCH_H

#include "../layer/base.h"

// The trampolines call this. `caller` is the call's return address.
void *select_call_target(const void *first_argument, uint32_t trampoline_index, uintptr_t caller);

#endif
