// Records the name and the parameter list of each kernel in a program's source, since most drivers describe a
// kernel's arguments only after a build with -cl-kernel-arg-info. Nothing else of the source is recorded.
#ifndef CLTAP_SIGNATURES_H
#define CLTAP_SIGNATURES_H

#include "call.h"

// Comes after the exit of a successful clCreateProgramWithSource, whose driver has read all of the source.
COLD void record_kernel_signatures(struct call call, cl_program program, cl_uint count, const char **strings,
                                   const size_t *lengths);

#endif
