// Links no loader. It opens, uses and closes each library that it is given: a loader, or a plug-in.
#include "host.h"

#include <dlfcn.h>
#include <sys/auxv.h>

int main(int argc, char **argv) {
  printf("secure %lu\n", getauxval(AT_SECURE));
  for (int i = 1; i < argc; i++) {
    int keep = argv[i][0] == '+';
    void *library = dlopen(argv[i] + keep, RTLD_NOW);
    NEED(library);
    __typeof__(clGetPlatformIDs) *list = dlsym(library, "clGetPlatformIDs");
    __typeof__(clGetPlatformInfo) *ask = dlsym(library, "clGetPlatformInfo");
    cl_platform_id platforms[8];
    cl_uint count;
    NEED(list(8, platforms, &count) == CL_SUCCESS);
    for (cl_uint j = 0; j < count; j++) {
      char name[256];
      NEED(ask(platforms[j], CL_PLATFORM_NAME, sizeof name, name, NULL) == CL_SUCCESS);
      puts(name);
    }
    NEED(keep || !dlclose(library));
  }
  return 0;
}
