// Records handles, and translates them between the program's and the driver's. These differ only behind proxies.
//
// A pass_ function takes what the program gave and returns what the driver is to get. A return_ function takes what
// the driver gave and returns, or stores, what the program is to get.
#ifndef CLTAP_HANDLES_H
#define CLTAP_HANDLES_H

#include "handle_encoding.h"
#include "objects.h"
#include "values.h"

// Records and translates an array of handles.
void *pass_handles(struct call *call, const void *handles, size_t count);
void return_handles(struct call *call, void *handles, size_t count, unsigned kind, enum object_origin origin);

ALWAYS_INLINE void put_object(struct call *call, const struct object *object) {
  uint64_t packed_handle = LOAD_ACQUIRE(object->packed_handle);
  size_t size = packed_handle >> 56;
  if (UNLIKELY(size == 0 || get_reference_count(object) == 0) && (size == 0 || is_released(object))) {
    call->cursor = write_handle(call->cursor, object);
    return;
  }
  __builtin_memcpy(call->cursor, &packed_handle, sizeof packed_handle);
  call->cursor += size;
}

// Records `object`, or the address `handle` if there is no object.
ALWAYS_INLINE void put_handle(struct call *call, const struct object *object, const void *handle) {
  if (LIKELY(object)) {
    put_object(call, object);
  } else if (handle) {
    put_number(call, KIND_RAW);
    put_number(call, (uintptr_t)handle);
  } else {
    put_number(call, 0);
  }
}

// Translates a handle without recording it.
ALWAYS_INLINE void *get_real_handle(const struct call *call, const void *handle) {
  struct object *object = call->is_proxy ? find_proxy(handle) : NULL;
  return object ? LOAD_RELAXED(object->real) : (void *)handle;
}

ALWAYS_INLINE void *pass_handle(struct call *call, const void *handle) {
  struct object *object = find_handle(call, handle);
  put_handle(call, object, handle);
  add_call_object(call, object);
  return object ? LOAD_RELAXED(object->real) : (void *)handle;
}

ALWAYS_INLINE void *return_handle(struct call *call, void *real, unsigned kind, enum object_origin origin) {
  struct object *object = real ? register_object(call, real, kind, origin) : NULL;
  put_handle(call, object, real);
  return object && call->is_proxy ? object : real;
}

#endif
