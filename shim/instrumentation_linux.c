#include "instrumentation.h"

#include "../instrument/interface.h"
#include "../layer/notifications.h"
#include "../layer/stacks.h"
#include "../layer/threads.h"

static struct call_id get_call_id(void) {
  const struct stream *stream = current_thread.stream;
  if (!stream) {
    return (struct call_id){0};
  }
  return (struct call_id){stream->id, stream->call_count + stream->range_count - 1};
}

// The driver may run this on any thread, also inside one of the program's calls.
static void write_extension(const void *payload, size_t size) {
  struct stream *stream = prepare_thread_stream();
  if (stream) {
    write_record(stream, OP_EXTENSION, read_clock(&stream->clock), payload, size);
  }
}

static void record_stack(void) {
  if (current_thread.stream) {
    record_call_stack(current_thread.stream);
  }
}

bool instrument_table(uintptr_t entry_point, const char *features, uintptr_t *table, size_t slot_count) {
  const struct recorder_services services = {get_call_id, write_extension, record_stack, mute_notifications,
                                             unmute_notifications};
  return ((instrument_table_fn)entry_point)(&services, features, (void **)table, slot_count);
}
