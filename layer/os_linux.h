// The types and constants of os.h on Linux, and the services that only Linux needs.
#ifndef CLTAP_OS_LINUX_H
#define CLTAP_OS_LINUX_H

#include <pthread.h>
#include <semaphore.h>

#include "base.h"

#define OS_LIBRARY_NAME "libcltap.so"

// Programs close descriptors that they did not open. See file_thread.h.
enum { OS_KEEPS_FILES_OPEN = false };

typedef pthread_mutex_t os_mutex;
typedef sem_t os_semaphore;
#define OS_MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER

// What a program can observe of its thread: errno and the cancellation state.
struct os_thread_state {
  int error_number;
  int cancellation;
};

struct os_file {
  int descriptor;
  uint64_t inode;
};

// Linux has no last error beside errno, so these compile to nothing.
struct os_last_error {};

ALWAYS_INLINE struct os_last_error os_get_last_error(void) {
  return (struct os_last_error){};
}

ALWAYS_INLINE void os_set_last_error(struct os_last_error error) {
  (void)error;
}

// A process's threads run until its exit handlers have returned.
ALWAYS_INLINE bool os_is_only_thread_left(void) {
  return false;
}

void os_run_with_signals_blocked(void (*run)(void));
// Returns NULL in a privileged program.
char *os_get_variable(const char *name);
// Redirects the calls that the library at `address` makes to the function `name`. Returns false if it makes none.
bool os_replace_import(const void *address, const char *name, void *replacement);

#endif
