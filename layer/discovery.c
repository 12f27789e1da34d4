#include "discovery.h"

#include "queries.h"

enum { MAX_DEVICE_COUNT = 16 };

static void write_discovery_record(const struct call *call) {
  write_record(call->stream, OP_DISCOVERY, 0, NULL, 0);
}

void mark_platform_listing(const struct call *call) {
  if (call->route->is_discovering) {
    write_discovery_record(call);
  }
}

void mark_platform_query(const struct call *call, cl_platform_info name, const void *value) {
  if (call->route->is_discovering) {
    write_discovery_record(call);
    call->route->is_discovering = name != CL_PLATFORM_ICD_SUFFIX_KHR || !value;
  }
}

void mark_device_listing(const struct call *call) {
  if (call->route->sorting_call_count > 0) {
    write_discovery_record(call);
    call->route->sorting_call_count--;
  }
}

// Reports whether the platform has a draft of cl_khr_command_buffer, whose functions take other parameters.
static bool has_draft_functions(struct call *call, cl_platform_id platform) {
  cl_device_id devices[MAX_DEVICE_COUNT];
  cl_uint count = 0;
  if (NEXT(call->route, clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICE_COUNT, devices, &count) != 0) {
    return false;
  }
  cl_uint version = UINT32_MAX;
  for (cl_uint i = 0; i < MIN(count, MAX_DEVICE_COUNT) && version == UINT32_MAX; i++) {
    version = query_command_buffer_version(call, devices[i]);
  }
  return version < FIRST_VERSION_AFTER_DRAFTS;
}

// Returns FUNCTION_COUNT for an unknown name. A draft comes after the final function of the same name.
static unsigned find_function(struct call *call, cl_platform_id platform, const char *name) {
  unsigned found = FUNCTION_COUNT;
  for (unsigned i = 0; i < FUNCTION_COUNT && name[0] != '\0'; i++) {
    if (strcmp(function_names[i], name) == 0 && (found == FUNCTION_COUNT || has_draft_functions(call, platform))) {
      found = i;
    }
  }
  return found;
}

void *wrap_extension_function(struct call *call, cl_platform_id platform, const char *name, void *function) {
  if (!function || !name) {
    return function;
  }
  void *image_base = os_get_image_base(function);
  if (image_base && (image_base == call->route->loader_base || image_base == os_get_image_base(routes))) {
    return function; // It leads into a route already.
  }
  unsigned index = find_function(call, platform, name);
  void *entry_point = index < FUNCTION_COUNT ? add_extension_function(call->route, index, function) : NULL;
  if (entry_point) {
    return entry_point;
  }
  return call->is_proxy ? NULL : function;
}
