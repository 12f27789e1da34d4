// Releases that are hooked only so that they get a stack.
#include "hooks.h"

cl_int hook_clReleaseContext(const struct driver *driver, cl_context context) {
  return NEXT(driver, clReleaseContext)(context);
}

cl_int hook_clReleaseCommandQueue(const struct driver *driver, cl_command_queue queue) {
  return NEXT(driver, clReleaseCommandQueue)(queue);
}

cl_int hook_clReleaseProgram(const struct driver *driver, cl_program program) {
  return NEXT(driver, clReleaseProgram)(program);
}
