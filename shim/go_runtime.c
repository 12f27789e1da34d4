#include "go_runtime.h"

#include "../layer/log.h"
#include "../layer/os.h"
#include "go_startup.h"

enum {
  // The runtime ends the process if it cannot get its memory. These are upper bounds on what it takes to start.
  REQUIRED_ADDRESS_SPACE = 64 << 20,
  REQUIRED_WRITABLE_SIZE = 12 << 20,
};

// Protects `state`, and is held while a thread is in Go.
static os_mutex go_mutex = OS_MUTEX_INITIALIZER;
static enum { NOT_STARTED, RUNNING, UNAVAILABLE } state;
static bool was_busy_at_fork;
static struct os_thread_state saved_thread_state;
static THREAD_LOCAL unsigned nesting_depth;

bool is_first_copy(void) {
  void *symbol = os_find_loaded_symbol(OS_LIBRARY_NAME, "cltap_api_range_begin");
  return !symbol || os_get_image_base(symbol) == os_get_image_base(&state);
}

// The runtime's state is whole in a forked child, unless another thread was in Go.
static void check_mutex_in_child(void) {
  if (os_try_lock(&go_mutex)) {
    os_unlock(&go_mutex);
  } else if (nesting_depth == 0) {
    was_busy_at_fork = true;
  }
}

static void start_go_runtime(void) {
  state = UNAVAILABLE;
  if (os_is_privileged_program() || !is_first_copy()) {
    return;
  }
  if (!os_has_address_space(REQUIRED_ADDRESS_SPACE, REQUIRED_WRITABLE_SIZE)) {
    log_warning("not tracing", "a limit on memory (ulimit -v, -d or -l) leaves less than 64 MiB");
    return;
  }
  os_add_fork_handlers(NULL, NULL, check_mutex_in_child);
  initialize_go_runtime();
  state = RUNNING;
}

// The caller holds the mutex.
static bool begin_outermost_entry(void) {
  nesting_depth = 1;
  saved_thread_state = os_save_thread_state();
  if (state == NOT_STARTED) {
    start_go_runtime();
  }
  if (state != RUNNING) {
    leave_go();
    return false;
  }
  return true;
}

bool enter_go(void) {
  if (nesting_depth > 0) {
    nesting_depth++;
    return true;
  }
  if (was_busy_at_fork) {
    return false;
  }
  os_lock(&go_mutex);
  return begin_outermost_entry();
}

bool try_enter_go(void) {
  return nesting_depth > 0 ? enter_go() : os_try_lock(&go_mutex) && begin_outermost_entry();
}

bool is_in_go(void) {
  return nesting_depth > 0;
}

void leave_go(void) {
  if (--nesting_depth == 0) {
    struct os_thread_state thread_state = saved_thread_state;
    os_unlock(&go_mutex);
    os_restore_thread_state(thread_state);
  }
}
