// Redirects the functions that a DLL named OpenCL.dll exports on Windows. That needs no help from the loader, which
// ignores its variables in an elevated process, and may be too old for layers or no loader at all.
//
// The DLL's export table, and the imports that have been resolved from it, lead to a trampoline for each function.
// The DLL's code does not change. The first call through a trampoline decides where they all go on to.
#ifndef CLTAP_EXPORT_HOOKS_H
#define CLTAP_EXPORT_HOOKS_H

#include "../layer/base.h"

// Gets the DLL's SLOT_COUNT functions, and returns a dispatch table or NULL. Threads may call it at the same time,
// and must get the same result.
typedef void *const *(*attach_exports_fn)(void *loader_base, void *const *functions);

// These two come for every image, under the loader lock.
void hook_exports(void *base, const char *path, attach_exports_fn attach);
void remove_export_hooks(void *base);

#endif
