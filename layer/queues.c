#include "queues.h"

#include "notifications.h"
#include "queries.h"
#include "settings.h"

// What timing one command takes from a program: an event, its timestamps and a callback. Part of it falls on the
// device and on the driver's threads, where the library cannot measure it. docs/design.md has the measurements.
#define CPU_TIMING_COST (2 * MICROSECOND)
#define GPU_TIMING_COST (25 * MICROSECOND)

enum {
  // From this version of cl_khr_command_buffer, a command buffer runs on a queue with other properties.
  RELAXED_COMMAND_BUFFER_VERSION = 9 << 12 | 7,
};

static cl_command_queue call_create(const struct call *call, const struct queue_request *request, cl_int *errcode_ret) {
  restore_last_error(call);
  void *function = call->route->next[request->function];
  if (request->function == FUNCTION_clCreateCommandQueue) {
    return ((clCreateCommandQueue_fn)function)(request->context, request->device, request->bits, errcode_ret);
  }
  return ((clCreateCommandQueueWithProperties_fn)function)(request->context, request->device, request->list,
                                                           errcode_ret);
}

// Sets list_length, and `bits` from the list. Returns false if the list is unreadable or too long to be extended.
static bool parse_list(struct call *call, struct queue_request *request) {
  const cl_queue_properties *list = request->list;
  for (size_t i = 0; list && i + 2 < MAX_QUEUE_PROPERTY_COUNT && is_readable(call, &list[i], sizeof *list); i += 2) {
    if (list[i] == 0) {
      request->list_length = i;
      return true;
    }
    if (!is_readable(call, &list[i + 1], sizeof *list)) {
      return false;
    }
    if (list[i] == CL_QUEUE_PROPERTIES) {
      request->bits = list[i + 1];
    }
  }
  return list == NULL;
}

static cl_command_queue create_with_profiling(const struct call *call, const struct queue_request *original) {
  cl_queue_properties list[MAX_QUEUE_PROPERTY_COUNT + 1] = {0};
  size_t bits_index = original->list_length;
  for (size_t i = 0; i < original->list_length; i += 2) {
    list[i] = original->list[i];
    list[i + 1] = original->list[i + 1];
    if (list[i] == CL_QUEUE_PROPERTIES) {
      bits_index = i;
    }
  }
  struct queue_request request = *original;
  request.bits |= CL_QUEUE_PROFILING_ENABLE;
  request.list = list;
  list[bits_index] = CL_QUEUE_PROPERTIES;
  list[bits_index + 1] = request.bits;

  cl_int status = CL_SUCCESS;
  mute_notifications();
  cl_command_queue queue = call_create(call, &request, &status);
  unmute_notifications();
  return queue;
}

// Event callbacks came with OpenCL 1.1.
static bool has_event_callbacks(struct call *call, const struct object *device) {
  if (!device || is_released(device) || !is_object_of_route(call->route, device)) {
    return false;
  }
  size_t size = 0;
  const char *version = query_array(call, FUNCTION_clGetDeviceInfo, device->real, CL_DEVICE_VERSION, &size);
  return version && strncmp(version, "OpenCL 1.0", strlen("OpenCL 1.0")) != 0 &&
         has_driver_function(call->route, device->real, FUNCTION_clSetEventCallback);
}

static bool is_nvidia_device(struct call *call, const struct object *device) {
  void *platform = (void *)query_number(call->route, FUNCTION_clGetDeviceInfo, device->real, CL_DEVICE_PLATFORM);
  // A minimal driver may answer a query that it does not implement with an arbitrary value.
  if (!platform || !is_readable(call, platform, sizeof(void *))) {
    return false;
  }
  size_t size = 0;
  const char *suffix = query_array(call, FUNCTION_clGetPlatformInfo, platform, CL_PLATFORM_ICD_SUFFIX_KHR, &size);
  return suffix && strcmp(suffix, "NV") == 0;
}

