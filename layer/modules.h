// The executable and the shared libraries that a thread's stacks have led through.
#ifndef CLTAP_MODULES_H
#define CLTAP_MODULES_H

#include "os.h"

struct module {
  struct module *next;
  struct os_image image;
  uint32_t number; // in the trace, or 0 if the metadata is full
};

struct module_list {
  struct module *first;
  uint32_t count; // with those that have been unloaded
};

// Returns the module at `address`, which is added to the list and to the trace if it is new. Returns NULL if there is
// none, or if memory is exhausted.
const struct module *find_module(struct module_list *list, uintptr_t address);
void clear_modules(struct module_list *list);

#endif
