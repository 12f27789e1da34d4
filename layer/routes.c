#include "routes.h"

#include <string.h>

struct route routes[ROUTE_COUNT];
struct route callback_route;

static uint32_t route_count;

void *get_entry_point(const struct route *route, unsigned function) {
  size_t index = (size_t)(route - routes) * FUNCTION_COUNT + function;
  return entry_points + index * ENTRY_POINT_SIZE;
}

void set_next_functions(struct route *route, void *const *next, size_t next_count) {
  for (unsigned slot = 0; slot < MIN(next_count, SLOT_COUNT); slot++) {
    bool is_intercepted = next[slot] && function_names[slot][0] != '\0';
    route->next[slot] = next[slot];
    route->table[slot] = is_intercepted ? get_entry_point(route, slot) : next[slot];
  }
}

struct route *add_route(enum attach_mode attach_mode, void *loader_base, void *const *next, size_t next_count) {
  if (LOAD_RELAXED(route_count) >= ROUTE_COUNT) {
    return NULL;
  }
  uint32_t index = ADD_AND_FETCH(route_count, 1) - 1;
  if (index >= ROUTE_COUNT) {
    return NULL;
  }
  struct route *route = &routes[index];
  route->attach_mode = attach_mode;
  route->is_proxy = attach_mode == ATTACH_PROXY;
  route->loader_base = loader_base;
  set_next_functions(route, next, next_count);
  return route;
}

// Returns the route's sibling, which it creates without a next pointer for `function` if there is none.
static struct route *get_sibling(struct route *route, unsigned function) {
  struct route *sibling = LOAD_ACQUIRE(route->sibling);
  if (sibling) {
    return sibling;
  }
  struct route *created = add_route(route->attach_mode, route->loader_base, route->next, SLOT_COUNT);
  if (!created) {
    return NULL;
  }
  memcpy(created->table, route->table, sizeof route->table);
  created->next[function] = NULL;
  return COMPARE_AND_SWAP(route->sibling, sibling, created) ? created : sibling;
}

bool is_function_missing(const struct route *route, unsigned function) {
  return route->attach_mode == ATTACH_DIRECT && function < SLOT_COUNT &&
         LOAD_RELAXED(route->next[function]) == unsupported_functions[function];
}

void *add_extension_function(struct route *route, unsigned function, void *next) {
  for (; route; route = get_sibling(route, function)) {
    void *current = is_function_missing(route, function) ? unsupported_functions[function] : NULL;
    if (COMPARE_AND_SWAP(route->next[function], current, next) || current == next) {
      return get_entry_point(route, function);
    }
  }
  return NULL;
}