cl_command_queue create_queue(struct call *call, struct queue_request *request, cl_int *errcode_ret) {
  const struct object *device = get_call_object(call, 1, KIND_DEVICE);
  // Without a record, the queue's profiling could not be hidden.
  request->is_timed = settings.device_time != DEVICE_TIME_OFF && !LOAD_RELAXED(object_table.is_nearly_full) &&
                      parse_list(call, request) && !(request->bits & CL_QUEUE_ON_DEVICE) &&
                      has_event_callbacks(call, device);
  if (!request->is_timed) {
    return call_create(call, request, errcode_ret);
  }
  request->is_nvidia = is_nvidia_device(call, device);
  request->is_profiling_toggled = request->is_nvidia && settings.device_time == DEVICE_TIME_SAMPLE &&
                                  has_driver_function(call->route, device->real, FUNCTION_clSetCommandQueueProperty);
  if (!request->is_profiling_toggled && !(request->bits & CL_QUEUE_PROFILING_ENABLE)) {
    cl_command_queue queue = create_with_profiling(call, request);
    if (queue) {
      request->is_profiling_added = true;
      *errcode_ret = CL_SUCCESS;
      return queue;
    }
  }
  return call_create(call, request, errcode_ret);
}

// Drivers differ on whether an empty list counts as a list, so a queue that was created with one is asked.
static void query_empty_list(const struct call *call, const struct queue_request *request, struct queue_state *state) {
  mute_notifications();
  cl_command_queue queue = call_create(call, request, NULL);
  if (queue) {
    NEXT(call->route, clGetCommandQueueInfo)
    (queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof state->property_list, state->property_list, &state->property_list_size);
    NEXT(call->route, clReleaseCommandQueue)(queue);
  }
  unmute_notifications();
}

static void save_property_list(const struct call *call, const struct queue_request *request,
                               struct queue_state *state) {
  state->replaces_property_list = true;
  state->property_list_size = 0;
  if (!request->list) {
    return;
  }
  state->property_list_size = (request->list_length + 1) * sizeof *request->list;
  memcpy(state->property_list, request->list, state->property_list_size);
  if (request->list_length == 0) {
    query_empty_list(call, request, state);
  }
}

void init_queue_timing(struct call *call, const struct queue_request *request, struct object *queue) {
  if (!queue || !request->is_timed) {
    return;
  }
  const struct route *route = call->route;
  cl_command_queue_properties bits =
      query_number(route, FUNCTION_clGetCommandQueueInfo, queue->real, CL_QUEUE_PROPERTIES);
  bool has_profiling = bits & CL_QUEUE_PROFILING_ENABLE;
  if (request->is_profiling_added || (request->is_profiling_toggled && !has_profiling)) {
    FETCH_AND_OR(queue->flags, OBJECT_HIDES_PROFILING);
  }
  struct queue_state *state = get_queue_state(queue);
  if (!state) {
    return;
  }
  if (request->is_profiling_added) {
    save_property_list(call, request, state);
  }
  cl_device_type type = query_number(route, FUNCTION_clGetDeviceInfo, request->device, CL_DEVICE_TYPE);
  state->timing_cost = type & CL_DEVICE_TYPE_CPU ? CPU_TIMING_COST : GPU_TIMING_COST;
  state->is_out_of_order = bits & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
  state->has_slow_callbacks = request->is_nvidia;
  if (request->is_profiling_toggled) {
    state->profiling_method = PROFILING_TOGGLED;
  } else if (has_profiling) {
    state->profiling_method = PROFILING_ALWAYS;
  }
}

static bool needs_toggle(const struct object *queue) {
  return queue->queue->profiling_method == PROFILING_TOGGLED && has_flag(queue, OBJECT_HIDES_PROFILING);
}

static void toggle_profiling(const struct call *call, const struct object *queue, cl_bool enable) {
  NEXT(call->route, clSetCommandQueueProperty)(queue->real, CL_QUEUE_PROFILING_ENABLE, enable, NULL);
}

