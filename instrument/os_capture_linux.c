// The services of os.h that only a capture uses.
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "../layer/base.h"
#include "os.h"

static void *map_descriptor(int descriptor, size_t size) {
  void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  return address == MAP_FAILED ? NULL : address;
}

void *os_map_file(const char *directory, const char *name, size_t size) {
  char path[PATH_MAX];
  (void)snprintf(path, sizeof path, "%s/%s", directory, name);
  int descriptor = open(path, O_RDWR | O_CLOEXEC);
  if (descriptor < 0) {
    return NULL;
  }
  void *address = map_descriptor(descriptor, size);
  close(descriptor);
  return address;
}

static bool send_descriptor(int socket_descriptor, int descriptor) {
  union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof descriptor)];
  } ancillary = {.bytes = {0}};
  ancillary.header.cmsg_len = CMSG_LEN(sizeof descriptor);
  ancillary.header.cmsg_level = SOL_SOCKET;
  ancillary.header.cmsg_type = SCM_RIGHTS;
  memcpy(CMSG_DATA(&ancillary.header), &descriptor, sizeof descriptor);
  char byte = 0;
  struct iovec data = {&byte, 1};
  struct msghdr message = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = &ancillary, .msg_controllen = sizeof ancillary};
  return TEMP_FAILURE_RETRY(sendmsg(socket_descriptor, &message, MSG_NOSIGNAL)) == 1;
}

bool os_connect(struct connection *connection, const char *directory, const char *name, size_t window_size) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  (void)snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", directory, name);
  *connection = (struct connection){socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), NULL, window_size};
  int window_descriptor = memfd_create("cltap-capture", MFD_CLOEXEC);
  if (ftruncate(window_descriptor, (off_t)window_size) == 0) {
    connection->window = map_descriptor(window_descriptor, window_size);
  }
  bool is_connected =
      connection->window &&
      TEMP_FAILURE_RETRY(connect(connection->descriptor, (const struct sockaddr *)&address, sizeof address)) == 0 &&
      send_descriptor(connection->descriptor, window_descriptor);
  close(window_descriptor);
  if (!is_connected) {
    os_disconnect(connection);
  }
  return is_connected;
}

void os_disconnect(struct connection *connection) {
  shutdown(connection->descriptor, SHUT_RDWR); // A forked child may have a copy of the descriptor.
  close(connection->descriptor);
  if (connection->window) {
    munmap(connection->window, connection->window_size);
  }
}

bool os_send(const struct connection *connection, const void *message, size_t size) {
  return TEMP_FAILURE_RETRY(send(connection->descriptor, message, size, MSG_NOSIGNAL)) == (ssize_t)size;
}

bool os_receive(const struct connection *connection, void *message, size_t size) {
  return TEMP_FAILURE_RETRY(recv(connection->descriptor, message, size, 0)) == (ssize_t)size;
}

bool os_match_pattern(const char *pattern, const char *name) {
  return fnmatch(pattern, name, FNM_CASEFOLD) == 0;
}

uint64_t os_read_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

void os_sleep(uint64_t duration_ns) {
  nanosleep(&(struct timespec){(time_t)(duration_ns / SECOND), (long)(duration_ns % SECOND)}, NULL);
}

bool os_start_thread(void *(*function)(void *), void *argument) {
  sigset_t all_signals;
  sigset_t previous_mask;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
  pthread_t thread;
  bool is_started = pthread_create(&thread, NULL, function, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &previous_mask, NULL);
  if (is_started) {
    pthread_detach(thread);
  }
  return is_started;
}

void os_call_in_forked_child(void (*function)(void)) {
  pthread_atfork(NULL, NULL, function);
}
