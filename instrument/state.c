#include "state.h"

#include <search.h>

struct features features;
struct recorder_services recorder;

static int compare_entries(const void *left, const void *right) {
  uintptr_t left_handle = (uintptr_t)((const struct table_entry *)left)->handle;
  uintptr_t right_handle = (uintptr_t)((const struct table_entry *)right)->handle;
  return (left_handle > right_handle) - (left_handle < right_handle);
}

void *find_entry(void **table, const void *handle) {
  void **node = tfind(&(struct table_entry){.handle = handle}, table, compare_entries);
  return node ? *node : NULL;
}

bool add_entry(void **table, struct table_entry *entry) {
  void **node = tsearch(entry, table, compare_entries);
  return node && *node == entry;
}

void remove_entry(void **table, const struct table_entry *entry) {
  tdelete(entry, table, compare_entries);
}
