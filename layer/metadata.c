#include "metadata.h"

#include <search.h>
#include <stdlib.h>

#include "stream.h"

enum {
  MAX_LABEL_COUNT = 1 << 20, // MAX_HANDLE_SIZE allows three bytes for a label's number.
  RECORD_OVERHEAD = 16,
  // How many times each share fits in the trace's size limit. slots.h allows them a sixth together.
  LABEL_SHARES_IN_LIMIT = 10,
  STACK_SHARES_IN_LIMIT = 16,
  // These are in bytes.
  MAX_STACK_SHARE = 8 << 20,
  MAX_DESCRIPTION_SHARE = 8 << 20,
};

struct record {
  unsigned op;
  size_t size;
  const void *payload;
};

struct metadata_entry {
  struct record record; // first, so that the tree's keys are entries
  struct metadata_entry *next;
  uint32_t number; // 0 for a note
  bool is_omitted; // a note about the parent of a forked child
  uint8_t payload[];
};

// Protects the variables below. It is acquired before the trace file's lock.
static os_mutex metadata_mutex = OS_MUTEX_INITIALIZER;
static struct stream stream = {.is_permanent = true};
static struct metadata_entry *first_entry;
static struct metadata_entry **last_link = &first_entry;
static struct metadata_entry *first_pending_entry;
static void *entries_by_record; // a tree of all entries but the notes
static uint64_t labels_size;    // in bytes, with the notes
static uint64_t stacks_size;    // in bytes, with their modules and labels
static uint32_t label_count;
static uint32_t module_count;
static uint32_t stack_count;

static void write_pending_entries(void) {
  if (stream.is_discarding && !resume_stream(&stream)) {
    return;
  }
  for (struct metadata_entry *entry = first_pending_entry; entry; entry = entry->next) {
    if (!entry->is_omitted) {
      write_record(&stream, entry->record.op, get_system_time(), entry->payload, entry->record.size);
    }
    if (stream.is_discarding) {
      return;
    }
    STORE_RELAXED(first_pending_entry, entry->next);
  }
}

static struct metadata_entry *create_entry(struct record record) {
  struct metadata_entry *entry = calloc(1, sizeof *entry + record.size);
  if (entry) {
    memcpy(entry->payload, record.payload, record.size);
    entry->record = (struct record){record.op, record.size, entry->payload};
  }
  return entry;
}

static void append_entry(struct metadata_entry *entry, uint64_t *share_size) {
  *last_link = entry;
  last_link = &entry->next;
  *share_size += entry->record.size + RECORD_OVERHEAD;
  if (!first_pending_entry) {
    STORE_RELAXED(first_pending_entry, entry);
  }
  write_pending_entries();
}

static int compare_records(const void *left_record, const void *right_record) {
  const struct record *left = left_record;
  const struct record *right = right_record;
  if (left->op != right->op) {
    return left->op < right->op ? -1 : 1;
  }
  if (left->size != right->size) {
    return left->size < right->size ? -1 : 1;
  }
  return memcmp(left->payload, right->payload, left->size);
}

// Returns a fraction of the trace's size limit, or UINT64_MAX if it has none.
static uint64_t get_share_limit(unsigned shares_in_limit) {
  struct slot_layout layout = get_slot_layout();
  uint64_t limit = (uint64_t)layout.max_slot_count * layout.slot_size / shares_in_limit;
  return limit != 0 ? limit : UINT64_MAX;
}

static uint64_t get_stack_share_limit(void) {
  uint64_t limit = get_share_limit(STACK_SHARES_IN_LIMIT);
  return MIN(limit, MAX_STACK_SHARE);
}

// `count` numbers the records of this kind. A new record is charged to `share_size`, unless that is at `share_limit`.
static uint32_t intern_record(struct record record, uint32_t *count, uint64_t *share_size, uint64_t share_limit) {
  os_lock(&metadata_mutex);
  struct metadata_entry **found = tfind(&record, &entries_by_record, compare_records);
  uint32_t number = found ? (*found)->number : 0;
  if (!found && *count < MAX_LABEL_COUNT && *share_size < share_limit) {
    struct metadata_entry *entry = create_entry(record);
    if (entry && tsearch(entry, &entries_by_record, compare_records)) {
      number = ++*count;
      entry->number = number;
      append_entry(entry, share_size);
    } else {
      free(entry);
    }
  }
  os_unlock(&metadata_mutex);
  return number;
}

uint32_t intern_label(const char *text) {
  struct record record = {OP_LABEL, strlen(text), text};
  uint32_t number = intern_record(record, &label_count, &labels_size, get_share_limit(LABEL_SHARES_IN_LIMIT));
  if (number == 0) {
    count_unnamed_object();
  }
  return number;
}

uint32_t intern_description(const char *text) {
  struct record record = {OP_LABEL, strlen(text), text};
  uint64_t limit = get_share_limit(LABEL_SHARES_IN_LIMIT) / 2;
  return intern_record(record, &label_count, &labels_size, MIN(limit, MAX_DESCRIPTION_SHARE));
}

uint32_t intern_frame_label(const char *text, size_t size) {
  return intern_record((struct record){OP_LABEL, size, text}, &label_count, &stacks_size, get_stack_share_limit());
}

uint32_t intern_module(const uint8_t *payload, size_t size) {
  struct record record = {OP_EXTENSION, size, payload};
  return intern_record(record, &module_count, &stacks_size, get_stack_share_limit());
}

uint32_t intern_stack(const uint8_t *payload, size_t size, bool is_shortened) {
  struct record record = {OP_EXTENSION, size, payload};
  return intern_record(record, &stack_count, &stacks_size, get_stack_share_limit() / (is_shortened ? 1 : 2));
}

void add_note(const char *json) {
  struct metadata_entry *entry = create_entry((struct record){OP_NOTE, strlen(json), json});
  if (entry) {
    os_lock(&metadata_mutex);
    append_entry(entry, &labels_size);
    os_unlock(&metadata_mutex);
  }
}

void write_pending_metadata(void) {
  if (LOAD_RELAXED(first_pending_entry)) {
    os_lock(&metadata_mutex);
    write_pending_entries();
    os_unlock(&metadata_mutex);
  }
}

void lock_metadata(void) {
  os_lock(&metadata_mutex);
}

void unlock_metadata(void) {
  os_unlock(&metadata_mutex);
}

void reset_metadata_after_fork(void) {
  reset_stream_after_fork(&stream);
  stream.is_permanent = true;
  for (struct metadata_entry *entry = first_entry; entry; entry = entry->next) {
    if (entry->record.op == OP_NOTE) {
      entry->is_omitted = true;
    }
  }
  first_pending_entry = first_entry;
}
