// Asks the driver about a new kernel, and keeps the results in the kernel's label. The size limit never retires a
// label, and a forked child inherits it. docs/format.md has the text of such a label.
//
// Invariants:
// - A kernel that is created again from one build of a program costs no query but that of its name.
// - Descriptions take a share of the size limit. Beyond it, a kernel's label is only its name.
#ifndef CLTAP_KERNEL_DESCRIPTIONS_H
#define CLTAP_KERNEL_DESCRIPTIONS_H

#include "values.h"

// Comes after a call that creates a program from code. `form` is "source", "binary" or "IL". `program` may be NULL.
void set_program_code(struct object *program, const char *form, struct code_digest digest);

// Comes before the driver builds or compiles the call's program, since its callback may create kernels.
// Returns the value for undo_rejected_build.
uint64_t set_build_options(struct call *call, const char *options);
// Comes after the driver. A build that it refused to start leaves the program as it was.
void undo_rejected_build(const struct call *call, uint64_t previous_origin);

// Returns the label for a kernel that `call` has created or returned.
uint32_t find_kernel_label(const struct call *call, void *kernel, const char *name);

// Reports whether clGetKernelArgInfo can be called for a driver's kernel. Notifications must be muted.
bool has_argument_info(const struct route *route, void *kernel);

#endif
