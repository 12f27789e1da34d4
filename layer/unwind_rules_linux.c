#include "unwind_rules.h"

#include <string.h>

#include "os.h"
#include "varint.h"

// DWARF's numbers for the registers.
#if defined __x86_64__
enum { FRAME_POINTER_REGISTER = 6, STACK_POINTER_REGISTER = 7, RETURN_ADDRESS_REGISTER = 16 };
#elif defined __aarch64__
enum { FRAME_POINTER_REGISTER = 29, RETURN_ADDRESS_REGISTER = 30, STACK_POINTER_REGISTER = 31 };
#endif

enum {
  DW_CFA_nop = 0x00,
  DW_CFA_advance_loc1 = 0x02,
  DW_CFA_advance_loc2 = 0x03,
  DW_CFA_advance_loc4 = 0x04,
  DW_CFA_offset_extended = 0x05,
  DW_CFA_restore_extended = 0x06,
  DW_CFA_undefined = 0x07,
  DW_CFA_same_value = 0x08,
  DW_CFA_register = 0x09,
  DW_CFA_remember_state = 0x0a,
  DW_CFA_restore_state = 0x0b,
  DW_CFA_def_cfa = 0x0c,
  DW_CFA_def_cfa_register = 0x0d,
  DW_CFA_def_cfa_offset = 0x0e,
  DW_CFA_def_cfa_expression = 0x0f,
  DW_CFA_expression = 0x10,
  DW_CFA_offset_extended_sf = 0x11,
  DW_CFA_def_cfa_sf = 0x12,
  DW_CFA_def_cfa_offset_sf = 0x13,
  DW_CFA_val_offset = 0x14,
  DW_CFA_val_offset_sf = 0x15,
  DW_CFA_val_expression = 0x16,
  DW_CFA_AARCH64_negate_ra_state = 0x2d,
  DW_CFA_GNU_args_size = 0x2e,
  // These three have an operand in the low bits.
  DW_CFA_advance_loc = 0x40,
  DW_CFA_offset = 0x80,
  DW_CFA_restore = 0xc0,
  OPERAND_MASK = 0x3f,

  DW_OP_deref = 0x06,
  DW_OP_breg0 = 0x70,

  DW_EH_PE_absptr = 0x00,
  DW_EH_PE_udata4 = 0x03,
  DW_EH_PE_udata8 = 0x04,
  DW_EH_PE_sdata4 = 0x0b,
  DW_EH_PE_sdata8 = 0x0c,
  DW_EH_PE_datarel = 0x30,
  POINTER_FORMAT_MASK = 0x0f,

  MAX_ENTRY_SIZE = 1 << 20,
  MAX_REMEMBERED_RULE_COUNT = 4,
};

// Reading past the end gives zeros, and sets has_failed.
struct parser {
  const uint8_t *cursor;
  const uint8_t *end;
  bool has_failed;
};

// What a common information entry (CIE) says about the frame description entries (FDEs) that refer to it.
struct common_entry {
  uint64_t code_alignment;
  int64_t data_alignment;
  uint8_t address_encoding;
  bool has_augmentation_data;
  bool is_signal_frame;
  struct parser instructions;
};

struct interpreter {
  struct parser parser;
  const struct common_entry *common;
  uintptr_t address; // from which `rule` holds
  struct unwind_rule rule;
  struct unwind_rule initial_rule;
  struct unwind_rule remembered_rules[MAX_REMEMBERED_RULE_COUNT];
  unsigned remembered_count;
};

// Returns a parser of the next `size` bytes, and moves past them.
static struct parser take_bytes(struct parser *parser, uint64_t size) {
  if (size > (uint64_t)(parser->end - parser->cursor)) {
    parser->has_failed = true;
    size = 0;
  }
  parser->cursor += size;
  return (struct parser){parser->cursor - size, parser->cursor, parser->has_failed};
}

static uint64_t read_fixed(struct parser *parser, size_t size) {
  struct parser bytes = take_bytes(parser, size);
  uint64_t number = 0;
  memcpy(&number, bytes.cursor, (size_t)(bytes.end - bytes.cursor));
  return number;
}

