// Prints the state of the process before and after it calls the library named by its argument.
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

static void describe(void) {
  sigset_t mask;
  sigprocmask(SIG_BLOCK, NULL, &mask);
  for (int s = 1; s < NSIG; s++) {
    struct sigaction action;
    if (sigaction(s, NULL, &action) == 0)
      printf("%d:%d/%x/%d ", s, action.sa_handler != SIG_DFL, action.sa_flags, sigismember(&mask, s));
  }
  for (int fd = 0; fd < 64; fd++)
    if (fcntl(fd, F_GETFD) >= 0) printf("fd%d ", fd);
  stack_t stack;
  struct rlimit files;
  sigaltstack(NULL, &stack);
  getrlimit(RLIMIT_NOFILE, &files);
  printf("stack=%zu files=%lu\n", stack.ss_size, (unsigned long)files.rlim_cur);
}

int main(int argc, char **argv) {
  int ends[2];
  struct rlimit files = {100, 200};
  sigset_t all;
  sigfillset(&all);
  if (argc != 2 || pipe(ends) || dup2(ends[0], 0) || fcntl(0, F_SETFL, O_NONBLOCK) ||
      setrlimit(RLIMIT_NOFILE, &files) || sigprocmask(SIG_BLOCK, &all, NULL))
    return 2;
  describe();
  void *library = dlopen(argv[1], RTLD_NOW);
  if (!library) return puts(dlerror()), 1;
  int result = ((int (*)(void))dlsym(library, "probe"))();
  describe();
  printf("probe=%d hidden=%d\n", result, !dlsym(library, "goProbe"));
  return 0;
}
