// Reports how each program is made to cltap capture, which reads a build's headers before the program can remove them.
#include <string.h>

#include "agent.h"
#include "hooks.h"
#include "observation.h"

cl_program hook_clCreateProgramWithSource(const struct driver *driver, cl_context context, cl_uint count,
                                          const char **strings, const size_t *lengths, cl_int *status) {
  struct call_id call = recorder.get_call_id();
  cl_program program = NEXT(driver, clCreateProgramWithSource)(context, count, strings, lengths, status);
  if (program && features.is_checking) {
    struct observation observation = begin_observation(OBSERVATION_SOURCE, call);
    for (cl_uint i = 0; i < count; i++) {
      append_bytes(&observation, strings[i], lengths && lengths[i] > 0 ? lengths[i] : strlen(strings[i]));
    }
    commit_observation(&observation);
  }
  if (program) {
    report_program_event(driver, (struct message){FUNCTION_clCreateProgramWithSource,
                                                  {(uintptr_t)program, count, (uintptr_t)strings, (uintptr_t)lengths}});
  }
  return program;
}

cl_program hook_clCreateProgramWithIL(const struct driver *driver, cl_context context, const void *il, size_t size,
                                      cl_int *status) {
  cl_program program = NEXT(driver, clCreateProgramWithIL)(context, il, size, status);
  if (program) {
    report_program_event(driver,
                         (struct message){FUNCTION_clCreateProgramWithIL, {(uintptr_t)program, (uintptr_t)il, size}});
  }
  return program;
}

// The command may refuse a binary, so that the program falls back on its source.
cl_program hook_clCreateProgramWithBinary(const struct driver *driver, cl_context context, cl_uint device_count,
                                          const cl_device_id *devices, const size_t *sizes,
                                          const unsigned char **binaries, cl_int *binary_statuses, cl_int *status) {
  cl_program program =
      NEXT(driver, clCreateProgramWithBinary)(context, device_count, devices, sizes, binaries, binary_statuses, status);
  struct message event = {
      FUNCTION_clCreateProgramWithBinary,
      {(uintptr_t)program, device_count, (uintptr_t)devices, (uintptr_t)sizes, (uintptr_t)binaries},
  };
  if (!program || !report_program_event(driver, event)) {
    return program;
  }
  NEXT(driver, clReleaseProgram)(program);
  for (cl_uint i = 0; binary_statuses && i < device_count; i++) {
    binary_statuses[i] = CL_INVALID_BINARY;
  }
  if (status) {
    *status = CL_INVALID_BINARY;
  }
  return NULL;
}

cl_int hook_clGetProgramInfo(const struct driver *driver, cl_program program, cl_uint name, size_t capacity,
                             void *value, size_t *size) {
  cl_int status = NEXT(driver, clGetProgramInfo)(program, name, capacity, value, size);
  if (status == CL_SUCCESS && value && name == CL_PROGRAM_BINARIES) {
    report_program_event(driver, (struct message){FUNCTION_clGetProgramInfo, {(uintptr_t)program, (uintptr_t)value}});
  }
  return status;
}

// A callback may launch a kernel before the build call returns, so a build that has one is reported first.
cl_int hook_clBuildProgram(const struct driver *driver, cl_program program, cl_uint device_count,
                           const cl_device_id *devices, const char *options, build_callback callback, void *user_data) {
  struct message event = {FUNCTION_clBuildProgram,
                          {(uintptr_t)program, device_count, (uintptr_t)devices, (uintptr_t)options}};
  if (callback) {
    report_program_event(driver, event);
  }
  cl_int status = NEXT(driver, clBuildProgram)(program, device_count, devices, options, callback, user_data);
  if (!callback && status == CL_SUCCESS) {
    report_program_event(driver, event);
  }
  return status;
}

cl_int hook_clCompileProgram(const struct driver *driver, cl_program program, cl_uint device_count,
                             const cl_device_id *devices, const char *options, cl_uint header_count,
                             const cl_program *headers, const char **header_names, build_callback callback,
                             void *user_data) {
  struct message event = {FUNCTION_clCompileProgram,
                          {(uintptr_t)program, device_count, (uintptr_t)devices, (uintptr_t)options, header_count,
                           (uintptr_t)headers, (uintptr_t)header_names}};
  if (callback) {
    report_program_event(driver, event);
  }
  cl_int status = NEXT(driver, clCompileProgram)(program, device_count, devices, options, header_count, headers,
                                                 header_names, callback, user_data);
  if (!callback && status == CL_SUCCESS) {
    report_program_event(driver, event);
  }
  return status;
}

cl_program hook_clLinkProgram(const struct driver *driver, cl_context context, cl_uint device_count,
                              const cl_device_id *devices, const char *options, cl_uint input_count,
                              const cl_program *inputs, build_callback callback, void *user_data, cl_int *status) {
  cl_program program = NEXT(driver, clLinkProgram)(context, device_count, devices, options, input_count, inputs,
                                                   callback, user_data, status);
  if (program) {
    report_program_event(driver, (struct message){FUNCTION_clLinkProgram,
                                                  {(uintptr_t)program, device_count, (uintptr_t)devices,
                                                   (uintptr_t)options, input_count, (uintptr_t)inputs}});
  }
  return program;
}
