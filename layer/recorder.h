// Starts recording, and keeps it consistent across fork.
#ifndef CLTAP_RECORDER_H
#define CLTAP_RECORDER_H

#include "routes.h"

// Comes once `settings` is complete. Returns false if memory is exhausted.
bool start_recorder(void);
// Names a platform that the route leads to. Returns its proxy on a route of proxies, and otherwise `platform`.
void *register_platform(struct route *route, void *platform);
// Records a call of cltap.h, which may come before start_recorder. `text` may be NULL.
void record_mark(unsigned op, const char *text);

#endif
