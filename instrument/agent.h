// The traced process's side of cltap capture. It reports an event to the cltap command, and then makes the driver calls
// that the command requests until the command replies. internal/command/capture/protocol.go has the other side.
#ifndef CLTAP_INSTRUMENT_AGENT_H
#define CLTAP_INSTRUMENT_AGENT_H

#include "os.h"
#include "state.h"

enum { WINDOW_SIZE = 4 << 20, MESSAGE_VALUE_COUNT = 12, PATTERNS_SIZE = 4096 };

// The control file, which all processes of the run map.
struct control {
  uint64_t launch_count;  // of matching kernels
  uint64_t skipped_count; // of launches that were selected and could not be reported
  // The numbers of the launches to report, from 1. The command sets the last to 0 when it needs no more.
  uint64_t first_launch_number;
  uint64_t last_launch_number;
  char patterns[PATTERNS_SIZE]; // each ends with NUL, and the last is empty
};

// An event's code is one of these, or the FUNCTION_ constant of a call that creates or builds a program.
enum { EVENT_LAUNCH = 1000, EVENT_INPUTS_READY, EVENT_LAUNCH_ENDED };

struct message {
  uint64_t code;
  uint64_t values[MESSAGE_VALUE_COUNT];
};

extern struct control *control; // NULL unless the process is being captured

void start_agent(void);
// Reports whether the command still needs events.
bool is_capturing(void);
bool match_kernel_name(const struct driver *driver, cl_kernel kernel);
bool connect_agent(struct connection *connection);
// Returns the command's reply, or false if the connection is lost.
bool report_event(const struct driver *driver, struct connection *connection, struct message event);
// The same, on a connection of its own. It does nothing unless is_capturing.
bool report_program_event(const struct driver *driver, struct message event);

#endif
