// The operating system's services. No other module includes a system header beyond ISO C and search.h.
#ifndef CLTAP_INSTRUMENT_OS_H
#define CLTAP_INSTRUMENT_OS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Locks are acquired in this order.
enum lock {
  LOCK_INSPECTIONS, // the pending inspections, and their evaluation
  LOCK_UPLOADS,     // the watched host memory
  LOCK_STATE,       // the tables of objects
  LOCK_COUNT,
};

// Makes the locks usable in a forked child. Comes before any other function.
void os_init_locks(void);
void os_lock(enum lock lock);
void os_unlock(enum lock lock);
// Releases LOCK_INSPECTIONS until os_signal_progress is called. Returns false after `timeout_seconds`.
bool os_wait_for_progress(unsigned timeout_seconds);
void os_signal_progress(void);

enum copy_result { COPY_COMPLETE, COPY_UNMAPPED, COPY_UNSUPPORTED };

// Copies memory of this process without a fault, even if another thread is unmapping it.
enum copy_result os_copy_memory(void *destination, const void *source, size_t size);

// A readers-writer lock, apart from those above. Returns false after `timeout_seconds`.
bool os_lock_launches(bool is_exclusive, unsigned timeout_seconds);
void os_unlock_launches(void);

// A local socket that keeps message boundaries, and memory that both of its ends map.
struct connection {
  int descriptor;
  uint8_t *window;
  size_t window_size;
};

bool os_connect(struct connection *connection, const char *directory, const char *name, size_t window_size);
void os_disconnect(struct connection *connection);
bool os_send(const struct connection *connection, const void *message, size_t size);
bool os_receive(const struct connection *connection, void *message, size_t size);

// Maps an existing file for reading and writing, shared. Returns NULL on failure.
void *os_map_file(const char *directory, const char *name, size_t size);
// Matches a shell pattern, in any letter case.
bool os_match_pattern(const char *pattern, const char *name);
// Returns a monotonic time in nanoseconds.
uint64_t os_read_clock(void);
void os_sleep(uint64_t duration_ns);
// Starts a detached thread that blocks all signals.
bool os_start_thread(void *(*function)(void *), void *argument);
void os_call_in_forked_child(void (*function)(void));

#endif
