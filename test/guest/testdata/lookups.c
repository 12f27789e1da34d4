// Opens the vendor library of argv[1], if there is one, and prints what the dynamic linker tells it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

extern int clGetKernelArgInfo(void) __attribute__((weak));

int main(int argc, char **argv) {
  printf("weak: %d\n", clGetKernelArgInfo != NULL);
  printf("default: %d\n", dlsym(RTLD_DEFAULT, "clGetPlatformIDs") != NULL);
  printf("next: %d\n", dlsym(RTLD_NEXT, "puts") == dlsym(RTLD_DEFAULT, "puts"));
  if (argc < 2) return 0;
  for (int i = 0; i < 20; i++) dlclose(dlopen(argv[1], RTLD_NOW));
  printf("unloaded: %d\n", dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) == NULL);

  void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
  int (*list_platforms)(unsigned, void *, unsigned *) = dlsym(library, "clGetPlatformIDs");
  double (*scale)(double, int) = dlsym(library, "clScaleTABLELESS");
  printf("same address: %d\n", (void *)list_platforms == dlsym(RTLD_DEFAULT, "clGetPlatformIDs"));
  printf("missing: %d\n", dlsym(library, "clGetKernelArgInfo") == NULL);
  errno = EDOM;
  double scaled = scale(1.5, 3); // The first call loads the tracer.
  int error_number = errno;
  printf("scaled: %g, errno: %d, dlerror: %s\n", scaled, error_number, dlerror());
  unsigned count = 0;
  int status = list_platforms(0, NULL, &count);
  printf("platforms: %d, %u\n", status, count);
  return 0;
}
