#include "queries.h"

#include "notifications.h"

bool is_object_of_route(const struct route *route, const struct object *object) {
  void **table = LOAD_ACQUIRE(object->dispatch);
  const struct route *owner = (const struct route *)((char *)table - offsetof(struct route, table));
  return route->attach_mode == ATTACH_LAYER || LOAD_RELAXED(owner->inner_route) == route ||
         table[FUNCTION_clGetDeviceInfo] == route->table[FUNCTION_clGetDeviceInfo];
}

static bool has_readable_table(const void *real, unsigned slot) {
  size_t size = (MAX(slot, FUNCTION_clUnloadCompiler) + 1) * sizeof(void *);
  return os_is_memory_readable((uintptr_t)real, sizeof(void *)) &&
         os_is_memory_readable(*(const uintptr_t *)real, size);
}

// A table with the two tags of cl_khr_icd 2.0 is not the one in use.
bool has_driver_function(const struct route *route, const void *real, unsigned slot) {
  if (!route->next[slot] || route->attach_mode == ATTACH_DIRECT) {
    return route->next[slot] && !is_function_missing(route, slot);
  }
  // On Windows, a route from the exports of OpenCL.dll has no loader_base. That DLL may be a vendor's, and no loader.
  if (!route->loader_base && !has_readable_table(real, slot)) {
    return true;
  }
  void *const *table = *(void *const *const *)real;
  void *first = table[FUNCTION_clGetPlatformIDs];
  return table[slot] || (first && first == table[FUNCTION_clUnloadCompiler]);
}

static bool run_query(const struct route *route, unsigned function, void *real, cl_uint name, size_t capacity,
                      void *value, size_t *size) {
  clGetMemObjectInfo_fn query = (clGetMemObjectInfo_fn)route->next[function];
  if (!query || !real) {
    return false;
  }
  mute_notifications();
  cl_int status = query(real, name, capacity, value, size);
  unmute_notifications();
  return status == CL_SUCCESS;
}

uint64_t query_number(const struct route *route, unsigned function, void *real, cl_uint name) {
  uint64_t number = 0;
  return run_query(route, function, real, name, sizeof number, &number, NULL) ? number : 0;
}

void *query_array(struct call *call, unsigned function, void *real, cl_uint name, size_t *size) {
  if (!run_query(call->route, function, real, name, 0, NULL, size)) {
    return NULL;
  }
  uint8_t *value = allocate_temporary(call, *size + 1);
  if (!value || !run_query(call->route, function, real, name, *size, value, NULL)) {
    return NULL;
  }
  value[*size] = '\0';
  return value;
}

cl_uint query_command_buffer_version(struct call *call, cl_device_id device) {
  size_t size = 0;
  const struct {
    cl_uint version;
    char name[64];
  } *extensions = query_array(call, FUNCTION_clGetDeviceInfo, device, CL_DEVICE_EXTENSIONS_WITH_VERSION, &size);
  for (size_t i = 0; extensions && i < size / sizeof *extensions; i++) {
    if (strcmp(extensions[i].name, "cl_khr_command_buffer") == 0) {
      return extensions[i].version;
    }
  }
  return UINT32_MAX;
}
