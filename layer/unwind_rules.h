// Reads the call frame information that C++ exceptions use too: a module's .eh_frame section, or on Windows its .pdata.
//
// libgcc's unwinder would do this, but it aborts or faults on a frame that it cannot follow, and does not tell which
// stack slots it read. Three registers are followed: the stack pointer, the frame pointer and the return address.
#ifndef CLTAP_UNWIND_RULES_H
#define CLTAP_UNWIND_RULES_H

#include "base.h"

enum location_base {
  BASE_UNCHANGED, // The register has the same value in the caller.
  BASE_UNDEFINED, // For the return address, this marks the outermost frame.
  BASE_UNSUPPORTED,
  BASE_CFA,
  BASE_STACK_POINTER,
  BASE_FRAME_POINTER,
};

struct location {
  enum location_base base;
  int32_t offset;
};

// How to get from one frame to its caller.
struct unwind_rule {
  struct location cfa; // the canonical frame address, which is the caller's stack pointer
  struct location saved_frame_pointer;
  struct location saved_return_address;
  bool is_cfa_indirect; // The CFA is stored at its location.
  bool is_signal_frame; // The return address is that of an interrupted instruction.
};

// `frame_index` is that of the module's os_image. Returns false if it has no rule for `address`.
bool find_unwind_rule(const uint8_t *frame_index, uintptr_t address, struct unwind_rule *rule);

#endif
