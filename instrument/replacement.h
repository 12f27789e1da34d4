// cltap run --replace: gives the driver edited sources and options in place of the program's own. These hooks are
// installed instead of those of hooks.h.
//
// Invariants:
// - The program never receives a binary that an edit went into, so its caches stay valid for runs without the edit.
// - A build that no rule matches goes to the driver unchanged.
#ifndef CLTAP_INSTRUMENT_REPLACEMENT_H
#define CLTAP_INSTRUMENT_REPLACEMENT_H

#include "state.h"

typedef void (*build_callback)(cl_program program, void *user_data);

#define BUILD_TYPES cl_uint, const cl_device_id *, const char *

// Has the form of FOR_EACH_HOOK. replace_NAME takes the driver, and then the parameters of NAME.
#define FOR_EACH_REPLACEMENT_HOOK(X, argument)                                                                         \
  X(argument, cl_int, clGetDeviceIDs, 5, cl_platform_id, cl_device_type, cl_uint, cl_device_id *, cl_uint *)           \
  X(argument, cl_program, clCreateProgramWithSource, 5, cl_context, cl_uint, const char **, const size_t *, cl_int *)  \
  X(argument, cl_program, clCreateProgramWithBinary, 7, cl_context, cl_uint, const cl_device_id *, const size_t *,     \
    const unsigned char **, cl_int *, cl_int *)                                                                        \
  X(argument, cl_program, clCreateProgramWithIL, 4, cl_context, const void *, size_t, cl_int *)                        \
  X(argument, cl_int, clRetainProgram, 1, cl_program)                                                                  \
  X(argument, cl_int, clReleaseProgram, 1, cl_program)                                                                 \
  X(argument, cl_int, clBuildProgram, 6, cl_program, BUILD_TYPES, build_callback, void *)                              \
  X(argument, cl_int, clCompileProgram, 9, cl_program, BUILD_TYPES, cl_uint, const cl_program *, const char **,        \
    build_callback, void *)                                                                                            \
  X(argument, cl_program, clLinkProgram, 9, cl_context, BUILD_TYPES, cl_uint, const cl_program *, build_callback,      \
    void *, cl_int *)                                                                                                  \
  X(argument, cl_int, clGetProgramInfo, 5, cl_program, cl_uint, size_t, void *, size_t *)

#define DECLARE_REPLACEMENT_HOOK(unused, result, name, count, ...)                                                     \
  result replace_##name(const struct driver *, __VA_ARGS__);
FOR_EACH_REPLACEMENT_HOOK(DECLARE_REPLACEMENT_HOOK, )

// Reads the rules from the file that CLTAP_REPLACEMENT_RULES names. Comes before any hook.
void load_replacement_rules(void);

#endif
