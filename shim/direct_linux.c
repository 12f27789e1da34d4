#include "direct.h"

#include <string.h>

#include "../layer/call.h"
#include "_cgo_export.h"
#include "go_runtime.h"

// Returns the first function of that name, or FUNCTION_COUNT.
static unsigned find_route_function(const char *name) {
  unsigned function = 0;
  while (function < FUNCTION_COUNT && strcmp(function_names[function], name) != 0) {
    function++;
  }
  return function;
}

// Reports whether a name is that of a final function and of a draft, which take different parameters.
static bool has_draft(unsigned function) {
  for (unsigned other = function + 1; other < FUNCTION_COUNT; other++) {
    if (strcmp(function_names[other], function_names[function]) == 0) {
      return true;
    }
  }
  return false;
}

// A function with a draft stays untraced: only a device tells the two apart, and none is known yet.
static void *add_entry_point(struct route *route, void *const *exported, const struct vendor_function *function) {
  unsigned index = function->route_function;
  if (index < SLOT_COUNT && exported[index] == function->address) {
    return get_entry_point(route, index);
  }
  return index == FUNCTION_COUNT || has_draft(index) ? NULL : add_extension_function(route, index, function->address);
}

static void add_library_route(struct vendor_library *library) {
  struct vendor_function *end = library->functions + library->function_count;
  void *exported[SLOT_COUNT] = {0};
  for (struct vendor_function *function = library->functions; function < end; function++) {
    function->route_function = find_route_function(function->name);
    if (function->route_function < SLOT_COUNT) {
      exported[function->route_function] = function->address;
    }
  }
  struct route *route = (struct route *)goAttachDirectly((char *)library->path, exported);
  if (!route) {
    return;
  }
  for (struct vendor_function *function = library->functions; function < end; function++) {
    function->entry_point = add_entry_point(route, exported, function);
  }
  STORE_RELEASE(library->route, route);
  struct route *wrapper_route = LOAD_RELAXED(library->wrapper_route);
  if (wrapper_route) {
    STORE_RELAXED(wrapper_route->inner_route, route);
  }
}

static void attach_library(struct vendor_library *library) {
  bool is_in_runtime = enter_go();
  if (is_in_runtime && !LOAD_ACQUIRE(library->is_attached)) {
    add_library_route(library);
  }
  STORE_RELEASE(library->is_attached, true);
  if (is_in_runtime) {
    leave_go();
  }
}

// A wrapper's calls are recorded at the wrapper, until the program calls the wrapped library too. One route must see
// all calls on an object, so from then on they are recorded at the wrapped library.
static void note_wrapper(struct vendor_library *library, struct route *wrapper_route) {
  struct route *route = LOAD_ACQUIRE(library->route);
  if (route == wrapper_route) {
    return;
  }
  STORE_RELAXED(library->wrapper_route, wrapper_route);
  if (route) {
    STORE_RELAXED(wrapper_route->inner_route, route);
  }
}

static bool is_wrapper_of(const struct vendor_library *wrapper, const struct vendor_library *library) {
  const struct route *route = LOAD_ACQUIRE(wrapper->route);
  return route && route == LOAD_RELAXED(library->wrapper_route);
}

// A driver's call of its own function can be bound to its wrapper, which forwards it back. Reports whether a call
// outside any recorded one, as on a driver's thread, is one of those two steps.
static bool is_call_through_wrapper(const struct vendor_library *library, const struct vendor_function *function,
                                    const struct vendor_library *caller) {
  static THREAD_LOCAL const char *forwarded_name;
  const char *expected_name = forwarded_name;
  forwarded_name = is_wrapper_of(library, caller) ? function->name : NULL;
  return forwarded_name ||
         (expected_name && is_wrapper_of(caller, library) && strcmp(expected_name, function->name) == 0);
}

static void *select_target(struct vendor_library *library, const struct vendor_function *function,
                           struct caller caller) {
  if (UNLIKELY(is_in_go())) { // The library is an ICD too, and is being examined for a loader.
    return function->address;
  }
  struct route *outer_route = current_thread.active_route;
  // The executable's code can run inside a call without a callback, as a native kernel or a signal handler.
  if (UNLIKELY(outer_route) && outer_route != &callback_route && !caller.is_executable) {
    unsigned index = current_thread.direct_function;
    if (is_forwarded_call(outer_route, index) && strcmp(function->name, function_names[index]) == 0) {
      note_wrapper(library, outer_route);
    }
    return function->address;
  }
  if (UNLIKELY(caller.library) && is_call_through_wrapper(library, function, caller.library)) {
    return function->address;
  }
  if (UNLIKELY(!LOAD_ACQUIRE(library->is_attached))) {
    return NULL;
  }
  if (!function->entry_point || LOAD_RELAXED(library->route->inner_route)) {
    return function->address;
  }
  current_thread.direct_function = function->route_function;
  return function->entry_point;
}

const struct direct_services direct_services = {select_target, attach_library};
