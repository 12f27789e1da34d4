#include "timing.h"

#include <stdlib.h>

#include "completion.h"
#include "deferred_samples.h"
#include "forks.h"
#include "objects.h"
#include "queues.h"
#include "settings.h"

// The value of own_event until the driver sets it. PoCL 7.1 writes through the event of a copy that it refuses.
static uint64_t unset_event[512];

// A command buffer that is enqueued without queues runs on the one that it was created for.
static struct object *find_queue(const struct call *call) {
  struct object *queue = get_call_object(call, 0, KIND_QUEUE);
  return queue ? queue : get_parent(get_call_object(call, 0, KIND_COMMAND_BUFFER));
}

static uint32_t choose_period(const struct call *call, struct command_timing *timing, unsigned function,
                              uint64_t size) {
  if (settings.device_time == DEVICE_TIME_ALL) {
    return 1;
  }
  const struct queue_state *state = timing->queue->queue;
  const struct object *kernel = get_call_object(call, 1, KIND_KERNEL);
  uint32_t kernel_label = kernel ? get_label(kernel) : 0;
  timing->group = find_command_group(function, kernel_label, state->device_number, size);
  return choose_sample(timing->group, call->stream->last_time, state->timing_cost);
}

cl_event *begin_command_timing(struct call *call, struct command_timing *timing, unsigned function, uint64_t size,
                               cl_event *event) {
  *timing = (struct command_timing){0};
  struct object *queue = find_queue(call);
  const struct queue_state *state = get_queue_state(queue);
  if (!state || state->profiling_method == PROFILING_NONE || call->stream->is_discarding) {
    return event;
  }
  timing->queue = queue;
  timing->earlier_started_count = get_started_count(state);
  call->sample_period = choose_period(call, timing, function, size);
  // A released queue may be gone, and the driver may refuse it without reading it.
  if (call->sample_period == 0 || is_released(queue)) {
    return event;
  }
  timing->call_index = call->stream->call_count + call->stream->range_count - 1;
  timing->own_event = (cl_event)unset_event;
  timing->event_output = event ? event : &timing->own_event;
  begin_profiled_enqueue(call, queue);
  return timing->event_output;
}

void end_command_enqueue(struct call *call, struct command_timing *timing) {
  if (timing->event_output) {
    end_profiled_enqueue(call, timing->queue);
  }
  if (timing->own_event == (cl_event)unset_event) {
    timing->own_event = NULL;
  }
  if (call->status != CL_SUCCESS || !timing->queue) {
    return;
  }
  timing->event = timing->event_output ? *timing->event_output : NULL;
  if (timing->event) {
    call->outcome = TIMING_TIMED;
  } else if (call->sample_period == 0) {
    call->outcome = TIMING_SKIPPED;
  }
}

static void time_command(const struct call *call, const struct command_timing *timing, bool is_complete) {
  struct sample sample = {
      .route = call->route,
      .queue = timing->queue->queue,
      .group = timing->group,
      .event = timing->event,
      .call_index = timing->call_index,
      .stream_id = call->stream->id,
      .fork_count = get_fork_count(),
  };
  if (is_complete) {
    record_sample(&sample, CL_COMPLETE);
    return;
  }
  if (sample.queue->has_slow_callbacks && defer_sample(&sample, call->end_time)) {
    return;
  }
  struct sample *copy = malloc(sizeof *copy);
  if (!copy) {
    abandon_sample(&sample);
    return;
  }
  *copy = sample;
  count_started_callback(sample.queue);
  record_sample_in_callback(copy);
}

void finish_command_timing(struct call *call, const struct command_timing *timing, bool is_complete,
                           const cl_event *event) {
  if (timing->event) {
    time_command(call, timing, is_complete);
  }
  if (timing->own_event) {
    NEXT(call->route, clReleaseEvent)(timing->own_event);
  }
  struct queue_state *state = timing->queue ? timing->queue->queue : NULL;
  if (!state || call->status != CL_SUCCESS) {
    return;
  }
  struct object *event_object = event ? find_handle(call, *event) : NULL;
  if (get_kind(event_object) == KIND_EVENT) {
    STORE_RELAXED(event_object->started_count, timing->earlier_started_count + (timing->event && !is_complete));
  }
  if (is_complete && !state->is_out_of_order) {
    mark_commands_complete(state, timing->earlier_started_count);
    record_completed_samples();
  }
}
