#include "inspection.h"

#include <stdlib.h>
#include <string.h>

#include "comparison.h"
#include "observation.h"
#include "os.h"

enum {
  MAX_CONTENTS_SIZE = 128 << 20,             // of one argument
  MAX_PENDING_SIZE = 512 << 20,              // of the snapshots of all pending inspections
  MAX_PENDING_SIZE_WITH_GUARDS = 1536 << 20, // from MAX_PENDING_SIZE up to this, only guards are read
  PROGRESS_TIMEOUT_SECONDS = 2,
  GUARDS_SIZE = 2 * GUARD_SIZE,
};

// A snapshot has the first guard, then the contents if they are read, then the second guard.
struct inspected_memory {
  struct memory_argument argument;
  size_t guard_size;    // 0 without guards
  size_t contents_size; // 0 if the contents are not read
  uint8_t *pattern;     // to write to the guards first, or NULL
  uint8_t *before;      // NULL if the guards are compared with what they held when last seen
  uint8_t *after;
  uint64_t concurrency_count; // the memory's, before this inspection
  bool is_valid;              // every command has been enqueued
};

struct inspection {
  struct inspection *previous; // among the submitted ones, oldest first
  struct inspection *next;
  struct call_id call;
  cl_command_queue queue;
  bool is_out_of_order;
  bool is_launched;
  bool has_ended; // so it is no longer among the submitted ones
  cl_event event; // only to compare with: its last command's
  uint64_t serial;
  size_t snapshots_size;
  size_t memory_count;
  struct inspected_memory memories[];
};

// Ends a snapshot until it has been read. PoCL reports a command that it has cancelled as complete, and the clFinish of
// rusticl 22.3 does not wait for commands that were flushed before.
static const uint8_t unread_marker[] = {0xC1, 0x7A, 0x9E, 0x53, 0xD4, 0x2B, 0x86, 0xF7, 0x3D, 0xE9, 0x64, 0xB8};

// LOCK_INSPECTIONS protects these.
static struct inspection submitted = {.previous = &submitted, .next = &submitted};
static uint64_t last_serial;
static size_t pending_size;
static bool is_stalled; // a wait for memory has timed out, and no inspection has ended since

static struct memory *get_root(struct memory *memory) {
  return memory->parent ? memory->parent : memory;
}

static size_t get_snapshot_size(const struct inspected_memory *inspected) {
  return 2 * inspected->guard_size + inspected->contents_size;
}

static size_t get_marker_size(const struct inspected_memory *inspected) {
  return MIN(get_snapshot_size(inspected), sizeof unread_marker);
}

static uint8_t *get_marker(const struct inspected_memory *inspected) {
  return inspected->after + get_snapshot_size(inspected) - get_marker_size(inspected);
}

static bool are_snapshots_read(const struct inspection *inspection) {
  for (size_t i = 0; i < inspection->memory_count; i++) {
    const struct inspected_memory *inspected = &inspection->memories[i];
    if (inspected->is_valid && memcmp(get_marker(inspected), unread_marker, get_marker_size(inspected)) == 0) {
      return false;
    }
  }
  return true;
}

static void fill_pattern(uint8_t guards[GUARDS_SIZE], uint32_t pattern) {
  for (size_t offset = 0; offset < GUARDS_SIZE; offset += sizeof pattern) {
    memcpy(guards + offset, &pattern, sizeof pattern);
  }
}

// Returns the size of the pending snapshots.
static size_t wait_for_memory(const struct chain *chain, bool may_wait) {
  os_lock(LOCK_INSPECTIONS);
  if (pending_size > MAX_PENDING_SIZE && may_wait && !is_stalled) {
    os_unlock(LOCK_INSPECTIONS);
    NEXT(chain->driver, clFlush)(chain->queue);
    os_lock(LOCK_INSPECTIONS);
    while (pending_size > MAX_PENDING_SIZE && !is_stalled) {
      is_stalled = !os_wait_for_progress(PROGRESS_TIMEOUT_SECONDS);
    }
  }
  size_t size = pending_size;
  os_unlock(LOCK_INSPECTIONS);
  return size;
}