static uint64_t read_leb128(struct parser *parser, bool is_signed) {
  uint64_t number = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    uint64_t byte = read_fixed(parser, 1);
    number |= (byte % VARINT_CONTINUATION) << shift;
    if (byte < VARINT_CONTINUATION) {
      bool is_negative = is_signed && byte >= VARINT_CONTINUATION / 2;
      return is_negative ? number | (~(uint64_t)(VARINT_CONTINUATION - 1) << shift) : number;
    }
  }
  parser->has_failed = true;
  return 0;
}

static uint64_t read_unsigned(struct parser *parser) {
  return read_leb128(parser, false);
}

static uint64_t read_signed(struct parser *parser) {
  return read_leb128(parser, true);
}

// Returns the number as it is stored, without the base that the encoding adds.
static uint64_t read_encoded(struct parser *parser, uint8_t encoding) {
  switch (encoding & POINTER_FORMAT_MASK) {
  case DW_EH_PE_udata4:
  case DW_EH_PE_sdata4:
    return read_fixed(parser, 4);
  case DW_EH_PE_absptr:
  case DW_EH_PE_udata8:
  case DW_EH_PE_sdata8:
    return read_fixed(parser, 8);
  default:
    parser->has_failed = true;
    return 0;
  }
}

// A tool that strips or packs a binary can leave its frame information unmapped.
static struct parser open_memory(const uint8_t *start, size_t size) {
  bool is_readable = os_is_memory_readable((uintptr_t)start, size);
  return (struct parser){start, start + (is_readable ? size : 0), !is_readable};
}

// Returns a parser of a CIE or an FDE, after its length.
static struct parser open_entry(const uint8_t *entry) {
  struct parser parser = open_memory(entry, 4);
  uint64_t size = read_fixed(&parser, 4);
  return open_memory(parser.cursor, size <= MAX_ENTRY_SIZE ? size : 0);
}

static void read_augmentation_data(struct parser *data, const uint8_t *letters, struct common_entry *common) {
  for (; *letters != '\0'; letters++) {
    if (*letters == 'R') {
      common->address_encoding = (uint8_t)read_fixed(data, 1);
    } else if (*letters == 'P') {
      read_encoded(data, (uint8_t)read_fixed(data, 1));
    } else if (*letters == 'L') {
      read_fixed(data, 1);
    } else if (*letters == 'S') {
      common->is_signal_frame = true;
    }
  }
}

static bool read_common_entry(const uint8_t *entry, struct common_entry *common) {
  struct parser parser = open_entry(entry);
  bool is_common_entry = read_fixed(&parser, 4) == 0;
  read_fixed(&parser, 1); // the version
  const uint8_t *augmentation = parser.cursor;
  while (read_fixed(&parser, 1) != '\0') {
    // Skips the augmentation string.
  }
  *common = (struct common_entry){.code_alignment = read_unsigned(&parser)};
  common->data_alignment = (int64_t)read_signed(&parser);
  if (read_unsigned(&parser) != RETURN_ADDRESS_REGISTER || parser.has_failed || !is_common_entry) {
    return false;
  }
  common->has_augmentation_data = augmentation[0] == 'z';
  if (common->has_augmentation_data) {
    struct parser data = take_bytes(&parser, read_unsigned(&parser));
    read_augmentation_data(&data, augmentation + 1, common);
    parser.has_failed = data.has_failed;
  }
  common->instructions = parser;
  return !parser.has_failed && (common->has_augmentation_data || augmentation[0] == '\0');
}

// A row of the sorted table in .eh_frame_hdr. Both offsets count from the start of that section.
struct index_row {
  int32_t function_offset;
  int32_t entry_offset;
};

// Returns the row of the last function that starts at or before `address`, or NULL.
static const struct index_row *find_index_row(const uint8_t *frame_index, uintptr_t address) {
  struct parser header = open_memory(frame_index, 12);
  uint64_t version = read_fixed(&header, 1);
  uint8_t section_encoding = (uint8_t)read_fixed(&header, 1);
  uint8_t count_encoding = (uint8_t)read_fixed(&header, 1);
  uint64_t row_encoding = read_fixed(&header, 1);
  read_encoded(&header, section_encoding);
  size_t end = read_encoded(&header, count_encoding);
  if (header.has_failed || version != 1 || row_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) || end == 0) {
    return NULL;
  }
  const struct index_row *rows = (const struct index_row *)header.cursor;
  if (!os_is_memory_readable((uintptr_t)&rows[end - 1], sizeof *rows)) {
    return NULL;
  }
  size_t start = 0;
  while (start < end) {
    size_t middle = start + (end - start) / 2;
    if ((uintptr_t)(frame_index + rows[middle].function_offset) <= address) {
      start = middle + 1;
    } else {
      end = middle;
    }
  }
  return start > 0 ? &rows[start - 1] : NULL;
}

