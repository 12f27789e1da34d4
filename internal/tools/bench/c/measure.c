// measure [NAME=VALUE...] -- COMMAND... runs a command, and writes its wall and processor time in
// seconds and its peak memory in bytes to descriptor 3. A child starts with the peak of its parent,
// so the parent has to be this small.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

static double seconds(struct timeval t) { return t.tv_sec + t.tv_usec / 1e6; }

int main(int argc, char **argv) {
  int i = 1;
  for (; i < argc && strcmp(argv[i], "--") != 0; i++) putenv(argv[i]);
  if (++i >= argc) return 2;

  double start = now();
  pid_t child = fork();
  if (child == 0) {
    close(3);
    execvp(argv[i], argv + i);
    perror(argv[i]);
    _exit(127);
  }
  int status;
  struct rusage used;
  if (child < 0 || wait4(child, &status, 0, &used) < 0) return 126;
  dprintf(3, "wall=%.9f cpu=%.6f peak=%ld\n", now() - start, seconds(used.ru_utime) + seconds(used.ru_stime),
          used.ru_maxrss * 1024);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
