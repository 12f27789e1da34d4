// unwind_rules.h for the function tables of x86-64 Windows. RtlVirtualUnwind does not tell which slots it read.
#include "unwind_rules.h"

#include <windows.h>

#include "os.h"

enum { FRAME_POINTER_REGISTER = 5, MAX_CHAIN_LENGTH = 32 };

enum operation {
  PUSH_REGISTER,
  ALLOCATE_LARGE,
  ALLOCATE_SMALL,
  SET_FRAME_REGISTER,
  SAVE_REGISTER,
  SAVE_REGISTER_FAR,
  DESCRIBE_EPILOGUE,
  SAVE_VECTOR = 8,
  SAVE_VECTOR_FAR,
};

// UNWIND_CODE. Each describes one instruction of the prologue, the last first. Operands follow as whole codes.
union unwind_code {
  struct {
    uint8_t end_offset; // of the instruction, in the function
    uint8_t operation : 4;
    uint8_t argument : 4;
  };
  uint16_t operand;
};

// UNWIND_INFO.
struct unwind_info {
  uint8_t version : 3;
  uint8_t flags : 5;
  uint8_t prologue_size;
  uint8_t code_count;
  uint8_t frame_register : 4;
  uint8_t frame_offset : 4; // in units of 16 bytes
  union unwind_code codes[];
};

static uintptr_t thread_start_address;

__attribute__((constructor)) static void find_thread_start(void) {
  thread_start_address = (uintptr_t)os_find_loaded_symbol("ntdll.dll", "RtlUserThreadStart");
}

static const RUNTIME_FUNCTION *find_function(const uint8_t *base, uintptr_t offset) {
  size_t size = 0;
  const RUNTIME_FUNCTION *functions = os_find_image_directory(base, IMAGE_DIRECTORY_ENTRY_EXCEPTION, &size);
  size_t low = 0;
  size_t high = os_is_memory_readable((uintptr_t)functions, size) ? size / sizeof *functions : 0;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (offset < functions[middle].BeginAddress) {
      high = middle;
    } else if (offset >= functions[middle].EndAddress) {
      low = middle + 1;
    } else {
      return &functions[middle];
    }
  }
  return NULL;
}

static unsigned count_operands(union unwind_code code) {
  switch (code.operation) {
  case ALLOCATE_LARGE:
    return code.argument == 0 ? 1 : 2;
  case SAVE_REGISTER:
  case SAVE_VECTOR:
    return 1;
  case SAVE_REGISTER_FAR:
  case SAVE_VECTOR_FAR:
    return 2;
  default:
    return 0;
  }
}

// One operand is in units of 8 bytes, and two are the halves of a number of bytes.
static int32_t read_size(const union unwind_code *code) {
  return count_operands(*code) == 1 ? code[1].operand * 8
                                    : (int32_t)(code[1].operand | (uint32_t)code[2].operand << 16);
}

// Returns the location to which the offsets of saved registers are relative.
static struct location get_frame_base(const struct unwind_info *info) {
  if (info->frame_register == 0) {
    return (struct location){BASE_STACK_POINTER, 0};
  }
  bool is_followed = info->frame_register == FRAME_POINTER_REGISTER;
  return (struct location){is_followed ? BASE_FRAME_POINTER : BASE_UNSUPPORTED, -16 * info->frame_offset};
}

// Undoes one instruction of the prologue. The rule's saved_return_address serves as the stack pointer.
static bool apply_code(const struct unwind_info *info, const union unwind_code *code, struct unwind_rule *rule) {
  struct location *stack_pointer = &rule->saved_return_address;
  switch (code->operation) {
  case PUSH_REGISTER:
    if (code->argument == FRAME_POINTER_REGISTER) {
      rule->saved_frame_pointer = *stack_pointer;
    }
    stack_pointer->offset += 8;
    return true;
  case ALLOCATE_LARGE:
    stack_pointer->offset += read_size(code);
    return true;
  case ALLOCATE_SMALL:
    stack_pointer->offset += 8 * (code->argument + 1);
    return true;
  case SET_FRAME_REGISTER:
    *stack_pointer = get_frame_base(info);
    return true;
  case SAVE_REGISTER:
  case SAVE_REGISTER_FAR:
    if (code->argument == FRAME_POINTER_REGISTER) {
      rule->saved_frame_pointer = get_frame_base(info);
      rule->saved_frame_pointer.offset += read_size(code);
    }
    return true;
  case DESCRIBE_EPILOGUE:
  case SAVE_VECTOR:
  case SAVE_VECTOR_FAR:
    return true;
  default: // such as the machine frame of an exception
    return false;
  }
}

// Undoes the instructions of a prologue that end at or before `offset`.
static bool apply_codes(const struct unwind_info *info, uintptr_t offset, struct unwind_rule *rule) {
  for (unsigned i = 0; i < info->code_count; i += 1 + count_operands(info->codes[i])) {
    const union unwind_code *code = &info->codes[i];
    if (i + count_operands(*code) >= info->code_count ||
        (code->end_offset <= offset && !apply_code(info, code, rule))) {
      return false;
    }
  }
  return true;
}

// The function of which this one is a part follows the codes.
static const RUNTIME_FUNCTION *get_chained_function(const struct unwind_info *info) {
  return (const RUNTIME_FUNCTION *)&info->codes[info->code_count + info->code_count % 2];
}

// Returns NULL if it cannot be read.
static const struct unwind_info *get_unwind_info(const uint8_t *base, const RUNTIME_FUNCTION *function) {
  const struct unwind_info *info = (const struct unwind_info *)(base + function->UnwindData);
  if (function->UnwindData % sizeof *info != 0 || !os_is_memory_readable((uintptr_t)info, sizeof *info)) {
    return NULL;
  }
  uintptr_t end = (uintptr_t)(get_chained_function(info) + ((info->flags & UNW_FLAG_CHAININFO) != 0));
  return os_is_memory_readable((uintptr_t)info, end - (uintptr_t)info) ? info : NULL;
}

bool find_unwind_rule(const uint8_t *frame_index, uintptr_t address, struct unwind_rule *rule) {
  const uint8_t *base = frame_index;
  const RUNTIME_FUNCTION *function = find_function(base, address - (uintptr_t)base);
  if (!function) {
    return false;
  }
  uintptr_t function_address = (uintptr_t)base + function->BeginAddress;
  if (function_address == thread_start_address) {
    *rule = (struct unwind_rule){.saved_return_address.base = BASE_UNDEFINED};
    return true;
  }
  *rule = (struct unwind_rule){.saved_return_address.base = BASE_STACK_POINTER};
  for (unsigned i = 0; i < MAX_CHAIN_LENGTH; i++) {
    const struct unwind_info *info = get_unwind_info(base, function);
    if (!info || !apply_codes(info, i == 0 ? address - function_address : UINTPTR_MAX, rule)) {
      return false;
    }
    if (!(info->flags & UNW_FLAG_CHAININFO)) {
      rule->cfa = (struct location){rule->saved_return_address.base, rule->saved_return_address.offset + 8};
      return true;
    }
    function = get_chained_function(info);
  }
  return false;
}
