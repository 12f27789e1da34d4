#include "objects.h"

#include <stdlib.h>

#include "handle_encoding.h"
#include "kernel_descriptions.h"
#include "metadata.h"
#include "queries.h"

// What a record gets when it starts to stand for an object. Finding it may call the driver.
struct identity {
  unsigned kind;
  enum object_origin origin;
  uint32_t label;
};

static uint32_t query_label(const struct call *call, unsigned function, void *real, cl_uint name) {
  struct call_storage storage;
  struct call query = make_call(call->route, &storage);
  size_t size = 0;
  char *text = query_array(&query, function, real, name, &size);
  if (text && size > MAX_LABEL_SIZE) {
    text[MAX_LABEL_SIZE] = '\0';
  }
  uint32_t number = 0;
  if (text) {
    number = name == CL_KERNEL_FUNCTION_NAME ? find_kernel_label(call, real, text) : intern_label(text);
  }
  free_heap_blocks(query.heap_blocks);
  return number;
}

// A queue is created from a context and then a device.
static struct object *get_queue_device(const struct call *call) {
  return get_call_object(call, 1, KIND_DEVICE);
}

ALWAYS_INLINE uint32_t find_label(const struct call *call, void *real, unsigned kind) {
  switch (kind) {
  case KIND_KERNEL:
    return query_label(call, FUNCTION_clGetKernelInfo, real, CL_KERNEL_FUNCTION_NAME);
  case KIND_DEVICE:
    return query_label(call, FUNCTION_clGetDeviceInfo, real, CL_DEVICE_NAME);
  case KIND_QUEUE: {
    struct object *device = get_queue_device(call);
    return device ? get_label(device) : 0;
  }
  default:
    return 0;
  }
}

ALWAYS_INLINE struct object *find_parent(const struct call *call, unsigned kind) {
  struct object *first = call->first_object;
  if (kind == KIND_MEM) { // A sub-buffer, or an image over a buffer, names its parent last.
    struct object *buffer = get_call_object(call, call->object_count - 1U, KIND_MEM);
    return buffer ? buffer : first;
  }
  bool is_copy = get_kind(first) == kind;
  bool is_command_buffer_event = kind == KIND_EVENT && get_kind(first) == KIND_COMMAND_BUFFER;
  return is_copy || is_command_buffer_event ? get_parent(first) : first;
}

static void init_queue_state(const struct call *call, struct object *queue) {
  if (!get_queue_state(queue)) {
    queue->queue = calloc(1, sizeof *queue->queue);
  }
  struct queue_state *state = queue->queue;
  if (!state) {
    return;
  }
  state->device = get_queue_device(call);
  state->device_number = state->device ? get_handle_code(state->device) >> NUMBER_SHIFT : 0;
  state->profiling_method = PROFILING_NONE;
  state->replaces_property_list = false;
}

// The record has one reference. Its kind is stored last, once the fields that depend on it are.
ALWAYS_INLINE void init_object(const struct call *call, struct object *object, struct identity identity) {
  bool is_created = identity.origin == ORIGIN_CREATED;
  struct object *parent = is_created ? find_parent(call, identity.kind) : NULL;
  unsigned flags = (call->is_proxy ? OBJECT_IS_PROXY : 0) | (is_created ? 0 : OBJECT_IS_ADOPTED);
  if (identity.kind == KIND_EVENT && has_flag(parent, OBJECT_HIDES_PROFILING)) {
    flags |= OBJECT_HIDES_PROFILING;
  }
  if (identity.kind == KIND_QUEUE) {
    init_queue_state(call, object);
  } else {
    struct object *cloned = identity.kind == KIND_KERNEL ? get_call_object(call, 0, KIND_KERNEL) : NULL;
    STORE_RELAXED(object->set_arguments, cloned ? LOAD_RELAXED(cloned->set_arguments) : 0);
  }
  STORE_RELEASE(object->dispatch, call->route->table);
  STORE_RELEASE(object->parent, parent);
  STORE_RELAXED(object->flags, flags);
  STORE_RELAXED(object->label_and_creator, identity.label | (uint32_t)call->function_index << LABEL_BITS);
  touch_object(object);
  uint64_t number = take_object_number(identity.kind);
  STORE_RELEASE(object->packed_handle, pack_handle(object, identity.kind, number));
  if (!is_created) {
    ADD_AND_FETCH(object->state, -1);
  }
}

// If the handle is of the object that its record stands for already, updates the record and returns true.
ALWAYS_INLINE bool update_known_object(const struct call *call, struct object *object, unsigned kind,
                                       enum object_origin origin) {
  if (get_kind(object) != kind) {
    return false;
  }
  if (origin == ORIGIN_CREATED) {
    bool was_seen_by_callback = has_flag(object, OBJECT_IS_ADOPTED);
    bool is_default_queue = kind == KIND_QUEUE && get_reference_count(object) > 0; // which is created only once
    if (!was_seen_by_callback && !is_default_queue) {
      return false;
    }
    ADD_AND_FETCH(object->state, 1);
    STORE_RELEASE(object->parent, find_parent(call, kind));
    STORE_RELAXED(object->label_and_creator, get_label(object) | (uint32_t)call->function_index << LABEL_BITS);
    FETCH_AND_CLEAR(object->flags, OBJECT_IS_ADOPTED);
  }
  touch_object(object);
  return true;
}

ALWAYS_INLINE bool can_reuse_record(const struct object *object, unsigned kind) {
  return kind == KIND_QUEUE || get_kind(object) != KIND_QUEUE;
}

// The caller holds the table's lock.
static struct object *add_object(const struct call *call, void *real, struct identity identity) {
  struct object *object = search_bucket(real, call->is_proxy);
  if (object && update_known_object(call, object, identity.kind, identity.origin)) {
    return object;
  }
  if (object && can_reuse_record(object, identity.kind)) {
    if (claim_object(object, real)) { // Otherwise another thread has been shown the same handle.
      init_object(call, object, identity);
    }
    return object;
  }
  if (object) {
    remove_queue(object);
  }
  object = allocate_object(identity.kind);
  if (object) {
    init_object(call, object, identity);
    insert_object(object, real);
  }
  return object;
}

ALWAYS_INLINE struct object *find_or_add_object(const struct call *call, void *real, unsigned kind,
                                                enum object_origin origin) {
  struct object *object = search_bucket(real, call->is_proxy);
  if (object && update_known_object(call, object, kind, origin)) {
    return object;
  }
  struct identity identity = {kind, origin, find_label(call, real, kind)};
  if (object && can_reuse_record(object, kind) && claim_object(object, real)) {
    init_object(call, object, identity);
    return object;
  }
  lock_object_table();
  object = add_object(call, real, identity);
  unlock_object_table();
  return object;
}

// Programs create far more events than anything else, so the compiler specializes the function for them.
struct object *register_object(const struct call *call, void *real, unsigned kind, enum object_origin origin) {
  if (kind == KIND_EVENT && origin == ORIGIN_CREATED) {
    return find_or_add_object(call, real, KIND_EVENT, ORIGIN_CREATED);
  }
  return find_or_add_object(call, real, kind, origin);
}
