// Runs the sampler on a simulated clock. Each line of input is a command: its time, kernel, size, duration and
// timing cost. Prints the sample period of each, or 0.
#include "../../../layer/sampler.c"

#include <inttypes.h>
#include <stdio.h>

int main(void) {
  uint64_t time, size, duration, cost;
  uint32_t kernel;
  while (scanf("%" SCNu64 " %" SCNu32 " %" SCNu64 " %" SCNu64 " %" SCNu64, &time, &kernel, &size, &duration, &cost) == 5) {
    struct command_group *group = find_command_group(1, kernel, 1, size);
    uint32_t period = choose_sample(group, time, cost);
    if (period != 0) {
      add_measured_duration(group, duration);
    }
    printf("%" PRIu32 "\n", period);
  }
  return 0;
}
