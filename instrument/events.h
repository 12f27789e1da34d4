// The program's events. For an inspected launch it gets an event that follows the snapshots, which answers queries as
// the launch's own event would. So nothing that waits for the launch can change its memory before that has been read.
#ifndef CLTAP_INSTRUMENT_EVENTS_H
#define CLTAP_INSTRUMENT_EVENTS_H

#include "state.h"

// Makes `substitute` answer for `launch_event`, and takes over the caller's reference to the latter. Returns false, and
// changes nothing, if memory is exhausted.
bool add_substitute_event(cl_event substitute, cl_event launch_event);
bool has_unset_user_events(void);
// Reports whether the thread is running one of the program's event callbacks.
bool is_in_event_callback(void);

#endif
