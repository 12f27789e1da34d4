#include "agent.h"

#include <stdlib.h>
#include <string.h>

#include "hooks.h"

// A request's code is one of these, or the FUNCTION_ constant of the function to call.
enum { REQUEST_REPLY = 2000, REQUEST_COPY, REQUEST_STRING_LENGTH, REQUEST_WINDOW, REQUEST_KEEP_WINDOW };

// The requested functions have only integer and pointer parameters, and the caller removes them from the stack.
typedef uint64_t (*generic_fn)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                               uint64_t, uint64_t);

struct control *control;
static char *session_directory;

void start_agent(void) {
  const char *directory = getenv("CLTAP_CAPTURE_SESSION");
  session_directory = directory ? strdup(directory) : NULL;
  if (session_directory) {
    control = os_map_file(session_directory, "control", sizeof *control);
  }
}

bool is_capturing(void) {
  return control && LOAD_RELAXED(control->last_launch_number) != 0;
}

bool match_kernel_name(const struct driver *driver, cl_kernel kernel) {
  clGetKernelInfo_fn query = NEXT(driver, clGetKernelInfo);
  size_t size = 0;
  if (!is_capturing() || query(kernel, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size) != CL_SUCCESS) {
    return false;
  }
  char *name = calloc(size + 1, 1);
  bool is_selected = false;
  if (name && query(kernel, CL_KERNEL_FUNCTION_NAME, size, name, NULL) == CL_SUCCESS) {
    for (const char *pattern = control->patterns; *pattern && !is_selected; pattern += strlen(pattern) + 1) {
      is_selected = os_match_pattern(pattern, name);
    }
  }
  free(name);
  return is_selected;
}

static void *convert_to_pointer(uint64_t address) {
  return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

static uint64_t execute_request(const struct driver *driver, struct connection *connection, struct message request) {
  const uint64_t *v = request.values;
  switch (request.code) {
  case REQUEST_COPY:
    if (os_copy_memory(connection->window, convert_to_pointer(v[0]), v[1]) == COPY_UNSUPPORTED) {
      memcpy(connection->window, convert_to_pointer(v[0]), v[1]);
    }
    return 0;
  case REQUEST_STRING_LENGTH:
    return strlen(convert_to_pointer(v[0]));
  case REQUEST_WINDOW:
    return (uintptr_t)connection->window;
  case REQUEST_KEEP_WINDOW: // The driver may still write to it.
    connection->window = NULL;
    return 0;
  // These two hide the guard bytes.
  case FUNCTION_clGetMemObjectInfo:
    return (uint64_t)hook_clGetMemObjectInfo(driver, convert_to_pointer(v[0]), (cl_uint)v[1], v[2],
                                             convert_to_pointer(v[3]), convert_to_pointer(v[4]));
  case FUNCTION_clGetImageInfo:
    return (uint64_t)hook_clGetImageInfo(driver, convert_to_pointer(v[0]), (cl_uint)v[1], v[2],
                                         convert_to_pointer(v[3]), convert_to_pointer(v[4]));
  default:
    break;
  }
  generic_fn function = request.code < SLOT_COUNT ? (generic_fn)driver->next[request.code] : NULL;
  if (!function) {
    return (uint64_t)CL_INVALID_OPERATION;
  }
  return function(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8], v[9], v[10]);
}

bool report_event(const struct driver *driver, struct connection *connection, struct message event) {
  struct message request = {0};
  bool is_connected = os_send(connection, &event, sizeof event);
  recorder.mute_notifications();
  while (is_connected && os_receive(connection, &request, sizeof request) && request.code != REQUEST_REPLY) {
    uint64_t result = execute_request(driver, connection, request);
    is_connected = os_send(connection, &result, sizeof result);
  }
  recorder.unmute_notifications();
  return request.code == REQUEST_REPLY && request.values[0] != 0;
}

bool connect_agent(struct connection *connection) {
  return os_connect(connection, session_directory, "socket", WINDOW_SIZE);
}

bool report_program_event(const struct driver *driver, struct message event) {
  struct connection connection;
  if (!is_capturing() || !connect_agent(&connection)) {
    return false;
  }
  bool reply = report_event(driver, &connection, event);
  os_disconnect(&connection);
  return reply;
}
