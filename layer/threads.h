// The state of each thread that records. A thread gets a stream at its first record, and when it exits a later
// thread takes the stream over.
#ifndef CLTAP_THREADS_H
#define CLTAP_THREADS_H

#include "stream.h"

struct route;
struct stack_cache;

struct thread {
  uint32_t route_index;       // of the call that is starting. The generated entry points store it, at offset 0.
  uint32_t direct_function;   // of the last call that entered a direct route
  struct stream *stream;      // NULL before the thread's first record
  struct route *active_route; // of the innermost open call, or NULL
  // Up to STACK_MARGIN bytes can be read from any address in this range.
  struct os_address_range stack;
  struct stack_cache *stack_cache; // NULL before the first stack. It passes to a later thread with the stream.
};

enum { STACK_MARGIN = 16 };

#ifdef _WIN32
_Static_assert(sizeof(struct thread) <= OS_THREAD_STORAGE_SIZE, "struct thread fits in the thread's storage");
#define current_thread (*(struct thread *)os_get_thread_storage())
#else
extern HIDDEN THREAD_LOCAL struct thread current_thread;
#endif

ALWAYS_INLINE bool is_on_stack(const void *memory, size_t size) {
  uintptr_t offset = (uintptr_t)memory - current_thread.stack.start;
  return offset < current_thread.stack.size && (size <= STACK_MARGIN || size <= current_thread.stack.size - offset);
}

void init_threads(void);
// Returns the calling thread's stream, with capacity for an entry and an exit record unless it discards records.
// Returns NULL if memory is exhausted.
struct stream *prepare_thread_stream(void);

void lock_threads(void);
void unlock_threads(void);
// The caller holds the lock.
void reset_threads_after_fork(void);

#endif
