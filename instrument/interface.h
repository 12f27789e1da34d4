// The interface between libcltap.so and libcltap-instrument.so, which the former loads only on request.
//
// The instrumentation lies between the recorder and the driver. So the trace holds the program's calls as the program
// made them, and none of the instrumentation's own. It only observes: it adds what it saw to the trace, and
// internal/analysis/check decides what is a finding.
//
// For cltap capture it also reports to the cltap command, and waits: see capture.h.
//
// Invariants, apart from a capture:
// - It never waits for a command. Its only wait is for memory, and has a timeout.
// - Its commands depend on nothing that the program's command does not depend on.
// - It holds no lock while it calls the driver or the program.
// - Whatever shows the program that a launch has finished implies that the launch's snapshots have been read.
// - Where it cannot instrument a call, the call goes to the driver unchanged.
#ifndef CLTAP_INSTRUMENT_INTERFACE_H
#define CLTAP_INSTRUMENT_INTERFACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Identifies a call in the trace.
struct call_id {
  uint32_t lane;
  uint64_t index;
};

struct recorder_services {
  // Returns the call that the thread began last.
  struct call_id (*get_call_id)(void);
  // Adds an extension record, whose payload starts with its type, to the trace.
  void (*write_extension)(const void *payload, size_t size);
  // Gives the innermost open call its stack.
  void (*record_stack)(void);
  // These two enclose driver calls whose failure the program's context callback must not hear of.
  void (*mute_notifications)(void);
  void (*unmute_notifications)(void);
};

// The type of cltap_instrument_table, the only function that the library exports.
// Replaces functions of `table` with instrumented ones that lead to them. `features` is a list of names between commas.
// Returns false, and changes nothing, if the process has too many tables.
typedef bool (*instrument_table_fn)(const struct recorder_services *services, const char *features, void **table,
                                    size_t slot_count);

#endif
