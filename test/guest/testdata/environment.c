// Reports any change to the environment while the loader and the library start. Link it with -rdynamic.
#include "../../../internal/testenv/testdata/scenario.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <stdatomic.h>

enum { MAX_VARIABLE_COUNT = 256 };

static void report_call_from_library(const char *function, const char *argument, void *return_address) {
  Dl_info caller;
  if (dladdr(return_address, &caller) && strstr(caller.dli_fname, "libcltap.so")) {
    printf("libcltap.so called %s(%s)\n", function, argument);
  }
}

int setenv(const char *name, const char *value, int overwrite) {
  report_call_from_library("setenv", name, __builtin_return_address(0));
  int (*next)(const char *, const char *, int) = dlsym(RTLD_NEXT, "setenv");
  return next(name, value, overwrite);
}

int putenv(char *entry) {
  report_call_from_library("putenv", entry, __builtin_return_address(0));
  int (*next)(char *) = dlsym(RTLD_NEXT, "putenv");
  return next(entry);
}

int unsetenv(const char *name) {
  report_call_from_library("unsetenv", name, __builtin_return_address(0));
  int (*next)(const char *) = dlsym(RTLD_NEXT, "unsetenv");
  return next(name);
}

static char **original_array;
static char *original_entries[MAX_VARIABLE_COUNT];
static const char *original_layers;
static sem_t watcher_started;
static atomic_bool calls_finished;

// Compares addresses and not text, since some loaders cut up the strings that they read.
static bool is_environment_original(void) {
  if (environ != original_array || getenv("OPENCL_LAYERS") != original_layers) {
    return false;
  }
  for (int i = 0; original_entries[i] || original_array[i]; i++) {
    if (original_entries[i] != original_array[i]) {
      return false;
    }
  }
  return true;
}

static void *watch_environment(void *unused) {
  sem_post(&watcher_started);
  bool is_last_check = false;
  while (!is_last_check) {
    is_last_check = calls_finished;
    if (!is_environment_original()) {
      puts("another thread saw the environment change");
      break;
    }
    sched_yield();
  }
  return unused;
}

// Argument: the number of calls.
static void call_while_watching(void) {
  original_array = environ;
  original_layers = getenv("OPENCL_LAYERS");
  for (int i = 0; environ[i]; i++) {
    REQUIRE(i + 1 < MAX_VARIABLE_COUNT);
    original_entries[i] = environ[i];
  }
  pthread_t watcher;
  sem_init(&watcher_started, 0, 0);
  REQUIRE(pthread_create(&watcher, NULL, watch_environment, NULL) == 0);
  sem_wait(&watcher_started);
  query_platform(take_argument());
  calls_finished = true;
  REQUIRE(pthread_join(watcher, NULL) == 0);
  puts("done");
}

int main(int argc, char **argv) {
  static const struct scenario scenarios[] = {
      {"watch", call_while_watching},
      {0},
  };
  (void)argc;
  return run_scenario(argv, scenarios);
}
