#include "trampolines.h"

#define TRAMPOLINE_SIZE 16
#define QUOTE(text) #text
#define EXPAND(macro) QUOTE(macro)

// TRAMPOLINE passes its index in a scratch register. DISPATCH saves every argument register, since a vendor's own
// functions may take any arguments.
// clang-format off
#if defined __x86_64__
#define TRAMPOLINE "endbr64; movl $index, %r11d; jmp dispatch_call\n"
#define MOVE_REGISTERS(move) \
  ".set offset, 0\n" \
  ".irp register, xmm0, xmm1, xmm2, xmm3, xmm4, xmm5, xmm6, xmm7\n" move("movups") ".set offset, offset + 16\n.endr\n" \
  ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax\n" move("movq") ".set offset, offset + 8\n.endr\n"
#define SAVE(instruction) instruction " %\\register, offset(%rsp)\n"
#define RESTORE(instruction) instruction " offset(%rsp), %\\register\n"
#define DISPATCH \
  "subq $184, %rsp; .cfi_adjust_cfa_offset 184\n" \
  MOVE_REGISTERS(SAVE) \
  "movl %r11d, %esi; movq 184(%rsp), %rdx; call select_call_target; movq %rax, %r11\n" \
  MOVE_REGISTERS(RESTORE) \
  "addq $184, %rsp; .cfi_adjust_cfa_offset -184\n" \
  "jmp *%r11\n"
#elif defined __aarch64__
#define TRAMPOLINE "hint 34; mov w16, index; b dispatch_call\n"
#define MOVE_REGISTERS(move) \
  move " x0, x1, [sp, 16]\n" move " x2, x3, [sp, 32]\n" move " x4, x5, [sp, 48]\n" move " x6, x7, [sp, 64]\n" \
  move " x8, x9, [sp, 80]\n" \
  move " q0, q1, [sp, 96]\n" move " q2, q3, [sp, 128]\n" move " q4, q5, [sp, 160]\n" move " q6, q7, [sp, 192]\n"
#define DISPATCH \
  "stp x29, x30, [sp, -224]!; .cfi_def_cfa_offset 224; .cfi_offset x29, -224; .cfi_offset x30, -216; mov x29, sp\n" \
  MOVE_REGISTERS("stp") \
  "mov w1, w16; mov x2, x30; bl select_call_target; mov x16, x0\n" \
  MOVE_REGISTERS("ldp") \
  "ldp x29, x30, [sp], 224; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30\n" \
  "br x16\n"
#else
#error "cltap has trampolines for x86-64 and arm64 only"
#endif

__asm__(".pushsection .text\n.balign " EXPAND(TRAMPOLINE_SIZE) "\n"
        "dispatch_call:\n.cfi_startproc\n" DISPATCH ".balign " EXPAND(TRAMPOLINE_SIZE) "\n"
        ".globl trampolines\n.hidden trampolines\ntrampolines:\n"
        ".set index, 0\n.rept " EXPAND(MAX_VENDOR_COUNT * MAX_VENDOR_FUNCTION_COUNT) "\n"
        TRAMPOLINE ".balign " EXPAND(TRAMPOLINE_SIZE) "\n.set index, index + 1\n.endr\n"
        ".cfi_endproc\n.popsection");
// clang-format on

extern HIDDEN const char trampolines[];

uintptr_t get_trampoline(const struct vendor *vendor, size_t function_index) {
  size_t index = (size_t)(vendor - vendors) * MAX_VENDOR_FUNCTION_COUNT + function_index;
  return (uintptr_t)trampolines + index * TRAMPOLINE_SIZE;
}
