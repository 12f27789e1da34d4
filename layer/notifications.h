// Some drivers tell a context's callback of every call that fails. The program must not hear of the library's own.
#ifndef CLTAP_NOTIFICATIONS_H
#define CLTAP_NOTIFICATIONS_H

#include "base.h"

// Returns a callback that calls `callback` with the same arguments, unless the thread has muted notifications.
// The user data stays the program's, since other callbacks get it too, and drivers differ on where they pass it.
void *filter_notifications(void *callback);

// These two enclose the library's own calls of the driver, and may nest.
void mute_notifications(void);
void unmute_notifications(void);

#endif
