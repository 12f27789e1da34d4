// The interface between the preloaded library and libcltap.so, which traces programs that use no ICD loader.
//
// cltap run preloads this library into every process. It exports one symbol, and overrides no function of the C
// library or of OpenCL. When a vendor library is loaded, it redirects that library's own symbols to trampolines. So
// the dynamic linker still decides every lookup, and a function that the vendor lacks stays missing. At the program's
// first call through a trampoline it loads libcltap.so, which selects the target of each call from then on.
//
// Invariants:
// - A process without a vendor library makes no system call for this library, beyond loading it.
// - Nothing runs that a sanitizer must initialize first, and no version of the C library is required.
// - errno and the result of dlerror do not change.
#ifndef CLTAP_PRELOAD_INTERFACE_H
#define CLTAP_PRELOAD_INTERFACE_H

#include <stdbool.h>
#include <stddef.h>

// libcltap.so's clGetExtensionFunctionAddress returns its direct_services for this name.
#define DIRECT_SERVICES_NAME "cltap_direct_services_1"

#define MAX_VENDOR_FUNCTION_COUNT 512

struct route;

struct vendor_function {
  const char *name;
  void *address;
  // libcltap.so sets these two.
  void *entry_point; // NULL for a function that is not traced
  unsigned route_function;
};

// A library that exports clGetPlatformIDs and is no ICD loader: a driver, or a wrapper around one.
struct vendor_library {
  const char *path;
  size_t function_count;
  // libcltap.so sets these three.
  bool is_attached;
  struct route *route;         // NULL if the library is not traced
  struct route *wrapper_route; // of a library that forwards its calls to this one
  struct vendor_function functions[MAX_VENDOR_FUNCTION_COUNT];
};

// The image that holds a call's return address.
struct caller {
  bool is_executable;
  const struct vendor_library *library; // or NULL
};

struct direct_services {
  // Returns the target of a call, or NULL if attach_library must come first.
  void *(*select_target)(struct vendor_library *library, const struct vendor_function *function, struct caller caller);
  // Sets is_attached, and keeps the library loaded.
  void (*attach_library)(struct vendor_library *library);
};

#endif
