// The operating system's services. Only files named *_linux and *_windows include a system header beyond ISO C and
// search.h.
//
// A function that returns int returns 0 or an error number. Callers that run inside a program's call
// enclose these functions in os_save_thread_state and os_restore_thread_state.
#ifndef CLTAP_OS_H
#define CLTAP_OS_H

#include "base.h"

// These define the types and constants that differ.
#ifdef _WIN32
#include "os_windows.h"
#else
#include "os_linux.h"
#endif

// Synchronization.

void os_lock(os_mutex *mutex);
bool os_try_lock(os_mutex *mutex);
void os_unlock(os_mutex *mutex);
void os_init_semaphore(os_semaphore *semaphore);
void os_post_semaphore(os_semaphore *semaphore);
void os_wait_semaphore(os_semaphore *semaphore);
// Is not a cancellation point, and may return early.
void os_sleep(uint64_t nanoseconds);

// Threads and processes.

// Until the state is restored, it also disables cancellation on Linux, and clears user_pointer on Windows.
struct os_thread_state os_save_thread_state(void);
void os_restore_thread_state(struct os_thread_state state);

// A helper thread blocks every signal, and does not keep the process alive.
// Unless `run` calls a driver, it must not call malloc, which would reserve an arena for the thread.
struct os_helper_thread {
  void (*run)(void *argument);
  void *argument;
  size_t stack_size; // 0 for a small stack
};

// `thread` must stay valid for as long as the thread runs.
bool os_start_helper_thread(struct os_helper_thread *thread);
// Gives the calling thread an empty descriptor table of its own.
bool os_unshare_descriptors(void);
// `handler` gets the value that an exiting thread last passed to os_set_thread_exit_value.
void os_set_thread_exit_handler(void (*handler)(void *value));
void os_set_thread_exit_value(void *value);
void os_add_fork_handlers(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));
uint32_t os_get_thread_id(void);
uint32_t os_get_process_id(void);
uint32_t os_get_parent_process_id(void);
const char *os_get_program_name(void);
// Reports whether the program is setuid or setgid, or gained capabilities.
bool os_is_privileged_program(void);

struct os_daemon {
  char *const *arguments;
  // This file is the new process's standard input, with a lock that os_has_daemon_lock sees.
  const char *lock_path;
  // A shared mapping that the new process must not keep alive.
  void *mapping;
  size_t mapping_size;
  // Set by os_start_daemon, for os_has_daemon_exited.
  int supervisor_id;
};

// Starts a process that the program's wait calls and SIGCHLD handler never see.
int os_start_daemon(struct os_daemon *daemon);
// Is meaningful only in a process that adopts orphans.
bool os_has_daemon_exited(const struct os_daemon *daemon);

// Time and randomness.

uint64_t os_get_unix_time(void);
// Never steps, and counts time in suspend.
uint64_t os_get_time_since_boot(void);
uint64_t os_get_thread_cpu_time(void);
bool os_fill_random(void *buffer, size_t size);

// Memory.

enum {
  OS_MIN_PAGE_SIZE = 4096,
  OS_HUGE_PAGE_SIZE = 2 << 20,
};

struct os_address_range {
  uintptr_t start;
  size_t size;
};

size_t os_get_page_size(void);
// Returns memory that is never freed, or NULL.
void *os_allocate_aligned(size_t alignment, size_t size);
// Returns zeroed pages, or NULL.
void *os_allocate_pages(size_t size);
// Reports whether the limits on memory leave `size` more bytes of address space, `writable_size` of them writable.
bool os_has_address_space(size_t size, size_t writable_size);
// Asks the kernel about each page, so it cannot fault. It preserves errno.
bool os_is_memory_readable(uintptr_t address, size_t size);
// Returns addresses that are certain to be the calling thread's stack. The range may be empty.
struct os_address_range os_get_stack_range(void);
// Stores `count` pointers, one at a time, even where the destination is read-only.
int os_overwrite_pointers(void **destination, void *const *source, size_t count);

// Shared libraries.

// These two return NULL and "" for an address that lies in no library.
void *os_get_image_base(const void *address);
const char *os_get_image_path(const void *address);
// Returns a symbol of a library that is loaded already, or NULL.
void *os_find_loaded_symbol(const char *library, const char *symbol);

enum { OS_MAX_BUILD_ID_SIZE = 32 };

// An executable or a shared library in memory.
struct os_image {
  struct os_address_range range;
  uintptr_t load_bias;        // what loading added to the file's virtual addresses
  const uint8_t *frame_index; // its .eh_frame_hdr section, or NULL; on Windows, its base
  bool is_permanent;          // It cannot be unloaded.
  uint8_t build_id_size;
  uint8_t build_id[OS_MAX_BUILD_ID_SIZE];
  // These tell it from an image that is later loaded at the same address.
  const void *handle;
  const uint8_t *build_id_address; // in the first page, or NULL
  uint64_t name_hash;
};

struct os_image_file {
  char *path; // from malloc, or NULL
  uint64_t size;
  uint64_t modification_time;
  uint64_t change_time; // when the file at `path` last changed, or 0 if the figures are known to be the image's
};

// These three take no lock. The first returns false if no image is at `address`, or if libc cannot tell without one.
bool os_find_image(uintptr_t address, struct os_image *image);
bool os_is_image_loaded(const struct os_image *image);
struct os_image_file os_get_image_file(const struct os_image *image);

// Files.

struct os_buffer {
  const void *data;
  size_t size;
};

// Creates a locked file with the given contents, which appears at `path` only once it is complete.
// The lock lasts until the file is closed and unmapped.
int os_create_file(struct os_file *file, const char *path, const struct os_buffer *contents, size_t buffer_count);
int os_create_empty_file(const char *path);
// Fails if `path` no longer names the file that was created.
int os_reopen_file(struct os_file *file, const char *path);
void os_close_file(struct os_file *file);
void os_remove_file(const char *path);
// Reports whether any process still has the standard input of a daemon whose lock_path was this file.
bool os_has_daemon_lock(const struct os_file *file);
// Takes away the owner's permission to write to the file, and so to truncate it.
void os_make_file_read_only(const struct os_file *file);
// Fails if the file has been deleted, or is shorter than `size`.
int os_check_file(const struct os_file *file, uint64_t size);
// Allocates disk blocks, since a store to a mapped hole on a full disk raises SIGBUS.
int os_reserve_file_range(const struct os_file *file, uint64_t offset, size_t size);
int os_map_file(const struct os_file *file, uint64_t offset, size_t size, void **address);
void os_unmap(void *address, size_t size);
// Makes the pages of a file mapping writable without a fault.
void os_prefault(void *address, size_t size);
const char *os_describe_error(int error);

// Standard error.

// Remembers which file standard error is.
void os_identify_stderr(void);
// Writes nothing if standard error is now another file, and raises no signal.
void os_write_stderr(const struct os_buffer *buffers, size_t buffer_count);

#endif
