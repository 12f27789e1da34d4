// Loads layers. Each one calls the layer that was added before it.
#include "loader.h"

enum { MAX_LAYERS = 16, LAYER_API_VERSION = 0x4240, LAYER_API_VERSION_100 = 100 };

struct layer {
  HMODULE module;
  cl_int (*deinitialize)(void);
  void *table[SLOT_COUNT];
};

static struct layer layers[MAX_LAYERS];
static int layer_count;
void *const *entry_table = terminators;

static bool has_supported_version(HMODULE module) {
  cl_int (*get_info)(cl_uint, size_t, void *, size_t *) = get_export(module, "clGetLayerInfo");
  cl_uint version = 0;
  return get_info && get_info(LAYER_API_VERSION, sizeof version, &version, NULL) == CL_SUCCESS &&
         version == LAYER_API_VERSION_100;
}

// OCL_ICD_FORCE_LEGACY_TERMINATION selects the protocol of loaders before v2026.05.29.
static bool call_initializer(struct layer *layer, cl_uint *slot_count, void *const **table) {
  if (is_option_enabled("OCL_ICD_FORCE_LEGACY_TERMINATION")) {
    cl_int (*initialize)(cl_uint, void *const *, cl_uint *, void *const **) = get_export(layer->module, "clInitLayer");
    return initialize && initialize(SLOT_COUNT, entry_table, slot_count, table) == CL_SUCCESS;
  }
  cl_int (*initialize)(cl_uint, void *const *, cl_uint *, void *const **, const cl_properties *) =
      get_export(layer->module, "clInitLayerWithProperties");
  layer->deinitialize = get_export(layer->module, "clDeinitLayer");
  return initialize && initialize(SLOT_COUNT, entry_table, slot_count, table, NULL) == CL_SUCCESS;
}

static bool push_layer(HMODULE module) {
  for (int index = 0; index < layer_count; index++) {
    if (layers[index].module == module) {
      return false;
    }
  }
  if (layer_count == MAX_LAYERS || !has_supported_version(module)) {
    return false;
  }
  struct layer *layer = &layers[layer_count];
  *layer = (struct layer){.module = module};
  cl_uint slot_count = 0;
  void *const *table = NULL;
  if (!call_initializer(layer, &slot_count, &table)) {
    return false;
  }
  for (cl_uint slot = 0; slot < SLOT_COUNT; slot++) {
    layer->table[slot] = slot < slot_count && table[slot] ? table[slot] : entry_table[slot];
  }
  entry_table = layer->table;
  layer_count++;
  return true;
}

void add_layer(const char *path) {
  HMODULE module = load_module(path);
  if (module && !push_layer(module)) {
    FreeLibrary(module);
  }
}

// From here on the exported functions fail, but a layer can still call the layers below it and the drivers.
void remove_layers(bool should_unload) {
  entry_table = unsupported_functions;
  while (layer_count > 0) {
    const struct layer *layer = &layers[--layer_count];
    if (layer->deinitialize) {
      layer->deinitialize();
    }
    if (should_unload) {
      FreeLibrary(layer->module);
    }
  }
}
