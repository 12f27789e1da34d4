// Prints the hash of each line of input. A line is the hexadecimal bytes of pieces, with a space after each.
#include "../../../layer/hash.c"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
  static char line[1 << 16];
  static uint8_t piece[sizeof line];
  while (fgets(line, sizeof line, stdin)) {
    struct hash_state state;
    init_hash(&state);
    for (const char *word = strtok(line, " \n"); word; word = strtok(NULL, " \n")) {
      size_t size = 0;
      while (sscanf(word + 2 * size, "%2hhx", &piece[size]) == 1) {
        size++;
      }
      update_hash(&state, piece, size);
    }
    printf("%" PRIu64 "\n", finish_hash(&state));
  }
  return 0;
}
