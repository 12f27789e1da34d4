// Supplies one stream with runs, which get longer as the stream writes more.
//
// Faulting in a file's pages costs about as much as all the rest of a call. So a busy stream gets a prefault
// thread, which maps the next run while the stream fills the current one. The stream never waits for it.
#ifndef CLTAP_RUN_SUPPLY_H
#define CLTAP_RUN_SUPPLY_H

#include "os.h"
#include "trace_file.h"

// A zeroed supply is valid.
struct run_supply {
  uint64_t supplied_size;
  bool has_thread;
  // `spare` belongs to the stream while this is set, and otherwise to the prefault thread.
  bool is_spare_ready;
  struct run spare;
  struct run retired; // for the prefault thread to unmap
  os_semaphore refill_semaphore;
  struct os_helper_thread thread;
};

// Returns 0 or an error of map_run.
int acquire_run(struct run_supply *supply, struct run *run);
// Takes back a run whose chunks are full, once its last chunk links to the next.
void retire_run(struct run_supply *supply, struct run *run);
void reset_run_supply_after_fork(struct run_supply *supply);

#endif
