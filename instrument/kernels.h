// The program's kernels and their arguments.
#ifndef CLTAP_INSTRUMENT_KERNELS_H
#define CLTAP_INSTRUMENT_KERNELS_H

#include "memory.h"

enum { MAX_MEMORY_ARGUMENT_COUNT = 128 };

struct memory_argument {
  cl_uint index;
  struct memory *memory;
};

// Lists each live memory object or allocation that is bound to the kernel once, under its lowest argument index, and
// returns their count. The caller gets a reference to each.
size_t list_memory_arguments(cl_kernel handle, struct memory_argument arguments[MAX_MEMORY_ARGUMENT_COUNT]);

// Reports whether the kernel's name matches a pattern of cltap capture. Only such a kernel keeps its arguments' values.
bool is_selected_kernel(cl_kernel handle);
// Reports whether the program has called clSetKernelExecInfo on the kernel.
bool uses_indirect_memory(cl_kernel handle);

enum argument_kind {
  ARGUMENT_UNSET,
  ARGUMENT_VALUE,
  ARGUMENT_WITHOUT_VALUE, // local memory, or a null buffer
  ARGUMENT_MEMORY_OBJECT,
  ARGUMENT_SAMPLER,
  ARGUMENT_SVM_POINTER,
  ARGUMENT_RELEASED,
};

// The argument's value follows it, unless the kind is ARGUMENT_WITHOUT_VALUE.
struct encoded_argument {
  uint64_t kind;
  uint64_t size;
  uint64_t allocation_address; // of an SVM pointer, or 0 if it is in no known allocation
  uint64_t allocation_size;
};

// Writes each argument of a selected kernel that fits, and returns the size in bytes.
size_t encode_arguments(cl_kernel handle, uint8_t *destination, size_t capacity);

#endif
