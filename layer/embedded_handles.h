// Translates proxies that a program passes inside untyped memory. Where the memory cannot be read, the driver gets
// it unchanged.
#ifndef CLTAP_EMBEDDED_HANDLES_H
#define CLTAP_EMBEDDED_HANDLES_H

#include "call.h"

// Returns the argument block of clEnqueueNativeKernel, and replaces `locations`, the addresses of its `count` handles.
void *pass_native_arguments(struct call *call, void *arguments, size_t size, cl_uint count, const void ***locations);
// Returns the configs of clUpdateMutableCommandsKHR.
const void **pass_command_updates(struct call *call, cl_uint count, const cl_uint *types, const void **configs);

#endif
