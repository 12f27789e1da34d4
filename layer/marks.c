#include "marks.h"

#include <stdlib.h>

enum {
  MAX_SAVED_RANGE_COUNT = 4096, // in all threads, since a thread may exit without writing its own
  MAX_PARENT_SIZE = 64,         // A traceparent has 55 characters.
};

struct saved_range {
  struct saved_range *next;
  uint64_t time;
  char parent[MAX_PARENT_SIZE];
  char name[];
};

static THREAD_LOCAL struct saved_range *innermost_range;
static THREAD_LOCAL char current_parent[MAX_PARENT_SIZE];
static int saved_range_count;

static void write_mark(struct stream *stream, unsigned op, uint64_t time, const char *text) {
  write_record(stream, op, time, text, strlen(text));
  if (op == OP_RANGE_BEGIN && !stream->is_discarding) {
    stream->range_count++;
  }
}

static void save_range(const char *name) {
  size_t size = strlen(name) + 1;
  struct saved_range *range = NULL;
  if (LOAD_RELAXED(saved_range_count) < MAX_SAVED_RANGE_COUNT) {
    range = malloc(sizeof *range + size);
  }
  if (!range) {
    return;
  }
  range->next = innermost_range;
  range->time = get_system_time();
  memcpy(range->parent, current_parent, sizeof range->parent);
  memcpy(range->name, name, size);
  innermost_range = range;
  ADD_AND_FETCH(saved_range_count, 1);
}

// Frees a range, and returns the next in its list.
static struct saved_range *free_range(struct saved_range *range) {
  struct saved_range *next = range->next;
  free(range);
  ADD_AND_FETCH(saved_range_count, -1);
  return next;
}

void add_mark(struct stream *stream, unsigned op, const char *text) {
  if (op == OP_PARENT) {
    strncpy(current_parent, text, sizeof current_parent - 1);
  }
  if (stream) {
    write_mark(stream, op, read_clock(&stream->clock), text);
  } else if (op == OP_RANGE_BEGIN) {
    save_range(text);
  } else if (op == OP_RANGE_END && innermost_range) {
    innermost_range = free_range(innermost_range);
  }
}

static struct saved_range *take_ranges_outermost_first(void) {
  struct saved_range *outermost = NULL;
  while (innermost_range) {
    struct saved_range *range = innermost_range;
    innermost_range = range->next;
    range->next = outermost;
    outermost = range;
  }
  return outermost;
}

void write_saved_marks(struct stream *stream) {
  bool has_ranges = innermost_range != NULL;
  for (struct saved_range *range = take_ranges_outermost_first(); range; range = free_range(range)) {
    write_mark(stream, OP_PARENT, range->time, range->parent);
    write_mark(stream, OP_RANGE_BEGIN, range->time, range->name);
  }
  if (has_ranges || current_parent[0] != '\0') {
    write_mark(stream, OP_PARENT, read_clock(&stream->clock), current_parent);
  }
}
