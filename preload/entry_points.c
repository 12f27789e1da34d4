// The two functions by which the dynamic linker enters the library.
#include "image.h"
#include "scan.h"
#include "text.h"
#include "tracer.h"

// The linker defines this at the load address of the library.
extern HIDDEN const char __ehdr_start[];

// The _init function of each shared library calls this profiling hook, if it is defined. That is after the relocation
// of all the libraries that one dlopen loads, and before the library's constructors. Overriding dlopen instead would
// come too late for constructors, and would change the caller whose run path dlopen searches.
__attribute__((visibility("default"))) void __gmon_start__(void) {
  scan_new_images();
}

static bool is_address_sanitizer(const char *path) {
  for (; *path != '\0'; path++) {
    if (skip_prefix(path, "libasan.so") || skip_prefix(path, "libclang_rt.asan")) {
      return true;
    }
  }
  return false;
}

// AddressSanitizer ends the program unless it is the first library that has a name, since an earlier one could
// override its functions. This one overrides none, so it clears its name.
static int inspect_image_name(struct dl_phdr_info *info, size_t info_size, void *data) {
  char **own_name = data;
  if (*own_name && is_address_sanitizer(info->dlpi_name)) {
    (*own_name)[0] = '\0';
    return 1;
  }
  if (info->dlpi_addr == (uintptr_t)__ehdr_start) {
    *own_name = (char *)info->dlpi_name;
    set_tracer_path(info->dlpi_name);
  }
  return 0;
}

// The library is linked with -z initfirst, so this precedes every other constructor and AddressSanitizer's start.
__attribute__((constructor)) static void start_library(void) {
  char *own_name = NULL;
  if (dl_iterate_phdr) {
    dl_iterate_phdr(inspect_image_name, &own_name);
  }
  scan_new_images();
}
