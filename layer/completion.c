#include "completion.h"

#include <stdlib.h>

#include "clock.h"
#include "os.h"

#define INITIAL_TIMEOUT (500 * MILLISECOND)
#define TIMEOUT_WITH_LOST_CALLBACKS (10 * MILLISECOND)
#define POLL_INTERVAL (20 * MICROSECOND)

// The states of all queues that have started a callback, linked through next_with_callbacks.
static struct queue_state *queues;
// A callback of the program's can hold up the library's for ever. So the timeout halves each time that it expires.
static uint64_t timeout = INITIAL_TIMEOUT;

static void add_queue(struct queue_state *queue) {
  struct queue_state *first = LOAD_ACQUIRE(queues);
  do {
    queue->next_with_callbacks = first;
  } while (!COMPARE_AND_SWAP(queues, first, queue));
  // Registered after the driver's own handlers, this runs before them.
  if (!first) {
    (void)atexit(wait_for_overdue_callbacks);
  }
}

uint64_t count_started_callback(struct queue_state *queue) {
  uint64_t count = ADD_AND_FETCH(queue->started_count, 1);
  if (count == 1) {
    add_queue(queue);
  }
  return count;
}

// Raises a counter of the queue to `count`, but not past started_count.
static void raise_count(const struct queue_state *queue, uint64_t *counter, uint64_t count) {
  count = MIN(count, LOAD_ACQUIRE(queue->started_count));
  uint64_t current = LOAD_RELAXED(*counter);
  while (current < count && !COMPARE_AND_SWAP(*counter, current, count)) {
    // Another thread has raised it.
  }
}

// A wait that timed out has counted its callbacks already, so the count stops at started_count.
void count_finished_callback(struct queue_state *queue) {
  uint64_t current = LOAD_RELAXED(queue->finished_count);
  while (current < LOAD_ACQUIRE(queue->started_count) &&
         !COMPARE_AND_SWAP(queue->finished_count, current, current + 1)) {
    // Another callback has finished.
  }
}

uint64_t get_started_count(const struct queue_state *queue) {
  return queue ? LOAD_ACQUIRE(queue->started_count) : 0;
}

void mark_commands_complete(struct queue_state *queue, uint64_t started_count) {
  if (queue) {
    raise_count(queue, &queue->complete_count, started_count);
  }
}

void mark_events_complete(bool is_proxy, cl_uint count, const cl_event *events) {
  for (cl_uint i = 0; i < count; i++) {
    const struct object *event = events[i] ? find_object(events[i], is_proxy) : NULL;
    struct queue_state *queue = get_kind(event) == KIND_EVENT ? get_queue_state(get_parent(event)) : NULL;
    if (queue && !queue->is_out_of_order) {
      mark_commands_complete(queue, LOAD_RELAXED(event->started_count));
    }
  }
}

static void wait_for_queue(struct queue_state *queue) {
  uint64_t complete_count = LOAD_ACQUIRE(queue->complete_count);
  uint64_t current_timeout = LOAD_RELAXED(timeout);
  uint64_t deadline = 0;
  while (LOAD_ACQUIRE(queue->finished_count) < complete_count) {
    uint64_t time = get_system_time();
    if (deadline == 0) {
      deadline = time + current_timeout;
    }
    if (time < deadline && !os_is_only_thread_left()) {
      os_sleep(POLL_INTERVAL);
    } else {
      raise_count(queue, &queue->finished_count, complete_count);
      STORE_RELAXED(timeout, current_timeout / 2);
    }
  }
}

void wait_for_overdue_callbacks(void) {
  struct os_thread_state thread_state = os_save_thread_state();
  for (struct queue_state *queue = LOAD_ACQUIRE(queues); queue; queue = queue->next_with_callbacks) {
    wait_for_queue(queue);
  }
  os_restore_thread_state(thread_state);
}

void expect_lost_callbacks(void) {
  STORE_RELAXED(timeout, MIN(LOAD_RELAXED(timeout), TIMEOUT_WITH_LOST_CALLBACKS));
}

// The threads that would run the parent's callbacks are gone.
void reset_completion_after_fork(void) {
  for (struct queue_state *queue = queues; queue; queue = queue->next_with_callbacks) {
    queue->finished_count = queue->started_count;
  }
}
