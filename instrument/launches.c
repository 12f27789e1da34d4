// Encloses each launch in the snapshots of an inspection.
#include "launches.h"

#include <stdlib.h>
#include <string.h>

#include "agent.h"
#include "capture.h"
#include "events.h"
#include "hooks.h"
#include "inspection.h"

static cl_int enqueue_launch(const struct driver *driver, const struct launch *launch, cl_event *event) {
  if (launch->is_task) {
    return NEXT(driver, clEnqueueTask)(launch->queue, launch->kernel, launch->wait_count, launch->wait_list, event);
  }
  return NEXT(driver, clEnqueueNDRangeKernel)(launch->queue, launch->kernel, launch->dimension_count,
                                              launch->global_offset, launch->global_size, launch->local_size,
                                              launch->wait_count, launch->wait_list, event);
}

// Enqueues the launch after the chain's commands.
static cl_int enqueue_after_chain(const struct chain *chain, struct launch launch, cl_event *event) {
  if (!chain->links_events || !chain->last_event) {
    return enqueue_launch(chain->driver, &launch, event);
  }
  cl_event *wait_list = calloc((size_t)launch.wait_count + 1, sizeof *wait_list);
  if (!wait_list) {
    return CL_OUT_OF_HOST_MEMORY;
  }
  if (launch.wait_count > 0) {
    memcpy(wait_list, launch.wait_list, launch.wait_count * sizeof *wait_list);
  }
  wait_list[launch.wait_count++] = chain->last_event;
  launch.wait_list = wait_list;
  cl_int status = enqueue_launch(chain->driver, &launch, event);
  free(wait_list);
  return status;
}

// Returns the event that the program gets, and takes over the reference to launch_event.
//
// On an in-order queue that is the event of a marker, through which a failure of the launch reaches the program. The
// event of a read would do, but under rusticl it keeps its buffer alive.
static cl_event choose_program_event(struct chain *chain, cl_event launch_event) {
  clEnqueueMarkerWithWaitList_fn enqueue_marker = NEXT(chain->driver, clEnqueueMarkerWithWaitList);
  if (!chain->links_events) {
    cl_event marker = NULL;
    if (!enqueue_marker || enqueue_marker(chain->queue, 1, &launch_event, &marker) != CL_SUCCESS) {
      return launch_event;
    }
    extend_chain(chain, marker);
  }
  if (chain->last_event == launch_event || !add_substitute_event(chain->last_event, launch_event)) {
    return launch_event;
  }
  NEXT(chain->driver, clRetainEvent)(chain->last_event);
  return chain->last_event;
}

// `launch_event` is NULL if neither the program nor the chain needs it.
static void continue_after_launch(struct inspection *inspection, struct chain *chain, cl_event launch_event,
                                  cl_event *event) {
  if (chain->links_events) {
    NEXT(chain->driver, clRetainEvent)(launch_event);
    extend_chain(chain, launch_event);
  } else {
    chain->wait_count = 0;
    chain->wait_list = NULL;
  }
  enqueue_final_snapshots(inspection, chain);
  if (event) {
    *event = choose_program_event(chain, launch_event);
  } else if (launch_event) {
    NEXT(chain->driver, clReleaseEvent)(launch_event);
  }
}

static cl_int enqueue_inspected_launch(struct inspection *inspection, struct chain *chain, const struct launch *launch,
                                       cl_event *event) {
  recorder.mute_notifications();
  enqueue_initial_snapshots(inspection, chain);
  recorder.unmute_notifications();

  cl_event launch_event = NULL;
  cl_int status = enqueue_after_chain(chain, *launch, event || chain->links_events ? &launch_event : NULL);

  recorder.mute_notifications();
  if (status == CL_SUCCESS) {
    continue_after_launch(inspection, chain, launch_event, event);
  }
  submit_inspection(inspection, chain);
  extend_chain(chain, NULL);
  recorder.unmute_notifications();
  return status;
}

cl_int instrument_launch(const struct driver *driver, const struct launch *launch, cl_event *event) {
  if (!features.is_checking) {
    return enqueue_launch(driver, launch, event);
  }
  cl_command_queue_properties properties = 0;
  recorder.mute_notifications();
  cl_int status =
      NEXT(driver, clGetCommandQueueInfo)(launch->queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
  recorder.unmute_notifications();
  if (status != CL_SUCCESS || (launch->wait_count > 0) != (launch->wait_list != NULL)) {
    return enqueue_launch(driver, launch, event);
  }
  bool is_out_of_order = (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0;
  struct chain chain = {.driver = driver, .queue = launch->queue, .links_events = is_out_of_order};
  // If the driver refused the launch, a snapshot that waits for a user event would block the queue on its own.
  bool may_read_before = launch->wait_count == launch->own_wait_count || !has_unset_user_events();
  if (may_read_before) {
    chain.wait_count = launch->wait_count;
    chain.wait_list = launch->wait_list;
  }
  struct memory_argument arguments[MAX_MEMORY_ARGUMENT_COUNT];
  size_t argument_count = list_memory_arguments(launch->kernel, arguments);
  struct inspection *inspection =
      begin_inspection(&chain, is_out_of_order, arguments, argument_count, may_read_before, !is_in_event_callback());
  if (!inspection) {
    return enqueue_launch(driver, launch, event);
  }
  return enqueue_inspected_launch(inspection, &chain, launch, event);
}

cl_int hook_clEnqueueNDRangeKernel(const struct driver *driver, cl_command_queue queue, cl_kernel kernel,
                                   cl_uint dimension_count, const size_t *global_offset, const size_t *global_size,
                                   const size_t *local_size, cl_uint wait_count, const cl_event *wait_list,
                                   cl_event *event) {
  struct launch launch = {
      .queue = queue,
      .kernel = kernel,
      .dimension_count = dimension_count,
      .global_offset = global_offset,
      .global_size = global_size,
      .local_size = local_size,
      .wait_count = wait_count,
      .wait_list = wait_list,
  };
  return (control ? capture_launch : instrument_launch)(driver, &launch, event);
}

cl_int hook_clEnqueueTask(const struct driver *driver, cl_command_queue queue, cl_kernel kernel, cl_uint wait_count,
                          const cl_event *wait_list, cl_event *event) {
  struct launch launch = {
      .queue = queue, .kernel = kernel, .is_task = true, .wait_count = wait_count, .wait_list = wait_list};
  return (control ? capture_launch : instrument_launch)(driver, &launch, event);
}
