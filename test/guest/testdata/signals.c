// Habits with signals.
#include "host.h"

#include <sys/signalfd.h>
#include <sys/time.h>

// A signal for the process goes to any thread that does not block it, and most of these then kill.
static void wait_for_signals(int with_descriptor) {
  int awaited[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGCHLD, SIGURG, SIGPROF, SIGPIPE, SIGABRT, SIGRTMIN, SIGRTMIN + 1};
  calls(5);
  for (size_t i = 0; i < sizeof awaited / sizeof *awaited; i++) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, awaited[i]);
    NEED(!sigprocmask(SIG_BLOCK, &set, NULL) && !kill(getpid(), awaited[i]));
    usleep(2000); // Gives another thread the chance to take it.
    struct signalfd_siginfo info;
    int got;
    if (with_descriptor) {
      NEED(read(signalfd(-1, &set, SFD_NONBLOCK), &info, sizeof info) == sizeof info);
      got = info.ssi_signo;
    } else {
      got = sigtimedwait(&set, NULL, &(struct timespec){0});
    }
    printf("got %d\n", got);
  }
  calls(5);
}

static void with_sigwait(void) { wait_for_signals(0); }
static void with_signalfd(void) { wait_for_signals(1); }

static void note(int signal) { dprintf(1, "handled %d\n", signal); }

static void *describe(void *unused) {
  calls(5);
  sigset_t mask;
  stack_t stack;
  NEED(!pthread_sigmask(SIG_BLOCK, NULL, &mask) && !sigaltstack(NULL, &stack));
  printf("stack: %zu bytes, flags %d\n", stack.ss_size, stack.ss_flags);
  for (int s = 1; s < NSIG; s++) {
    struct sigaction a;
    if (sigaction(s, NULL, &a)) continue;
    const char *handler = a.sa_handler == SIG_DFL ? "default" : a.sa_handler == SIG_IGN ? "ignored" : a.sa_handler == note ? "own" : "other";
    printf("%d: %s, flags %x, blocked %d\n", s, handler, a.sa_flags, sigismember(&mask, s));
  }
  return unused;
}

// The library loads on a thread with no signal stack, and is then called from one that has one.
static void handlers(void) {
  static char room[100000];
  sigset_t blocked;
  pthread_t thread;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGFPE);
  sigaddset(&blocked, SIGURG);
  NEED(!sigprocmask(SIG_BLOCK, &blocked, NULL) && !sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL));
  signal(SIGSEGV, note);
  signal(SIGUSR1, note);
  signal(SIGBUS, SIG_IGN);
  NEED(!pthread_create(&thread, NULL, describe, NULL) && !pthread_join(thread, NULL));
  describe(NULL);
  raise(SIGUSR1);
}

// The handler returns, and the fault repeats under the default action.
static void crash_handler(void) {
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = note, .sa_flags = SA_RESETHAND}, NULL);
  calls(10);
  *nowhere = 0;
}

static void use_stack(int signal) {
  volatile char room[96 << 10];
  for (size_t i = 0; i < sizeof room; i += 256) room[i] = signal;
}

static void report_overflow(int signal) {
  use_stack(signal);
  note(signal);
  _exit(7);
}

static int descend(volatile char *above) {
  volatile char room[1024] = {*above};
  return *above ? 0 : descend(room) + room[1];
}

static void stack_overflow(void) {
  static char room[256 << 10];
  NEED(!sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL));
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = report_overflow, .sa_flags = SA_ONSTACK}, NULL);
  calls(10);
  descend(room);
}

// A sampling profiler's handler runs on whatever stack is in use, while the library loads too.
static void profiler(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = use_stack, .sa_flags = SA_RESTART}, NULL);
  NEED(!setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL));
  calls(100000);
}

static void write_to_closed_pipe(void) {
  int ends[2];
  calls(10);
  NEED(!pipe(ends) && !close(ends[0]));
  printf("write failed with %d\n", write(ends[1], "x", 1) < 0 ? errno : 0);
}

static void ignored_sigpipe(void) {
  signal(SIGPIPE, SIG_IGN);
  write_to_closed_pipe();
}

// Waits for signals from outside, and says how many SIGINT came before SIGUSR1. The queue of a
// real-time signal keeps every copy.
static void count_signals(void) {
  sigset_t all;
  int interrupts = 0, queued = 0;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  puts("ready");
  for (int s; (s = sigwaitinfo(&all, NULL)) != SIGUSR1;) {
    interrupts += s == SIGINT;
    queued += s == 40;
    printf("got %d\n", s);
  }
  printf("interrupts %d, queued %d\n", interrupts, queued);
}

int main(int argc, char **argv) {
  return run_habit(argc, argv, (habit[]){
    {"sigwait", with_sigwait}, {"signalfd", with_signalfd}, {"handlers", handlers}, {"crash-handler", crash_handler},
    {"stack-overflow", stack_overflow}, {"profiler", profiler}, {"ignored-sigpipe", ignored_sigpipe},
    {"default-sigpipe", write_to_closed_pipe}, {"count-signals", count_signals}, {0}});
}