void begin_profiled_enqueue(const struct call *call, struct object *queue) {
  ADD_AND_FETCH(queue->queue->toggle_count, 1);
  if (needs_toggle(queue)) {
    toggle_profiling(call, queue, CL_TRUE);
  }
}

// Another thread may enable profiling just before this one disables it. It is then enabled again. At worst that
// thread's command gets no times, or profiling stays enabled until the next timed command.
void end_profiled_enqueue(const struct call *call, struct object *queue) {
  if (ADD_AND_FETCH(queue->queue->toggle_count, -1) != 0 || !needs_toggle(queue)) {
    return;
  }
  toggle_profiling(call, queue, CL_FALSE);
  if (LOAD_ACQUIRE(queue->queue->toggle_count) != 0 || !needs_toggle(queue)) {
    toggle_profiling(call, queue, CL_TRUE);
  }
}

static cl_int get_saved_property_list(const struct queue_state *state, size_t capacity, void *value, size_t *size) {
  if (value && capacity < state->property_list_size) {
    return CL_INVALID_VALUE;
  }
  if (value) {
    memcpy(value, state->property_list, state->property_list_size);
  }
  if (size) {
    *size = state->property_list_size;
  }
  return CL_SUCCESS;
}

// A driver that keeps no list, or knows no such query, answers as it would untraced.
static bool has_property_list(const struct call *call, cl_command_queue queue) {
  size_t size = 0;
  mute_notifications();
  cl_int status = NEXT(call->route, clGetCommandQueueInfo)(queue, CL_QUEUE_PROPERTIES_ARRAY, 0, NULL, &size);
  unmute_notifications();
  return status == CL_SUCCESS && size != 0;
}

cl_int get_queue_info(struct call *call, cl_command_queue queue, cl_command_queue_info name, size_t capacity,
                      void *value, size_t *size) {
  const struct object *object = get_call_object(call, 0, KIND_QUEUE);
  const struct queue_state *state = get_queue_state(object);
  if (name == CL_QUEUE_PROPERTIES_ARRAY && state && state->replaces_property_list && has_property_list(call, queue)) {
    return get_saved_property_list(state, capacity, value, size);
  }
  cl_int status = NEXT(call->route, clGetCommandQueueInfo)(queue, name, capacity, value, size);
  if (name == CL_QUEUE_PROPERTIES && status == CL_SUCCESS && value && has_flag(object, OBJECT_HIDES_PROFILING)) {
    *(uint8_t *)value &= ~CL_QUEUE_PROFILING_ENABLE;
  }
  return status;
}

cl_int set_queue_property(struct call *call, cl_command_queue queue, cl_command_queue_properties properties,
                          cl_bool enable, cl_command_queue_properties *old_properties) {
  struct object *object = get_call_object(call, 0, KIND_QUEUE);
  struct queue_state *state = get_queue_state(object);
  enum profiling_method method = state ? state->profiling_method : PROFILING_NONE;
  cl_command_queue_properties kept = method == PROFILING_ALWAYS && !enable ? CL_QUEUE_PROFILING_ENABLE : 0;
  cl_int status = NEXT(call->route, clSetCommandQueueProperty)(queue, properties & ~kept, enable, old_properties);
  if (status != CL_SUCCESS || method == PROFILING_NONE) {
    return status;
  }
  if (old_properties && has_flag(object, OBJECT_HIDES_PROFILING)) {
    *old_properties &= ~(cl_command_queue_properties)CL_QUEUE_PROFILING_ENABLE;
  }
  if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) {
    state->is_out_of_order = enable;
  }
  if (properties & CL_QUEUE_PROFILING_ENABLE && enable) {
    FETCH_AND_CLEAR(object->flags, OBJECT_HIDES_PROFILING);
  } else if (properties & CL_QUEUE_PROFILING_ENABLE) {
    FETCH_AND_OR(object->flags, OBJECT_HIDES_PROFILING);
  }
  return status;
}

