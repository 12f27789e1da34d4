#include "handle_encoding.h"

uint8_t *write_handle(uint8_t *cursor, const struct object *object) {
  uint64_t code = get_handle_code(object);
  cursor = write_varint(cursor, is_released(object) ? code | RELEASED_BIT : code);
  return write_label(cursor, object, code & KIND_MASK);
}
