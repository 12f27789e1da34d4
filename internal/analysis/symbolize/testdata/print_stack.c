// Stands for the OpenCL API: prints the module and the address of each of its callers, as a trace records them.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

void print_stack(void);

void print_stack(void) {
  void *addresses[64];
  int frame_count = backtrace(addresses, 64);
  for (int index = 1; index < frame_count; index++) {
    Dl_info info;
    struct link_map *module = NULL;
    if (dladdr1(addresses[index], &info, (void **)&module, RTLD_DL_LINKMAP)) {
      char *path = realpath(module->l_name[0] ? module->l_name : "/proc/self/exe", NULL);
      printf("%lu %s\n", (unsigned long)addresses[index] - 1 - module->l_addr, path);
      free(path);
    }
  }
}
