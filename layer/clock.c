#include "clock.h"

#include "os.h"

#define MIN_BASELINE (100 * MICROSECOND)

enum {
  CALIBRATION_INTERVAL_TICKS = 1 << 22,
  MAX_SAMPLE_TICKS = 1000,
  MAX_SAMPLE_ATTEMPTS = 4,
};

struct clock_sample {
  uint64_t ticks;
  uint64_t time;
};

static bool uses_cycle_counter;
static uint64_t boot_time;
static struct clock_sample first_sample;
static uint64_t accepted_rate;

// Reads both clocks at one moment, and again if the thread was interrupted between them.
static struct clock_sample sample_clocks(void) {
  for (int attempt = 1;; attempt++) {
    uint64_t ticks_before = read_ticks();
    uint64_t time = get_system_time();
    uint64_t elapsed_ticks = read_ticks() - ticks_before;
    if (elapsed_ticks < MAX_SAMPLE_TICKS || attempt == MAX_SAMPLE_ATTEMPTS) {
      return (struct clock_sample){ticks_before + elapsed_ticks / 2, time};
    }
  }
}

__attribute__((constructor)) static void init_clock(void) {
  boot_time = os_get_unix_time() - os_get_time_since_boot();
  first_sample = sample_clocks();
}

void enable_cycle_counter(void) {
  uses_cycle_counter = true;
}

uint64_t get_boot_time(void) {
  return boot_time;
}

uint64_t get_system_time(void) {
  return boot_time + os_get_time_since_boot();
}

// After a suspend the two clocks disagree on the time since first_sample, so a rate that differs from the
// accepted one by more than 1% is ignored.
static uint64_t update_rate(struct clock_sample sample) {
  double nanoseconds_per_tick = (double)(sample.time - first_sample.time) / (double)(sample.ticks - first_sample.ticks);
  uint64_t measured = (uint64_t)(nanoseconds_per_tick * 0x1p32);
  uint64_t accepted = LOAD_RELAXED(accepted_rate);
  uint64_t difference = MAX(measured, accepted) - MIN(measured, accepted);
  if (accepted != 0 && difference > accepted / 100) {
    return accepted;
  }
  STORE_RELAXED(accepted_rate, measured);
  return measured;
}

uint64_t calibrate_clock(struct clock *clock) {
  if (!uses_cycle_counter) {
    return get_system_time();
  }
  struct clock_sample sample = sample_clocks();
  if (sample.time - first_sample.time >= MIN_BASELINE && sample.ticks != first_sample.ticks) {
    *clock = (struct clock){
        .base_ticks = sample.ticks,
        .base_time = sample.time,
        .rate = update_rate(sample),
        .valid_ticks = CALIBRATION_INTERVAL_TICKS,
    };
  }
  return sample.time;
}
