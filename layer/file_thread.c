#include "file_thread.h"

#include "os.h"
#include "settings.h"

static struct {
  enum { NOT_STARTED, RUNNING, UNAVAILABLE } state;
  struct os_helper_thread thread;
  os_semaphore request_semaphore;
  os_semaphore response_semaphore;
  int (*task)(void *argument);
  void *argument;
  int result;
} file_thread;

static void serve_requests(void *unused) {
  bool has_private_descriptors = os_unshare_descriptors();
  file_thread.state = has_private_descriptors ? RUNNING : UNAVAILABLE;
  os_post_semaphore(&file_thread.response_semaphore);
  if (!has_private_descriptors) {
    return;
  }
  for (;;) {
    os_wait_semaphore(&file_thread.request_semaphore);
    file_thread.result = file_thread.task(file_thread.argument);
    os_post_semaphore(&file_thread.response_semaphore);
  }
}

bool start_file_thread(void) {
  if (file_thread.state == NOT_STARTED) {
    file_thread.state = UNAVAILABLE;
    file_thread.thread.run = serve_requests;
    os_init_semaphore(&file_thread.request_semaphore);
    os_init_semaphore(&file_thread.response_semaphore);
    if (settings.may_start_threads && os_start_helper_thread(&file_thread.thread)) {
      os_wait_semaphore(&file_thread.response_semaphore);
    }
  }
  return file_thread.state == RUNNING;
}

int run_on_file_thread(int (*task)(void *argument), void *argument) {
  file_thread.task = task;
  file_thread.argument = argument;
  os_post_semaphore(&file_thread.request_semaphore);
  os_wait_semaphore(&file_thread.response_semaphore);
  return file_thread.result;
}

void reset_file_thread_after_fork(void) {
  file_thread.state = NOT_STARTED;
}
