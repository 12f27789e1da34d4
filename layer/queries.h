// The library's own queries of the driver. Handles here are the driver's, and `function` is the index of a query
// that takes one handle, such as FUNCTION_clGetMemObjectInfo.
#ifndef CLTAP_QUERIES_H
#define CLTAP_QUERIES_H

#include "call.h"

// Reports whether the route's driver can be asked about an object. It would not understand another vendor's.
bool is_object_of_route(const struct route *route, const struct object *object);
// Reports whether the driver of an object has a function. A loader calls a NULL one of a table. The caller
// has checked the driver's version, since a table has garbage after the slots of its version.
bool has_driver_function(const struct route *route, const void *real, unsigned slot);
// Returns a result of up to 8 bytes, or 0 if the query fails.
uint64_t query_number(const struct route *route, unsigned function, void *real, cl_uint name);
// Returns a result that lasts until end_call, or NULL. A NUL follows its `size` bytes.
void *query_array(struct call *call, unsigned function, void *real, cl_uint name, size_t *size);
// Returns the device's version of cl_khr_command_buffer, or UINT32_MAX if it has none.
cl_uint query_command_buffer_version(struct call *call, cl_device_id device);

#endif
