#include "python_frames.h"

#include <string.h>

// The dynamic linker leaves these NULL in a program without CPython.
#define PYTHON_SYMBOL extern __attribute__((weak, visibility("default")))
PYTHON_SYMBOL const unsigned long Py_Version;
PYTHON_SYMBOL char PyType_Type[];
PYTHON_SYMBOL char PyCode_Type[];
PYTHON_SYMBOL void *PyGILState_GetThisThreadState(void);
PYTHON_SYMBOL int PyCode_Addr2Line(const void *code, int offset);
PYTHON_SYMBOL int Py_IsInitialized(void);

// The byte offsets that differ between versions, in a 64-bit build with the GIL.
struct python_layout {
  uint16_t version;         // major and minor, as in PY_VERSION_HEX
  uint16_t thread_cframe;   // PyThreadState.cframe, or 0 if the thread state itself has current_frame
  uint16_t current_frame;   // in _PyCFrame or PyThreadState
  uint16_t frame_code;      // _PyInterpreterFrame.f_code or f_executable
  uint16_t frame_previous;  // _PyInterpreterFrame.previous
  uint16_t frame_owner;     // _PyInterpreterFrame.owner
  uint16_t code_first_line; // PyCodeObject.co_firstlineno
  uint16_t code_version;    // PyCodeObject.co_version, or 0
  uint16_t code_bytecode;   // PyCodeObject.co_code_adaptive
  uint16_t ascii_data;      // sizeof(PyASCIIObject)
  uint16_t compact_data;    // sizeof(PyCompactUnicodeObject)
};

static const struct python_layout layouts[] = {
    {0x030b, 56, 8, 32, 48, 69, 72, 0, 184, 48, 72}, // 3.11
    {0x030c, 56, 0, 0, 8, 70, 68, 92, 192, 40, 56},  // 3.12
    {0x030d, 0, 72, 0, 8, 70, 68, 92, 200, 40, 56},  // 3.13
    {0x030e, 0, 72, 0, 8, 74, 68, 92, 208, 40, 56},  // 3.14
    {0x030f, 0, 72, 0, 8, 74, 68, 92, 208, 40, 56},  // 3.15
};

// The offsets and constants that those versions share.
enum {
  OBJECT_TYPE = 8,
  OBJECT_LENGTH = 16, // of a str or a bytes object
  TYPE_BASIC_SIZE = 32,
  BYTES_DATA = 32,
  STRING_HASH = 24,
  STRING_STATE = 32,
  FRAME_INSTRUCTION = 56,
  CODE_FILE_NAME = 112,
  CODE_QUALIFIED_NAME = 128,
  CODE_LINE_TABLE = 136,
  FIRST_TRACEABLE_BEFORE_BYTECODE = 16, // from _co_firsttraceable to co_code_adaptive

  STATE_KIND_SHIFT = 2,
  STATE_KIND_MASK = 7,
  STATE_IS_COMPACT = 0x20,
  STATE_IS_ASCII = 0x40,
  OWNED_BY_GENERATOR = 1,
  OWNED_BY_INTERPRETER = 3,
  REFERENCE_TAG_MASK = 3,
  CODE_UNIT_SIZE = 2,
  RELEASE_CANDIDATE = 0xc0, // The layout is frozen from this release level on.
};

enum { MAX_HASHED_SIZE = 128 }; // in bytes, of one string or line table

static const struct python_layout *layout;

#define FIELD(type, object, offset) (*(const type *)((const char *)(object) + (offset)))

static const char *get_pointer(const void *object, size_t offset) {
  return FIELD(char *const, object, offset);
}

void init_python_frames(void) {
  bool has_symbols = &Py_Version && PyType_Type && PyCode_Type && PyGILState_GetThisThreadState && PyCode_Addr2Line &&
                     Py_IsInitialized;
  // A free-threaded build has a longer object header.
  if (!has_symbols || (uint8_t)Py_Version < RELEASE_CANDIDATE || get_pointer(PyCode_Type, OBJECT_TYPE) != PyType_Type) {
    return;
  }
  for (size_t i = 0; i < ARRAY_LENGTH(layouts); i++) {
    if (layouts[i].version == Py_Version >> 16 &&
        layouts[i].code_bytecode == FIELD(size_t, PyCode_Type, TYPE_BASIC_SIZE)) {
      layout = &layouts[i];
    }
  }
}

// Finalization clears Py_IsInitialized before it frees the states of daemon threads.
static const char *get_innermost_frame(void) {
  const char *owner = Py_IsInitialized() ? PyGILState_GetThisThreadState() : NULL;
  if (owner && layout->thread_cframe != 0) {
    owner = get_pointer(owner, layout->thread_cframe);
  }
  return owner ? get_pointer(owner, layout->current_frame) : NULL;
}

static const char *get_previous_frame(const char *frame) {
  return get_pointer(frame, layout->frame_previous);
}

static int get_bytecode_offset(const char *frame, const char *code) {
  return (int)(get_pointer(frame, FRAME_INSTRUCTION) - (code + layout->code_bytecode));
}

// Returns NULL for a frame that Python's own tracebacks leave out.
static const char *get_frame_code(const char *frame) {
  uint8_t owner = FIELD(uint8_t, frame, layout->frame_owner);
  const char *code = (const char *)(FIELD(uintptr_t, frame, layout->frame_code) & ~(uintptr_t)REFERENCE_TAG_MASK);
  if (owner >= OWNED_BY_INTERPRETER || !code || get_pointer(code, OBJECT_TYPE) != PyCode_Type) {
    return NULL;
  }
  int first_traceable = FIELD(int, code, layout->code_bytecode - FIRST_TRACEABLE_BEFORE_BYTECODE);
  bool has_started = get_bytecode_offset(frame, code) >= first_traceable * CODE_UNIT_SIZE;
  return has_started || owner == OWNED_BY_GENERATOR ? code : NULL;
}

