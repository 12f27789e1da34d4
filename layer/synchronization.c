#include "synchronization.h"

#include "evidence.h"

static uint32_t unset_user_event_count;

bool wait_for_command(struct call *call) {
  const struct object *queue = get_call_object(call, 0, KIND_QUEUE);
  if (!queue || LOAD_ACQUIRE(unset_user_event_count) != 0) {
    return false;
  }
  set_sync_status(NEXT(call->route, clFinish)(queue->real));
  stop_timer(call, CL_SUCCESS);
  return true;
}

void add_unset_user_event(struct object *event) {
  if (event && !(FETCH_AND_OR(event->flags, OBJECT_IS_UNSET_USER_EVENT) & OBJECT_IS_UNSET_USER_EVENT)) {
    ADD_AND_FETCH(unset_user_event_count, 1);
  }
}

void remove_unset_user_event(struct object *event) {
  if (event && FETCH_AND_CLEAR(event->flags, OBJECT_IS_UNSET_USER_EVENT) & OBJECT_IS_UNSET_USER_EVENT) {
    ADD_AND_FETCH(unset_user_event_count, -1);
  }
}
