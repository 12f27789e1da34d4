// Loads drivers and keeps the list of their platforms.
#include <stdlib.h>
#include <string.h>

#include "loader.h"

struct platform platforms[MAX_PLATFORMS];
cl_uint platform_count;

// cl_khr_icd 2.0 stores this tag in two slots, and the loader's table in the second word of each object.
#define ICD2_TAG ((void *)0x4F50454E434C3331)

struct object {
  void *const *driver_table;
  void *const *managed_table;
};

void *const *get_dispatch_table(const void *handle) {
  const struct object *object = handle;
  return object->driver_table[SLOT_clGetPlatformIDs] == ICD2_TAG ? object->managed_table : object->driver_table;
}

static bool set_managed_table(struct platform *platform) {
  void *(*get_address)(cl_platform_id, const char *) =
      platform->get_function_address("clIcdGetFunctionAddressForPlatformKHR");
  cl_int (*set_dispatch_data)(cl_platform_id, void *) =
      platform->get_function_address("clIcdSetPlatformDispatchDataKHR");
  const struct object *object = (const void *)platform->id;
  if (!get_address || !set_dispatch_data || object->driver_table[SLOT_clUnloadCompiler] != ICD2_TAG) {
    return false;
  }
  for (int slot = 0; slot < SLOT_COUNT; slot++) {
    void *function = function_names[slot] ? get_address(platform->id, function_names[slot]) : NULL;
    platform->managed_table[slot] = function ? function : unsupported_functions[slot];
  }
  set_dispatch_data(platform->id, platform->managed_table);
  return true;
}

// Returns an allocated string, or NULL if the query fails.
static char *query_string(cl_platform_id id, cl_platform_info name) {
  clGetPlatformInfo_fn get_info = GET_FUNCTION(get_dispatch_table(id), clGetPlatformInfo);
  size_t size = 0;
  if (get_info(id, name, 0, NULL, &size) != CL_SUCCESS) {
    return NULL;
  }
  char *value = calloc(size + 1, 1);
  if (value && get_info(id, name, size, value, NULL) != CL_SUCCESS) {
    free(value);
    return NULL;
  }
  return value;
}

static bool query_unloadable(struct platform *platform) {
  char *extensions = query_string(platform->id, CL_PLATFORM_EXTENSIONS);
  if (!extensions) {
    return false;
  }
  bool has_extension = strstr(extensions, "cl_khr_icd_unloadable");
  free(extensions);
  clGetPlatformInfo_fn get_info = GET_FUNCTION(get_dispatch_table(platform->id), clGetPlatformInfo);
  return !has_extension || get_info(platform->id, CL_PLATFORM_UNLOADABLE_KHR, sizeof platform->is_unloadable,
                                    &platform->is_unloadable, NULL) == CL_SUCCESS;
}

static bool query_suffix(struct platform *platform) {
  char *suffix = query_string(platform->id, CL_PLATFORM_ICD_SUFFIX_KHR);
  if (!suffix) {
    return false;
  }
  lstrcpynA(platform->suffix, suffix, sizeof platform->suffix);
  free(suffix);
  return true;
}

static bool initialize_platform(struct platform *platform) {
  const struct object *object = (const void *)platform->id;
  if (!object || !object->driver_table) {
    return false;
  }
  if (object->driver_table[SLOT_clGetPlatformIDs] == ICD2_TAG && !set_managed_table(platform)) {
    return false;
  }
  return query_unloadable(platform) && query_suffix(platform);
}

static void add_platforms(HMODULE module, const char *path) {
  for (cl_uint index = 0; index < platform_count; index++) {
    if (platforms[index].module == module) {
      return;
    }
  }
  clGetExtensionFunctionAddress_fn get_function_address = get_export(module, "clGetExtensionFunctionAddress");
  clGetPlatformIDs_fn get_ids = get_function_address ? get_function_address("clIcdGetPlatformIDsKHR") : NULL;
  cl_platform_id ids[MAX_PLATFORMS] = {0};
  cl_uint id_count = 0;
  if (!get_ids || get_ids(0, NULL, &id_count) != CL_SUCCESS || id_count > MAX_PLATFORMS ||
      get_ids(id_count, ids, NULL) != CL_SUCCESS) {
    return;
  }
  for (cl_uint index = 0; index < id_count && platform_count < MAX_PLATFORMS; index++) {
    struct platform *platform = &platforms[platform_count];
    *platform = (struct platform){.id = ids[index], .get_function_address = get_function_address};
    if (initialize_platform(platform)) {
      platform->module = load_module(path);
      platform_count++;
    }
  }
}

// Each platform holds a reference to its module, so a driver with no platform is unloaded at once.
void add_driver(const char *path) {
  HMODULE module = load_module(path);
  if (module) {
    add_platforms(module, path);
    FreeLibrary(module);
  }
}

void remove_drivers(bool should_unload) {
  while (platform_count > 0) {
    const struct platform *platform = &platforms[--platform_count];
    if (should_unload && platform->is_unloadable) {
      FreeLibrary(platform->module);
    }
  }
}
