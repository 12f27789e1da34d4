// Sudden ends, and trouble with the trace folder.
#include "host.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void *other_thread(void *unused) { return calls(2345), unused; }

static void work(void) {
  pthread_t thread;
  calls(10000);
  NEED(!pthread_create(&thread, NULL, other_thread, NULL) && !pthread_join(thread, NULL));
}

static void segfaults(void) { work(), *nowhere = 0; }
static void aborts(void) { work(), abort(); }
static void exits(void) { work(), _exit(3); }
static void killed(void) { work(), raise(SIGKILL); }

// The driver writes its answer to a bad address.
static void crashes_in_driver(void) {
  work();
  clGetPlatformInfo(first_platform(), CL_PLATFORM_NAME, 256, (void *)8, NULL);
}

static void many_calls(void) { calls(300000), puts("done"); }

// From here on the kernel answers as it does on a full disk, which only root could arrange for real.
static void fill_disk(void) {
  struct sock_filter filter[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fallocate, 2, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pwrite64, 1, 0),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSPC),
  };
  NEED(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  NEED(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program));
}

static void full_from_start(void) { fill_disk(), many_calls(); }
static void fills_up(void) { calls(10), fill_disk(), many_calls(); }

// Permissions then hold for root too.
static void unprivileged(void) {
  struct __user_cap_data_struct none[2] = {0};
  NEED(!syscall(SYS_capset, &(struct __user_cap_header_struct){.version = _LINUX_CAPABILITY_VERSION_3}, none));
  many_calls();
}

static void folder_removed(void) {
  calls(10);
  NEED(system("rm -rf traces") == 0);
  many_calls();
}

static void stderr_is_closed_pipe(void) {
  int ends[2];
  NEED(!pipe(ends) && !close(ends[0]) && dup2(ends[1], 2) == 2);
  many_calls();
}

int main(int argc, char **argv) {
  return run_habit(argc, argv, (habit[]){
    {"segfault", segfaults}, {"abort", aborts}, {"_exit", exits}, {"kill", killed}, {"crash-in-driver", crashes_in_driver},
    {"many-calls", many_calls}, {"full-from-start", full_from_start}, {"fills-up", fills_up}, {"unprivileged", unprivileged},
    {"folder-removed", folder_removed}, {"stderr-is-closed-pipe", stderr_is_closed_pipe}, {0}});
}