struct python_string {
  const char *data;
  size_t length;
  size_t character_size;
};

// An instance of a subclass of str is not compact, and counts as empty.
static struct python_string open_string(const char *object) {
  uint8_t state = FIELD(uint8_t, object, STRING_STATE);
  return (struct python_string){
      .data = object + (state & STATE_IS_ASCII ? layout->ascii_data : layout->compact_data),
      .length = state & STATE_IS_COMPACT ? FIELD(size_t, object, OBJECT_LENGTH) : 0,
      .character_size = state >> STATE_KIND_SHIFT & STATE_KIND_MASK,
  };
}

// The multiplication does not depend on `hash`, so those of successive words overlap.
static uint64_t mix_word(uint64_t hash, uint64_t word) {
  return (hash << 23 | hash >> 41) + (word ^ word >> 32) * HASH_MULTIPLIER;
}

// Mixes the size and the last MAX_HASHED_SIZE bytes, in whole words. An object's header precedes `data`, so the
// first word may start before it.
static uint64_t mix_tail(uint64_t hash, const char *data, size_t size) {
  for (size_t offset = 0; offset < MIN(size, MAX_HASHED_SIZE); offset += sizeof hash) {
    uint64_t word = 0;
    memcpy(&word, data + size - offset - sizeof word, sizeof word);
    hash = mix_word(hash, word);
  }
  return hash + size;
}

static uint64_t mix_string(uint64_t hash, const char *object) {
  int64_t cached_hash = LOAD_RELAXED(FIELD(int64_t, object, STRING_HASH));
  if (cached_hash != -1) {
    return mix_word(hash, (uint64_t)cached_hash);
  }
  struct python_string string = open_string(object);
  return mix_tail(hash, string.data, string.length * string.character_size);
}

// Tells a code object from an earlier one at the same address, as exec and notebooks create.
static uint64_t hash_code_identity(const char *code) {
  uint32_t version = layout->code_version != 0 ? FIELD(uint32_t, code, layout->code_version) : 0;
  if (version != 0) {
    return version;
  }
  const char *line_table = get_pointer(code, CODE_LINE_TABLE);
  size_t line_table_size = FIELD(size_t, line_table, OBJECT_LENGTH);
  uint64_t hash = mix_word(line_table_size, FIELD(uint32_t, code, layout->code_first_line));
  hash = mix_tail(hash, line_table + BYTES_DATA, MIN(line_table_size, MAX_HASHED_SIZE));
  hash = mix_string(hash, get_pointer(code, CODE_FILE_NAME));
  return mix_string(hash, get_pointer(code, CODE_QUALIFIED_NAME));
}

uint64_t hash_python_stack(void) {
  if (LIKELY(!layout)) {
    return 0;
  }
  uint64_t hash = 0;
  unsigned frame_count = 0;
  for (const char *frame = get_innermost_frame(); frame && frame_count <= MAX_PYTHON_FRAME_COUNT;
       frame = get_previous_frame(frame)) {
    const char *code = get_frame_code(frame);
    if (code) {
      hash = mix_word(hash, (uintptr_t)get_pointer(frame, FRAME_INSTRUCTION));
      hash = mix_word(hash, hash_code_identity(code));
      frame_count++;
    }
  }
  return frame_count > 0 ? MAX(hash, 1) : 0;
}

// Writes UTF-8. Python keeps an undecodable byte of a path as a surrogate from U+DC80 on.
static char *write_character(char *cursor, uint32_t character) {
  static const uint8_t lead_bytes[] = {0, 0xc0, 0xe0, 0xf0};
  bool is_byte = character < 0x80 || (character >= 0xdc80 && character <= 0xdcff);
  int continuation_count = is_byte ? 0 : 1 + (character >= 0x800) + (character >= 0x10000);
  *cursor++ = (char)(lead_bytes[continuation_count] | character >> (6 * continuation_count));
  while (continuation_count-- > 0) {
    *cursor++ = (char)(0x80 | (character >> (6 * continuation_count) & 0x3f));
  }
  return cursor;
}

static uint32_t intern_string(struct python_stack *stack, const char *object) {
  struct python_string string = open_string(object);
  char *cursor = stack->text;
  for (size_t i = 0; i < string.length && cursor + sizeof(uint32_t) < stack->text + sizeof stack->text; i++) {
    uint32_t character = 0;
    memcpy(&character, string.data + i * string.character_size, string.character_size);
    cursor = write_character(cursor, character);
  }
  return intern_frame_label(stack->text, (size_t)(cursor - stack->text));
}

void read_python_stack(struct python_stack *stack) {
  stack->frame_count = 0;
  stack->is_truncated = false;
  for (const char *frame = layout ? get_innermost_frame() : NULL; frame; frame = get_previous_frame(frame)) {
    const char *code = get_frame_code(frame);
    if (!code) {
      continue;
    }
    if (stack->frame_count == MAX_PYTHON_FRAME_COUNT) {
      stack->is_truncated = true;
      return;
    }
    int line = PyCode_Addr2Line(code, get_bytecode_offset(frame, code));
    stack->frames[stack->frame_count++] = (struct python_frame){
        .file_label = intern_string(stack, get_pointer(code, CODE_FILE_NAME)),
        .function_label = intern_string(stack, get_pointer(code, CODE_QUALIFIED_NAME)),
        .line = (uint32_t)MAX(line, 0),
    };
  }
}
