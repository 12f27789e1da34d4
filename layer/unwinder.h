// Walks the calling thread's native stack, with no frame pointers.
//
// Invariants:
// - It takes no lock of the dynamic linker's, and reads no slot that it does not know to be readable.
// - The frames depend only on the starting frame, the slots that it lists, and which modules are loaded.
#ifndef CLTAP_UNWINDER_H
#define CLTAP_UNWINDER_H

#include "modules.h"
#include "unwind_rules.h"

enum {
  MAX_NATIVE_FRAME_COUNT = 128,
  MAX_STACK_SLOT_COUNT = 3 * MAX_NATIVE_FRAME_COUNT + 1,
  RULE_CACHE_BITS = 8,
};

// A frame of a function that keeps a frame pointer, and has not returned.
struct starting_frame {
  uintptr_t cfa;
  const uintptr_t *frame_record; // the caller's frame pointer, and then the return address
};

#ifdef _WIN32
// The frame pointer is the first register that the function pushes, but may point elsewhere in the frame.
#define GET_FRAME_RECORD()                                                                                             \
  ((void)*(volatile uintptr_t *)__builtin_frame_address(0), (uintptr_t *)__builtin_dwarf_cfa() - 2)
#else
#define GET_FRAME_RECORD() __builtin_frame_address(0)
#endif
// Describes the frame of the function in which it is expanded.
#define GET_STARTING_FRAME() ((struct starting_frame){(uintptr_t)__builtin_dwarf_cfa(), GET_FRAME_RECORD()})

struct stack_slot {
  const uintptr_t *address;
  uintptr_t value;
};

struct native_frame {
  const struct module *module; // may be NULL
  uintptr_t address;           // inside the current instruction
};

struct native_stack {
  struct native_frame frames[MAX_NATIVE_FRAME_COUNT];
  struct stack_slot slots[MAX_STACK_SLOT_COUNT]; // in the order of reading. The first is the return address.
  uint32_t frame_count;
  uint32_t slot_count;
  bool is_truncated;
  bool has_foreign_slots; // off the thread's own stack, as on a coroutine's or a signal handler's
};

struct cached_rule {
  struct native_frame frame;
  struct unwind_rule rule;
};

// Starts zeroed.
struct unwinder {
  struct module_list modules;
  struct cached_rule rules[1 << RULE_CACHE_BITS];
};

void unwind_stack(struct unwinder *unwinder, const struct starting_frame *start, struct native_stack *stack);
// Frees the modules, to which frames point.
void clear_unwinder(struct unwinder *unwinder);

#endif
