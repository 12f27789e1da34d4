#include "values.h"

#include "hash.h"

// A sanitizer in the program checks each call of memcpy against the program's own sizes, which it may have
// overstated. The empty asm stops the compiler from turning the loops into such a call.
static void copy_program_memory(uint8_t *destination, const uint8_t *source, size_t size) {
  size_t offset = 0;
  for (; offset + sizeof(uint64_t) <= size; offset += sizeof(uint64_t)) {
    __builtin_memcpy(destination + offset, source + offset, sizeof(uint64_t));
    __asm__("");
  }
  for (; offset < size; offset++) {
    destination[offset] = source[offset];
    __asm__("");
  }
}

uint8_t *write_bytes(struct stream *stream, uint8_t *cursor, const void *memory, size_t size) {
  if (size > MAX_VALUE_SIZE || !reserve_payload(stream, &cursor, size)) {
    return write_varint(cursor, TAG_ABSENT);
  }
  cursor = write_varint(cursor, TAG_DATA + 2 * size);
  copy_program_memory(cursor, memory, size);
  return cursor + size;
}

size_t measure_text(struct call *call, const char *text) {
  for (size_t length = 0; length <= MAX_VALUE_SIZE && is_readable(call, text + length, 1);) {
    size_t size_in_page = OS_MIN_PAGE_SIZE - (uintptr_t)(text + length) % OS_MIN_PAGE_SIZE;
    size_t length_in_page = strnlen(text + length, size_in_page);
    length += length_in_page;
    if (length_in_page < size_in_page) {
      return length;
    }
  }
  return UNREADABLE_TEXT;
}

void put_text(struct call *call, const char *text) {
  size_t length = text ? measure_text(call, text) : UNREADABLE_TEXT;
  if (length == UNREADABLE_TEXT) {
    put_absent(call, text);
  } else {
    put_readable_bytes(call, text, length);
  }
}

// Returns the size of the strings with a NUL after each, or UNREADABLE_TEXT. A NULL string counts as empty.
static size_t measure_texts(struct call *call, const char *const *texts, size_t count) {
  if (!is_array_readable(call, texts, count, sizeof *texts)) {
    return UNREADABLE_TEXT;
  }
  size_t size = count;
  for (size_t i = 0; i < count; i++) {
    size_t length = texts[i] ? measure_text(call, texts[i]) : 0;
    if (length == UNREADABLE_TEXT || size + length > MAX_VALUE_SIZE) {
      return UNREADABLE_TEXT;
    }
    size += length;
  }
  return size;
}

void put_texts(struct call *call, const char *const *texts, size_t count) {
  size_t size = measure_texts(call, texts, count);
  if (size == UNREADABLE_TEXT) {
    put_absent(call, texts);
    return;
  }
  uint8_t *tag = begin_encoded(call, size);
  if (!tag) {
    return;
  }
  for (size_t i = 0; i < count; i++) {
    const char *text = texts[i] ? texts[i] : "";
    size_t text_size = strlen(text) + 1;
    memcpy(call->cursor, text, text_size);
    call->cursor += text_size;
  }
  end_encoded(call, tag);
}

// Returns 0 for a piece that cannot be read.
static size_t measure_piece(struct call *call, const void *piece, size_t stated_size, bool is_text) {
  if (stated_size != 0) {
    return is_readable(call, piece, stated_size) ? stated_size : 0;
  }
  size_t length = is_text && piece ? measure_text(call, piece) : UNREADABLE_TEXT;
  return length == UNREADABLE_TEXT ? 0 : length;
}

struct code_digest put_code(struct call *call, const void *pieces, size_t count, const size_t *sizes, bool is_text) {
  if (!is_array_readable(call, pieces, count, sizeof(void *)) ||
      (sizes && !is_array_readable(call, sizes, count, sizeof *sizes))) {
    put_absent(call, pieces);
    return (struct code_digest){0};
  }
  struct hash_state hash;
  init_hash(&hash);
  for (size_t i = 0; i < count; i++) {
    const uint8_t *piece = ((const uint8_t *const *)pieces)[i];
    update_hash(&hash, piece, measure_piece(call, piece, sizes ? sizes[i] : 0, is_text));
  }
  struct code_digest digest = {.size = hash.total_size, .hash = finish_hash(&hash), .is_known = true};
  uint8_t *tag = call->cursor++;
  put_number(call, digest.size);
  put_number(call, digest.hash);
  end_encoded(call, tag);
  return digest;
}

uint64_t put_numbers(struct call *call, const void *numbers, size_t count, size_t element_size) {
  if (!is_array_readable(call, numbers, count, element_size)) {
    put_absent(call, numbers);
    return 0;
  }
  uint8_t *tag = begin_encoded(call, count * MAX_VARINT_SIZE);
  if (!tag) {
    return 0;
  }
  uint64_t product = 1;
  for (size_t i = 0; i < count; i++) {
    uint64_t number = element_size == sizeof number ? ((const uint64_t *)numbers)[i] : ((const uint32_t *)numbers)[i];
    put_number(call, number);
    product *= number;
  }
  end_encoded(call, tag);
  return product;
}
