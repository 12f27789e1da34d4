// Habits with processes, threads, descriptors and limits.
#include "host.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

static void plain(void) { calls(10); }

static void forks(void) {
  calls(10);
  pid_t child = fork();
  if (!child) {
    calls(100000);
    pid_t grandchild = fork();
    if (!grandchild) calls(30), _exit(0);
    await(grandchild);
    compute();
    exit(0);
  }
  await(child);
  if (!(child = fork())) exit(0); // makes no call, so leaves no trace
  await(child);
  NEED(system("true") == 0);
  calls(5);
}

static atomic_int busy = 1;

// The calls are not of clGetPlatformInfo, so they do not count.
static void *churn(void *context) {
  while (busy) clReleaseEvent(clCreateUserEvent(context, NULL));
  return NULL;
}

static void fork_among_threads(void) {
  cl_device_id device;
  cl_context context = new_context(&device);
  pthread_t threads[2];
  calls(1);
  for (int i = 0; i < 2; i++) NEED(!pthread_create(&threads[i], NULL, churn, context));
  for (int i = 0; i < 10; i++) {
    pid_t child = fork();
    if (!child) calls(7), _exit(0);
    await(child);
  }
  busy = 0;
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}

// The new program has the same name and process id.
static void execs(void) {
  calls(3);
  execl("/proc/self/exe", "process", "plain", NULL);
}

static void closes_descriptors(void) {
  calls(10);
  for (int fd = 3; fd < 1024; fd++) close(fd);
  for (int fd = 3; fd < 20; fd++) NEED(open("mine", O_RDWR | O_CREAT, 0600) == fd);
  calls(300000);
  usleep(30000);
  struct stat mine;
  for (int fd = 3; fd < 20; fd++) NEED(!fstat(fd, &mine) && mine.st_size == 0 && mine.st_blocks == 0);
}

// With the standard streams closed, the next file opened takes their place.
static void daemonizes(void) {
  for (int fd = 0; fd < 3; fd++) close(fd);
  calls(10);
  NEED(!chdir("/") && !clearenv());
  calls(300000);
  NEED(open("/dev/null", O_RDONLY) == 0);
}

static int listed(char **list, const char *item) {
  while (*list && strcmp(*list, item)) list++;
  return *list != NULL;
}

static void state(void) {
  char *before[256] = {0};
  for (int i = 0; environ[i]; i++) before[i] = strdup(environ[i]);
  NEED(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 200}) && !fcntl(0, F_SETFL, O_NONBLOCK));
  umask(0123);
  calls(10);

  for (char **v = environ; *v; v++)
    if (!listed(before, *v)) printf("set: %s\n", *v);
  for (char **v = before; *v; v++)
    if (!listed(environ, *v)) printf("unset: %s\n", *v);
  for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
    struct rlimit limit;
    if (!getrlimit(resource, &limit)) printf("limit %d: %lu %lu\n", resource, limit.rlim_cur, limit.rlim_max);
  }
  for (int fd = 0; fd < 200; fd++)
    if (fcntl(fd, F_GETFD) >= 0) printf("descriptor %d: %x\n", fd, fcntl(fd, F_GETFL));
  printf("umask %o, children %d\n", umask(077), waitpid(-1, NULL, WNOHANG | __WALL));
  errno = EDOM;
  calls(100000);
  printf("errno %d\n", errno);
}

static void *short_thread(void *unused) { return calls(3), unused; }

static void short_threads(void) {
  pthread_attr_t small;
  pthread_t threads[8];
  pthread_attr_init(&small);
  NEED(!pthread_attr_setstacksize(&small, 128 << 10)); // to load the driver on
  NEED(!pthread_create(threads, &small, short_thread, NULL) && !pthread_join(*threads, NULL));
  NEED(!pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN));
  long size = 0;
  for (int round = 0; round < 500; round++) {
    if (round == 50) size = status_field("VmSize:");
    for (int i = 0; i < 8; i++) NEED(!pthread_create(&threads[i], &small, short_thread, NULL));
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
  }
  NEED(status_field("VmSize:") - size < 600 << 10); // malloc may add an arena of 64 MiB for each of the 8
}

static void *cancelled(void *unused) {
  pthread_cancel(pthread_self());
  calls(100000); // None of these is a point of cancellation.
  puts("made all calls");
  return unused;
}

static void cancellation(void) {
  pthread_t thread;
  calls(1);
  NEED(!pthread_create(&thread, NULL, cancelled, NULL) && !pthread_join(thread, NULL));
  calls(1);
}

// glibc has every thread of the process take part, with a signal.
static void changes_ids(void) {
  calls(5);
  NEED(!setgid(getgid()) && !setuid(getuid()));
  calls(5);
}

// The process ends with its last thread.
static void leaves_main_thread(void) {
  calls(10);
  timer_t timer; // Only SIGKILL ends a process whose threads all block signals.
  NEED(!timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &timer));
  NEED(!timer_settime(timer, 0, &(struct itimerspec){.it_value = {30, 0}}, NULL));
  pthread_exit(NULL);
}

// Shows whether anything lies between the program and the driver.
static void looks_for_tracer(void) {
  Dl_info info;
  calls(10);
  NEED(dladdr((*(void ***)first_platform())[1], &info));
  printf("clGetPlatformInfo is in %s\n", info.dli_fname);
}

int main(int argc, char **argv) {
  return run_habit(argc, argv, (habit[]){
    {"plain", plain}, {"compute", compute}, {"fork", forks}, {"fork-among-threads", fork_among_threads}, {"exec", execs},
    {"close-descriptors", closes_descriptors}, {"daemon", daemonizes}, {"state", state}, {"short-threads", short_threads},
    {"cancellation", cancellation}, {"change-ids", changes_ids}, {"leave-main-thread", leaves_main_thread},
    {"look-for-tracer", looks_for_tracer}, {0}});
}
