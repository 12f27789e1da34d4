// Loads libcltap.so at the program's first OpenCL call, and calls its direct_services.
#ifndef CLTAP_PRELOAD_TRACER_H
#define CLTAP_PRELOAD_TRACER_H

#include "interface.h"

// libcltap.so is in the parent directory of the preloaded library.
void set_tracer_path(const char *preloaded_path);
// Returns the vendor's own function if libcltap.so cannot be loaded.
void *select_traced_target(struct vendor_library *library, const struct vendor_function *function,
                           struct caller caller);

#endif
