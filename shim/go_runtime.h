// The Go runtime, as internal/tools/buildlib has patched it: it starts only when a loader needs it, and has no thread
// of its own. Go code runs on the calling thread, and on one thread at a time.
#ifndef CLTAP_GO_RUNTIME_H
#define CLTAP_GO_RUNTIME_H

#include "../layer/base.h"

// Of two copies of the library in one process, the first does the work.
bool is_first_copy(void);
// Waits until no other thread is in Go, and starts the runtime if need be. Returns false if Go may not be called.
// Otherwise leave_go must follow. The two may nest: a vendor that is itself a loader calls back in.
bool enter_go(void);
// Like enter_go, but returns false if another thread is in Go.
bool try_enter_go(void);
bool is_in_go(void);
// Restores the thread's errno and cancellation state too.
void leave_go(void);

#endif