static enum location_base get_register_base(uint64_t number) {
  if (number == STACK_POINTER_REGISTER) {
    return BASE_STACK_POINTER;
  }
  return number == FRAME_POINTER_REGISTER ? BASE_FRAME_POINTER : BASE_UNSUPPORTED;
}

// Supports a register plus an offset, and then perhaps a dereference. Compilers emit that for a realigned stack, and
// libc for a signal frame.
static struct location read_expression(struct parser *parser, bool *is_indirect) {
  struct parser expression = take_bytes(parser, read_unsigned(parser));
  struct location location = {.base = get_register_base(read_fixed(&expression, 1) - DW_OP_breg0)};
  location.offset = (int32_t)read_signed(&expression);
  *is_indirect = expression.cursor < expression.end;
  bool is_supported = !*is_indirect || read_fixed(&expression, 1) == DW_OP_deref;
  if (!is_supported || expression.has_failed || expression.cursor < expression.end) {
    location.base = BASE_UNSUPPORTED;
  }
  return location;
}

// Returns NULL for a register that is not followed.
static struct location *get_saved_location(struct unwind_rule *rule, uint64_t number) {
  if (number == RETURN_ADDRESS_REGISTER) {
    return &rule->saved_return_address;
  }
  return number == FRAME_POINTER_REGISTER ? &rule->saved_frame_pointer : NULL;
}

static int32_t scale_offset(const struct interpreter *interpreter, uint64_t offset) {
  return (int32_t)(offset * (uint64_t)interpreter->common->data_alignment);
}

// Runs an instruction that says where the register `number` is saved.
static void run_register_instruction(struct interpreter *interpreter, unsigned opcode, uint64_t number) {
  struct parser *parser = &interpreter->parser;
  const struct location *initial_location = get_saved_location(&interpreter->initial_rule, number);
  struct location location = {.base = BASE_UNSUPPORTED};
  bool is_indirect = false;
  switch (opcode) {
  case DW_CFA_offset:
  case DW_CFA_offset_extended:
    location = (struct location){BASE_CFA, scale_offset(interpreter, read_unsigned(parser))};
    break;
  case DW_CFA_offset_extended_sf:
    location = (struct location){BASE_CFA, scale_offset(interpreter, read_signed(parser))};
    break;
  case DW_CFA_restore:
  case DW_CFA_restore_extended:
    location = initial_location ? *initial_location : location;
    break;
  case DW_CFA_undefined:
    location.base = BASE_UNDEFINED;
    break;
  case DW_CFA_same_value:
    location.base = BASE_UNCHANGED;
    break;
  case DW_CFA_expression:
    location = read_expression(parser, &is_indirect);
    break;
  case DW_CFA_val_expression:
    take_bytes(parser, read_unsigned(parser));
    break;
  case DW_CFA_register:
  case DW_CFA_val_offset:
  case DW_CFA_val_offset_sf:
    read_unsigned(parser);
    break;
  default:
    parser->has_failed = true;
  }
  if (is_indirect) {
    location.base = BASE_UNSUPPORTED;
  }
  if (initial_location) {
    *get_saved_location(&interpreter->rule, number) = location;
  }
}

static void set_cfa_register(struct interpreter *interpreter) {
  interpreter->rule.cfa.base = get_register_base(read_unsigned(&interpreter->parser));
  interpreter->rule.is_cfa_indirect = false;
}

static void remember_rule(struct interpreter *interpreter) {
  if (interpreter->remembered_count == MAX_REMEMBERED_RULE_COUNT) {
    interpreter->parser.has_failed = true;
    return;
  }
  interpreter->remembered_rules[interpreter->remembered_count++] = interpreter->rule;
}

