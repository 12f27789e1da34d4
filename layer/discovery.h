// Calls that find platforms and functions.
#ifndef CLTAP_DISCOVERY_H
#define CLTAP_DISCOVERY_H

#include "call.h"

// Each of these comes before a call's entry record, and marks the call if a loader makes it for itself.
void mark_platform_listing(const struct call *call);
void mark_platform_query(const struct call *call, cl_platform_info name, const void *value);
void mark_device_listing(const struct call *call);

// Returns the pointer that the program is to get for a driver's function. A function that the API table lacks goes
// untraced. Behind proxies it is withheld, since it could not be given the driver's handles.
void *wrap_extension_function(struct call *call, cl_platform_id platform, const char *name, void *function);

#endif
