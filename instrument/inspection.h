// An inspection is the snapshots of one launch's memory, from when they are enqueued until they have been compared.
#ifndef CLTAP_INSTRUMENT_INSPECTION_H
#define CLTAP_INSTRUMENT_INSPECTION_H

#include "chain.h"
#include "kernels.h"

struct inspection;

// Takes over the references in `arguments`. Returns NULL if there is nothing to read, or no memory for it.
// With `may_read_before` unset, only guards are inspected. With `may_wait` set, it may wait for earlier inspections
// to free their memory.
struct inspection *begin_inspection(struct chain *chain, bool is_out_of_order, const struct memory_argument *arguments,
                                    size_t argument_count, bool may_read_before, bool may_wait);
// These two extend the chain: before the launch, and after it.
void enqueue_initial_snapshots(struct inspection *inspection, struct chain *chain);
void enqueue_final_snapshots(struct inspection *inspection, struct chain *chain);
// Has the inspection evaluated and freed when the chain's last command completes.
void submit_inspection(struct inspection *inspection, const struct chain *chain);

// A driver may run its callbacks after a wait has returned, and the program may exit before then. So a thread that
// has waited evaluates what it knows to be complete.

// Returns a serial that covers the inspections that have been submitted so far.
uint64_t get_inspection_serial(void);
// Takes a wait for all earlier commands of the queue, or with `is_finish` unset for a blocking command on it.
void evaluate_queue(cl_command_queue queue, uint64_t serial, bool is_finish);
// Takes an event that is complete.
void evaluate_event(cl_event event);

#endif
