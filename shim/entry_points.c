#include "entry_points.h"

#include <string.h>

#include "../layer/os.h"
#include "../layer/recorder.h"
#include "_cgo_export.h"
#include "attach.h"
#include "go_runtime.h"

enum {
  LAYER_API_VERSION_QUERY = 0x4240,
  LAYER_NAME_QUERY = 0x4241,
  LAYER_API_VERSION = 100,
};

const char *get_library_path(void) {
  return os_get_image_path(get_library_path);
}

static void prune_directory(void) {
  if (try_enter_go()) {
    goPruneDirectory();
    leave_go();
  }
}

void *get_directory_pruner(void) {
  return prune_directory;
}

EXPORT cl_int clGetLayerInfo(cl_uint name, size_t capacity, void *value, size_t *size) {
  static const cl_uint version = LAYER_API_VERSION;
  static const char layer_name[] = "cltap";
  if (name != LAYER_API_VERSION_QUERY && name != LAYER_NAME_QUERY) {
    return CL_INVALID_VALUE;
  }
  const void *result = name == LAYER_NAME_QUERY ? (const void *)layer_name : &version;
  size_t result_size = name == LAYER_NAME_QUERY ? sizeof layer_name : sizeof version;
  if (value && capacity < result_size) {
    return CL_INVALID_VALUE;
  }
  if (value) {
    memcpy(value, result, result_size);
  }
  if (size) {
    *size = result_size;
  }
  return CL_SUCCESS;
}

static cl_int init_layer(void *loader, cl_uint count, void *const *loader_table, cl_uint *count_ret,
                         void *const **table_ret) {
  if (!loader_table || !count_ret || !table_ret) {
    return CL_INVALID_VALUE;
  }
  *count_ret = MIN(count, SLOT_COUNT);
  void *next[SLOT_COUNT] = {0};
  memcpy(next, loader_table, *count_ret * sizeof *next);
  *table_ret = attach_layer(loader, next);
  return CL_SUCCESS;
}

EXPORT cl_int clInitLayer(cl_uint count, void *const *loader_table, cl_uint *count_ret, void *const **table_ret) {
  return init_layer(__builtin_return_address(0), count, loader_table, count_ret, table_ret);
}

EXPORT cl_int clInitLayerWithProperties(cl_uint count, void *const *loader_table, cl_uint *count_ret,
                                        void *const **table_ret, const cl_properties *properties) {
  if (properties && properties[0] != 0) {
    return CL_INVALID_PROPERTY; // None has been defined.
  }
  return init_layer(__builtin_return_address(0), count, loader_table, count_ret, table_ret);
}

EXPORT void cltap_api_set_parent(const char *traceparent) {
  record_mark(OP_PARENT, traceparent);
}

EXPORT void cltap_api_range_begin(const char *name) {
  record_mark(OP_RANGE_BEGIN, name);
}

EXPORT void cltap_api_range_end(void) {
  record_mark(OP_RANGE_END, NULL);
}
