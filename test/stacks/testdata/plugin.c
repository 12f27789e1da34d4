// A library with one frame. IDENTITY changes its data but not its code, and FRAME_SIZE changes its unwind rule.
const int identity = IDENTITY;

void call_back(void (*function)(void)) {
  char memory[FRAME_SIZE];
  function();
  __asm__ volatile("" : : "r"(memory) : "memory");
}
