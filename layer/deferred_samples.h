// Samples whose events the library retains for a moment, to do without a callback.
//
// On NVIDIA's driver one event callback slows every later launch, and callbacks on non-blocking reads can deadlock. So
// there a sample is deferred until it is complete. A driver refuses a command's times until then. Invariants:
// - A sample is recorded or given a callback before the program can observe the retained event.
// - A helper thread polls the samples that are 20 ms old, and sets no callback. So one of an idle or blocked program
//   is not delayed for long, and a command without a record has not succeeded.
#ifndef CLTAP_DEFERRED_SAMPLES_H
#define CLTAP_DEFERRED_SAMPLES_H

#include "samples.h"

// Returns false if the sample needs a callback after all. Otherwise it retains the event, and counts as a started
// callback.
bool defer_sample(const struct sample *sample, uint64_t time);
// Records the samples that completion.h knows to be complete.
void record_completed_samples(void);
// Records each sample, or gives it a callback, so that no event stays retained.
COLD void release_deferred_samples(void);
void reset_deferred_samples_after_fork(void);

#endif
