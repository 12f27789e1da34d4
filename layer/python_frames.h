// The calling thread's CPython frames, if the program embeds a version whose layout is known.
//
// A thread's frames and their code objects do not change while it is inside a call, so reading them needs no GIL.
#ifndef CLTAP_PYTHON_FRAMES_H
#define CLTAP_PYTHON_FRAMES_H

#include "metadata.h"

enum { MAX_PYTHON_FRAME_COUNT = 128 };

struct python_frame {
  uint32_t file_label;
  uint32_t function_label;
  uint32_t line;
};

struct python_stack {
  struct python_frame frames[MAX_PYTHON_FRAME_COUNT]; // innermost first
  uint32_t frame_count;
  bool is_truncated;
  char text[MAX_LABEL_SIZE]; // scratch space
};

// Looks for the interpreter. It runs before recording starts.
void init_python_frames(void);
// Returns a hash of each frame's code and instruction, or 0 if there is no frame.
uint64_t hash_python_stack(void);
// Adds the frames' labels to the trace.
void read_python_stack(struct python_stack *stack);

#endif