// Decides what to read, and allocates the snapshots. Returns false if there is nothing to read.
static bool plan_snapshots(struct inspected_memory *inspected, bool may_read_before) {
  const struct memory *memory = inspected->argument.memory;
  if (may_read_before && features.compares_contents && memory->is_readable && memory->size <= MAX_CONTENTS_SIZE) {
    inspected->contents_size = memory->size;
  }
  // What surrounds a sub-buffer is the program's data, and no pattern.
  if (memory->has_guards && (may_read_before || !memory->parent)) {
    inspected->guard_size = GUARD_SIZE;
  }
  size_t size = get_snapshot_size(inspected);
  if (size == 0) {
    return false;
  }
  bool reads_before = inspected->contents_size > 0 || memory->parent;
  inspected->after = malloc(size);
  inspected->before = reads_before ? malloc(size) : NULL;
  if (!inspected->after || (reads_before && !inspected->before)) {
    free(inspected->after);
    free(inspected->before);
    return false;
  }
  inspected->is_valid = true;
  memcpy(get_marker(inspected), unread_marker, get_marker_size(inspected));
  return true;
}

// The caller holds LOCK_INSPECTIONS.
static void add_pending_use(struct inspection *inspection, struct inspected_memory *inspected) {
  struct memory *root = get_root(inspected->argument.memory);
  cl_command_queue ordering_queue = inspection->is_out_of_order ? NULL : inspection->queue;
  bool is_first = root->pending_inspection_count++ == 0;
  bool follows_pending = !is_first && ordering_queue && root->pending_queue == ordering_queue;
  root->pending_queue = is_first || follows_pending ? ordering_queue : NULL;
  inspected->concurrency_count = root->concurrency_count;
  if (!is_first && !follows_pending) {
    root->concurrency_count++;
  }
  // A buffer has no queue before its first launch, so its guards are written then.
  if (root->has_guards && !root->are_guards_written && !follows_pending) {
    inspected->pattern = malloc(GUARDS_SIZE);
    inspected->is_valid = inspected->pattern != NULL;
  }
  inspection->snapshots_size += get_snapshot_size(inspected) * (inspected->before ? 2 : 1);
}

struct inspection *begin_inspection(struct chain *chain, bool is_out_of_order, const struct memory_argument *arguments,
                                    size_t argument_count, bool may_read_before, bool may_wait) {
  struct call_id call = recorder.get_call_id();
  struct inspection *inspection = NULL;
  size_t used_size = wait_for_memory(chain, may_wait);
  may_read_before = may_read_before && used_size <= MAX_PENDING_SIZE;
  if (used_size <= MAX_PENDING_SIZE_WITH_GUARDS) {
    inspection = calloc(1, sizeof *inspection + argument_count * sizeof *inspection->memories);
  }
  for (size_t i = 0; i < argument_count; i++) {
    struct inspected_memory inspected = {.argument = arguments[i]};
    if (inspection && plan_snapshots(&inspected, may_read_before)) {
      inspection->memories[inspection->memory_count++] = inspected;
    } else {
      release_memory(arguments[i].memory);
    }
  }
  if (!inspection || inspection->memory_count == 0) {
    free(inspection);
    return NULL;
  }
  inspection->call = call;
  inspection->queue = chain->queue;
  inspection->is_out_of_order = is_out_of_order;
  os_lock(LOCK_INSPECTIONS);
  for (size_t i = 0; i < inspection->memory_count; i++) {
    add_pending_use(inspection, &inspection->memories[i]);
  }
  pending_size += inspection->snapshots_size;
  os_unlock(LOCK_INSPECTIONS);
  return inspection;
}

static bool enqueue_snapshot(struct chain *chain, const struct inspected_memory *inspected, uint8_t *snapshot) {
  const struct memory *memory = inspected->argument.memory;
  if (inspected->contents_size == 0) {
    return enqueue_guard_read(chain, memory, snapshot);
  }
  return enqueue_read(chain, memory, memory->storage_offset - inspected->guard_size, get_snapshot_size(inspected),
                      snapshot);
}

