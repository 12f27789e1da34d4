// A loader sends clGetExtensionFunctionAddress to the vendor whose suffix the function's name has. This module does
// the same for the platforms that the library has given a loader as its own.
#ifndef CLTAP_SUFFIXES_H
#define CLTAP_SUFFIXES_H

#include "../layer/base.h"

enum { MAX_PLATFORM_COUNT = 64 };

bool has_suffix(const char *name, const char *suffix);
// Keeps `suffix`. `get_address` is the vendor's clGetExtensionFunctionAddress. The caller serializes additions.
void add_suffix(const char *suffix, uintptr_t get_address);
void *find_function_by_suffix(const char *name);

#endif
