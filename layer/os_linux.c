// os.h on Linux, but for shared libraries.
//
// Descriptors are used through syscall(). A sanitizer in the program intercepts libc's wrappers, and would
// confuse a helper thread's private descriptors with the program's that have the same numbers.
#include "os.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "glibc.h"

enum {
  HELPER_STACK_SIZE = 64 << 10,
  SPAWN_STACK_SIZE = 64 << 10,
  // The kernel keeps at least this much free below the main thread's stack, up to RLIMIT_STACK.
  MAX_MAIN_STACK_SIZE = 64 << 20,
  ADVICE_POPULATE_WRITE = 23, // MADV_POPULATE_WRITE, which glibc 2.34 does not define
  MAX_BUFFER_COUNT = 8,
};

static pthread_key_t thread_exit_key;
static bool has_thread_exit_key;
static struct stat stderr_status;

__attribute__((constructor)) static void init_os(void) {
  glibc_find_symbols();
}

static sigset_t block_all_signals(void) {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  return previous;
}

static void restore_signal_mask(const sigset_t *mask) {
  pthread_sigmask(SIG_SETMASK, mask, NULL);
}

// Synchronization.

void os_lock(os_mutex *mutex) {
  pthread_mutex_lock(mutex);
}

bool os_try_lock(os_mutex *mutex) {
  return pthread_mutex_trylock(mutex) == 0;
}

void os_unlock(os_mutex *mutex) {
  pthread_mutex_unlock(mutex);
}

void os_init_semaphore(os_semaphore *semaphore) {
  sem_init(semaphore, 0, 0);
}

void os_post_semaphore(os_semaphore *semaphore) {
  sem_post(semaphore);
}

void os_wait_semaphore(os_semaphore *semaphore) {
  while (sem_wait(semaphore) != 0) {
    // Interrupted by a signal handler.
  }
}

void os_sleep(uint64_t nanoseconds) {
  struct timespec duration = {.tv_sec = (time_t)(nanoseconds / SECOND), .tv_nsec = (long)(nanoseconds % SECOND)};
  syscall(SYS_nanosleep, &duration, NULL);
}

// Threads and processes.

struct os_thread_state os_save_thread_state(void) {
  struct os_thread_state state = {.error_number = errno};
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state.cancellation);
  return state;
}

void os_restore_thread_state(struct os_thread_state state) {
  pthread_setcancelstate(state.cancellation, NULL);
  errno = state.error_number;
}

static void *run_helper_thread(void *argument) {
  const struct os_helper_thread *thread = argument;
  unsigned *thread_counter = glibc_get_thread_counter();
  if (thread_counter && ADD_AND_FETCH(*thread_counter, -1) == 0) {
    exit(0); // The program's last thread has exited already.
  }
  prctl(PR_SET_NAME, "cltap");
  thread->run(thread->argument);
  if (thread_counter) {
    ADD_AND_FETCH(*thread_counter, 1);
  }
  return NULL;
}

// ThreadSanitizer ends a child that starts a thread, if its parent had more than one. A library that is instrumented
// itself is under test, and keeps its threads.
static bool has_thread_sanitizer(void) {
#ifdef __SANITIZE_THREAD__
  return false;
#else
  extern void __tsan_init(void) __attribute__((weak, visibility("default")));
  return __tsan_init != NULL;
#endif
}

bool os_start_helper_thread(struct os_helper_thread *thread) {
  if (has_thread_sanitizer()) {
    return false;
  }
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  size_t stack_size = MAX(thread->stack_size, HELPER_STACK_SIZE);
  pthread_attr_setstacksize(&attributes, glibc_get_min_stack_size(&attributes) + stack_size);
  sigset_t mask = block_all_signals();
  pthread_t handle;
  int error = pthread_create(&handle, &attributes, run_helper_thread, thread);
  restore_signal_mask(&mask);
  pthread_attr_destroy(&attributes);
  return error == 0;
}

