#include "sampler.h"

// The elapsed time whose budget can be saved up for a burst of commands.
#define MAX_CREDIT (250 * MILLISECOND)
// The interval that a new group is assumed to have. It halves with each command.
#define INITIAL_INTERVAL (64 * MILLISECOND)

enum {
  ELAPSED_TIME_PER_COST = 100, // The budget is 1%.
  // A group's samples are the debt divided by this apart. A larger value steadies the probability, and lets the
  // debt settle at that many samples for each group.
  DEBT_DIVISOR = 4,
  ALWAYS_TIMED_COUNT = 2, // of each group's first commands
  MAX_SAMPLE_PERIOD = 1 << 16,
  INTERVAL_WINDOW = 256, // commands
  DURATION_WINDOW = 8,   // samples
  GROUP_INDEX_BITS = 12,
  MAX_PROBE_COUNT = 8,
};

// Threads update a group without a lock. A lost update changes a probability, which is recorded as it was used.
struct command_group {
  uint64_t key;
  uint64_t last_time;
  float mean_interval;
  float mean_duration;
  uint32_t command_count; // up to INTERVAL_WINDOW
  uint32_t sample_count;  // up to DURATION_WINDOW
};

static struct command_group groups[1 << GROUP_INDEX_BITS];
static uint64_t debt_end_time;
static THREAD_LOCAL uint64_t random_state;

// Groups are never removed. One that finds no free entry shares another's.
struct command_group *find_command_group(unsigned function, uint32_t kernel_label, uint64_t device_number,
                                         uint64_t size) {
  uint64_t size_class = (uint64_t)__builtin_clzll(size | 1);
  uint64_t key = (uint64_t)kernel_label << 32 | (device_number & 0xffff) << 16 | function << 6 | size_class;
  size_t index = key * HASH_MULTIPLIER >> (64 - GROUP_INDEX_BITS);
  for (size_t i = 0; i < MAX_PROBE_COUNT; i++) {
    struct command_group *group = &groups[(index + i) % ARRAY_LENGTH(groups)];
    uint64_t current = LOAD_RELAXED(group->key);
    if (current == 0 && COMPARE_AND_SWAP(group->key, current, key)) {
      return group;
    }
    if (current == key) {
      return group;
    }
  }
  return &groups[index];
}

static float load_mean(const float *mean) {
  float value;
  __atomic_load(mean, &value, __ATOMIC_RELAXED);
  return value;
}

// Moves a mean of `count` values, the new one included.
static void update_mean(float *mean, uint64_t value, uint32_t count) {
  float current = load_mean(mean);
  float updated = current + ((float)value - current) / (float)count;
  __atomic_store(mean, &updated, __ATOMIC_RELAXED);
}

// Returns how many commands the group had before this one, up to INTERVAL_WINDOW.
static uint32_t count_command(struct command_group *group, uint64_t time) {
  uint32_t count = LOAD_RELAXED(group->command_count);
  uint64_t last_time = LOAD_RELAXED(group->last_time);
  if (count > 0) {
    update_mean(&group->mean_interval, time - MIN(time, last_time), count);
  }
  STORE_RELAXED(group->last_time, time);
  STORE_RELAXED(group->command_count, MIN(count + 1, INTERVAL_WINDOW));
  return count;
}

void add_measured_duration(struct command_group *group, uint64_t duration) {
  uint32_t count = MIN(LOAD_RELAXED(group->sample_count) + 1, DURATION_WINDOW);
  STORE_RELAXED(group->sample_count, count);
  update_mean(&group->mean_duration, duration, count);
}

static void add_debt(uint64_t time, uint64_t debt) {
  uint64_t current = LOAD_RELAXED(debt_end_time);
  while (!COMPARE_AND_SWAP(debt_end_time, current, MAX(current, time - MAX_CREDIT) + debt)) {
    // Another thread has added to the debt.
  }
}

// Returns true with probability 1/period.
static bool draw_one_in(uint32_t period, uint64_t time) {
  if (random_state == 0) {
    random_state = time * HASH_MULTIPLIER;
  }
  random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
  return (random_state >> 32) * period >> 32 == 0;
}

static uint32_t choose_period(const struct command_group *group, uint32_t earlier_count, uint64_t time) {
  uint64_t end_time = LOAD_RELAXED(debt_end_time);
  if (end_time <= time || earlier_count < ALWAYS_TIMED_COUNT) {
    return 1;
  }
  float share = (float)(INITIAL_INTERVAL >> MIN(earlier_count, 63)) + 1;
  share = MAX(share, load_mean(&group->mean_interval));
  share = MAX(share, load_mean(&group->mean_duration));
  float period = (float)(end_time - time) / DEBT_DIVISOR / share;
  return 1 + (uint32_t)MIN(period, MAX_SAMPLE_PERIOD - 1);
}

uint32_t choose_sample(struct command_group *group, uint64_t time, uint64_t cost) {
  uint32_t earlier_count = count_command(group, time);
  // A program can enqueue far ahead of its device, so a command's own duration pays for it in advance.
  uint64_t debt = cost * ELAPSED_TIME_PER_COST;
  debt -= MIN(debt, (uint64_t)load_mean(&group->mean_duration));
  if (debt == 0) {
    return 1;
  }
  uint32_t period = choose_period(group, earlier_count, time);
  if (!draw_one_in(period, time)) {
    return 0;
  }
  add_debt(time, debt);
  return period;
}