static void restore_rule(struct interpreter *interpreter) {
  if (interpreter->remembered_count == 0) {
    interpreter->parser.has_failed = true;
    return;
  }
  interpreter->rule = interpreter->remembered_rules[--interpreter->remembered_count];
}

static void run_instruction(struct interpreter *interpreter) {
  struct parser *parser = &interpreter->parser;
  struct unwind_rule *rule = &interpreter->rule;
  unsigned byte = (unsigned)read_fixed(parser, 1);
  unsigned opcode = byte > OPERAND_MASK ? byte & ~OPERAND_MASK : byte;
  switch (opcode) {
  case DW_CFA_nop:
  case DW_CFA_AARCH64_negate_ra_state:
    break;
  case DW_CFA_GNU_args_size:
    read_unsigned(parser);
    break;
  case DW_CFA_advance_loc:
    interpreter->address += (byte & OPERAND_MASK) * interpreter->common->code_alignment;
    break;
  case DW_CFA_advance_loc1:
  case DW_CFA_advance_loc2:
  case DW_CFA_advance_loc4:
    interpreter->address +=
        read_fixed(parser, (size_t)1 << (opcode - DW_CFA_advance_loc1)) * interpreter->common->code_alignment;
    break;
  case DW_CFA_remember_state:
    remember_rule(interpreter);
    break;
  case DW_CFA_restore_state:
    restore_rule(interpreter);
    break;
  case DW_CFA_def_cfa:
    set_cfa_register(interpreter);
    rule->cfa.offset = (int32_t)read_unsigned(parser);
    break;
  case DW_CFA_def_cfa_sf:
    set_cfa_register(interpreter);
    rule->cfa.offset = scale_offset(interpreter, read_signed(parser));
    break;
  case DW_CFA_def_cfa_register:
    set_cfa_register(interpreter);
    break;
  case DW_CFA_def_cfa_offset:
    rule->cfa.offset = (int32_t)read_unsigned(parser);
    break;
  case DW_CFA_def_cfa_offset_sf:
    rule->cfa.offset = scale_offset(interpreter, read_signed(parser));
    break;
  case DW_CFA_def_cfa_expression:
    rule->cfa = read_expression(parser, &rule->is_cfa_indirect);
    break;
  case DW_CFA_offset:
  case DW_CFA_restore:
    run_register_instruction(interpreter, opcode, byte & OPERAND_MASK);
    break;
  default:
    run_register_instruction(interpreter, opcode, read_unsigned(parser));
  }
}

// Runs instructions until the rule holds at `address`, and reports success.
static bool run_instructions(struct interpreter *interpreter, struct parser instructions, uintptr_t address) {
  struct parser *parser = &interpreter->parser;
  *parser = instructions;
  while (!parser->has_failed && parser->cursor < parser->end && interpreter->address <= address) {
    run_instruction(interpreter);
  }
  return !parser->has_failed;
}

bool find_unwind_rule(const uint8_t *frame_index, uintptr_t address, struct unwind_rule *rule) {
  const struct index_row *row = frame_index ? find_index_row(frame_index, address) : NULL;
  if (!row) {
    return false;
  }
  struct parser entry = open_entry(frame_index + row->entry_offset);
  const uint8_t *common_offset_field = entry.cursor;
  uint64_t common_offset = read_fixed(&entry, 4);
  struct common_entry common;
  if (entry.has_failed || !read_common_entry(common_offset_field - common_offset, &common)) {
    return false;
  }
  uintptr_t function_start = (uintptr_t)(frame_index + row->function_offset);
  read_encoded(&entry, common.address_encoding); // the function's start again
  if (address - function_start >= read_encoded(&entry, common.address_encoding)) {
    return false;
  }
  if (common.has_augmentation_data) {
    take_bytes(&entry, read_unsigned(&entry));
  }

  struct interpreter interpreter = {.common = &common, .address = function_start};
  interpreter.rule.is_signal_frame = common.is_signal_frame;
  if (!run_instructions(&interpreter, common.instructions, address)) {
    return false;
  }
  interpreter.initial_rule = interpreter.rule;
  if (!run_instructions(&interpreter, entry, address)) {
    return false;
  }
  *rule = interpreter.rule;
  return true;
}
