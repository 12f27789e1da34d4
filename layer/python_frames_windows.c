// On Windows a stack has native frames only.
#include "python_frames.h"

void init_python_frames(void) {
}

uint64_t hash_python_stack(void) {
  return 0;
}

void read_python_stack(struct python_stack *stack) {
  stack->frame_count = 0;
  stack->is_truncated = false;
}
