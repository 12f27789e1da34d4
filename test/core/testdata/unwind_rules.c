// Reads lines of "rule ADDRESS" and prints libc's unwind rule at that virtual address, in readelf's notation.
// The line "damage COUNT" looks up rules in so many damaged copies of libc's tables, and prints how many it found.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "../../../layer/glibc_linux.c"
#include "../../../layer/os_images_linux.c"
#include "../../../layer/os_linux.c"
#include "../../../layer/unwind_rules_linux.c"

static void print_saved_location(struct location location) {
  if (location.base == BASE_CFA) {
    printf(",c%+d", location.offset);
  } else {
    printf(location.base == BASE_UNCHANGED || location.base == BASE_UNDEFINED ? ",u" : ",other");
  }
}

static void print_rule(const struct os_image *libc, uintptr_t address) {
  struct unwind_rule rule;
  if (!find_unwind_rule(libc->frame_index, libc->load_bias + address, &rule)) {
    printf("none\n");
    return;
  }
  if (rule.cfa.base == BASE_UNSUPPORTED || rule.is_cfa_indirect) {
    printf("other");
  } else {
    printf("%s%+d", rule.cfa.base == BASE_STACK_POINTER ? "rsp" : "rbp", rule.cfa.offset);
  }
  print_saved_location(rule.saved_frame_pointer);
  print_saved_location(rule.saved_return_address);
  printf("\n");
}

// The copy lies between inaccessible ranges that are larger than any offset in it.
static void look_up_in_damaged_tables(const struct os_image *libc, unsigned long count) {
  const size_t guard_size = (size_t)64 << 30;
  const size_t size = 128 << 10;
  uint8_t *copy = mmap(NULL, 2 * guard_size + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  copy += guard_size;
  if (mprotect(copy, size, PROT_READ | PROT_WRITE) != 0) {
    exit(1);
  }
  unsigned seed = 1;
  unsigned long found_count = 0;
  for (unsigned long round = 0; round < count; round++) {
    memcpy(copy, libc->frame_index, size);
    for (int i = 0; i < 4000; i++) {
      size_t range = i == 0 && round % 4 == 0 ? 16 : size; // The header is damaged in every fourth round.
      copy[(size_t)rand_r(&seed) % range] = (uint8_t)rand_r(&seed);
    }
    for (int i = 0; i < 200; i++) {
      struct unwind_rule rule;
      uintptr_t distance = (size_t)rand_r(&seed) % ((uintptr_t)libc->frame_index - libc->range.start);
      found_count += find_unwind_rule(copy, (uintptr_t)copy - distance, &rule);
    }
  }
  printf("%lu\n", found_count);
}

int main(void) {
  struct os_image libc;
  if (!os_find_image((uintptr_t)qsort, &libc)) {
    return 1;
  }
  char command[8];
  unsigned long number = 0;
  while (scanf("%7s %lx", command, &number) == 2) {
    if (strcmp(command, "rule") == 0) {
      print_rule(&libc, number);
    } else {
      look_up_in_damaged_tables(&libc, number);
    }
  }
  return 0;
}
