// One intercepted call. A generated interceptor runs these steps:
//
//   begin_call, [capture_stack], begin_entry, [record and translate the inputs], end_entry,
//   restore_last_error, [call the driver], stop_timer,
//   begin_exit, [record and translate the outputs], end_exit, end_call
//
// Invariants:
// - The entry record is in the mapped file before the driver is called.
// - No lock of the library's is held while the driver or the program runs.
// - Memory that the driver might refuse without reading passes is_readable before it is read.
// - The program's errno and cancellation state do not change, and no failure ends the process.
// - On Windows the driver gets the program's last error, and the program the driver's.
// - A call enters Go only once in a forked child, to prune the trace directory.
//
// The compiler keeps a call in registers unless its address escapes. So a function that the busiest interceptors
// reach is either inline or takes the call by value.
#ifndef CLTAP_CALL_H
#define CLTAP_CALL_H

#include "object_table.h"
#include "routes.h"
#include "threads.h"

enum {
  MAX_CALL_OBJECT_COUNT = 16,
  MAX_VALUE_SIZE = 256 << 20, // in bytes, of one argument
};

// The arrays of a call, which need no initialization.
struct call_storage {
  struct object *objects[MAX_CALL_OBJECT_COUNT];
  _Alignas(16) uint8_t scratch[256];
  struct stream fallback_stream; // for a thread that cannot get a stream
};

struct heap_block;

struct call {
  uint8_t *cursor;  // where the open record's next value goes
  uint8_t *payload; // where its first value went
  struct stream *stream;
  struct route *route;
  struct route *outer_route;
  struct call_storage *storage;
  struct object *first_object; // a copy of storage->objects[0], or NULL
  struct heap_block *heap_blocks;
  uintptr_t readable_page; // the last that is_readable probed
  uint64_t end_time;
  cl_int status;
  uint32_t sample_period;          // if the outcome is TIMING_TIMED
  struct os_last_error last_error; // the program's, and then the driver's
  uint16_t function_index;         // as the trace has it
  uint16_t scratch_size;
  uint8_t object_count; // in storage->objects: one for each handle among the inputs, NULL if it is unknown
  uint8_t outcome;      // a timing, or FREED_BIT
  bool is_proxy;
  bool is_out_of_memory; // so the inputs could not be translated, and the driver must not get them
};

// Returns memory that lasts until end_call, or NULL.
void *allocate_temporary(struct call *call, size_t size);
// Returns a temporary copy for the driver. On failure it sets is_out_of_memory, and returns NULL.
void *copy_for_driver(struct call *call, const void *original, size_t size);
void free_heap_blocks(struct heap_block *blocks);
COLD struct stream *prepare_call_stream(struct call_storage *storage);

// Returns a call with no stream, for the library's own use of a route.
ALWAYS_INLINE struct call make_call(struct route *route, struct call_storage *storage) {
  return (struct call){.route = route, .storage = storage, .is_proxy = route->is_proxy};
}

// Reports whether a nested call shows the outer route's library to be a wrapper. A driver that calls its own exported
// functions can reach a loader too, but never with the function that it is running.
ALWAYS_INLINE bool is_forwarded_call(const struct route *outer_route, unsigned function) {
  return function <= FUNCTION_clGetDeviceIDs && outer_route->attach_mode == ATTACH_DIRECT &&
         function == current_thread.direct_function;
}

// Reports whether a call inside one of `outer_route` is a part of that call. Proxies must be translated even then.
ALWAYS_INLINE bool is_recorded_by_outer_route(struct route *route, struct route *outer_route, unsigned function) {
  if (route == outer_route || outer_route == &callback_route) {
    return false;
  }
  if (route->attach_mode != ATTACH_DIRECT && is_forwarded_call(outer_route, function)) {
    STORE_RELAXED(outer_route->inner_route, route);
  }
  return route->attach_mode == ATTACH_TABLE || (outer_route->attach_mode == ATTACH_DIRECT && !route->is_proxy);
}

// These two enclose a callback of the program's, whose calls are no part of the call that it runs in.
ALWAYS_INLINE struct route *enter_program_callback(void) {
  struct route *outer_route = current_thread.active_route;
  current_thread.active_route = outer_route ? &callback_route : NULL;
  return outer_route;
}

ALWAYS_INLINE void leave_program_callback(struct route *outer_route) {
  current_thread.active_route = outer_route;
}

