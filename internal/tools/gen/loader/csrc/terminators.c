// The terminators of the functions whose first parameter does not select the driver.
#include <string.h>

#include "loader.h"

cl_int terminate_clGetPlatformIDs(cl_uint capacity, cl_platform_id *ids, cl_uint *id_count) {
  if ((ids && capacity == 0) || (!ids && !id_count)) {
    return CL_INVALID_VALUE;
  }
  for (cl_uint index = 0; ids && index < capacity; index++) {
    ids[index] = index < platform_count ? platforms[index].id : NULL;
  }
  if (id_count) {
    *id_count = platform_count;
  }
  return platform_count > 0 ? CL_SUCCESS : CL_PLATFORM_NOT_FOUND_KHR;
}

cl_context terminate_clCreateContext(const cl_context_properties *properties, cl_uint device_count,
                                     const cl_device_id *devices,
                                     void (*notify)(const char *, const void *, size_t, void *), void *user_data,
                                     cl_int *errcode_ret) {
  if (device_count == 0 || !devices) {
    return fail_creation(errcode_ret, CL_INVALID_VALUE);
  }
  if (!devices[0]) {
    return fail_creation(errcode_ret, CL_INVALID_DEVICE);
  }
  clCreateContext_fn create = GET_FUNCTION(get_dispatch_table(devices[0]), clCreateContext);
  return create(properties, device_count, devices, notify, user_data, errcode_ret);
}

// Only a NULL list selects the first platform. A list without CL_CONTEXT_PLATFORM selects none.
static cl_platform_id find_context_platform(const cl_context_properties *properties) {
  if (!properties) {
    return platform_count > 0 ? platforms[0].id : NULL;
  }
  cl_platform_id id = NULL;
  for (; properties[0]; properties += 2) {
    if (properties[0] == CL_CONTEXT_PLATFORM) {
      id = (cl_platform_id)properties[1];
    }
  }
  return id;
}

cl_context terminate_clCreateContextFromType(const cl_context_properties *properties, cl_device_type device_type,
                                             void (*notify)(const char *, const void *, size_t, void *),
                                             void *user_data, cl_int *errcode_ret) {
  cl_platform_id id = find_context_platform(properties);
  if (!id) {
    return fail_creation(errcode_ret, CL_INVALID_PLATFORM);
  }
  clCreateContextFromType_fn create = GET_FUNCTION(get_dispatch_table(id), clCreateContextFromType);
  return create(properties, device_type, notify, user_data, errcode_ret);
}

cl_int terminate_clGetGLContextInfoKHR(const cl_context_properties *properties, cl_gl_context_info name,
                                       size_t capacity, void *value, size_t *size) {
  cl_platform_id id = find_context_platform(properties);
  if (!id) {
    return CL_INVALID_PLATFORM;
  }
  clGetGLContextInfoKHR_fn get_info = GET_FUNCTION(get_dispatch_table(id), clGetGLContextInfoKHR);
  return get_info ? get_info(properties, name, capacity, value, size) : CL_INVALID_OPERATION;
}

cl_int terminate_clWaitForEvents(cl_uint event_count, const cl_event *events) {
  if (event_count == 0 || !events) {
    return CL_INVALID_VALUE;
  }
  if (!events[0]) {
    return CL_INVALID_EVENT;
  }
  return GET_FUNCTION(get_dispatch_table(events[0]), clWaitForEvents)(event_count, events);
}

cl_int terminate_clUnloadCompiler(void) {
  return CL_SUCCESS;
}

// clGetICDLoaderInfoOCLICD. Its queries are numbered from 1: the OpenCL version, the version, the name and the vendor.
static cl_int get_loader_info(cl_uint name, size_t capacity, void *value, size_t *size) {
  static const char *const values[] = {"OpenCL 3.1", "1.0", "cltap test loader", "cltap"};
  if (name < 1 || name > ARRAYSIZE(values)) {
    return CL_INVALID_VALUE;
  }
  size_t value_size = strlen(values[name - 1]) + 1;
  if (value && capacity < value_size) {
    return CL_INVALID_VALUE;
  }
  if (value) {
    memcpy(value, values[name - 1], value_size);
  }
  if (size) {
    *size = value_size;
  }
  return CL_SUCCESS;
}

static void *find_loader_function(const char *name) {
  for (int slot = 0; slot < SLOT_COUNT; slot++) {
    if (extension_functions[slot] && strcmp(name, function_names[slot]) == 0) {
      return extension_functions[slot];
    }
  }
  return strcmp(name, "clGetICDLoaderInfoOCLICD") == 0 ? get_loader_info : NULL;
}

static bool has_suffix(const char *name, const char *suffix) {
  size_t name_length = strlen(name);
  size_t suffix_length = strlen(suffix);
  return suffix_length > 0 && suffix_length <= name_length && strcmp(name + name_length - suffix_length, suffix) == 0;
}

void *terminate_clGetExtensionFunctionAddress(const char *name) {
  if (!name) {
    return NULL;
  }
  void *function = find_loader_function(name);
  for (cl_uint index = 0; !function && index < platform_count; index++) {
    if (has_suffix(name, platforms[index].suffix)) {
      return platforms[index].get_function_address(name);
    }
  }
  return function;
}

void *terminate_clGetExtensionFunctionAddressForPlatform(cl_platform_id id, const char *name) {
  if (!name) {
    return NULL;
  }
  void *function = find_loader_function(name);
  bool is_icd_function = strncmp(name, "clIcd", strlen("clIcd")) == 0;
  if (function || !id || is_icd_function) {
    return function;
  }
  return GET_FUNCTION(get_dispatch_table(id), clGetExtensionFunctionAddressForPlatform)(id, name);
}
