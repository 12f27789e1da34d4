// The process's trace file. It is created when the first run is mapped. docs/format.md has its layout.
#ifndef CLTAP_TRACE_FILE_H
#define CLTAP_TRACE_FILE_H

#include "slots.h"

// Every other error is the operating system's.
enum {
  ERROR_NO_SLOT = -1, // the size limit leaves none for the stream
  ERROR_NO_MEMORY = -2,
};

// A run is adjacent slots that are mapped together.
struct run {
  uint8_t *address; // NULL if nothing is mapped
  size_t size;
  struct slot_range slots;
};

void init_trace_file(void);
struct slot_layout get_slot_layout(void);

// Maps a run of up to `size` bytes, and of at least one slot. Its slots are empty. Returns 0 or an error.
int map_run(struct run *run, size_t size);
// Allows the run's slots to be reused.
void release_run(const struct run *run);
void unmap_run(struct run *run);

// Reports whether the size limit leaves a slot for one more stream.
bool has_slot_for_new_stream(void);
void count_new_stream(bool is_thread_stream);
// Returns true once for each quarter of the size limit that has been written, from when the file is half full.
bool take_snapshot_request(void);
void raise_peak_memory(uint64_t byte_count);
void count_dropped_call(void);
void count_unnamed_object(void);
// Stores the reason for dropped calls in the file, and warns of the first.
void report_write_error(int error);

void lock_trace_file(void);
void unlock_trace_file(void);
// Detaches a forked child from its parent's file. The caller holds the lock.
void reset_trace_file_after_fork(void);

#endif
