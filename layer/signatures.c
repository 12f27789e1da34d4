#include "signatures.h"

#include "handles.h"

enum {
  MAX_SIGNATURE_SIZE = 8 << 10, // in bytes of source, with its comments
  MAX_RECORD_SIZE = 256 << 10,
};

// Source that is yet to be read. It need not end in a NUL.
struct scanner {
  const char *next;
  const char *end;
};

static bool is_identifier_character(char c) {
  return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static bool skip_text(struct scanner *scanner, const char *text) {
  size_t size = strlen(text);
  if ((size_t)(scanner->end - scanner->next) < size || memcmp(scanner->next, text, size) != 0) {
    return false;
  }
  scanner->next += size;
  return true;
}

static void skip_past(struct scanner *scanner, const char *text) {
  while (scanner->next < scanner->end && !skip_text(scanner, text)) {
    scanner->next++;
  }
}

// Skips white space and comments, and reports whether there were any.
static bool skip_space(struct scanner *scanner) {
  const char *start = scanner->next;
  while (scanner->next < scanner->end) {
    if (skip_text(scanner, "/*")) {
      skip_past(scanner, "*/");
    } else if (skip_text(scanner, "//")) {
      skip_past(scanner, "\n");
    } else if ((unsigned char)*scanner->next <= ' ') {
      scanner->next++;
    } else {
      break;
    }
  }
  return scanner->next != start;
}

// Copies a parenthesized list, with one space for each run of white space and comments. Returns the end of the copy,
// or NULL if the list is unterminated or has what only the preprocessor could resolve.
static uint8_t *copy_parenthesized(struct scanner *scanner, uint8_t *output) {
  for (int depth = 0; scanner->next < scanner->end;) {
    char c = *scanner->next++;
    depth += (c == '(') - (c == ')');
    if (!is_identifier_character(c) && !strchr("(),*[]", c)) {
      return NULL;
    }
    *output++ = (uint8_t)c;
    if (depth <= 0) {
      return c == ')' && depth == 0 ? output : NULL;
    }
    if (skip_space(scanner)) {
      *output++ = ' ';
    }
  }
  return NULL;
}

// `scratch` has space for all that the scanner holds.
static void skip_attributes(struct scanner *scanner, uint8_t *scratch) {
  skip_space(scanner);
  while (skip_text(scanner, "__attribute__")) {
    skip_space(scanner);
    copy_parenthesized(scanner, scratch);
    skip_space(scanner);
  }
}

// Takes what follows the keyword `kernel`, and writes the line "name(parameters)". Only "name" is written if the
// parameters are not plain. Returns the end of what it wrote.
static uint8_t *copy_signature(struct scanner *scanner, uint8_t *output) {
  skip_attributes(scanner, output);
  if (!skip_text(scanner, "void") || !skip_space(scanner)) {
    return output;
  }
  skip_attributes(scanner, output);
  uint8_t *name_end = output;
  while (scanner->next < scanner->end && is_identifier_character(*scanner->next)) {
    *name_end++ = (uint8_t)*scanner->next++;
  }
  skip_space(scanner);
  if (name_end == output || scanner->next == scanner->end || *scanner->next != '(') {
    return output;
  }
  uint8_t *list_end = copy_parenthesized(scanner, name_end);
  uint8_t *line_end = list_end ? list_end : name_end;
  *line_end = '\n';
  return line_end + 1;
}

// Reports whether the keyword `kernel` or `__kernel` can have its k at this address.
static bool can_start_keyword(const char *source, const char *address) {
  if (address - source >= 2 && address[-1] == '_' && address[-2] == '_') {
    address -= 2;
  }
  return address == source || !is_identifier_character(address[-1]);
}

// Returns the end of what it wrote to `output`, which has MIN(size, MAX_RECORD_SIZE) + MAX_SIGNATURE_SIZE bytes.
static uint8_t *copy_signatures(const char *source, size_t size, uint8_t *output) {
  const char *end = source + size;
  const uint8_t *limit = output + MIN(size, MAX_RECORD_SIZE);
  const char *next = memchr(source, 'k', size);
  while (next && output < limit) {
    struct scanner scanner = {next, next + MIN(end - next, MAX_SIGNATURE_SIZE)};
    if (skip_text(&scanner, "kernel") && can_start_keyword(source, next) && skip_space(&scanner)) {
      output = copy_signature(&scanner, output);
    }
    next = memchr(next + 1, 'k', (size_t)(end - next - 1));
  }
  return output;
}

static size_t measure_string(const char **strings, const size_t *lengths, cl_uint index) {
  return lengths && lengths[index] != 0 ? lengths[index] : strlen(strings[index]);
}

// Returns NULL if memory is exhausted.
static const char *join_strings(struct call *call, cl_uint count, const char **strings, const size_t *lengths,
                                size_t *size) {
  *size = 0;
  for (cl_uint i = 0; i < count; i++) {
    *size += strings[i] ? measure_string(strings, lengths, i) : 0;
  }
  if (count == 1) {
    return strings[0];
  }
  char *source = allocate_temporary(call, *size);
  char *cursor = source;
  for (cl_uint i = 0; source && i < count; i++) {
    if (strings[i]) {
      size_t length = measure_string(strings, lengths, i);
      memcpy(cursor, strings[i], length);
      cursor += length;
    }
  }
  return source;
}

static void write_signatures(struct call *call, const struct object *program, const uint8_t *lines, size_t size) {
  call->payload = begin_record(call->stream, OP_EXTENSION, 0);
  call->cursor = call->payload;
  put_number(call, EXTENSION_KERNEL_SIGNATURES);
  put_object(call, program);
  if (reserve_payload(call->stream, &call->cursor, size)) {
    memcpy(call->cursor, lines, size);
    call->cursor += size;
  }
  commit_record(call->stream, OP_EXTENSION, call->payload, call->cursor);
}

void record_kernel_signatures(struct call call, cl_program program, cl_uint count, const char **strings,
                              const size_t *lengths) {
  const struct object *object = find_handle(&call, program);
  if (!object || !strings) {
    return;
  }
  struct os_thread_state thread_state = os_save_thread_state();
  call.heap_blocks = NULL; // The caller frees its own.
  size_t size = 0;
  const char *source = join_strings(&call, count, strings, lengths, &size);
  uint8_t *lines = source ? allocate_temporary(&call, MIN(size, MAX_RECORD_SIZE) + MAX_SIGNATURE_SIZE) : NULL;
  size_t lines_size = lines ? (size_t)(copy_signatures(source, size, lines) - lines) : 0;
  if (lines_size > 0) {
    write_signatures(&call, object, lines, lines_size);
  }
  free_heap_blocks(call.heap_blocks);
  os_restore_thread_state(thread_state);
}
