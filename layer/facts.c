#include "facts.h"

#include "handles.h"
#include "kernel_descriptions.h"
#include "notifications.h"
#include "queries.h"

// A device's limits never change, so each chunk states them once.
static THREAD_LOCAL struct {
  const struct chunk_header *chunk;
  uint64_t chunk_count;
  uint64_t packed_handle;
} last_described_device;

struct result {
  void *bytes; // NULL if there is none
  size_t size;
};

static bool mark_device_described(const struct stream *stream, const struct object *device) {
  uint64_t packed_handle = LOAD_RELAXED(device->packed_handle);
  bool was_described = last_described_device.chunk == stream->chunk &&
                       last_described_device.chunk_count == stream->chunk_count &&
                       last_described_device.packed_handle == packed_handle;
  last_described_device.chunk = stream->chunk;
  last_described_device.chunk_count = stream->chunk_count;
  last_described_device.packed_handle = packed_handle;
  return was_described;
}

// `qualifier` is a device or an argument's index, for a query that takes one.
static bool run_query(const struct call *call, const struct fact *fact, void *real, uintptr_t qualifier,
                      struct result *result) {
  void *function = call->route->next[fact->function];
  size_t capacity = result->size;
  cl_int status = CL_INVALID_OPERATION;
  if (function && fact->qualifier == QUALIFIER_DEVICE) {
    clGetProgramBuildInfo_fn query = function;
    status = query(real, (cl_device_id)qualifier, fact->query, capacity, result->bytes, &result->size);
  } else if (function && fact->qualifier == QUALIFIER_INDEX) {
    clGetKernelArgInfo_fn query = function;
    status = query(real, (cl_uint)qualifier, fact->query, capacity, result->bytes, &result->size);
  } else if (function) {
    clGetMemObjectInfo_fn query = function;
    status = query(real, fact->query, capacity, result->bytes, &result->size);
  }
  if (result->bytes) {
    result->size = MIN(result->size, capacity);
  }
  return status == CL_SUCCESS;
}

static struct result query_fact(struct call *call, const struct fact *fact, void *real, uintptr_t qualifier) {
  struct result result = {NULL, fact->result_size};
  if (result.size == 0 && (!run_query(call, fact, real, qualifier, &result) || result.size == 0)) {
    return (struct result){0};
  }
  result.bytes = allocate_temporary(call, result.size);
  return result.bytes && run_query(call, fact, real, qualifier, &result) ? result : (struct result){0};
}

static void add_distinct_object(struct call *call, struct object *object) {
  for (unsigned i = 0; i < call->object_count; i++) {
    if (call->storage->objects[i] == object) {
      return;
    }
  }
  if (object) {
    add_call_object(call, object);
  }
}

static void write_fact(struct call *call, const struct object *object, const struct fact *fact, struct result result) {
  if (!result.bytes) {
    return;
  }
  size_t handle_count = fact->result_kind ? result.size / sizeof(void *) : 0;
  call->payload = begin_record(call->stream, OP_FACT, 0);
  call->cursor = call->payload;
  put_object(call, object);
  put_number(call, (uint64_t)(fact - facts));
  if (fact->result_kind) {
    return_handles(call, result.bytes, handle_count, fact->result_kind, ORIGIN_QUERIED);
  } else {
    put_readable_bytes(call, result.bytes, result.size);
  }
  commit_record(call->stream, OP_FACT, call->payload, call->cursor);
  for (size_t i = 0; i < handle_count; i++) {
    add_distinct_object(call, find_handle(call, ((void **)result.bytes)[i]));
  }
}

// Writes one fact for each of the program's devices.
static void record_binaries(struct call *call, const struct object *program, const struct fact *fact) {
  size_t list_size = 0;
  size_t *sizes = query_array(call, fact->function, program->real, CL_PROGRAM_BINARY_SIZES, &list_size);
  struct result list = {sizes ? allocate_temporary(call, list_size) : NULL, list_size};
  if (!list.bytes) {
    return;
  }
  void **binaries = list.bytes;
  size_t count = list_size / sizeof *sizes;
  for (size_t i = 0; i < count; i++) {
    binaries[i] = allocate_temporary(call, sizes[i]);
    if (!binaries[i]) {
      return;
    }
  }
  if (!run_query(call, fact, program->real, 0, &list)) {
    return;
  }
  for (size_t i = 0; i < count; i++) {
    write_fact(call, program, fact, (struct result){binaries[i], sizes[i]});
  }
}

