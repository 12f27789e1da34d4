#include "notifications.h"

#include "call.h"

typedef void (*notify_function)(const char *message, const void *details, size_t size, void *user_data);

// Each distinct callback of the program's gets one filter. Callbacks beyond the last filter stay unfiltered.
#define FOR_EIGHT_FILTERS(apply, row)                                                                                  \
  apply(row, 0) apply(row, 1) apply(row, 2) apply(row, 3) apply(row, 4) apply(row, 5) apply(row, 6) apply(row, 7)
#define FOR_EACH_FILTER(apply)                                                                                         \
  FOR_EIGHT_FILTERS(apply, 0)                                                                                          \
  FOR_EIGHT_FILTERS(apply, 1)                                                                                          \
  FOR_EIGHT_FILTERS(apply, 2)                                                                                          \
  FOR_EIGHT_FILTERS(apply, 3)

enum { FILTER_COUNT = 32 };

static void *callbacks[FILTER_COUNT];
static THREAD_LOCAL uint32_t mute_depth;

#define DEFINE_FILTER(row, column)                                                                                     \
  static void filter_##row##column(const char *message, const void *details, size_t size, void *user_data) {           \
    if (mute_depth == 0) {                                                                                             \
      struct route *outer_route = enter_program_callback();                                                            \
      ((notify_function)LOAD_ACQUIRE(callbacks[8 * (row) + (column)]))(message, details, size, user_data);             \
      leave_program_callback(outer_route);                                                                             \
    }                                                                                                                  \
  }
FOR_EACH_FILTER(DEFINE_FILTER)

#define LIST_FILTER(row, column) filter_##row##column,
static const notify_function filters[FILTER_COUNT] = {FOR_EACH_FILTER(LIST_FILTER)};

void *filter_notifications(void *callback) {
  for (size_t i = 0; callback && i < FILTER_COUNT; i++) {
    void *current = NULL;
    if (COMPARE_AND_SWAP(callbacks[i], current, callback) || current == callback) {
      return (void *)filters[i];
    }
  }
  return callback;
}

void mute_notifications(void) {
  mute_depth++;
}

void unmute_notifications(void) {
  mute_depth--;
}
