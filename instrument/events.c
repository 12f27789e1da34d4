#include "events.h"

#include <stdlib.h>

#include "hooks.h"
#include "inspection.h"
#include "os.h"
#include "uploads.h"

struct substitute {
  struct table_entry entry;
  cl_event launch_event;
};

static void *substitutes; // LOCK_STATE protects it, and each substitute
static int64_t unset_user_event_count;
static __thread unsigned callback_depth;

bool add_substitute_event(cl_event event, cl_event launch_event) {
  struct substitute *substitute = malloc(sizeof *substitute);
  if (!substitute) {
    return false;
  }
  *substitute = (struct substitute){{.handle = event, .program_reference_count = 1}, launch_event};
  os_lock(LOCK_STATE);
  bool is_added = add_entry(&substitutes, &substitute->entry);
  os_unlock(LOCK_STATE);
  if (!is_added) {
    free(substitute);
  }
  return is_added;
}

bool has_unset_user_events(void) {
  return LOAD_ACQUIRE(unset_user_event_count) > 0;
}

bool is_in_event_callback(void) {
  return callback_depth > 0;
}

// Returns the event that `event` answers for, which is itself unless it is a substitute.
static cl_event find_launch_event(cl_event event) {
  os_lock(LOCK_STATE);
  // A capture's substitute may answer for an inspection's.
  for (const struct substitute *substitute = find_entry(&substitutes, event); substitute;
       substitute = find_entry(&substitutes, event)) {
    event = substitute->launch_event;
  }
  os_unlock(LOCK_STATE);
  return event;
}

static void retain_substitute(cl_event event) {
  os_lock(LOCK_STATE);
  struct substitute *substitute = find_entry(&substitutes, event);
  if (substitute) {
    substitute->entry.program_reference_count++;
  }
  os_unlock(LOCK_STATE);
}

// Returns the launch event that the substitute has held, if this was its last reference.
static cl_event release_substitute(cl_event event) {
  os_lock(LOCK_STATE);
  struct substitute *substitute = find_entry(&substitutes, event);
  bool is_last_reference = substitute && --substitute->entry.program_reference_count == 0;
  if (is_last_reference) {
    remove_entry(&substitutes, &substitute->entry);
  }
  os_unlock(LOCK_STATE);
  if (!is_last_reference) {
    return NULL;
  }
  cl_event launch_event = substitute->launch_event;
  free(substitute);
  return launch_event;
}

cl_int hook_clRetainEvent(const struct driver *driver, cl_event event) {
  retain_substitute(event);
  return NEXT(driver, clRetainEvent)(event);
}

cl_int hook_clReleaseEvent(const struct driver *driver, cl_event event) {
  for (cl_event held = release_substitute(event); held;) {
    cl_event next = release_substitute(held);
    NEXT(driver, clReleaseEvent)(held);
    held = next;
  }
  return NEXT(driver, clReleaseEvent)(event);
}

// A launch counts as running until its snapshots have been read.
static void correct_execution_status(const struct driver *driver, cl_event launch_event, cl_int *status) {
  cl_int launch_status = *status;
  NEXT(driver, clGetEventInfo)
  (launch_event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof launch_status, &launch_status, NULL);
  if (launch_status != CL_COMPLETE) {
    *status = launch_status;
  } else if (*status > CL_COMPLETE) {
    *status = CL_RUNNING;
  }
}

cl_int hook_clGetEventInfo(const struct driver *driver, cl_event event, cl_uint name, size_t capacity, void *value,
                           size_t *size) {
  cl_event launch_event = find_launch_event(event);
  if (name != CL_EVENT_COMMAND_EXECUTION_STATUS) {
    return NEXT(driver, clGetEventInfo)(name == CL_EVENT_COMMAND_TYPE ? launch_event : event, name, capacity, value,
                                        size);
  }
  verify_uploads();
  cl_int status = NEXT(driver, clGetEventInfo)(event, name, capacity, value, size);
  if (status != CL_SUCCESS || !value || launch_event == event) {
    return status;
  }
  if (*(cl_int *)value == CL_COMPLETE) {
    evaluate_event(event);
  } else {
    correct_execution_status(driver, launch_event, value);
  }
  return status;
}

cl_int hook_clGetEventProfilingInfo(const struct driver *driver, cl_event event, cl_uint name, size_t capacity,
                                    void *value, size_t *size) {
  return NEXT(driver, clGetEventProfilingInfo)(find_launch_event(event), name, capacity, value, size);
}

struct callback {
  const struct driver *driver;
  event_callback function;
  void *user_data;
  bool holds_event; // a substitute, which the callback may query after the program has released it
};

static void run_callback(cl_event event, cl_int status, void *user_data) {
  struct callback callback = *(struct callback *)user_data;
  free(user_data);
  callback_depth++;
  callback.function(event, status, callback.user_data);
  callback_depth--;
  if (callback.holds_event) {
    hook_clReleaseEvent(callback.driver, event);
  }
}

cl_int hook_clSetEventCallback(const struct driver *driver, cl_event event, cl_int type, event_callback function,
                               void *user_data) {
  verify_uploads();
  struct callback *callback = function ? malloc(sizeof *callback) : NULL;
  if (!callback) {
    return NEXT(driver, clSetEventCallback)(event, type, function, user_data);
  }
  bool holds_event = find_launch_event(event) != event;
  *callback = (struct callback){driver, function, user_data, holds_event};
  if (holds_event) {
    hook_clRetainEvent(driver, event);
  }
  cl_int status = NEXT(driver, clSetEventCallback)(event, type, run_callback, callback);
  if (status != CL_SUCCESS) {
    free(callback);
    if (holds_event) {
      hook_clReleaseEvent(driver, event);
    }
  }
  return status;
}

cl_event hook_clCreateUserEvent(const struct driver *driver, cl_context context, cl_int *status) {
  cl_event event = NEXT(driver, clCreateUserEvent)(context, status);
  if (event) {
    ADD_AND_FETCH(unset_user_event_count, 1);
  }
  return event;
}

cl_int hook_clSetUserEventStatus(const struct driver *driver, cl_event event, cl_int execution_status) {
  cl_int status = NEXT(driver, clSetUserEventStatus)(event, execution_status);
  if (status == CL_SUCCESS) {
    ADD_AND_FETCH(unset_user_event_count, -1);
  }
  return status;
}