bool os_unshare_descriptors(void) {
  return syscall(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) == 0;
}

void os_run_with_signals_blocked(void (*run)(void)) {
  sigset_t mask = block_all_signals();
  run();
  restore_signal_mask(&mask);
}

void os_set_thread_exit_handler(void (*handler)(void *value)) {
  has_thread_exit_key = pthread_key_create(&thread_exit_key, handler) == 0;
}

void os_set_thread_exit_value(void *value) {
  if (has_thread_exit_key) {
    pthread_setspecific(thread_exit_key, value);
  }
}

void os_add_fork_handlers(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
  pthread_atfork(before, in_parent, in_child);
}

uint32_t os_get_thread_id(void) {
  return (uint32_t)gettid();
}

uint32_t os_get_process_id(void) {
  return (uint32_t)getpid();
}

uint32_t os_get_parent_process_id(void) {
  return (uint32_t)getppid();
}

const char *os_get_program_name(void) {
  return program_invocation_short_name;
}

bool os_is_privileged_program(void) {
  return getauxval(AT_SECURE) != 0;
}

char *os_get_variable(const char *name) {
  return secure_getenv(name);
}

struct spawn_request {
  const struct os_daemon *daemon;
  posix_spawn_file_actions_t file_actions;
  posix_spawnattr_t attributes;
  pid_t process_id;
  int error;
};

// The lock belongs to the open file description, so it follows the descriptor into other processes.
// It does not interact with flock, except on NFS, where it then fails.
static void open_locked_stdin(const char *path) {
  syscall(SYS_close, STDIN_FILENO);
  if (syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_NOFOLLOW) < 0) {
    syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDONLY);
    return;
  }
  struct flock lock = {.l_type = F_RDLCK, .l_len = 1};
  syscall(SYS_fcntl, STDIN_FILENO, F_OFD_SETLK, &lock);
}

// Runs in a child of the program, which has a copy of its descriptor table.
static int spawn_daemon(void *argument) {
  struct spawn_request *request = argument;
  open_locked_stdin(request->daemon->lock_path);
  char *const *arguments = request->daemon->arguments;
  request->error =
      posix_spawn(&request->process_id, arguments[0], &request->file_actions, &request->attributes, arguments, environ);
  return 0;
}

// The daemon's parent exits at once, which leaves the daemon to an ancestor of the program.
// A child that has no exit signal is invisible to wait() and raises no SIGCHLD.
static int spawn_orphan(struct spawn_request *request) {
  uint8_t *stack = os_allocate_pages(SPAWN_STACK_SIZE);
  if (!stack) {
    return ENOMEM;
  }
  pid_t child = clone(spawn_daemon, stack + SPAWN_STACK_SIZE, CLONE_VM | CLONE_VFORK, request);
  int error = child < 0 ? errno : request->error;
  if (child > 0) {
    waitpid(child, NULL, __WCLONE);
  }
  os_unmap(stack, SPAWN_STACK_SIZE);
  return error;
}

#define PARENT_POLL_INTERVAL (250 * MILLISECOND)

// A program that adopts orphans would become the daemon's parent, and exec gives every process SIGCHLD as its
// exit signal. So the daemon stays the child of a supervisor, which has no exit signal and never calls exec.
// In a descendant of such a program, the supervisor outlives its parent, so that the program reaps that parent first.
static int spawn_supervised(struct spawn_request *request, bool outlives_parent, int *supervisor_id) {
  pid_t parent = getpid();
  long child = syscall(SYS_clone, 0, NULL, NULL, NULL, NULL);
  if (child != 0) {
    *supervisor_id = (int)child;
    return child < 0 ? errno : 0;
  }
  syscall(SYS_munmap, request->daemon->mapping, request->daemon->mapping_size);
  spawn_daemon(request);
  syscall(SYS_close_range, 0, ~0U, 0);
  if (request->error == 0) {
    syscall(SYS_wait4, request->process_id, NULL, 0, NULL);
  }
  while (outlives_parent) {
    outlives_parent = getppid() == parent;
    os_sleep(PARENT_POLL_INTERVAL);
  }
  return (int)syscall(SYS_exit_group, 0);
}

