#include "os.h"

#include <errno.h>
#include <pthread.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t mutexes[LOCK_COUNT];
static pthread_rwlock_t launch_lock;
static pthread_cond_t progress_condition = PTHREAD_COND_INITIALIZER;

// The recorder's own fork handler takes locks that a holder of these may need, so these are reset in the child and not
// acquired in the parent. No driver lets a child use the objects of its parent.
static void reset_locks(void) {
  for (int lock = 0; lock < LOCK_COUNT; lock++) {
    pthread_mutex_init(&mutexes[lock], NULL);
  }
  launch_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

void os_init_locks(void) {
  reset_locks();
  pthread_atfork(NULL, NULL, reset_locks);
}

void os_lock(enum lock lock) {
  pthread_mutex_lock(&mutexes[lock]);
}

void os_unlock(enum lock lock) {
  pthread_mutex_unlock(&mutexes[lock]);
}

bool os_wait_for_progress(unsigned timeout_seconds) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += timeout_seconds;
  int cancellation_state;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation_state);
  int error = pthread_cond_timedwait(&progress_condition, &mutexes[LOCK_INSPECTIONS], &deadline);
  pthread_setcancelstate(cancellation_state, NULL);
  return error == 0;
}

void os_signal_progress(void) {
  pthread_cond_broadcast(&progress_condition);
}

bool os_lock_launches(bool is_exclusive, unsigned timeout_seconds) {
  if (!is_exclusive && pthread_rwlock_tryrdlock(&launch_lock) == 0) {
    return true;
  }
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += timeout_seconds;
  return (is_exclusive ? pthread_rwlock_timedwrlock : pthread_rwlock_timedrdlock)(&launch_lock, &deadline) == 0;
}

void os_unlock_launches(void) {
  pthread_rwlock_unlock(&launch_lock);
}

enum copy_result os_copy_memory(void *destination, const void *source, size_t size) {
  int saved_errno = errno;
  struct iovec local = {destination, size};
  struct iovec remote = {(void *)source, size};
  ssize_t copied_size = process_vm_readv(getpid(), &local, 1, &remote, 1, 0);
  bool is_unsupported = copied_size < 0 && errno != EFAULT;
  errno = saved_errno;
  if (is_unsupported) {
    return COPY_UNSUPPORTED;
  }
  return (size_t)copied_size == size ? COPY_COMPLETE : COPY_UNMAPPED;
}