// Asks for the times of a marker on a temporary queue without profiling.
static bool gives_times_without_profiling(const struct route *route, cl_context context, cl_device_id device) {
  if (!NEXT(route, clEnqueueMarker) || !NEXT(route, clCreateCommandQueue)) {
    return false;
  }
  cl_command_queue queue = NEXT(route, clCreateCommandQueue)(context, device, 0, NULL);
  if (!queue) {
    return false;
  }
  cl_event marker = NULL;
  cl_ulong time = 0;
  cl_int status = NEXT(route, clEnqueueMarker)(queue, &marker);
  if (status == CL_SUCCESS) {
    status = NEXT(route, clGetEventProfilingInfo)(marker, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL);
    NEXT(route, clReleaseEvent)(marker);
  }
  NEXT(route, clReleaseCommandQueue)(queue);
  return status == CL_SUCCESS;
}

// Some drivers give the times anyway, and programs come to rely on that.
static bool would_refuse_times(const struct call *call, cl_event event, const struct object *queue) {
  const struct queue_state *state = get_queue_state(queue);
  struct object *device = state && state->profiling_method == PROFILING_ALWAYS ? state->device : NULL;
  if (device && !has_flag(device, OBJECT_REFUSES_TIMES | OBJECT_ALWAYS_GIVES_TIMES)) {
    void *context = (void *)query_number(call->route, FUNCTION_clGetEventInfo, event, CL_EVENT_CONTEXT);
    mute_notifications();
    bool gives_times = gives_times_without_profiling(call->route, context, device->real);
    unmute_notifications();
    FETCH_AND_OR(device->flags, gives_times ? OBJECT_ALWAYS_GIVES_TIMES : OBJECT_REFUSES_TIMES);
  }
  return !has_flag(device, OBJECT_ALWAYS_GIVES_TIMES);
}

// An event has no record if memory was exhausted when it was created.
static const struct object *query_event_queue(const struct call *call, cl_event event) {
  if (call->is_proxy || settings.device_time == DEVICE_TIME_OFF) {
    return NULL;
  }
  void *queue = (void *)query_number(call->route, FUNCTION_clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE);
  return queue ? find_object(queue, false) : NULL;
}

cl_int get_event_times(const struct call *call, cl_event event, cl_profiling_info name, size_t capacity, void *value,
                       size_t *size) {
  clGetEventProfilingInfo_fn query = NEXT(call->route, clGetEventProfilingInfo);
  const struct object *object = get_call_object(call, 0, KIND_EVENT);
  const struct object *queue = object ? get_parent(object) : query_event_queue(call, event);
  if (has_flag(object ? object : queue, OBJECT_HIDES_PROFILING)) {
    // An error that does not depend on profiling comes first.
    cl_ulong time = 0;
    cl_int status = query(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL);
    if (status != CL_SUCCESS) {
      return status;
    }
    if (would_refuse_times(call, event, queue)) {
      return CL_PROFILING_INFO_NOT_AVAILABLE;
    }
  }
  restore_last_error(call);
  return query(event, name, capacity, value, size);
}

// In older versions, a command buffer runs only on a queue with the properties of the one that it was created for.
// The driver cannot see that two queues differ when both have profiling and one hides it.
bool would_refuse_command_buffer(struct call *call, cl_uint queue_count) {
  const struct object *queue = get_call_object(call, 0, KIND_QUEUE);
  const struct object *original = get_parent(get_call_object(call, queue_count, KIND_COMMAND_BUFFER));
  if (!queue || get_kind(original) != KIND_QUEUE || get_parent(original) != get_parent(queue) ||
      has_flag(original, OBJECT_HIDES_PROFILING) == has_flag(queue, OBJECT_HIDES_PROFILING)) {
    return false;
  }
  void *device = (void *)query_number(call->route, FUNCTION_clGetCommandQueueInfo, queue->real, CL_QUEUE_DEVICE);
  return query_command_buffer_version(call, device) < RELAXED_COMMAND_BUFFER_VERSION;
}
