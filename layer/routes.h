// A route is one path through the library: from a loader, or from a program, to one table of next functions.
//
// Each route has an entry point of its own for every function, which stores the route's index and jumps to the
// interceptor. So a call finds its next function whatever its arguments are.
#ifndef CLTAP_ROUTES_H
#define CLTAP_ROUTES_H

#include "api_gen.h"
#include "base.h"

enum attach_mode {
  ATTACH_PROXY,
  ATTACH_LAYER,
  ATTACH_TABLE,
  ATTACH_DIRECT, // The program calls a vendor library without a loader, so handles may have no dispatch table.
};

struct route {
  enum attach_mode attach_mode;
  bool is_proxy; // attach_mode is ATTACH_PROXY
  // A loader is querying the platform for itself. Its last query is of the suffix.
  bool is_discovering;
  // How many of the next clGetDeviceIDs calls a loader makes for itself, to sort its platforms.
  int sorting_call_count;
  void *loader_base;
  struct route *sibling; // has another pointer than this route for some extension function
  // For ATTACH_DIRECT: the library is a wrapper, whose calls this other route records from now on.
  struct route *inner_route;
  void *next[FUNCTION_COUNT];
  void *table[SLOT_COUNT]; // the dispatch table that leads into the route
};

#define NEXT(route, name) ((name##_fn)(route)->next[FUNCTION_##name])

extern HIDDEN struct route routes[ROUTE_COUNT];
// A thread's active route while a callback of the program's runs inside a call. It leads nowhere.
extern HIDDEN struct route callback_route;

// Returns NULL if no route is left. A slot that is NULL in `next` is NULL in the route's table.
struct route *add_route(enum attach_mode attach_mode, void *loader_base, void *const *next, size_t next_count);
// Replaces the first `next_count` slots of the route.
void set_next_functions(struct route *route, void *const *next, size_t next_count);
void *get_entry_point(const struct route *route, unsigned function);
// Reports whether a direct route's library lacks a function, whose next function then only fails.
bool is_function_missing(const struct route *route, unsigned function);
// Returns an entry point of `route`, or of a sibling, that leads to `next`. Returns NULL if no route is left.
void *add_extension_function(struct route *route, unsigned function, void *next);

#endif
