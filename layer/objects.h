// Gives the handles that drivers return their names and parents, and counts the program's references.
#ifndef CLTAP_OBJECTS_H
#define CLTAP_OBJECTS_H

#include "call.h"

enum object_origin {
  ORIGIN_CREATED, // the program has got a reference
  ORIGIN_QUERIED,
};

// Returns the record for a driver's handle, or NULL if memory is exhausted. `real` must not be NULL.
struct object *register_object(const struct call *call, void *real, unsigned kind, enum object_origin origin);

// Returns the record for a handle as the program knows it, or NULL. It never reads through the handle.
ALWAYS_INLINE struct object *find_handle(const struct call *call, const void *handle) {
  if (UNLIKELY(!handle)) {
    return NULL;
  }
  return UNLIKELY(call->is_proxy) ? find_proxy(handle) : find_object(handle, false);
}

// Comes before a call that returns handles. A program behind proxies cannot use a handle that has no record.
ALWAYS_INLINE void reserve_objects(struct call *call) {
  if (call->is_proxy && UNLIKELY(LOAD_RELAXED(object_table.is_nearly_full)) && !grow_object_table()) {
    call->is_out_of_memory = true;
  }
}

ALWAYS_INLINE void count_retain(const struct call *call, struct object *object) {
  if (object && call->status == CL_SUCCESS) {
    ADD_AND_FETCH(object->state, 1);
  }
}

// Comes before the driver's release, after which another thread may get the same address.
// Returns the object if it had a reference to give up, and otherwise NULL.
ALWAYS_INLINE struct object *count_release(struct call *call, struct object *object) {
  if (!object || get_reference_count(object) == 0) {
    return NULL;
  }
  touch_object(object);
  if ((uint32_t)ADD_AND_FETCH(object->state, -1) == 0 && !has_flag(object, OBJECT_IS_ADOPTED)) {
    call->outcome = FREED_BIT;
  }
  return object;
}

ALWAYS_INLINE void undo_failed_release(struct call *call, struct object *released) {
  if (released && UNLIKELY(call->status != CL_SUCCESS)) {
    ADD_AND_FETCH(released->state, 1);
    call->outcome = 0;
  }
}

// Comes after a successful call that set an argument of the call's kernel.
ALWAYS_INLINE void mark_argument_set(const struct call *call, cl_uint index) {
  struct object *kernel = get_call_object(call, 0, KIND_KERNEL);
  if (kernel && index < 64 && UNLIKELY(!(LOAD_RELAXED(kernel->set_arguments) >> index & 1))) {
    FETCH_AND_OR(kernel->set_arguments, 1ULL << index);
  }
}

#endif
