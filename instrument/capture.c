#include "capture.h"

#include <stdlib.h>
#include <string.h>

#include "agent.h"
#include "events.h"
#include "hooks.h"
#include "inspection.h"
#include "kernels.h"

#define WAIT_TIMEOUT_NS (2 * SECOND)
#define MAX_POLL_INTERVAL_NS (2 * MILLISECOND)

enum {
  LAUNCH_LOCK_TIMEOUT_SECONDS = 10,
  MAX_THREAD_COUNT = 32, // each has a descriptor
};

struct capture {
  const struct driver *driver;
  struct connection connection;
  cl_context context;
  cl_event input_gate;
  cl_event output_gate;
  cl_event launch_event;
  bool is_abandoned; // by the command
  // The program's wait list, then a marker for the queue's earlier commands. The input gate may follow them.
  cl_uint dependency_count;
  cl_event dependencies[];
};

// Of the threads of deferred captures.
static uint32_t thread_count;
static uint64_t exit_deadline_ns = UINT64_MAX;

// Returns CL_COMPLETE, an error, or a positive status at the deadline. It blocks in no driver, and flushes no queue.
static cl_int poll_events(const struct driver *driver, cl_uint count, const cl_event *events,
                          const uint64_t *deadline_ns) {
  uint64_t start_ns = os_read_clock();
  for (cl_uint i = 0; i < count;) {
    cl_int status = CL_COMPLETE;
    cl_int query_status =
        NEXT(driver, clGetEventInfo)(events[i], CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    uint64_t now_ns = os_read_clock();
    if (query_status != CL_SUCCESS) {
      return query_status;
    }
    if (status == CL_COMPLETE) {
      i++;
    } else if (status < 0 || now_ns > LOAD_RELAXED(*deadline_ns)) {
      return status;
    } else {
      os_sleep(MIN((now_ns - start_ns) / 4, MAX_POLL_INTERVAL_NS));
    }
  }
  return CL_COMPLETE;
}

// Waits on the enqueuing thread. A positive status means that the wait must be deferred.
static cl_int try_to_wait(const struct driver *driver, cl_uint count, const cl_event *events) {
  if (has_unset_user_events() || is_in_event_callback()) {
    return CL_QUEUED;
  }
  recorder.mute_notifications();
  for (cl_uint i = 0; i < count; i++) {
    cl_command_queue queue = NULL;
    NEXT(driver, clGetEventInfo)(events[i], CL_EVENT_COMMAND_QUEUE, sizeof queue, &queue, NULL);
    if (queue) {
      NEXT(driver, clFlush)(queue);
    }
  }
  uint64_t deadline_ns = os_read_clock() + WAIT_TIMEOUT_NS;
  cl_int status = poll_events(driver, count, events, &deadline_ns);
  recorder.unmute_notifications();
  return status;
}

static void report_inputs(struct capture *capture, cl_int status) {
  struct message event = {EVENT_INPUTS_READY, {(uint64_t)status, capture->input_gate != NULL}};
  capture->is_abandoned = !report_event(capture->driver, &capture->connection, event);
}

// `status` is the enqueue call's if there is no launch event.
static void report_end(struct capture *capture, cl_int status) {
  if (capture->launch_event && status == CL_COMPLETE) {
    evaluate_event(capture->launch_event);
  }
  struct message event = {EVENT_LAUNCH_ENDED,
                          {(uint64_t)status, capture->output_gate != NULL, capture->launch_event == NULL}};
  if (!capture->is_abandoned) {
    report_event(capture->driver, &capture->connection, event);
  }
}

static void open_gate(const struct driver *driver, cl_event *gate) {
  if (*gate) {
    NEXT(driver, clSetUserEventStatus)(*gate, CL_COMPLETE);
    NEXT(driver, clReleaseEvent)(*gate);
    *gate = NULL;
  }
}

static void free_capture(struct capture *capture) {
  os_disconnect(&capture->connection);
  open_gate(capture->driver, &capture->input_gate);
  open_gate(capture->driver, &capture->output_gate);
  for (cl_uint i = 0; i < capture->dependency_count; i++) {
    NEXT(capture->driver, clReleaseEvent)(capture->dependencies[i]);
  }
  if (capture->launch_event) {
    hook_clReleaseEvent(capture->driver, capture->launch_event);
  }
  free(capture);
}

static void *run_deferred_capture(void *argument) {
  struct capture *capture = argument;
  const struct driver *driver = capture->driver;
  recorder.mute_notifications();
  if (capture->input_gate) {
    report_inputs(capture, poll_events(driver, capture->dependency_count, capture->dependencies, &exit_deadline_ns));
    open_gate(driver, &capture->input_gate);
  }
  if (!capture->is_abandoned) {
    report_end(capture, poll_events(driver, 1, &capture->launch_event, &exit_deadline_ns));
  }
  free_capture(capture);
  ADD_AND_FETCH(thread_count, -1);
  return NULL;
}

// No thread may be in the driver while its destructors run.
static void join_threads_at_exit(void) {
  STORE_RELAXED(exit_deadline_ns, os_read_clock() + WAIT_TIMEOUT_NS);
  while (LOAD_ACQUIRE(thread_count) > 0) {
    os_sleep(MAX_POLL_INTERVAL_NS);
  }
}

static void forget_threads(void) {
  thread_count = 0;
}

static bool start_deferred_capture(struct capture *capture) {
  static bool has_exit_handler;
  if (!EXCHANGE(has_exit_handler, true)) {
    os_call_in_forked_child(forget_threads);
    (void)atexit(join_threads_at_exit);
  }
  ADD_AND_FETCH(thread_count, 1);
  bool is_started = os_start_thread(run_deferred_capture, capture);
  if (!is_started) {
    ADD_AND_FETCH(thread_count, -1);
  }
  return is_started;
}

// Retains the launch's dependencies, and adds the marker to them. A marker without a wait list would also wait for the
// unrelated commands of an out-of-order queue, so there it gets a complete event.
static cl_int collect_dependencies(struct capture *capture, const struct launch *launch, bool is_out_of_order) {
  const struct driver *driver = capture->driver;
  cl_int status = CL_SUCCESS;
  for (cl_uint i = 0; launch->wait_list && i < launch->wait_count; i++) {
    if (NEXT(driver, clRetainEvent)(launch->wait_list[i]) == CL_SUCCESS) {
      capture->dependencies[capture->dependency_count++] = launch->wait_list[i];
    }
  }
  cl_event complete_event = is_out_of_order ? NEXT(driver, clCreateUserEvent)(capture->context, &status) : NULL;
  if (status == CL_SUCCESS) {
    status = NEXT(driver, clEnqueueMarkerWithWaitList)(launch->queue, complete_event ? 1 : 0,
                                                       complete_event ? &complete_event : NULL,
                                                       &capture->dependencies[capture->dependency_count]);
  }
  open_gate(driver, &complete_event);
  capture->dependency_count += status == CL_SUCCESS;
  return status;
}

// Has the inputs saved, or returns a launch that waits for the input gate.
static struct launch prepare_inputs(struct capture *capture, struct launch launch, bool is_out_of_order) {
  recorder.mute_notifications();
  cl_int status = collect_dependencies(capture, &launch, is_out_of_order);
  bool is_wait_list_valid =
      capture->dependency_count == launch.wait_count + 1 && (launch.wait_count || !launch.wait_list);
  if (status == CL_SUCCESS && is_wait_list_valid) {
    status = try_to_wait(capture->driver, capture->dependency_count, capture->dependencies);
  }
  if (status > 0) {
    capture->input_gate = NEXT(capture->driver, clCreateUserEvent)(capture->context, &status);
  }
  recorder.unmute_notifications();
  if (!capture->input_gate) {
    report_inputs(capture, status);
    return launch;
  }
  capture->dependencies[capture->dependency_count] = capture->input_gate;
  launch.wait_list = capture->dependencies;
  launch.wait_count = capture->dependency_count + 1;
  launch.own_wait_count = 2;
  return launch;
}

// Makes what follows the launch wait for the output gate. The program's event is that of the marker which does so.
static cl_int close_output_gate(struct capture *capture, cl_command_queue queue, cl_event *event) {
  const struct driver *driver = capture->driver;
  cl_int status = CL_SUCCESS;
  cl_event marker = NULL;
  recorder.mute_notifications();
  capture->output_gate = NEXT(driver, clCreateUserEvent)(capture->context, &status);
  if (capture->output_gate) {
    const cl_event wait_list[] = {capture->launch_event, capture->output_gate};
    status = NEXT(driver, clEnqueueMarkerWithWaitList)(queue, 2, wait_list, event ? &marker : NULL);
  }
  recorder.unmute_notifications();
  if (marker && add_substitute_event(marker, *event)) {
    *event = marker;
  } else if (marker) {
    NEXT(driver, clReleaseEvent)(marker);
    status = CL_OUT_OF_HOST_MEMORY;
  }
  return status;
}

// Takes over `capture`.
static void finish_outputs(struct capture *capture, cl_command_queue queue, cl_event *event) {
  cl_int status = CL_QUEUED;
  if (!capture->input_gate && !capture->is_abandoned) {
    status = try_to_wait(capture->driver, 1, &capture->launch_event);
  }
  if (status <= 0) {
    report_end(capture, status);
  } else if (!capture->is_abandoned && close_output_gate(capture, queue, event) == CL_SUCCESS &&
             start_deferred_capture(capture)) {
    return;
  }
  free_capture(capture);
}

// Takes over `capture`.
static cl_int enqueue_captured_launch(struct capture *capture, const struct launch *launch, bool is_out_of_order,
                                      cl_event *event) {
  struct launch gated_launch = prepare_inputs(capture, *launch, is_out_of_order);
  cl_int status = instrument_launch(capture->driver, &gated_launch, &capture->launch_event);
  if (status != CL_SUCCESS) {
    capture->launch_event = NULL;
    if (capture->input_gate) {
      report_inputs(capture, CL_COMPLETE); // They do not affect a rejection, so their writers are not awaited.
    }
    report_end(capture, status);
    free_capture(capture);
    return status;
  }
  if (event) {
    hook_clRetainEvent(capture->driver, capture->launch_event);
    *event = capture->launch_event;
  }
  finish_outputs(capture, launch->queue, event);
  return status;
}

// Returns false if MAX_THREAD_COUNT captures stay deferred. After one timeout, it does not wait until that has changed.
static bool wait_for_free_thread(const struct driver *driver, cl_command_queue queue) {
  static bool is_stalled;
  if (LOAD_ACQUIRE(thread_count) >= MAX_THREAD_COUNT && !LOAD_RELAXED(is_stalled) && !is_in_event_callback()) {
    NEXT(driver, clFlush)(queue);
    uint64_t deadline_ns = os_read_clock() + WAIT_TIMEOUT_NS;
    while (LOAD_ACQUIRE(thread_count) >= MAX_THREAD_COUNT && os_read_clock() < deadline_ns) {
      os_sleep(MAX_POLL_INTERVAL_NS);
    }
  }
  bool is_full = LOAD_ACQUIRE(thread_count) >= MAX_THREAD_COUNT;
  STORE_RELAXED(is_stalled, is_full);
  return !is_full;
}

// Returns NULL if the launch is not to be captured.
static struct capture *begin_capture(const struct driver *driver, const struct launch *launch, uint64_t number,
                                     bool *is_out_of_order) {
  struct call_id call = recorder.get_call_id();
  cl_context context = NULL;
  cl_command_queue_properties properties = 0;
  recorder.mute_notifications();
  NEXT(driver, clGetCommandQueueInfo)(launch->queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
  NEXT(driver, clGetCommandQueueInfo)(launch->queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
  recorder.unmute_notifications();
  *is_out_of_order = (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0;
  struct capture *capture = calloc(1, sizeof *capture + ((size_t)launch->wait_count + 2) * sizeof(cl_event));
  if (!capture || !NEXT(driver, clEnqueueMarkerWithWaitList) || !wait_for_free_thread(driver, launch->queue) ||
      !connect_agent(&capture->connection)) {
    ADD_AND_FETCH(control->skipped_count, 1);
    free(capture);
    return NULL;
  }
  capture->driver = driver;
  capture->context = context;
  size_t arguments_size = encode_arguments(launch->kernel, capture->connection.window, WINDOW_SIZE);
  struct message event = {
      EVENT_LAUNCH,
      {number, call.lane, call.index, (uintptr_t)launch->queue, (uintptr_t)launch->kernel, arguments_size,
       launch->is_task, launch->dimension_count, (uintptr_t)launch->global_offset, (uintptr_t)launch->global_size,
       (uintptr_t)launch->local_size, uses_indirect_memory(launch->kernel)},
  };
  if (!report_event(driver, &capture->connection, event)) {
    free_capture(capture);
    return NULL;
  }
  return capture;
}

cl_int capture_launch(const struct driver *driver, const struct launch *launch, cl_event *event) {
  struct capture *capture = NULL;
  bool is_out_of_order = false;
  if (is_capturing() && is_selected_kernel(launch->kernel)) {
    uint64_t number = ADD_AND_FETCH(control->launch_count, 1);
    if (number >= control->first_launch_number && number <= LOAD_RELAXED(control->last_launch_number)) {
      capture = begin_capture(driver, launch, number, &is_out_of_order);
    }
  }
  // Another thread's launch on the same queue must not come between the steps of a capture. A callback does not wait
  // for that, since the capture may be waiting for its thread.
  bool is_locked = os_lock_launches(capture != NULL, is_in_event_callback() ? 0 : LAUNCH_LOCK_TIMEOUT_SECONDS);
  cl_int status = capture ? enqueue_captured_launch(capture, launch, is_out_of_order, event)
                          : instrument_launch(driver, launch, event);
  if (is_locked) {
    os_unlock_launches();
  }
  return status;
}
