// What every module of the instrumentation shares.
#ifndef CLTAP_INSTRUMENT_STATE_H
#define CLTAP_INSTRUMENT_STATE_H

#include "../layer/api_gen.h"
#include "interface.h"

// The functions that one instrumented table leads to.
struct driver {
  void *next[SLOT_COUNT];
};

#define NEXT(driver, name) ((name##_fn)(driver)->next[FUNCTION_##name])

struct features {
  bool is_checking;         // observations are added to the trace
  bool has_guards;          // guard bytes surround buffers and SVM allocations
  bool compares_contents;   // a launch's memory is read before and after it
  bool watches_host_memory; // the sources of non-blocking transfers are compared
};

extern struct features features;
extern struct recorder_services recorder;

// The first member of a record that is found by a handle.
struct table_entry {
  const void *handle;
  uint32_t program_reference_count;
};

// The caller of these three holds LOCK_STATE. `table` points to a pointer that is initially NULL.
void *find_entry(void **table, const void *handle);
// Returns false if memory is exhausted or the handle has an entry.
bool add_entry(void **table, struct table_entry *entry);
void remove_entry(void **table, const struct table_entry *entry);

#endif
