// The trace's clock: nanoseconds since the Unix epoch, which never step.
//
// A thread reads the system's clock about once a millisecond, and extrapolates with the cycle counter between.
#ifndef CLTAP_CLOCK_H
#define CLTAP_CLOCK_H

#include "base.h"

// A zeroed clock is valid, and calibrates itself at the first reading.
struct clock {
  uint64_t base_ticks;
  uint64_t base_time;
  uint64_t rate;        // nanoseconds per tick, times 2^32
  uint64_t valid_ticks; // after base_ticks
};

// Allows extrapolation. Call it only if the cycle counter is steady and equal on every core.
void enable_cycle_counter(void);
uint64_t get_boot_time(void);
uint64_t get_system_time(void);
COLD uint64_t calibrate_clock(struct clock *clock);

ALWAYS_INLINE uint64_t read_ticks(void) {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#else
  return 0;
#endif
}

ALWAYS_INLINE uint64_t read_clock(struct clock *clock) {
  uint64_t elapsed_ticks = read_ticks() - clock->base_ticks;
  if (UNLIKELY(elapsed_ticks >= clock->valid_ticks)) {
    return calibrate_clock(clock);
  }
  return clock->base_time + (elapsed_ticks * clock->rate >> 32);
}

#endif
