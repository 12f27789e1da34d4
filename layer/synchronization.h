// CLTAP_SYNC: waits for each command as it is enqueued, so that a fault shows at the call that caused it.
#ifndef CLTAP_SYNCHRONIZATION_H
#define CLTAP_SYNCHRONIZATION_H

#include "call.h"

// Comes after a successful enqueue, and extends the call's duration. Reports whether it waited.
COLD bool wait_for_command(struct call *call);
// A command may depend on a user event that the program has yet to set, so none is waited for while one exists.
// `event` may be NULL.
COLD void add_unset_user_event(struct object *event);
COLD void remove_unset_user_event(struct object *event);

#endif
