// Programs that give up privileges or resources, before or after their first call.
#include "../../../internal/testenv/testdata/scenario.h"

#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum { NOBODY = 65534, DESCRIPTOR_LIMIT = 128 };

static void switch_user(uid_t user) {
  REQUIRE(setgroups(0, NULL) == 0);
  REQUIRE(setgid(user) == 0);
  REQUIRE(setuid(user) == 0);
}

// Leaves the process as if the user in the next argument had started it.
static void start_as_user(void) {
  switch_user(take_argument());
  REQUIRE(prctl(PR_SET_DUMPABLE, 1) == 0);
}

static void *query_platform_in_thread(void *call_count) {
  query_platform((long)call_count);
  return NULL;
}

// Arguments: the number of calls before restrict_process, after it, and after it in a new thread.
static void call_around(void (*restrict_process)(void)) {
  query_platform(take_argument());
  restrict_process();
  query_platform(take_argument());
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, query_platform_in_thread, (void *)take_argument()) == 0);
  REQUIRE(pthread_join(thread, NULL) == 0);
  puts("done");
}

static void switch_to_nobody(void) {
  switch_user(NOBODY);
}

static void enter_empty_root(void) {
  REQUIRE(mkdir("root", 0755) == 0);
  REQUIRE(chroot("root") == 0);
  REQUIRE(chdir("/") == 0);
}

static void use_all_descriptors(void) {
  struct rlimit limit = {DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT};
  REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  int opened_count = 0;
  while (dup(STDIN_FILENO) >= 0) {
    opened_count++;
  }
  REQUIRE(errno == EMFILE);
  printf("opened %d\n", opened_count);
}

static void call_around_setuid(void) {
  call_around(switch_to_nobody);
}

static void call_around_chroot(void) {
  call_around(enter_empty_root);
}

static void call_around_descriptor_exhaustion(void) {
  call_around(use_all_descriptors);
}

// Arguments: the user, and the number of calls before and after the attempts to truncate the trace.
static void truncate_own_trace(void) {
  start_as_user();
  query_platform(take_argument());
  glob_t traces;
  REQUIRE(chdir(getenv("CLTAP_DIR")) == 0);
  REQUIRE(glob("*.cltap", 0, NULL, &traces) == 0);
  const char *path = traces.gl_pathv[0];
  struct stat status;
  REQUIRE(stat(path, &status) == 0);
  REQUIRE(status.st_uid == getuid());
  printf("mode %04o\n", status.st_mode & 07777);
  printf("truncate: %s\n", truncate(path, 0) == 0 ? "succeeded" : strerrorname_np(errno));
  printf("open: %s\n", open(path, O_WRONLY | O_TRUNC) >= 0 ? "succeeded" : strerrorname_np(errno));
  query_platform(take_argument());
}

static void *block_forever(void *unused) {
  pause();
  return unused;
}

// Arguments: the user, its RLIMIT_NPROC, and the number of calls. Prints how many threads it can then start.
static void call_under_thread_limit(void) {
  start_as_user();
  long thread_limit = take_argument();
  struct rlimit limit = {thread_limit, thread_limit};
  REQUIRE(setrlimit(RLIMIT_NPROC, &limit) == 0);
  query_platform(take_argument());
  long started_count = 0;
  pthread_t thread;
  while (started_count <= thread_limit && pthread_create(&thread, NULL, block_forever, NULL) == 0) {
    started_count++;
  }
  printf("started_threads %ld\n", started_count);
}

int main(int argc, char **argv) {
  static const struct scenario scenarios[] = {
      {"setuid", call_around_setuid},
      {"chroot", call_around_chroot},
      {"descriptor-exhaustion", call_around_descriptor_exhaustion},
      {"truncate-own-trace", truncate_own_trace},
      {"thread-limit", call_under_thread_limit},
      {0},
  };
  (void)argc;
  return run_scenario(argv, scenarios);
}