// Returns false for a call that another route is recording already, which then goes straight on.
ALWAYS_INLINE bool begin_call(struct call *call, struct call_storage *storage, unsigned function) {
  struct route *route = &routes[current_thread.route_index];
  __asm__("" : "+r"(route)); // Stops the compiler from computing the address again at each use.
  *call = make_call(route, storage);
  call->last_error = os_get_last_error();
  call->outer_route = current_thread.active_route;
  if (UNLIKELY(call->outer_route) && is_recorded_by_outer_route(route, call->outer_route, function)) {
    return false;
  }
  call->stream = current_thread.stream;
  if (UNLIKELY(!call->stream || !has_capacity(call->stream, (size_t)2 * FIXED_RECORD_SIZE))) {
    call->stream = prepare_call_stream(storage);
  }
  current_thread.active_route = route;
  return true;
}

ALWAYS_INLINE void end_call(struct call *call) {
  current_thread.active_route = call->outer_route;
  if (UNLIKELY(call->heap_blocks)) {
    free_heap_blocks(call->heap_blocks);
  }
  os_set_last_error(call->last_error);
}

ALWAYS_INLINE void begin_entry(struct call *call, unsigned function_index) {
  struct stream *stream = call->stream;
  call->function_index = (uint16_t)function_index;
  __builtin_prefetch(stream->next_record + 256, 1); // The prefault thread's core has the page in its cache.
  call->payload = write_record_head(stream, OP_ENTER + function_index, read_clock(&stream->clock));
  call->cursor = call->payload;
}

ALWAYS_INLINE void end_entry(struct call *call, unsigned function_index) {
  commit_record(call->stream, OP_ENTER + function_index, call->payload, call->cursor);
}

ALWAYS_INLINE void restore_last_error(const struct call *call) {
  os_set_last_error(call->last_error);
}

ALWAYS_INLINE void stop_timer(struct call *call, cl_int status) {
  call->last_error = os_get_last_error();
  call->end_time = read_clock(&call->stream->clock);
  call->status = status;
}

ALWAYS_INLINE void put_number(struct call *call, uint64_t number) {
  call->cursor = write_varint(call->cursor, number);
}

ALWAYS_INLINE void put_enum(struct call *call, uint64_t number) {
  call->cursor = write_enum_varint(call->cursor, number);
}

// `byte_count` is what the call moved or allocated.
ALWAYS_INLINE void begin_exit(struct call *call, uint64_t byte_count, bool has_outputs) {
  call->payload = begin_record(call->stream, OP_EXIT, call->end_time);
  call->cursor = call->payload;
  if (has_outputs || UNLIKELY(call->status != CL_SUCCESS || call->outcome != 0 || byte_count != 0)) {
    put_number(call, -(uint32_t)call->status);
    put_number(call, byte_count << BYTES_SHIFT | call->outcome);
  }
  if (call->outcome == TIMING_TIMED) {
    put_number(call, call->sample_period);
  }
}

ALWAYS_INLINE void end_exit(struct call *call) {
  commit_record(call->stream, OP_EXIT, call->payload, call->cursor);
}

// Stores CL_OUT_OF_HOST_MEMORY, for a function that returns a pointer.
ALWAYS_INLINE void *fail_out_of_memory(cl_int *errcode_ret) {
  if (errcode_ret) {
    *errcode_ret = CL_OUT_OF_HOST_MEMORY;
  }
  return NULL;
}

ALWAYS_INLINE void add_call_object(struct call *call, struct object *object) {
  if (call->object_count == 0) {
    call->first_object = object;
  }
  if (call->object_count < MAX_CALL_OBJECT_COUNT) {
    call->storage->objects[call->object_count++] = object;
  }
}

// Returns the call's object at `index` if it is of that kind, and otherwise NULL.
ALWAYS_INLINE struct object *get_call_object(const struct call *call, unsigned index, unsigned kind) {
  struct object *object = call->first_object;
  if (index > 0) {
    object = index < call->object_count ? call->storage->objects[index] : NULL;
  }
  return get_kind(object) == kind ? object : NULL;
}

// Reports whether the program's memory can be read. Memory off the thread's stack costs a system call for each page.
ALWAYS_INLINE bool is_readable(struct call *call, const void *memory, size_t size) {
  if (LIKELY(is_on_stack(memory, size))) {
    return true;
  }
  uintptr_t address = (uintptr_t)memory;
  if (address < OS_MIN_PAGE_SIZE || size > MAX_VALUE_SIZE) {
    return false;
  }
  uintptr_t page = address - address % OS_MIN_PAGE_SIZE;
  if (size == 0 || (page == call->readable_page && address - page + size <= OS_MIN_PAGE_SIZE)) {
    return true;
  }
  if (!os_is_memory_readable(address, size)) {
    return false;
  }
  call->readable_page = page;
  return true;
}

// Like is_readable, for an array whose size in bytes could overflow.
ALWAYS_INLINE bool is_array_readable(struct call *call, const void *elements, size_t count, size_t element_size) {
  return count <= MAX_VALUE_SIZE && is_readable(call, elements, count * element_size);
}

#endif
