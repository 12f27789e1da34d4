#include "glibc.h"

#include <dlfcn.h>
#include <limits.h>

extern void *__libc_stack_end;

// glibc's struct dl_find_object on x86-64 and arm64, which the headers of 2.34 lack.
struct find_object_result {
  uint64_t flags;
  struct glibc_object object;
  uint64_t reserved[7];
};

static int (*find_object)(void *address, struct find_object_result *result);
static unsigned *thread_counter;
static size_t (*get_min_stack)(const pthread_attr_t *attributes);

void glibc_find_symbols(void) {
  thread_counter = dlsym(RTLD_DEFAULT, "__nptl_nthreads");
  get_min_stack = dlsym(RTLD_DEFAULT, "__pthread_get_minstack");
  find_object = dlsym(RTLD_DEFAULT, "_dl_find_object");
}

unsigned *glibc_get_thread_counter(void) {
  return thread_counter;
}

size_t glibc_get_min_stack_size(const pthread_attr_t *attributes) {
  return get_min_stack ? get_min_stack(attributes) : (size_t)PTHREAD_STACK_MIN;
}

uintptr_t glibc_get_main_stack_top(void) {
  return (uintptr_t)__libc_stack_end;
}

bool glibc_find_object(uintptr_t address, struct glibc_object *object) {
  struct find_object_result result;
  if (!find_object || find_object((void *)address, &result) != 0) {
    return false;
  }
  *object = result.object;
  return true;
}
