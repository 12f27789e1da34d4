// The program's samplers, so that a capture can tell one from a scalar argument of the same size.
#ifndef CLTAP_INSTRUMENT_SAMPLERS_H
#define CLTAP_INSTRUMENT_SAMPLERS_H

#include "state.h"

// The caller holds LOCK_STATE.
bool is_live_sampler(const void *handle);

#endif
