#include "callbacks.h"

#include <stdlib.h>

#include "forks.h"
#include "objects.h"

struct closure {
  void *function;
  void *user_data;
  struct route *route;
  struct object *subject; // behind proxies, pinned until the closure is freed
  // These identify the call that registered the callback.
  uint64_t call_index;
  uint32_t stream_id;
  uint32_t function_index;
  uint32_t fork_count;
};

void free_closure(struct closure *closure) {
  if (closure->subject) {
    ADD_AND_FETCH(closure->subject->pin_count, -1);
  }
  free(closure);
}

// Returns the handle that the program knows.
static void *translate_handle(const struct closure *closure, void *real) {
  if (!real || !closure->route->is_proxy) {
    return real;
  }
  struct object *object = closure->subject;
  if (!object) {
    struct call_storage storage;
    struct call call = make_call(closure->route, &storage);
    object = register_object(&call, real, KIND_PROGRAM, ORIGIN_QUERIED);
  } else if (LOAD_ACQUIRE(object->real) != real) {
    object = find_object(real, true);
  }
  return object ? object : real;
}

// Returns the record's time, or 0 if it wrote none. `entry_time` is 0 for the record of the entry.
static uint64_t write_callback_record(const struct closure *closure, uint64_t entry_time) {
  // A forked child's trace lacks the call that registered the callback.
  struct stream *stream = closure->fork_count == get_fork_count() ? prepare_thread_stream() : NULL;
  if (!stream) {
    return 0;
  }
  uint64_t time = read_clock(&stream->clock);
  uint8_t *payload = begin_record(stream, OP_EXTENSION, time);
  uint8_t *cursor = write_varint(payload, entry_time ? EXTENSION_CALLBACK_EXIT : EXTENSION_CALLBACK_ENTRY);
  cursor = write_varint(cursor, closure->stream_id);
  cursor = write_varint(cursor, closure->call_index);
  cursor = write_varint(cursor, closure->function_index);
  if (entry_time) {
    cursor = write_varint(cursor, time - MIN(entry_time, time));
  }
  commit_record(stream, OP_EXTENSION, payload, cursor);
  return time;
}

// Returns the `entry_time` for end_callback.
static uint64_t begin_callback(const struct closure *closure) {
  return write_callback_record(closure, 0);
}

static void end_callback(struct closure *closure, uint64_t entry_time) {
  if (entry_time) {
    write_callback_record(closure, entry_time);
  }
  free_closure(closure);
}

static void call_with_handle(void *real, struct closure *closure) {
  void (*function)(void *, void *) = closure->function;
  uint64_t entry_time = begin_callback(closure);
  struct route *outer_route = enter_program_callback();
  function(translate_handle(closure, real), closure->user_data);
  leave_program_callback(outer_route);
  end_callback(closure, entry_time);
}

static void call_with_status(void *real, cl_int status, struct closure *closure) {
  void (*function)(void *, cl_int, void *) = closure->function;
  uint64_t entry_time = begin_callback(closure);
  struct route *outer_route = enter_program_callback();
  function(translate_handle(closure, real), status, closure->user_data);
  leave_program_callback(outer_route);
  end_callback(closure, entry_time);
}

static void call_with_pointers(void *real, cl_uint count, void **pointers, struct closure *closure) {
  void (*function)(void *, cl_uint, void **, void *) = closure->function;
  uint64_t entry_time = begin_callback(closure);
  struct route *outer_route = enter_program_callback();
  function(translate_handle(closure, real), count, pointers, closure->user_data);
  leave_program_callback(outer_route);
  end_callback(closure, entry_time);
}

struct closure *wrap_callback(struct call *call, struct object *subject, void **function, void **user_data,
                              unsigned parameter_count) {
  static void *const wrappers[] = {[2] = call_with_handle, [3] = call_with_status, [4] = call_with_pointers};
  if (!*function) {
    return NULL;
  }
  struct closure *closure = malloc(sizeof *closure);
  if (!closure) {
    call->is_out_of_memory |= call->is_proxy; // Without proxies, the callback only goes unrecorded.
    return NULL;
  }
  const struct stream *stream = call->stream;
  *closure = (struct closure){
      .function = *function,
      .user_data = *user_data,
      .route = call->route,
      .subject = call->is_proxy ? subject : NULL,
      .call_index = stream->call_count + stream->range_count - 1,
      .stream_id = stream->is_discarding ? 0 : stream->id, // Stream 0 has no calls.
      .function_index = call->function_index,
      .fork_count = get_fork_count(),
  };
  if (closure->subject) {
    ADD_AND_FETCH(subject->pin_count, 1);
  }
  *function = wrappers[parameter_count];
  *user_data = closure;
  return closure;
}