static bool adopts_orphans(void) {
  int is_subreaper = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
  return is_subreaper || getpid() == 1;
}

int os_start_daemon(struct os_daemon *daemon) {
  static bool has_adopter; // Forked children inherit it.
  bool is_adopter = adopts_orphans();
  has_adopter = has_adopter || is_adopter;
  if (access(daemon->arguments[0], X_OK) != 0) {
    return errno;
  }
  struct spawn_request request = {.daemon = daemon};
  posix_spawn_file_actions_init(&request.file_actions);
  posix_spawn_file_actions_addopen(&request.file_actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  sigset_t no_signals;
  sigemptyset(&no_signals);
  posix_spawnattr_init(&request.attributes);
  posix_spawnattr_setsigmask(&request.attributes, &no_signals);
  posix_spawnattr_setflags(&request.attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

  sigset_t mask = block_all_signals();
  int error = has_adopter ? spawn_supervised(&request, !is_adopter, &daemon->supervisor_id) : spawn_orphan(&request);
  restore_signal_mask(&mask);
  posix_spawn_file_actions_destroy(&request.file_actions);
  return error;
}

bool os_has_daemon_exited(const struct os_daemon *daemon) {
  return daemon->supervisor_id <= 0 || waitpid(daemon->supervisor_id, NULL, WNOHANG | __WALL) != 0;
}

// Time and randomness.

static uint64_t read_system_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

uint64_t os_get_unix_time(void) {
  return read_system_clock(CLOCK_REALTIME);
}

uint64_t os_get_time_since_boot(void) {
  return read_system_clock(CLOCK_BOOTTIME);
}

uint64_t os_get_thread_cpu_time(void) {
  return read_system_clock(CLOCK_THREAD_CPUTIME_ID);
}

bool os_fill_random(void *buffer, size_t size) {
  return getrandom(buffer, size, GRND_NONBLOCK) == (ssize_t)size;
}

// Memory.

size_t os_get_page_size(void) {
  return (size_t)getpagesize();
}

void *os_allocate_aligned(size_t alignment, size_t size) {
  return aligned_alloc(alignment, size);
}

void *os_allocate_pages(size_t size) {
  int saved_errno = errno;
  void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  errno = saved_errno;
  return pages == MAP_FAILED ? NULL : pages;
}

void os_unmap(void *address, size_t size) {
  munmap(address, size);
}

bool os_has_address_space(size_t size, size_t writable_size) {
  void *pages = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    return false;
  }
  bool is_writable = mprotect(pages, writable_size, PROT_READ | PROT_WRITE) == 0;
  munmap(pages, size);
  return is_writable;
}

// The kernel reads the signal set before it rejects the invalid first argument.
static bool is_page_readable(uintptr_t page) {
  int saved_errno = errno;
  bool is_readable = page != 0 && (syscall(SYS_rt_sigprocmask, -1, page, NULL, 8) == 0 || errno != EFAULT);
  errno = saved_errno;
  return is_readable;
}

bool os_is_memory_readable(uintptr_t address, size_t size) {
  uintptr_t first_page = address - address % OS_MIN_PAGE_SIZE;
  for (size_t offset = 0; offset < address - first_page + size; offset += OS_MIN_PAGE_SIZE) {
    if (!is_page_readable(first_page + offset)) {
      return false;
    }
  }
  return true;
}

// The kernel atomically adds 0 to the word, and wakes no thread.
static bool is_word_writable(void *word) {
  int operation = FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0);
  return syscall(SYS_futex, &operation, FUTEX_WAKE_OP_PRIVATE, 0, 0, word, operation) >= 0;
}

