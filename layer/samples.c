#include "samples.h"

#include <stdlib.h>

#include "completion.h"
#include "forks.h"
#include "notifications.h"
#include "queries.h"

enum timestamp { QUEUED, SUBMITTED, STARTED, ENDED, TIMESTAMP_COUNT };

static void write_command_record(const struct sample *sample, cl_int status, const cl_ulong times[TIMESTAMP_COUNT]) {
  if (sample->group && times[ENDED] > times[STARTED]) {
    add_measured_duration(sample->group, times[ENDED] - times[STARTED]);
  }
  struct stream *stream = sample->fork_count == get_fork_count() ? prepare_thread_stream() : NULL;
  if (!stream) {
    return;
  }
  uint8_t *payload = begin_record(stream, OP_COMMAND, read_clock(&stream->clock));
  uint8_t *cursor = write_varint(payload, sample->stream_id);
  cursor = write_varint(cursor, sample->call_index);
  cursor = write_varint(cursor, -(uint32_t)status);
  cursor = write_varint(cursor, times[QUEUED]);
  for (int i = SUBMITTED; i < TIMESTAMP_COUNT; i++) {
    cursor = write_varint(cursor, times[i] - times[QUEUED]);
  }
  commit_record(stream, OP_COMMAND, payload, cursor);
}

static bool read_time(const struct sample *sample, enum timestamp index, cl_ulong times[TIMESTAMP_COUNT]) {
  return NEXT(sample->route, clGetEventProfilingInfo)(sample->event, CL_PROFILING_COMMAND_QUEUED + index, sizeof *times,
                                                      &times[index], NULL) == CL_SUCCESS;
}

bool try_record_sample(const struct sample *sample) {
  cl_ulong times[TIMESTAMP_COUNT] = {0};
  mute_notifications();
  bool has_times = read_time(sample, ENDED, times);
  for (enum timestamp index = QUEUED; has_times && index < ENDED; index++) {
    read_time(sample, index, times);
  }
  unmute_notifications();
  if (has_times) {
    write_command_record(sample, CL_COMPLETE, times);
  }
  return has_times;
}

// PoCL tells a callback that a failed command is complete. So one that has no times is asked for its status.
void record_sample(const struct sample *sample, cl_int status) {
  if (status == CL_COMPLETE) {
    if (try_record_sample(sample)) {
      return;
    }
    status =
        (cl_int)query_number(sample->route, FUNCTION_clGetEventInfo, sample->event, CL_EVENT_COMMAND_EXECUTION_STATUS);
  }
  write_command_record(sample, MIN(status, CL_COMPLETE), (cl_ulong[TIMESTAMP_COUNT]){0});
}

void abandon_sample(const struct sample *sample) {
  write_command_record(sample, COMMAND_ABANDONED, (cl_ulong[TIMESTAMP_COUNT]){0});
}

// The driver may run this on any thread, also inside one of the program's calls.
static void handle_completion(cl_event event, cl_int status, void *user_data) {
  struct sample *sample = user_data;
  struct route *outer_route = current_thread.active_route;
  prepare_thread_stream(); // Only outside a call can this end a write error.
  current_thread.active_route = sample->route;
  record_sample(sample, status);
  current_thread.active_route = outer_route;
  count_finished_callback(sample->queue);
  free(sample);
}

void record_sample_in_callback(struct sample *sample) {
  mute_notifications();
  cl_int status = NEXT(sample->route, clSetEventCallback)(sample->event, CL_COMPLETE, handle_completion, sample);
  unmute_notifications();
  if (status != CL_SUCCESS) {
    abandon_sample(sample);
    count_finished_callback(sample->queue);
    free(sample);
  }
}
