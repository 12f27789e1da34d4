// The functions that the instrumentation replaces. hook_NAME takes the driver, and then the parameters of NAME.
#ifndef CLTAP_INSTRUMENT_HOOKS_H
#define CLTAP_INSTRUMENT_HOOKS_H

#include "state.h"

typedef void (*destructor_callback)(cl_mem memory, void *user_data);
typedef void (*build_callback)(cl_program program, void *user_data);
typedef void (*event_callback)(cl_event event, cl_int status, void *user_data);
typedef void (*svm_free_callback)(cl_command_queue queue, cl_uint count, void **pointers, void *user_data);

#define WAIT_TYPES cl_uint, const cl_event *, cl_event *
#define QUERY_TYPES cl_uint, size_t, void *, size_t *
#define DEVICE_TYPES cl_uint, const cl_device_id *
#define SIZES const size_t *

// Applies X to (argument, result type, name, parameter count, parameter types...) for each function.
#define FOR_EACH_HOOK(X, argument)                                                                                     \
  X(argument, cl_mem, clCreateBuffer, 5, cl_context, cl_mem_flags, size_t, void *, cl_int *)                           \
  X(argument, cl_mem, clCreateBufferWithProperties, 6, cl_context, const cl_mem_properties *, cl_mem_flags, size_t,    \
    void *, cl_int *)                                                                                                  \
  X(argument, cl_mem, clCreateSubBuffer, 5, cl_mem, cl_mem_flags, cl_buffer_create_type, const void *, cl_int *)       \
  X(argument, cl_int, clRetainMemObject, 1, cl_mem)                                                                    \
  X(argument, cl_int, clReleaseMemObject, 1, cl_mem)                                                                   \
  X(argument, cl_int, clGetMemObjectInfo, 5, cl_mem, QUERY_TYPES)                                                      \
  X(argument, cl_int, clGetContextInfo, 5, cl_context, QUERY_TYPES)                                                    \
  X(argument, cl_int, clSetMemObjectDestructorCallback, 3, cl_mem, destructor_callback, void *)                        \
  X(argument, cl_mem, clCreateImage, 6, cl_context, cl_mem_flags, const cl_image_format *, const cl_image_desc *,      \
    void *, cl_int *)                                                                                                  \
  X(argument, cl_mem, clCreateImageWithProperties, 7, cl_context, const cl_mem_properties *, cl_mem_flags,             \
    const cl_image_format *, const cl_image_desc *, void *, cl_int *)                                                  \
  X(argument, cl_int, clGetImageInfo, 5, cl_mem, QUERY_TYPES)                                                          \
  X(argument, cl_mem, clCreateImage2D, 8, cl_context, cl_mem_flags, const cl_image_format *, size_t, size_t, size_t,   \
    void *, cl_int *)                                                                                                  \
  X(argument, cl_mem, clCreateImage3D, 10, cl_context, cl_mem_flags, const cl_image_format *, size_t, size_t, size_t,  \
    size_t, size_t, void *, cl_int *)                                                                                  \
  X(argument, void *, clSVMAlloc, 4, cl_context, cl_bitfield, size_t, cl_uint)                                         \
  X(argument, void, clSVMFree, 2, cl_context, void *)                                                                  \
  X(argument, cl_int, clEnqueueSVMFree, 8, cl_command_queue, cl_uint, void **, svm_free_callback, void *, WAIT_TYPES)  \
  X(argument, cl_program, clCreateProgramWithSource, 5, cl_context, cl_uint, const char **, SIZES, cl_int *)           \
  X(argument, cl_program, clCreateProgramWithIL, 4, cl_context, const void *, size_t, cl_int *)                        \
  X(argument, cl_program, clCreateProgramWithBinary, 7, cl_context, DEVICE_TYPES, SIZES, const unsigned char **,       \
    cl_int *, cl_int *)                                                                                                \
  X(argument, cl_int, clGetProgramInfo, 5, cl_program, QUERY_TYPES)                                                    \
  X(argument, cl_int, clBuildProgram, 6, cl_program, DEVICE_TYPES, const char *, build_callback, void *)               \
  X(argument, cl_int, clCompileProgram, 9, cl_program, DEVICE_TYPES, const char *, cl_uint, const cl_program *,        \
    const char **, build_callback, void *)                                                                             \
  X(argument, cl_program, clLinkProgram, 9, cl_context, DEVICE_TYPES, const char *, cl_uint, const cl_program *,       \
    build_callback, void *, cl_int *)                                                                                  \
  X(argument, cl_sampler, clCreateSampler, 5, cl_context, cl_bool, cl_addressing_mode, cl_filter_mode, cl_int *)       \
  X(argument, cl_sampler, clCreateSamplerWithProperties, 3, cl_context, const cl_sampler_properties *, cl_int *)       \
  X(argument, cl_int, clRetainSampler, 1, cl_sampler)                                                                  \
  X(argument, cl_int, clSetKernelExecInfo, 4, cl_kernel, cl_kernel_exec_info, size_t, const void *)                    \
  X(argument, cl_kernel, clCreateKernel, 3, cl_program, const char *, cl_int *)                                        \
  X(argument, cl_int, clCreateKernelsInProgram, 4, cl_program, cl_uint, cl_kernel *, cl_uint *)                        \
  X(argument, cl_kernel, clCloneKernel, 2, cl_kernel, cl_int *)                                                        \
  X(argument, cl_int, clRetainKernel, 1, cl_kernel)                                                                    \
  X(argument, cl_int, clReleaseKernel, 1, cl_kernel)                                                                   \
  X(argument, cl_int, clSetKernelArg, 4, cl_kernel, cl_uint, size_t, const void *)                                     \
  X(argument, cl_int, clSetKernelArgSVMPointer, 3, cl_kernel, cl_uint, const void *)                                   \
  X(argument, cl_int, clEnqueueNDRangeKernel, 9, cl_command_queue, cl_kernel, cl_uint, SIZES, SIZES, SIZES,            \
    WAIT_TYPES)                                                                                                        \
  X(argument, cl_int, clEnqueueTask, 5, cl_command_queue, cl_kernel, WAIT_TYPES)                                       \
  X(argument, cl_event, clCreateUserEvent, 2, cl_context, cl_int *)                                                    \
  X(argument, cl_int, clSetUserEventStatus, 2, cl_event, cl_int)                                                       \
  X(argument, cl_int, clRetainEvent, 1, cl_event)                                                                      \
  X(argument, cl_int, clReleaseEvent, 1, cl_event)                                                                     \
  X(argument, cl_int, clGetEventInfo, 5, cl_event, QUERY_TYPES)                                                        \
  X(argument, cl_int, clGetEventProfilingInfo, 5, cl_event, QUERY_TYPES)                                               \
  X(argument, cl_int, clSetEventCallback, 4, cl_event, cl_int, event_callback, void *)                                 \
  X(argument, cl_int, clReleaseContext, 1, cl_context)                                                                 \
  X(argument, cl_int, clReleaseCommandQueue, 1, cl_command_queue)                                                      \
  X(argument, cl_int, clReleaseProgram, 1, cl_program)                                                                 \
  X(argument, cl_int, clReleaseSampler, 1, cl_sampler)                                                                 \
  X(argument, cl_int, clFinish, 1, cl_command_queue)                                                                   \
  X(argument, cl_int, clWaitForEvents, 2, cl_uint, const cl_event *)                                                   \
  X(argument, cl_int, clEnqueueReadBuffer, 9, cl_command_queue, cl_mem, cl_bool, size_t, size_t, void *, WAIT_TYPES)   \
  X(argument, cl_int, clEnqueueWriteBuffer, 9, cl_command_queue, cl_mem, cl_bool, size_t, size_t, const void *,        \
    WAIT_TYPES)                                                                                                        \
  X(argument, cl_int, clEnqueueReadBufferRect, 14, cl_command_queue, cl_mem, cl_bool, SIZES, SIZES, SIZES, size_t,     \
    size_t, size_t, size_t, void *, WAIT_TYPES)                                                                        \
  X(argument, cl_int, clEnqueueWriteBufferRect, 14, cl_command_queue, cl_mem, cl_bool, SIZES, SIZES, SIZES, size_t,    \
    size_t, size_t, size_t, const void *, WAIT_TYPES)                                                                  \
  X(argument, cl_int, clEnqueueReadImage, 11, cl_command_queue, cl_mem, cl_bool, SIZES, SIZES, size_t, size_t, void *, \
    WAIT_TYPES)                                                                                                        \
  X(argument, cl_int, clEnqueueWriteImage, 11, cl_command_queue, cl_mem, cl_bool, SIZES, SIZES, size_t, size_t,        \
    const void *, WAIT_TYPES)                                                                                          \
  X(argument, cl_int, clEnqueueCopyBufferRect, 13, cl_command_queue, cl_mem, cl_mem, SIZES, SIZES, SIZES, size_t,      \
    size_t, size_t, size_t, WAIT_TYPES)                                                                                \
  X(argument, cl_int, clEnqueueCopyImageToBuffer, 9, cl_command_queue, cl_mem, cl_mem, SIZES, SIZES, size_t,           \
    WAIT_TYPES)                                                                                                        \
  X(argument, cl_int, clEnqueueCopyBufferToImage, 9, cl_command_queue, cl_mem, cl_mem, size_t, SIZES, SIZES,           \
    WAIT_TYPES)                                                                                                        \
  X(argument, void *, clEnqueueMapBuffer, 10, cl_command_queue, cl_mem, cl_bool, cl_map_flags, size_t, size_t,         \
    WAIT_TYPES, cl_int *)                                                                                              \
  X(argument, cl_int, clEnqueueSVMMemcpy, 8, cl_command_queue, cl_bool, void *, const void *, size_t, WAIT_TYPES)      \
  X(argument, cl_int, clEnqueueSVMMap, 8, cl_command_queue, cl_bool, cl_map_flags, void *, size_t, WAIT_TYPES)

#define DECLARE_HOOK(unused, result, name, count, ...) result hook_##name(const struct driver *, __VA_ARGS__);
FOR_EACH_HOOK(DECLARE_HOOK, )

#endif