// The main thread's stack grows on access, so addresses within its limit are readable before they are mapped.
// Half of the limit is left for the arguments and the environment, which lie above the top.
static struct os_address_range get_main_stack_range(void) {
  struct rlimit limit = {0};
  getrlimit(RLIMIT_STACK, &limit);
  size_t size = MIN(limit.rlim_cur / 2, MAX_MAIN_STACK_SIZE);
  return (struct os_address_range){glibc_get_main_stack_top() - size, size};
}

struct os_address_range os_get_stack_range(void) {
  struct os_address_range main_stack = get_main_stack_range();
  if ((uintptr_t)__builtin_frame_address(0) - main_stack.start < main_stack.size) {
    return main_stack;
  }
  void *start = NULL;
  size_t size = 0;
  pthread_attr_t attributes;
  if (gettid() != getpid() && pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &start, &size);
    pthread_attr_destroy(&attributes);
  }
  return (struct os_address_range){(uintptr_t)start, size};
}

int os_overwrite_pointers(void **destination, void *const *source, size_t count) {
  size_t page_size = os_get_page_size();
  for (size_t i = 0; i < count;) {
    uint8_t *page = (uint8_t *)&destination[i] - (uintptr_t)&destination[i] % page_size;
    bool is_read_only = !is_word_writable(&destination[i]);
    if (is_read_only && mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0) {
      return errno;
    }
    for (; i < count && (uint8_t *)&destination[i] < page + page_size; i++) {
      STORE_RELEASE(destination[i], source[i]);
    }
    if (is_read_only) {
      mprotect(page, page_size, PROT_READ);
    }
  }
  return 0;
}

// Files.

static int get_file_status(int descriptor, struct stat *status) {
  return syscall(SYS_fstat, descriptor, status) == 0 ? 0 : errno;
}

static int open_file(struct os_file *file, const char *path, int flags) {
  file->descriptor = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, 0600);
  if (file->descriptor < 0) {
    return errno;
  }
  struct stat status = {0};
  get_file_status(file->descriptor, &status);
  file->inode = status.st_ino;
  return 0;
}

// Returns the number of bytes written, or -1.
static long write_buffers(int descriptor, const struct os_buffer *buffers, size_t buffer_count) {
  struct iovec vectors[MAX_BUFFER_COUNT];
  buffer_count = MIN(buffer_count, MAX_BUFFER_COUNT);
  for (size_t i = 0; i < buffer_count; i++) {
    vectors[i] = (struct iovec){(void *)buffers[i].data, buffers[i].size};
  }
  return syscall(SYS_writev, descriptor, vectors, buffer_count);
}

// A write past RLIMIT_FSIZE would raise SIGXFSZ.
static bool exceeds_file_size_limit(uint64_t size) {
  struct rlimit limit;
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur;
}

static int write_contents(const struct os_file *file, const struct os_buffer *contents, size_t buffer_count) {
  size_t size = 0;
  for (size_t i = 0; i < buffer_count; i++) {
    size += contents[i].size;
  }
  int error = os_reserve_file_range(file, 0, size);
  if (error) {
    return error;
  }
  long written_size = write_buffers(file->descriptor, contents, buffer_count);
  if (written_size < 0) {
    return errno;
  }
  return (size_t)written_size == size ? 0 : ENOSPC;
}

int os_create_file(struct os_file *file, const char *path, const struct os_buffer *contents, size_t buffer_count) {
  static char temporary_path[PATH_MAX]; // Callers are serialized, and may have a small stack.
  if (snprintf(temporary_path, sizeof temporary_path, "%s.new", path) >= PATH_MAX) {
    return ENAMETOOLONG;
  }
  int error = open_file(file, temporary_path, O_CREAT | O_EXCL);
  if (error) {
    return error;
  }
  syscall(SYS_flock, file->descriptor, LOCK_EX | LOCK_NB);
  error = write_contents(file, contents, buffer_count);
  if (!error && rename(temporary_path, path) != 0) {
    error = errno;
  }
  if (error) {
    unlink(temporary_path);
    os_close_file(file);
  }
  return error;
}

