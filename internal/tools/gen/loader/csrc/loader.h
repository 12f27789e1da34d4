// A call enters at an exported function, which calls through entry_table: the table of the layer that was added last,
// or the terminators if there is no layer. A terminator calls the driver.
#ifndef LOADER_H
#define LOADER_H

#include <stdbool.h>
#include <windows.h>

#include "cltap_abi.h"
#include "slots.h"

#define GET_FUNCTION(table, name) ((name##_fn)(table)[SLOT_##name])

// functions.c
extern void *const terminators[SLOT_COUNT];
extern void *const unsupported_functions[SLOT_COUNT];
extern void *const extension_functions[SLOT_COUNT]; // the exports that clGetExtensionFunctionAddress returns
extern const char *const function_names[SLOT_COUNT];

// discovery.c
typedef void (*path_handler)(const char *path);
void initialize_once(void);
bool is_option_enabled(const char *variable);
HMODULE load_module(const char *path);

// adapters.c
void enumerate_graphics_kernel_adapters(path_handler handle_path);
void enumerate_display_devices(path_handler handle_path);

// platforms.c
enum { MAX_PLATFORMS = 64 };

struct platform {
  cl_platform_id id;
  HMODULE module;
  clGetExtensionFunctionAddress_fn get_function_address;
  char suffix[256];
  cl_bool is_unloadable;
  void *managed_table[SLOT_COUNT]; // for cl_khr_icd 2.0
};

extern struct platform platforms[MAX_PLATFORMS];
extern cl_uint platform_count;
void add_driver(const char *path);
void remove_drivers(bool should_unload);
void *const *get_dispatch_table(const void *handle);

// layers.c
extern void *const *entry_table;
void add_layer(const char *path);
void remove_layers(bool should_unload);

static inline void *fail_creation(cl_int *errcode_ret, cl_int status) {
  if (errcode_ret) {
    *errcode_ret = status;
  }
  return NULL;
}

static inline void *get_export(HMODULE module, const char *name) {
  return (void *)GetProcAddress(module, name);
}

#endif