// Asking for an event's status flushes its queue in some drivers, and deadlocks others inside the event's callback.
// It is safe after a call that has waited for the events, or has tried to set one's status.
static bool may_query_event_status(const struct call *call) {
  return call->status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST ||
         (call->status == CL_INVALID_OPERATION && get_call_object(call, 0, KIND_EVENT));
}

static void record_fact(struct call *call, struct object *object, const struct fact *fact, uintptr_t qualifier) {
  void *real = LOAD_RELAXED(object->real);
  if (fact->query == 0) {
    uint64_t set_arguments = LOAD_RELAXED(object->set_arguments);
    write_fact(call, object, fact, (struct result){&set_arguments, sizeof set_arguments});
  } else if (fact->trigger == ON_ENQUEUE) {
    struct object *parent = get_parent(object);
    void *queue = get_kind(parent) == KIND_QUEUE ? parent->real : NULL;
    write_fact(call, object, fact, (struct result){&queue, sizeof queue});
  } else if (fact->query == CL_PROGRAM_BINARIES) {
    record_binaries(call, object, fact);
  } else {
    struct result result = query_fact(call, fact, real, qualifier);
    if (result.bytes && fact->query == CL_QUEUE_PROPERTIES && has_flag(object, OBJECT_HIDES_PROFILING)) {
      *(uint8_t *)result.bytes &= ~CL_QUEUE_PROFILING_ENABLE;
    }
    write_fact(call, object, fact, result);
  }
  call->scratch_size = 0;
}

static bool applies_to_call(const struct call *call, const struct object *object, const struct fact *fact,
                            cl_uint argument_index) {
  if (fact->qualifier == QUALIFIER_INDEX) {
    return argument_index != NO_ARGUMENT_INDEX && has_argument_info(call->route, object->real);
  }
  return fact->query != CL_EVENT_COMMAND_EXECUTION_STATUS || may_query_event_status(call);
}

// Removes the lowest bit from a set of facts, and returns its fact.
static const struct fact *take_fact(uint64_t *set) {
  const struct fact *fact = &facts[__builtin_ctzll(*set)];
  *set &= *set - 1;
  return fact;
}

static void record_own_facts(struct call *call, struct object *object, enum fact_trigger trigger,
                             cl_uint argument_index) {
  unsigned kind = get_kind(object);
  if (trigger == ON_FAILURE && kind == KIND_DEVICE && mark_device_described(call->stream, object)) {
    return;
  }
  for (uint64_t set = own_fact_sets[trigger][kind]; set != 0;) {
    const struct fact *fact = take_fact(&set);
    if (applies_to_call(call, object, fact, argument_index)) {
      record_fact(call, object, fact, argument_index);
    }
  }
}

static void record_per_device_facts(struct call *call, struct object *object, enum fact_trigger trigger) {
  for (uint64_t set = per_device_fact_sets[trigger][get_kind(object)]; set != 0;) {
    const struct fact *fact = take_fact(&set);
    for (unsigned i = 0; i < call->object_count; i++) {
      struct object *device = get_call_object(call, i, KIND_DEVICE);
      if (device && is_object_of_route(call->route, device)) {
        record_fact(call, object, fact, (uintptr_t)device->real);
      }
    }
  }
}

// An object that the program passed after releasing it may be gone. One that a result names is alive.
static bool can_query(const struct call *call, unsigned index, unsigned passed_count) {
  const struct object *object = call->storage->objects[index];
  return !(index < passed_count && is_released(object)) && is_object_of_route(call->route, object);
}

void record_facts(struct call call, enum fact_trigger trigger, cl_uint argument_index) {
  struct call_storage storage;
  struct call inspection = make_call(call.route, &storage);
  inspection.stream = call.stream;
  inspection.status = call.status;
  for (unsigned i = 0; i < call.object_count; i++) {
    add_distinct_object(&inspection, call.storage->objects[i]);
  }
  unsigned passed_count = inspection.object_count;

  mute_notifications();
  for (unsigned i = 0; i < inspection.object_count; i++) {
    if (can_query(&inspection, i, passed_count)) {
      record_own_facts(&inspection, storage.objects[i], trigger, argument_index);
    }
  }
  // Only now are all the devices known.
  for (unsigned i = 0; i < inspection.object_count; i++) {
    if (can_query(&inspection, i, passed_count)) {
      record_per_device_facts(&inspection, storage.objects[i], trigger);
    }
  }
  unmute_notifications();
  free_heap_blocks(inspection.heap_blocks);
}
