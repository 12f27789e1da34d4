// What it takes to turn from one of a loader's drivers into its layer. Go holds addresses as integers.
#ifndef CLTAP_LOADER_WORKAROUNDS_H
#define CLTAP_LOADER_WORKAROUNDS_H

#include "../layer/base.h"

// A loader reads OPENCL_LAYERS after it has loaded its drivers. This has the loader at `loader_address` see the
// library at the start of that list, on the calling thread alone. The environment does not change: the loader's
// own imports of getenv are redirected. Returns false if they cannot be.
bool request_layer(uintptr_t loader_address);
// Comes when the loader has read the list.
void end_layer_request(void);

// After a driver with no platforms, as the library is, ocl-icd frees what it needs to reach a later driver's
// clGetExtensionFunctionAddress. Returns a replacement that goes through the platform instead.
void *replace_extension_lookup(void *const *loader_table);

// ocl-icd loads layers only if it has a platform. The placeholder is hidden from the program, which can reach it
// only as the NULL platform. It answers as the loader does when it has none.
uintptr_t get_placeholder_platform(void);
// Returns the clGetPlatformIDs that hides it.
uintptr_t get_empty_platform_lister(void);

#endif
