// wait_until_idle, for test programs that examine what a driver does on its own threads.
//
// A thread that is woken is runnable at once, however long it then waits for a processor. So if two scans
// find all other threads asleep, with the same context switch counts, none of them has work left. The
// result does not depend on the load of the machine.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// Returns the number of times that a thread has gone to sleep, or -1 if it is not asleep now.
static inline long get_sleep_count(int thread_id) {
  static const char count_label[] = "\nvoluntary_ctxt_switches:";
  char path[64];
  char status[8192];
  snprintf(path, sizeof path, "/proc/self/task/%d/status", thread_id);
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    return -1;
  }
  ssize_t size = read(descriptor, status, sizeof status - 1);
  close(descriptor);
  if (size <= 0) {
    return -1;
  }
  status[size] = '\0';
  const char *count = strstr(status, count_label);
  if (!count || !strstr(status, "\nState:\tS")) {
    return -1;
  }
  return atol(count + strlen(count_label));
}

// Returns a hash of the ids and sleep counts of the other threads, or 0 if one of them is not asleep.
static inline unsigned long hash_sleeping_threads(void) {
  DIR *directory = opendir("/proc/self/task");
  if (!directory) {
    abort();
  }
  unsigned long hash = 1;
  for (struct dirent *entry = readdir(directory); entry; entry = readdir(directory)) {
    int thread_id = atoi(entry->d_name);
    if (thread_id == 0 || thread_id == gettid()) {
      continue;
    }
    long sleep_count = get_sleep_count(thread_id);
    if (sleep_count < 0) {
      hash = 0;
      break;
    }
    hash = (hash * 1000003 + thread_id) * 1000003 + sleep_count;
  }
  closedir(directory);
  return hash;
}

// PoCL links a kernel in a child process, while the thread that needs the kernel sleeps.
static inline bool has_child_process(void) {
  siginfo_t info;
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

// Returns once every other thread of the process is blocked.
static inline void wait_until_idle(void) {
  for (;;) {
    unsigned long hash = hash_sleeping_threads();
    if (hash != 0 && !has_child_process() && hash == hash_sleeping_threads()) {
      return;
    }
    usleep(200);
  }
}
