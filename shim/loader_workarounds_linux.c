#include "loader_workarounds.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../layer/api_gen.h"
#include "../layer/os.h"
#include "suffixes.h"

static const char layers_variable[] = "OPENCL_LAYERS";

// A loader may still be parsing a list after end_layer_request, so each stays in this chain.
struct layer_list {
  struct layer_list *next;
  char text[];
};

static struct layer_list *layer_lists;
static THREAD_LOCAL char *requested_layers;
static void *loader_functions[SLOT_COUNT];

#define LOADER(name) ((name##_fn)loader_functions[FUNCTION_##name])

static bool is_layer_request(const char *name) {
  return requested_layers && strcmp(name, layers_variable) == 0;
}

static char *replace_getenv(const char *name) {
  return is_layer_request(name) ? requested_layers : getenv(name);
}

static char *replace_secure_getenv(const char *name) {
  return is_layer_request(name) ? requested_layers : os_get_variable(name);
}

// The first layer of the list is the nearest to the drivers.
static char *create_layer_list(void) {
  const char *library = os_get_image_path(layers_variable);
  const char *others = os_get_variable(layers_variable);
  size_t size = strlen(library) + (others ? 1 + strlen(others) : 0) + 1;
  struct layer_list *list = malloc(sizeof *list + size);
  if (!list) {
    return NULL;
  }
  (void)snprintf(list->text, size, "%s%s%s", library, others ? ":" : "", others ? others : "");
  list->next = EXCHANGE(layer_lists, list);
  return list->text;
}

bool request_layer(uintptr_t loader_address) {
  const void *loader = (const void *)loader_address;
  if (requested_layers) {
    return true;
  }
  bool is_redirected = os_replace_import(loader, "getenv", replace_getenv);
  is_redirected |= os_replace_import(loader, "secure_getenv", replace_secure_getenv);
  is_redirected |= os_replace_import(loader, "__secure_getenv", replace_secure_getenv);
  requested_layers = is_redirected ? create_layer_list() : NULL;
  return requested_layers != NULL;
}

void end_layer_request(void) {
  requested_layers = NULL;
}

static bool is_function_of_platform(const char *name, cl_platform_id platform) {
  char suffix[64];
  return LOADER(clGetPlatformInfo)(platform, CL_PLATFORM_ICD_SUFFIX_KHR, sizeof suffix, suffix, NULL) == CL_SUCCESS &&
         has_suffix(name, suffix);
}

static void *find_extension_function(const char *name) {
  cl_platform_id platforms[MAX_PLATFORM_COUNT];
  cl_uint count = 0;
  if (name) {
    LOADER(clGetPlatformIDs)(MAX_PLATFORM_COUNT, platforms, &count);
  }
  for (cl_uint i = 0; i < MIN(count, MAX_PLATFORM_COUNT); i++) {
    if (is_function_of_platform(name, platforms[i])) {
      return LOADER(clGetExtensionFunctionAddressForPlatform)(platforms[i], name);
    }
  }
  return LOADER(clGetExtensionFunctionAddress)(name);
}

void *replace_extension_lookup(void *const *loader_table) {
  memcpy(loader_functions, loader_table, sizeof loader_functions);
  return find_extension_function;
}

static cl_int list_no_platforms(cl_uint capacity, cl_platform_id *platforms, cl_uint *count) {
  if ((!platforms && !count) || (platforms && capacity == 0)) {
    return CL_INVALID_VALUE;
  }
  if (count) {
    *count = 0;
  }
  return CL_PLATFORM_NOT_FOUND_KHR;
}

uintptr_t get_empty_platform_lister(void) {
  return (uintptr_t)list_no_platforms;
}

static cl_int refuse_platform(void) {
  return CL_INVALID_PLATFORM;
}

static void *refuse_function(void) {
  return NULL;
}

static cl_context refuse_context(const void *properties, cl_device_type type, void *notify, void *user_data,
                                 cl_int *errcode_ret) {
  if (errcode_ret) {
    *errcode_ret = CL_INVALID_PLATFORM;
  }
  return NULL;
}

uintptr_t get_placeholder_platform(void) {
  static void *table[SLOT_COUNT] = {
      [FUNCTION_clGetPlatformInfo] = refuse_platform,
      [FUNCTION_clGetDeviceIDs] = refuse_platform,
      [FUNCTION_clUnloadPlatformCompiler] = refuse_platform,
      [FUNCTION_clGetGLContextInfoKHR] = refuse_platform,
      [FUNCTION_clCreateContextFromType] = refuse_context,
      [FUNCTION_clGetExtensionFunctionAddressForPlatform] = refuse_function,
  };
  static void **platform = table;
  return (uintptr_t)&platform;
}