void enqueue_initial_snapshots(struct inspection *inspection, struct chain *chain) {
  for (size_t i = 0; i < inspection->memory_count; i++) {
    struct inspected_memory *inspected = &inspection->memories[i];
    const struct memory *root = get_root(inspected->argument.memory);
    if (inspected->pattern) {
      fill_pattern(inspected->pattern, root->guard_pattern);
      inspected->is_valid = enqueue_write(chain, root, 0, GUARD_SIZE, inspected->pattern) &&
                            enqueue_write(chain, root, GUARD_SIZE + root->size, GUARD_SIZE, inspected->pattern);
    }
    if (inspected->is_valid && inspected->before) {
      inspected->is_valid = enqueue_snapshot(chain, inspected, inspected->before);
    }
  }
}

void enqueue_final_snapshots(struct inspection *inspection, struct chain *chain) {
  inspection->is_launched = true;
  for (size_t i = 0; i < inspection->memory_count; i++) {
    struct inspected_memory *inspected = &inspection->memories[i];
    if (inspected->is_valid) {
      inspected->is_valid = enqueue_snapshot(chain, inspected, inspected->after);
    }
  }
}

static void append_difference(struct observation *observation, struct difference difference) {
  append_number(observation, difference.start);
  append_number(observation, difference.end - difference.start);
}

static void append_guard_differences(struct observation *observation, const struct inspected_memory *inspected) {
  struct memory *memory = inspected->argument.memory;
  const uint8_t *after[2] = {inspected->after, inspected->after + GUARD_SIZE + inspected->contents_size};
  static uint8_t pattern[GUARDS_SIZE]; // not on the stack, which may be small in a driver's thread
  const uint8_t *last_seen = memory->damaged_guards;
  if (!last_seen) {
    fill_pattern(pattern, memory->guard_pattern);
    last_seen = pattern;
  }
  bool differs_from_last_seen = false;
  for (size_t side = 0; side < 2; side++) {
    const uint8_t *expected = last_seen + side * GUARD_SIZE;
    differs_from_last_seen |= memcmp(expected, after[side], GUARD_SIZE) != 0;
    if (inspected->before) {
      expected = inspected->before + (after[side] - inspected->after);
    }
    append_difference(observation, find_difference(expected, after[side], GUARD_SIZE));
  }
  if (!differs_from_last_seen || memory->parent) {
    return;
  }
  if (!memory->damaged_guards) {
    memory->damaged_guards = malloc(GUARDS_SIZE);
  }
  for (size_t side = 0; side < 2 && memory->damaged_guards; side++) {
    memcpy(memory->damaged_guards + side * GUARD_SIZE, after[side], GUARD_SIZE);
  }
}

static void append_content_differences(struct observation *observation, const struct inspected_memory *inspected) {
  const uint8_t *before = inspected->before + inspected->guard_size;
  const uint8_t *after = inspected->after + inspected->guard_size;
  size_t size = inspected->contents_size;
  struct difference difference = find_difference(before, after, size);
  append_difference(observation, difference);
  append_number(observation, count_changed_words(before, after, difference));
  for (unsigned width_index = 0; width_index < FLOAT_WIDTH_COUNT; width_index++) {
    struct new_nans nans = find_new_nans(before, after, size, difference, width_index);
    append_number(observation, has_nan(before, size, width_index));
    append_number(observation, nans.count);
    append_number(observation, nans.first_offset);
  }
}

static void append_memory(struct observation *observation, const struct inspected_memory *inspected) {
  struct memory *root = get_root(inspected->argument.memory);
  root->are_guards_written |= inspected->pattern != NULL;
  bool compares_guards = inspected->guard_size > 0 && root->are_guards_written;
  append_number(observation, inspected->argument.index);
  append_number(observation, (compares_guards ? MEMORY_GUARDED : 0) |
                                 (inspected->contents_size > 0 ? MEMORY_COMPARED : 0) |
                                 (root->concurrency_count != inspected->concurrency_count ? MEMORY_CONCURRENT : 0));
  if (compares_guards) {
    append_guard_differences(observation, inspected);
  }
  if (inspected->contents_size > 0) {
    append_content_differences(observation, inspected);
  }
}

