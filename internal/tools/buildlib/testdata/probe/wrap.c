// Starts the runtime as shim/go_startup_linux.c does, but with no lock and no checks.
#include <setjmp.h>
#include <stdint.h>

#include "_cgo_export.h"

void __real_x_cgo_notify_runtime_init_done(void *unused);

static void *(*runtime_main)(void *argument);
static jmp_buf runtime_started;

void __wrap_x_cgo_sys_thread_create(void *(*function)(void *argument)) {
  runtime_main = function;
}

void __wrap_x_cgo_notify_runtime_init_done(void *unused) {
  __real_x_cgo_notify_runtime_init_done(unused);
  longjmp(runtime_started, 1);
}

void __wrap_x_cgo_getstackbound(uintptr_t bounds[2]) {
  bounds[1] = (uintptr_t)__builtin_frame_address(0);
  bounds[0] = bounds[1] - (64 << 10);
}

__attribute__((visibility("default"))) int probe(void) {
  if (!runtime_main) {
    return -1;
  }
  if (setjmp(runtime_started) == 0) {
    runtime_main(NULL);
  }
  return goProbe();
}
