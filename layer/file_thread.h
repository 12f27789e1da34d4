// The helper thread that owns the trace file's descriptor.
//
// It has a descriptor table of its own. So the program can neither see nor close the descriptor, and the file
// stays writable after the program drops its privileges, changes its root or uses up its descriptors.
//
// The caller serializes these functions.
#ifndef CLTAP_FILE_THREAD_H
#define CLTAP_FILE_THREAD_H

#include "base.h"

// Starts the thread at the first call, and reports whether it runs.
bool start_file_thread(void);
// Waits for `task` to run on the thread, and returns its result.
int run_on_file_thread(int (*task)(void *argument), void *argument);
void reset_file_thread_after_fork(void);

#endif
