#include "recorder.h"

#include "completion.h"
#include "deferred_samples.h"
#include "forks.h"
#include "marks.h"
#include "memory_usage.h"
#include "metadata.h"
#include "objects.h"
#include "python_frames.h"

static bool is_recording;

static void lock_all(void) {
  lock_threads();
  lock_object_table();
  lock_metadata();
  lock_trace_file();
}

static void unlock_all(void) {
  unlock_trace_file();
  unlock_metadata();
  unlock_object_table();
  unlock_threads();
}

// The child keeps its parent's objects and labels, and creates a trace file of its own at its first call.
static void reset_in_child(void) {
  reset_threads_after_fork();
  reset_object_table_after_fork();
  count_fork();
  reset_metadata_after_fork();
  reset_trace_file_after_fork();
  reset_memory_usage_after_fork();
  reset_deferred_samples_after_fork();
  reset_completion_after_fork();
  unlock_all();
}

bool start_recorder(void) {
  if (!init_object_table()) {
    return false;
  }
  init_trace_file();
  init_threads();
  init_python_frames();
  os_add_fork_handlers(lock_all, unlock_all, reset_in_child);
  STORE_RELEASE(is_recording, true);
  return true;
}

void *register_platform(struct route *route, void *platform) {
  struct call_storage storage;
  struct call call = make_call(route, &storage);
  struct object *object = register_object(&call, platform, KIND_PLATFORM, ORIGIN_QUERIED);
  return object && route->is_proxy ? object : platform;
}

void record_mark(unsigned op, const char *text) {
  add_mark(LOAD_ACQUIRE(is_recording) ? prepare_thread_stream() : NULL, op, text ? text : "");
}
