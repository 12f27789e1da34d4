// Supervisors that use OpenCL, and then wait until they have no child left.
#include "../../../internal/testenv/testdata/scenario.h"

#include <sys/prctl.h>
#include <sys/wait.h>

enum { CHILD_COUNT = 3, WAIT_TIMEOUT_SECONDS = 10 };

static void reap_all_children(void) {
  for (int i = 0; i < CHILD_COUNT; i++) {
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
      _exit(0);
    }
  }
  int reaped_count = 0;
  while (wait(NULL) > 0) {
    reaped_count++;
  }
  REQUIRE(errno == ECHILD); // EINTR is the timeout
  printf("reaped %d\n", reaped_count);
}

static void interrupt_wait(int signal_number) {
  (void)signal_number;
}

static void supervise_children(void) {
  query_platform(take_argument());
  struct sigaction action = {.sa_handler = interrupt_wait};
  REQUIRE(sigaction(SIGALRM, &action, NULL) == 0);
  alarm(WAIT_TIMEOUT_SECONDS);
  reap_all_children();
  alarm(0);
}

// Argument: the number of calls.
static void run_as_subreaper(void) {
  REQUIRE(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  supervise_children();
  int is_subreaper = 0;
  REQUIRE(prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper) == 0);
  printf("is_subreaper %d\n", is_subreaper);
}

// Argument: the number of calls.
static void run_as_init(void) {
  REQUIRE(getpid() == 1);
  supervise_children();
}

int main(int argc, char **argv) {
  static const struct scenario scenarios[] = {
      {"subreaper", run_as_subreaper},
      {"init", run_as_init},
      {0},
  };
  (void)argc;
  return run_scenario(argv, scenarios);
}
