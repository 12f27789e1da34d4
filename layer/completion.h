// Counts the event callbacks of timed commands, and waits for those that are overdue.
//
// A driver may run a callback after the program's wait for the command has returned, and keeps the event alive until
// then. The program could see that in a reference count or in when its context is destroyed, and at exit the command
// would lose its record. So at those points the library waits for the callbacks of commands that are known to be
// complete. It never waits for a command.
#ifndef CLTAP_COMPLETION_H
#define CLTAP_COMPLETION_H

#include "object_table.h"

// These two enclose the time in which the driver has a callback to run, or a sample is deferred.
// The first returns the new started count.
uint64_t count_started_callback(struct queue_state *queue);
void count_finished_callback(struct queue_state *queue);

// Returns how many callbacks the queue has started. `queue` may be NULL.
uint64_t get_started_count(const struct queue_state *queue);
// Says that the commands of the queue's first `started_count` callbacks are complete. `queue` may be NULL.
void mark_commands_complete(struct queue_state *queue, uint64_t started_count);
// Says that the commands of these events are complete. The handles are the driver's.
void mark_events_complete(bool is_proxy, cl_uint count, const cl_event *events);

COLD void wait_for_overdue_callbacks(void);
// PoCL 3.1 runs no callback for the commands that a failed user event cancels.
COLD void expect_lost_callbacks(void);
void reset_completion_after_fork(void);

#endif
