// The linker redirects one function of runtime/cgo to the __wrap_ function here.
#include "go_startup.h"

#include <setjmp.h>

// The linker defines this when buildlib links with --wrap.
void __real_x_cgo_notify_runtime_init_done(void *unused);

// The runtime's constructor sets this, and does nothing else.
void (*cltap_runtime_main)(void);

static jmp_buf runtime_started;

// The runtime calls this once every package is initialized, and has left the thread for good.
void __wrap_x_cgo_notify_runtime_init_done(void *unused) {
  __real_x_cgo_notify_runtime_init_done(unused);
  longjmp(runtime_started, 1);
}

// Without a frame as the second argument longjmp does not unwind, which it could not through the runtime's frames.
void initialize_go_runtime(void) {
  if (_setjmp(runtime_started, NULL) == 0) {
    cltap_runtime_main();
  }
}
