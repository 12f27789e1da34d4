// Defines the functions that exercise.c calls, and forwards each through dlsym.
//
//   TARGET      a macro: the library to open, or NULL for the next one in the search order
//   IS_PARTIAL  a macro: only three functions are defined
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#define INVALID_OPERATION ((uintptr_t)-59)

static void *find_function(const char *name) {
  const char *target = TARGET;
  return dlsym(target ? dlopen(target, RTLD_LAZY) : RTLD_NEXT, name);
}

// Nine integer arguments cover each of these functions. The volatile result prevents a tail call.
#define PARAMETERS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, uintptr_t h, uintptr_t i
#define FORWARD(name)                                                                                \
  uintptr_t name(PARAMETERS) {                                                                       \
    uintptr_t (*function)(PARAMETERS) = find_function(#name);                                        \
    volatile uintptr_t result = function ? function(a, b, c, d, e, f, g, h, i) : INVALID_OPERATION;  \
    return result;                                                                                   \
  }

FORWARD(clGetPlatformIDs)
FORWARD(clGetDeviceIDs)
FORWARD(clEnqueueNDRangeKernel)
#ifndef IS_PARTIAL
FORWARD(clGetPlatformInfo)
FORWARD(clGetDeviceInfo)
FORWARD(clGetExtensionFunctionAddressForPlatform)
FORWARD(clCreateContext)
FORWARD(clCreateCommandQueue)
FORWARD(clGetCommandQueueInfo)
FORWARD(clCreateProgramWithSource)
FORWARD(clBuildProgram)
FORWARD(clCreateKernel)
FORWARD(clCreateBuffer)
FORWARD(clSetKernelArg)
FORWARD(clSetEventCallback)
FORWARD(clEnqueueReadBuffer)
FORWARD(clEnqueueMarker)
FORWARD(clGetEventInfo)
FORWARD(clFinish)
FORWARD(clGetEventProfilingInfo)
FORWARD(clReleaseEvent)
FORWARD(clReleaseKernel)
FORWARD(clReleaseMemObject)
FORWARD(clReleaseProgram)
FORWARD(clReleaseCommandQueue)
FORWARD(clReleaseContext)
#endif
