// Holds a selected launch's memory still while the cltap command reads it, before the launch and after it.
//
// The enqueuing thread waits for each of the two states itself, unless that could deadlock or exceeds a timeout. Then a
// user event, the gate, delays what must not run yet, and a thread of the capture's waits and opens the gate. A gate
// delays only commands that depend on the launch anyway.
#ifndef CLTAP_INSTRUMENT_CAPTURE_H
#define CLTAP_INSTRUMENT_CAPTURE_H

#include "launches.h"

// Enqueues the launch, and captures it if the control file selects it.
cl_int capture_launch(const struct driver *driver, const struct launch *launch, cl_event *event);

#endif
