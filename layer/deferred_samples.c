#include "deferred_samples.h"

#include <stdlib.h>

#include "completion.h"
#include "settings.h"

#define POLL_INTERVAL (20 * MILLISECOND)
#define HELPER_TIMEOUT (100 * MILLISECOND)
#define HELPER_WAIT_INTERVAL (50 * MICROSECOND)

enum { DRIVER_STACK_SIZE = 1 << 20 };

enum helper_state { HELPER_NOT_STARTED, HELPER_UNAVAILABLE, HELPER_IDLE, HELPER_ACTIVE };

struct deferred_sample {
  struct sample sample; // first, so that its callback frees the whole
  struct deferred_sample *next;
  uint64_t started_count; // of its queue, with this sample
  uint64_t time;
};

// The newest first. A thread takes the whole list, and puts back what stays deferred.
static struct deferred_sample *samples;
static enum helper_state helper_state;
static os_semaphore helper_semaphore;
static bool is_helper_in_driver;
static bool is_exiting;

static void add_sample(struct deferred_sample *deferred) {
  struct deferred_sample *first = LOAD_RELAXED(samples);
  do {
    deferred->next = first;
  } while (!__atomic_compare_exchange_n(&samples, &first, deferred, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
  enum helper_state expected = HELPER_IDLE;
  if (LOAD_ORDERED(helper_state) == HELPER_IDLE && COMPARE_AND_SWAP(helper_state, expected, HELPER_ACTIVE)) {
    os_post_semaphore(&helper_semaphore);
  }
}

// Returns the oldest first.
static struct deferred_sample *take_samples(void) {
  struct deferred_sample *oldest = NULL;
  for (struct deferred_sample *deferred = EXCHANGE(samples, NULL); deferred;) {
    struct deferred_sample *next = deferred->next;
    deferred->next = oldest;
    oldest = deferred;
    deferred = next;
  }
  return oldest;
}

// Returns false, and changes nothing, if the driver has no times for the command.
static bool record_deferred_sample(struct deferred_sample *deferred) {
  const struct sample *sample = &deferred->sample;
  if (!try_record_sample(sample)) {
    return false;
  }
  NEXT(sample->route, clReleaseEvent)(sample->event);
  count_finished_callback(sample->queue);
  free(deferred);
  return true;
}

static void end_deferral(struct deferred_sample *deferred) {
  if (!record_deferred_sample(deferred)) {
    struct sample sample = deferred->sample;
    record_sample_in_callback(&deferred->sample);
    NEXT(sample.route, clReleaseEvent)(sample.event);
  }
}

// Ends the deferral of the samples that are known to be complete, or of all.
static void end_deferrals(bool includes_incomplete) {
  struct os_thread_state thread_state = os_save_thread_state();
  for (struct deferred_sample *deferred = take_samples(); deferred;) {
    struct deferred_sample *next = deferred->next;
    if (includes_incomplete || deferred->started_count <= LOAD_ACQUIRE(deferred->sample.queue->complete_count)) {
      end_deferral(deferred);
    } else {
      add_sample(deferred);
    }
    deferred = next;
  }
  os_restore_thread_state(thread_state);
}

void record_completed_samples(void) {
  if (UNLIKELY(LOAD_RELAXED(samples))) {
    end_deferrals(false);
  }
}

static void wait_for_helper(void) {
  uint64_t deadline = get_system_time() + HELPER_TIMEOUT;
  while (LOAD_ORDERED(is_helper_in_driver) && get_system_time() < deadline) {
    os_sleep(HELPER_WAIT_INTERVAL);
  }
}

// The second pass gets the samples that the helper held during the first.
void release_deferred_samples(void) {
  if (LOAD_ACQUIRE(helper_state) == HELPER_NOT_STARTED) {
    return;
  }
  end_deferrals(true);
  struct os_thread_state thread_state = os_save_thread_state();
  wait_for_helper();
  os_restore_thread_state(thread_state);
  end_deferrals(true);
}

// Records the complete samples that were deferred before `end_time`.
static void poll_samples(uint64_t end_time) {
  const struct queue_state *busy_queue = NULL; // in order, and with an incomplete command before the current one
  for (struct deferred_sample *deferred = take_samples(); deferred;) {
    struct deferred_sample *next = deferred->next;
    const struct queue_state *queue = deferred->sample.queue;
    if (deferred->time >= end_time || queue == busy_queue) {
      add_sample(deferred);
    } else if (!record_deferred_sample(deferred)) {
      busy_queue = queue->is_out_of_order ? busy_queue : queue;
      add_sample(deferred);
    }
    deferred = next;
  }
}

static void run_helper(void *argument) {
  while (true) {
    os_sleep(POLL_INTERVAL);
    STORE_ORDERED(is_helper_in_driver, true);
    if (!LOAD_ORDERED(is_exiting)) {
      poll_samples(get_system_time() - POLL_INTERVAL);
    }
    STORE_ORDERED(is_helper_in_driver, false);
    STORE_ORDERED(helper_state, HELPER_IDLE);
    enum helper_state expected = HELPER_IDLE;
    if (!LOAD_ORDERED(samples) || !COMPARE_AND_SWAP(helper_state, expected, HELPER_ACTIVE)) {
      os_wait_semaphore(&helper_semaphore);
    }
  }
}

// Keeps the helper out of the driver, whose own exit handlers run next.
static void stop_deferring(void) {
  STORE_ORDERED(is_exiting, true);
  wait_for_helper();
  // A signal handler may have called exit while this thread holds a lock of the driver's.
  if (!current_thread.active_route) {
    release_deferred_samples();
  }
}

// Reports whether the helper is running.
static bool start_helper(void) {
  static struct os_helper_thread helper = {.run = run_helper, .stack_size = DRIVER_STACK_SIZE};
  enum helper_state state = LOAD_ACQUIRE(helper_state);
  if (state != HELPER_NOT_STARTED || !COMPARE_AND_SWAP(helper_state, state, HELPER_UNAVAILABLE)) {
    return state != HELPER_UNAVAILABLE;
  }
  struct os_thread_state thread_state = os_save_thread_state();
  os_init_semaphore(&helper_semaphore);
  bool is_started = settings.may_start_threads && atexit(stop_deferring) == 0 && os_start_helper_thread(&helper);
  os_restore_thread_state(thread_state);
  state = HELPER_UNAVAILABLE;
  if (is_started) {
    COMPARE_AND_SWAP(helper_state, state, HELPER_ACTIVE);
  }
  return is_started;
}

bool defer_sample(const struct sample *sample, uint64_t time) {
  struct deferred_sample *deferred = !LOAD_RELAXED(is_exiting) && start_helper() ? malloc(sizeof *deferred) : NULL;
  if (!deferred || NEXT(sample->route, clRetainEvent)(sample->event) != CL_SUCCESS) {
    free(deferred);
    return false;
  }
  *deferred = (struct deferred_sample){*sample, NULL, count_started_callback(sample->queue), time};
  add_sample(deferred);
  return true;
}

// The driver does not work in a child, so the parent's events stay as they are.
void reset_deferred_samples_after_fork(void) {
  samples = NULL;
  if (helper_state != HELPER_NOT_STARTED) {
    helper_state = HELPER_UNAVAILABLE;
  }
  is_helper_in_driver = false;
}
