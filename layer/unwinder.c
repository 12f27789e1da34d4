#include "unwinder.h"

#include <string.h>

#include "threads.h"

// The registers of one frame. Its frame pointer is read only if a rule uses it, since most code keeps other values
// in that register, which change from call to call.
struct registers {
  uintptr_t instruction;
  uintptr_t stack_pointer;
  uintptr_t frame_pointer;      // if frame_pointer_slot is 0; and then 0 means unknown
  uintptr_t frame_pointer_slot; // where it is saved
};

// Returns 0 if the slot cannot be read.
static uintptr_t read_slot(struct native_stack *stack, uintptr_t address) {
  if (address == 0 || address % sizeof address != 0 || stack->slot_count == MAX_STACK_SLOT_COUNT) {
    return 0;
  }
  if (!is_on_stack((const void *)address, sizeof address)) {
    if (!os_is_memory_readable(address, sizeof address)) {
      return 0;
    }
    stack->has_foreign_slots = true;
  }
  const uintptr_t *slot = (const uintptr_t *)address;
  stack->slots[stack->slot_count++] = (struct stack_slot){slot, *slot};
  return *slot;
}

// Returns 0 if the location is unknown.
static uintptr_t resolve_location(struct native_stack *stack, struct registers *registers, struct location location,
                                  uintptr_t cfa) {
  uintptr_t base = 0;
  if (location.base == BASE_CFA) {
    base = cfa;
  } else if (location.base == BASE_STACK_POINTER) {
    base = registers->stack_pointer;
  } else if (location.base == BASE_FRAME_POINTER) {
    if (registers->frame_pointer_slot != 0) {
      registers->frame_pointer = read_slot(stack, registers->frame_pointer_slot);
      registers->frame_pointer_slot = 0;
    }
    base = registers->frame_pointer;
  }
  return base == 0 ? 0 : base + (uintptr_t)(intptr_t)location.offset;
}

// arm64 may keep a signature in the upper bits of a return address.
static uintptr_t strip_signature(uintptr_t return_address) {
#ifdef __aarch64__
  register uintptr_t link_register __asm__("x30") = return_address;
  __asm__("hint 7" : "+r"(link_register)); // xpaclri
  return link_register;
#else
  return return_address;
#endif
}

// Turns the registers into the caller's, and reports success.
static bool step_to_caller(struct native_stack *stack, struct registers *registers, const struct unwind_rule *rule) {
  uintptr_t cfa = resolve_location(stack, registers, rule->cfa, 0);
  if (rule->is_cfa_indirect) {
    cfa = read_slot(stack, cfa);
  }
  uintptr_t return_address = read_slot(stack, resolve_location(stack, registers, rule->saved_return_address, cfa));
  if (rule->saved_frame_pointer.base != BASE_UNCHANGED) {
    registers->frame_pointer_slot = resolve_location(stack, registers, rule->saved_frame_pointer, cfa);
    registers->frame_pointer = 0;
  }
  registers->stack_pointer = cfa;
  registers->instruction = rule->is_signal_frame ? return_address : strip_signature(return_address) - 1;
  return return_address != 0;
}

static const struct unwind_rule *find_rule(struct unwinder *unwinder, struct native_frame frame) {
  if (!frame.module) {
    return NULL;
  }
  struct cached_rule *cached = &unwinder->rules[frame.address * HASH_MULTIPLIER >> (64 - RULE_CACHE_BITS)];
  if (cached->frame.address != frame.address || cached->frame.module != frame.module) {
    cached->frame = frame;
    if (!find_unwind_rule(frame.module->image.frame_index, frame.address, &cached->rule)) {
      cached->rule = (struct unwind_rule){.saved_return_address.base = BASE_UNSUPPORTED};
    }
  }
  return &cached->rule;
}

void unwind_stack(struct unwinder *unwinder, const struct starting_frame *start, struct native_stack *stack) {
  stack->slots[0] = (struct stack_slot){&start->frame_record[1], start->frame_record[1]};
  stack->slot_count = 1;
  stack->frame_count = 0;
  stack->is_truncated = true;
  stack->has_foreign_slots = false;
  struct registers registers = {
      .instruction = strip_signature(stack->slots[0].value) - 1,
      .stack_pointer = start->cfa,
      .frame_pointer_slot = (uintptr_t)&start->frame_record[0],
  };
  while (stack->frame_count < MAX_NATIVE_FRAME_COUNT) {
    struct native_frame frame = {find_module(&unwinder->modules, registers.instruction), registers.instruction};
    stack->frames[stack->frame_count++] = frame;
    const struct unwind_rule *rule = find_rule(unwinder, frame);
    if (rule && rule->saved_return_address.base == BASE_UNDEFINED) {
      stack->is_truncated = false;
      return;
    }
    if (!rule || !step_to_caller(stack, &registers, rule)) {
      return;
    }
  }
}

void clear_unwinder(struct unwinder *unwinder) {
  clear_modules(&unwinder->modules);
  memset(unwinder->rules, 0, sizeof unwinder->rules);
}
