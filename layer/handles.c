#include "handles.h"

void *pass_handles(struct call *call, const void *handles, size_t count) {
  if (!is_array_readable(call, handles, count, sizeof(void *))) {
    put_absent(call, handles);
    return (void *)handles;
  }
  void *const *given = handles;
  uint8_t *tag = begin_encoded(call, count * MAX_HANDLE_SIZE);
  for (size_t i = 0; tag && i < count; i++) {
    pass_handle(call, given[i]);
  }
  if (tag) {
    end_encoded(call, tag);
  }
  void **translated = call->is_proxy && count > 0 ? copy_for_driver(call, given, count * sizeof *given) : NULL;
  if (!translated) {
    return (void *)handles;
  }
  for (size_t i = 0; i < count; i++) {
    translated[i] = get_real_handle(call, translated[i]);
  }
  return translated;
}

void return_handles(struct call *call, void *handles, size_t count, unsigned kind, enum object_origin origin) {
  if (!handles) {
    put_number(call, TAG_NULL);
    return;
  }
  void **returned = handles;
  uint8_t *tag = begin_encoded(call, count * MAX_HANDLE_SIZE);
  for (size_t i = 0; i < count; i++) {
    struct object *object = returned[i] ? register_object(call, returned[i], kind, origin) : NULL;
    if (tag) {
      put_handle(call, object, returned[i]);
    }
    if (object && call->is_proxy) {
      returned[i] = object;
    }
  }
  if (tag) {
    end_encoded(call, tag);
  }
}
