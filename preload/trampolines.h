// A vendor library's symbols point to trampolines. Each asks select_call_target where the call is to go, and jumps
// there with the caller's arguments and return address, so no frame of this library is in a call's stack.
#ifndef CLTAP_PRELOAD_TRAMPOLINES_H
#define CLTAP_PRELOAD_TRAMPOLINES_H

#include "registry.h"

uintptr_t get_trampoline(const struct vendor *vendor, size_t function_index);

#endif
