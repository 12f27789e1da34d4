// The linker redirects three functions of runtime/cgo to the __wrap_ functions here.
#include "go_startup.h"

#include <setjmp.h>

#include "../layer/os.h"

enum { ASSUMED_STACK_SIZE = 64 << 10 };

// The linker defines this when buildlib links with --wrap. It is weak so that `go build ./...` links too.
__attribute__((weak)) void __real_x_cgo_notify_runtime_init_done(void *unused);

static void *(*runtime_main)(void *argument);
static jmp_buf runtime_started;

// The runtime's constructor calls this to start its main thread.
void __wrap_x_cgo_sys_thread_create(void *(*function)(void *argument)) {
  runtime_main = function;
}

// The runtime calls this once every package is initialized, and has left the thread for good.
void __wrap_x_cgo_notify_runtime_init_done(void *unused) {
  __real_x_cgo_notify_runtime_init_done(unused);
  longjmp(runtime_started, 1);
}

// The original parses /proc/self/maps. The runtime needs only a lower bound for its own frames.
void __wrap_x_cgo_getstackbound(uintptr_t bounds[2]) {
  bounds[1] = (uintptr_t)__builtin_frame_address(0);
  bounds[0] = bounds[1] - ASSUMED_STACK_SIZE;
}

// Runs with signals blocked, since a handler would overflow the main goroutine's stack.
static void run_runtime_main(void) {
  if (setjmp(runtime_started) == 0) {
    runtime_main(NULL);
  }
}

void initialize_go_runtime(void) {
  os_run_with_signals_blocked(run_runtime_main);
}