static void write_observation(const struct inspection *inspection) {
  struct observation observation = begin_observation(OBSERVATION_LAUNCH, inspection->call);
  for (size_t i = 0; i < inspection->memory_count; i++) {
    if (inspection->memories[i].is_valid) {
      append_memory(&observation, &inspection->memories[i]);
    }
  }
  commit_observation(&observation);
}

// The caller of these three holds LOCK_INSPECTIONS.

static void end_inspection(struct inspection *inspection) {
  for (size_t i = 0; i < inspection->memory_count; i++) {
    get_root(inspection->memories[i].argument.memory)->pending_inspection_count--;
    release_memory(inspection->memories[i].argument.memory);
  }
  inspection->has_ended = true;
  inspection->previous->next = inspection->next;
  inspection->next->previous = inspection->previous;
}

// Takes an inspection that the driver has reported as complete.
static void evaluate_inspection(struct inspection *inspection) {
  if (inspection->is_launched && are_snapshots_read(inspection)) {
    write_observation(inspection);
    end_inspection(inspection);
  }
}

static void evaluate_until(cl_command_queue queue, uint64_t serial, bool includes_out_of_order) {
  struct inspection *next;
  for (struct inspection *pending = submitted.next; pending != &submitted && pending->serial <= serial;
       pending = next) {
    next = pending->next;
    if (pending->queue == queue && (includes_out_of_order || !pending->is_out_of_order)) {
      evaluate_inspection(pending);
    }
  }
}

static void handle_completion(cl_event event, cl_int status, void *user_data) {
  struct inspection *inspection = user_data;
  os_lock(LOCK_INSPECTIONS);
  if (!inspection->has_ended && status == CL_COMPLETE) {
    evaluate_inspection(inspection);
  }
  // After a failure, an earlier command of the chain may still be running.
  bool are_snapshots_unused = inspection->has_ended || (!inspection->is_launched && status == CL_COMPLETE);
  if (!inspection->has_ended) {
    end_inspection(inspection);
  }
  pending_size -= inspection->snapshots_size;
  is_stalled = false;
  os_signal_progress();
  os_unlock(LOCK_INSPECTIONS);
  for (size_t i = 0; i < inspection->memory_count && are_snapshots_unused; i++) {
    free(inspection->memories[i].pattern);
    free(inspection->memories[i].before);
    free(inspection->memories[i].after);
  }
  free(inspection);
}

void submit_inspection(struct inspection *inspection, const struct chain *chain) {
  os_lock(LOCK_INSPECTIONS);
  inspection->event = chain->last_event;
  inspection->serial = ADD_AND_FETCH(last_serial, 1);
  inspection->previous = submitted.previous;
  inspection->next = &submitted;
  submitted.previous->next = inspection;
  submitted.previous = inspection;
  os_unlock(LOCK_INSPECTIONS);
  if (!chain->last_event) {
    handle_completion(NULL, CL_COMPLETE, inspection);
  } else if (NEXT(chain->driver, clSetEventCallback)(chain->last_event, CL_COMPLETE, handle_completion, inspection) !=
             CL_SUCCESS) {
    handle_completion(NULL, CL_OUT_OF_RESOURCES, inspection);
  }
}

uint64_t get_inspection_serial(void) {
  return LOAD_ACQUIRE(last_serial);
}

void evaluate_queue(cl_command_queue queue, uint64_t serial, bool is_finish) {
  os_lock(LOCK_INSPECTIONS);
  evaluate_until(queue, serial, is_finish);
  os_unlock(LOCK_INSPECTIONS);
}

void evaluate_event(cl_event event) {
  os_lock(LOCK_INSPECTIONS);
  struct inspection *pending = submitted.next;
  while (pending != &submitted && pending->event != event) {
    pending = pending->next;
  }
  if (pending != &submitted) {
    evaluate_inspection(pending);
  }
  os_unlock(LOCK_INSPECTIONS);
}
