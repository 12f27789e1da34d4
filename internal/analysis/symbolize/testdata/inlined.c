void print_stack(void);

volatile int call_count;

static inline __attribute__((always_inline)) void call_inner(void) {
  print_stack(); // inner
  call_count++;
}

static inline __attribute__((always_inline)) void call_middle(void) {
  call_count++;
  call_inner(); // middle
}

static __attribute__((noinline)) void call_outer(int increment) {
  call_middle(); // outer
  call_count += increment;
}

int main(void) {
  call_outer(2); // main
  return call_count != 4;
}
