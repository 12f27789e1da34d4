// The value of a kernel argument: bytes that may be a handle.
//
// A loop sets many arguments for each launch, so probing each value that is not on the stack would be slow. But a
// driver that has accepted an argument of one size will read it again. So a small cache holds the combinations of
// kernel, index, size and page that were readable and accepted, and those are read without a probe.
#ifndef CLTAP_KERNEL_ARGUMENTS_H
#define CLTAP_KERNEL_ARGUMENTS_H

#include "handles.h"

// `kernel` may be NULL.
bool probe_kernel_argument(const struct object *kernel, cl_uint index, const void *value, size_t size);
// Comes after a call that set an argument has failed, and removes the thread's last addition to the cache.
COLD void forget_last_kernel_argument(void);

// Records the value, and returns what the driver is to get. A translated handle is stored in `real_handle`.
ALWAYS_INLINE const void *pass_kernel_argument(struct call *call, cl_uint index, const void *value, size_t size,
                                               void **real_handle) {
  if (UNLIKELY(!is_on_stack(value, size)) &&
      !probe_kernel_argument(get_call_object(call, 0, KIND_KERNEL), index, value, size)) {
    put_absent(call, value);
    return value;
  }
  void *handle = NULL;
  if (size == sizeof handle) {
    __builtin_memcpy(&handle, value, sizeof handle);
  }
  struct object *object = find_handle(call, handle);
  if (!object) {
    put_readable_bytes(call, value, size);
    return value;
  }
  uint8_t *tag = call->cursor++;
  put_object(call, object);
  end_encoded(call, tag);
  add_call_object(call, object);
  if (!call->is_proxy) {
    return value;
  }
  *real_handle = LOAD_RELAXED(object->real);
  return real_handle;
}

#endif
