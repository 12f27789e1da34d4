// Prints its first argument, and exits with status 3.
#include <stdio.h>

int main(int argc, char **argv) {
  if (argc > 1) {
    puts(argv[1]);
  }
  return 3;
}
