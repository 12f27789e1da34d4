// Encodes an object's handle, as docs/format.md describes it.
#ifndef CLTAP_HANDLE_ENCODING_H
#define CLTAP_HANDLE_ENCODING_H

#include "object_table.h"

enum { MAX_PACKED_SIZE = 7 }; // bytes of packed_handle, which hold the numbers of 17 trillion objects of a kind

// Encodes the handle from the object's fields, and returns the end of what it wrote.
COLD uint8_t *write_handle(uint8_t *cursor, const struct object *object);

// Writes what follows the first varint of a handle.
ALWAYS_INLINE uint8_t *write_label(uint8_t *cursor, const struct object *object, unsigned kind) {
  if (kind == KIND_KERNEL || kind == KIND_DEVICE || kind == KIND_QUEUE) {
    cursor = write_varint(cursor, get_label(object));
  }
  if (kind == KIND_QUEUE) {
    cursor = write_varint(cursor, object->queue ? object->queue->device_number : 0);
  }
  return cursor;
}

// Returns the value of packed_handle, once the object's label and queue state are set.
ALWAYS_INLINE uint64_t pack_handle(const struct object *object, unsigned kind, uint64_t number) {
  uint64_t packed_handle = 0;
  uint64_t size = 0;
  for (uint64_t code = number << NUMBER_SHIFT | kind; code != 0 && size < MAX_PACKED_SIZE; code >>= 7) {
    uint64_t byte = code >= VARINT_CONTINUATION ? (uint8_t)code | VARINT_CONTINUATION : code;
    packed_handle |= byte << 8 * size++;
  }
  uint8_t label[2 * MAX_VARINT_SIZE];
  size_t label_size = (size_t)(write_label(label, object, kind) - label);
  if (size + label_size > MAX_PACKED_SIZE) {
    return packed_handle;
  }
  for (size_t i = 0; i < label_size; i++) {
    packed_handle |= (uint64_t)label[i] << 8 * size++;
  }
  return packed_handle | size << 8 * MAX_PACKED_SIZE;
}

#endif
