// Workarounds that depend on glibc's internals. Only the files behind os.h use them.
#ifndef CLTAP_GLIBC_H
#define CLTAP_GLIBC_H

#include <pthread.h>

#include "base.h"

// Looks up the private symbols. It takes the dynamic linker's lock, so it runs when the library is loaded.
void glibc_find_symbols(void);

// glibc ends the process when its last thread exits. Returns the counter of threads, from which a helper
// thread subtracts itself, or NULL.
unsigned *glibc_get_thread_counter(void);

// glibc takes the program's thread-local storage out of each thread's stack. Returns the smallest stack
// size that includes it.
size_t glibc_get_min_stack_size(const pthread_attr_t *attributes);

// Returns an address near the top of the main thread's stack. pthread_getattr_np would parse /proc/self/maps.
uintptr_t glibc_get_main_stack_top(void);

struct glibc_object {
  uintptr_t start;
  uintptr_t end;
  const struct link_map *link_map;
  const uint8_t *frame_index;
};

// Finds the loaded object at `address` without a lock. Returns false if there is none, and always before glibc 2.35.
// dl_iterate_phdr is no substitute: its lock can stay held in a forked child.
bool glibc_find_object(uintptr_t address, struct glibc_object *object);

#endif
