#include "run_supply.h"

#include "settings.h"

enum {
  // The longest run that a stream maps for itself, and what it writes before it gets a prefault thread.
  BUSY_SIZE = 256 << 10,
  MAX_THREAD_COUNT = 16,
};

static uint32_t thread_count;

static void run_prefault_thread(void *argument) {
  struct run_supply *supply = argument;
  for (size_t size = BUSY_SIZE;; size = MIN(2 * size, OS_HUGE_PAGE_SIZE)) {
    unmap_run(&supply->retired);
    (void)map_run(&supply->spare, size); // After an error the stream maps its own run, and reports that error.
    STORE_RELEASE(supply->is_spare_ready, true);
    os_wait_semaphore(&supply->refill_semaphore);
  }
}

static void start_prefault_thread(struct run_supply *supply) {
  if (!settings.may_start_threads || LOAD_RELAXED(thread_count) >= MAX_THREAD_COUNT ||
      ADD_AND_FETCH(thread_count, 1) > MAX_THREAD_COUNT) {
    return;
  }
  os_init_semaphore(&supply->refill_semaphore);
  supply->thread = (struct os_helper_thread){.run = run_prefault_thread, .argument = supply};
  supply->has_thread = os_start_helper_thread(&supply->thread);
}

int acquire_run(struct run_supply *supply, struct run *run) {
  if (LOAD_ACQUIRE(supply->is_spare_ready) && supply->spare.address) {
    *run = supply->spare;
    supply->spare.address = NULL;
  } else {
    int error = map_run(run, MIN(supply->supplied_size, BUSY_SIZE));
    if (error) {
      return error;
    }
  }
  supply->supplied_size += run->size;
  return 0;
}

void retire_run(struct run_supply *supply, struct run *run) {
  release_run(run);
  if (LOAD_ACQUIRE(supply->is_spare_ready) && !supply->spare.address) {
    supply->retired = *run;
    STORE_RELAXED(supply->is_spare_ready, false);
    os_post_semaphore(&supply->refill_semaphore);
    return;
  }
  unmap_run(run);
  if (!supply->has_thread && supply->supplied_size > BUSY_SIZE) {
    start_prefault_thread(supply);
  }
}

void reset_run_supply_after_fork(struct run_supply *supply) {
  unmap_run(&supply->spare);
  unmap_run(&supply->retired);
  *supply = (struct run_supply){0};
  thread_count = 0;
}
