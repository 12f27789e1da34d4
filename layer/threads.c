#include "threads.h"

#include "marks.h"
#include "metadata.h"

// After a write error, a thread tries again at each record at first, and then less and less often.
#define MAX_RETRY_DELAY (10 * MILLISECOND)
enum { MAX_RETRY_INTERVAL = 4096 }; // in records

struct thread_stream {
  _Alignas(CACHE_LINE_SIZE) struct stream stream;
  struct thread_stream *next;
  struct thread_stream *next_unused;
  struct stack_cache *stack_cache; // while the stream is unused
  uint64_t retry_time;
  uint64_t discarded_count; // since the write error
};

#ifndef _WIN32
THREAD_LOCAL struct thread current_thread;
#endif

// Protects the three variables below. No other lock is acquired while it is held.
static os_mutex threads_mutex = OS_MUTEX_INITIALIZER;
static struct thread_stream *all_streams;
static struct thread_stream *unused_streams;
static uint32_t stream_count;

static void release_thread_stream(void *value) {
  struct thread_stream *stream = value;
  current_thread.stream = NULL;
  stream->stack_cache = current_thread.stack_cache;
  current_thread.stack_cache = NULL;
  os_lock(&threads_mutex);
  stream->next_unused = unused_streams;
  unused_streams = stream;
  os_unlock(&threads_mutex);
}

void init_threads(void) {
  os_set_thread_exit_handler(release_thread_stream);
}

// The caller holds the lock.
static struct thread_stream *take_stream(void) {
  struct thread_stream *stream = unused_streams;
  if (stream) {
    unused_streams = stream->next_unused;
    return stream;
  }
  stream = os_allocate_aligned(_Alignof(struct thread_stream), sizeof *stream);
  if (stream) {
    *stream = (struct thread_stream){.next = all_streams};
    init_stream(&stream->stream, ++stream_count, 0); // Stream 0 holds the metadata.
    all_streams = stream;
  }
  return stream;
}

static void find_stack_range(void) {
  struct os_address_range stack = os_get_stack_range();
  stack.size -= MIN(stack.size, STACK_MARGIN);
  current_thread.stack = stack;
}

static struct stream *open_thread_stream(void) {
  os_lock(&threads_mutex);
  struct thread_stream *taken = take_stream();
  os_unlock(&threads_mutex);
  if (!taken) {
    return NULL;
  }
  struct stream *stream = &taken->stream;
  current_thread.stream = stream;
  current_thread.stack_cache = taken->stack_cache;
  taken->stack_cache = NULL;
  os_set_thread_exit_value(taken);
  find_stack_range();
  stream->thread_id = os_get_thread_id();
  if (stream->chunk) {
    uint8_t *payload = begin_record(stream, OP_THREAD, read_clock(&stream->clock));
    commit_record(stream, OP_THREAD, payload, write_varint(payload, stream->thread_id));
  }
  write_saved_marks(stream);
  return stream;
}

static void retry_after_write_error(struct thread_stream *owner) {
  struct stream *stream = &owner->stream;
  uint64_t time = read_clock(&stream->clock);
  owner->discarded_count++;
  bool is_power_of_two = (owner->discarded_count & (owner->discarded_count - 1)) == 0;
  if (!is_power_of_two && owner->discarded_count % MAX_RETRY_INTERVAL != 0 && time < owner->retry_time) {
    return;
  }
  owner->retry_time = time + MAX_RETRY_DELAY;
  if (resume_stream(stream)) {
    owner->discarded_count = 0;
    write_saved_marks(stream);
  }
}

struct stream *prepare_thread_stream(void) {
  struct stream *stream = current_thread.stream;
  if (!stream) {
    struct os_thread_state thread_state = os_save_thread_state();
    stream = open_thread_stream();
    os_restore_thread_state(thread_state);
    if (!stream) {
      return NULL;
    }
  }
  // The exit record of an open call must not outlive a discarded entry record.
  if (stream->is_discarding && !current_thread.active_route) {
    retry_after_write_error((struct thread_stream *)stream);
  }
  if (!has_capacity(stream, (size_t)2 * FIXED_RECORD_SIZE)) {
    advance_stream(stream);
  }
  if (!stream->is_discarding) {
    write_pending_metadata();
  }
  return stream;
}

void lock_threads(void) {
  os_lock(&threads_mutex);
}

void unlock_threads(void) {
  os_unlock(&threads_mutex);
}

void reset_threads_after_fork(void) {
  unused_streams = NULL;
  for (struct thread_stream *stream = all_streams; stream; stream = stream->next) {
    reset_stream_after_fork(&stream->stream);
    stream->discarded_count = 0;
    if (&stream->stream != current_thread.stream) {
      stream->next_unused = unused_streams;
      unused_streams = stream;
    }
  }
}
