#include "tracer.h"

#include <linux/limits.h>

#include "image.h"

#define TRACER_NAME "libcltap.so"

static char tracer_path[PATH_MAX];
static const struct direct_services *services;
static bool is_unavailable;

void set_tracer_path(const char *preloaded_path) {
  size_t parent_length = 0;
  size_t directory_length = 0;
  for (size_t i = 0; preloaded_path[i] != '\0' && i < sizeof tracer_path - sizeof TRACER_NAME; i++) {
    tracer_path[i] = preloaded_path[i];
    if (preloaded_path[i] == '/') {
      parent_length = directory_length;
      directory_length = i + 1;
    }
  }
  for (size_t i = 0; i < sizeof TRACER_NAME; i++) {
    tracer_path[parent_length + i] = TRACER_NAME[i];
  }
}

// What dlopen and dlsym change in the calling thread.
struct thread_errors {
  int error_number;
  void **dlerror_variable; // glibc's pointer to the state of dlerror, or NULL
  void *dlerror_state;
};

static int find_dlerror_variable(struct dl_phdr_info *info, size_t info_size, void *result) {
  struct image image;
  read_image(info, &image);
  const Elf64_Sym *symbol = find_definition(&image, "__libc_dlerror_result");
  if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_TLS && symbol->st_size == sizeof(void *) && info->dlpi_tls_data) {
    *(void **)result = (char *)info->dlpi_tls_data + symbol->st_value;
  }
  return symbol != NULL;
}

static struct thread_errors save_thread_errors(void) {
  struct thread_errors errors = {.error_number = errno};
  dl_iterate_phdr(find_dlerror_variable, &errors.dlerror_variable);
  if (errors.dlerror_variable) {
    errors.dlerror_state = *errors.dlerror_variable;
    *errors.dlerror_variable = NULL;
  }
  return errors;
}

static void restore_thread_errors(struct thread_errors errors) {
  while (dlerror()) {
    // The call after the one that returns a message frees the state.
  }
  if (errors.dlerror_variable) {
    *errors.dlerror_variable = errors.dlerror_state;
  }
  errno = errors.error_number;
}

// A loader may have loaded another copy of libcltap.so, which then does the work.
static const struct direct_services *find_services(void) {
  void *tracer = dlopen(tracer_path, RTLD_NOW);
  void *first_copy = tracer ? dlopen(TRACER_NAME, RTLD_NOW | RTLD_NOLOAD) : NULL;
  void *(*get_address)(const char *) = first_copy ? dlsym(first_copy, "clGetExtensionFunctionAddress") : NULL;
  return get_address ? get_address(DIRECT_SERVICES_NAME) : NULL;
}

// Several threads may run this at once. A lock could deadlock with the dynamic linker's.
COLD static const struct direct_services *load_services(void) {
  if (!dlopen || LOAD_RELAXED(is_unavailable)) {
    return NULL;
  }
  struct thread_errors errors = save_thread_errors();
  const struct direct_services *found = find_services();
  restore_thread_errors(errors);
  if (found) {
    STORE_RELEASE(services, found);
  } else {
    STORE_RELAXED(is_unavailable, true);
  }
  return found;
}

COLD static void attach_library(const struct direct_services *loaded, struct vendor_library *library) {
  struct thread_errors errors = save_thread_errors();
  loaded->attach_library(library);
  restore_thread_errors(errors);
}

void *select_traced_target(struct vendor_library *library, const struct vendor_function *function,
                           struct caller caller) {
  const struct direct_services *loaded = LOAD_ACQUIRE(services);
  if (UNLIKELY(!loaded)) {
    loaded = load_services();
  }
  if (UNLIKELY(!loaded)) {
    return function->address;
  }
  void *target = loaded->select_target(library, function, caller);
  if (LIKELY(target)) {
    return target;
  }
  attach_library(loaded, library);
  return loaded->select_target(library, function, caller);
}
