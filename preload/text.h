// String functions. The C library's are intercepted by sanitizers, which start after this library.
#ifndef CLTAP_PRELOAD_TEXT_H
#define CLTAP_PRELOAD_TEXT_H

#include "../layer/base.h"

// Returns the rest of `text` after `prefix`, or NULL if it does not start with it.
static inline const char *skip_prefix(const char *text, const char *prefix) {
  for (; *prefix != '\0'; text++, prefix++) {
    if (*text != *prefix) {
      return NULL;
    }
  }
  return text;
}

static inline bool is_same_text(const char *text, const char *other) {
  const char *rest = skip_prefix(text, other);
  return rest && *rest == '\0';
}

// Searches `size` bytes, which may hold NULs.
static inline bool contains_text(const char *bytes, size_t size, const char *text, size_t text_length) {
  for (size_t offset = 0; offset + text_length <= size; offset++) {
    if (bytes[offset] == text[0] && skip_prefix(bytes + offset, text)) {
      return true;
    }
  }
  return false;
}

#endif