int os_create_empty_file(const char *path) {
  struct os_file file = {0};
  int error = open_file(&file, path, O_CREAT | O_EXCL);
  if (!error) {
    os_close_file(&file);
  }
  return error;
}

bool os_has_daemon_lock(const struct os_file *file) {
  struct flock lock = {.l_type = F_WRLCK, .l_len = 1};
  return syscall(SYS_fcntl, file->descriptor, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

int os_reopen_file(struct os_file *file, const char *path) {
  struct os_file reopened = {0};
  int error = open_file(&reopened, path, 0);
  if (error) {
    return error;
  }
  if (reopened.inode != file->inode) {
    os_close_file(&reopened);
    return ESTALE;
  }
  *file = reopened;
  return 0;
}

void os_close_file(struct os_file *file) {
  syscall(SYS_close, file->descriptor);
  file->descriptor = -1;
}

void os_remove_file(const char *path) {
  unlink(path);
}

void os_make_file_read_only(const struct os_file *file) {
  syscall(SYS_fchmod, file->descriptor, 0400);
}

int os_check_file(const struct os_file *file, uint64_t size) {
  struct stat status;
  int error = get_file_status(file->descriptor, &status);
  if (error) {
    return error;
  }
  if (status.st_nlink == 0) {
    return ENOENT;
  }
  return (uint64_t)status.st_size < size ? ESTALE : 0;
}

// glibc emulates the call on a file system that lacks it.
int os_reserve_file_range(const struct os_file *file, uint64_t offset, size_t size) {
  if (exceeds_file_size_limit(offset + size)) {
    return EFBIG;
  }
  int error = EINTR;
  while (error == EINTR) {
    error = posix_fallocate(file->descriptor, (off_t)offset, (off_t)size);
  }
  return error;
}

int os_map_file(const struct os_file *file, uint64_t offset, size_t size, void **address) {
  void *mapping = (void *)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file->descriptor, offset);
  if (mapping == MAP_FAILED) {
    return errno;
  }
  madvise(mapping, size, MADV_RANDOM); // Disables read-ahead.
  *address = mapping;
  return 0;
}

void os_prefault(void *address, size_t size) {
  if (size >= OS_HUGE_PAGE_SIZE) {
    madvise(address, size, MADV_HUGEPAGE);
  }
  madvise(address, size, ADVICE_POPULATE_WRITE);
}

const char *os_describe_error(int error) {
  const char *description = strerrordesc_np(error);
  return description ? description : "unknown error";
}

// Standard error.

// A descriptor that is closed on exec was not inherited, so it is a file of the program's own.
void os_identify_stderr(void) {
  if (syscall(SYS_fcntl, STDERR_FILENO, F_GETFD) == 0) {
    get_file_status(STDERR_FILENO, &stderr_status);
  }
}

static bool is_original_stderr(void) {
  struct stat status;
  return get_file_status(STDERR_FILENO, &status) == 0 && status.st_dev == stderr_status.st_dev &&
         status.st_ino == stderr_status.st_ino;
}

void os_write_stderr(const struct os_buffer *buffers, size_t buffer_count) {
  if (!is_original_stderr()) {
    return;
  }
  sigset_t mask = block_all_signals();
  if (write_buffers(STDERR_FILENO, buffers, buffer_count) < 0 && (errno == EPIPE || errno == EFBIG)) {
    sigset_t raised;
    sigemptyset(&raised);
    sigaddset(&raised, errno == EPIPE ? SIGPIPE : SIGXFSZ);
    sigtimedwait(&raised, NULL, &(struct timespec){0});
  }
  restore_signal_mask(&mask);
}
