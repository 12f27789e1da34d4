// Labels, notes, modules and stacks. They go in a stream whose slots are never reused, and also stay in memory, so
// that they can be written after a write error has ended, and all but the notes again in a forked child's file.
#ifndef CLTAP_METADATA_H
#define CLTAP_METADATA_H

#include "base.h"

enum { MAX_LABEL_SIZE = 4096 };

// Each of these returns the number of the record with this content. It returns 0 if memory is exhausted, or if such
// records have filled their share of the size limit.
uint32_t intern_label(const char *text);
uint32_t intern_frame_label(const char *text, size_t size);
// Labels that describe a kernel or its program may fill half of the share of labels, which leaves the rest for names.
uint32_t intern_description(const char *text);
uint32_t intern_module(const uint8_t *payload, size_t size);
// Whole stacks may fill half of the share of stacks, which leaves the rest for shortened ones.
uint32_t intern_stack(const uint8_t *payload, size_t size, bool is_shortened);

void add_note(const char *json);
// Writes what a write error or a fork has left out of the file.
void write_pending_metadata(void);

void lock_metadata(void);
void unlock_metadata(void);
// The caller holds the lock.
void reset_metadata_after_fork(void);

#endif
