// The types and constants of os.h on Windows, and the services that only Windows needs.
#ifndef CLTAP_OS_WINDOWS_H
#define CLTAP_OS_WINDOWS_H

#include "base.h"

#define OS_LIBRARY_NAME "cltap.dll"

enum {
  // Programs do not close handles that they did not open, and a handle keeps the access that it was opened with.
  OS_KEEPS_FILES_OPEN = true,
  OS_THREAD_STORAGE_SIZE = 64,
};

typedef void *os_mutex; // an SRWLOCK
typedef char os_semaphore;
#define OS_MUTEX_INITIALIZER NULL

struct os_last_error {
  uint32_t code;
};

// What a program can observe of its thread.
struct os_thread_state {
  struct os_last_error last_error;
  int error_number;
  void *user_pointer; // the TEB's ArbitraryUserPointer, which the Go runtime uses, and expects to be NULL at first
};

struct os_file {
  void *handle;
};

// These two access the TEB's LastErrorValue, as GetLastError and SetLastError do.

ALWAYS_INLINE struct os_last_error os_get_last_error(void) {
  struct os_last_error error;
  __asm__ volatile("movl %%gs:0x68, %0" : "=r"(error.code));
  return error;
}

ALWAYS_INLINE void os_set_last_error(struct os_last_error error) {
  __asm__ volatile("movl %0, %%gs:0x68" : : "r"(error.code));
}

// Returns OS_THREAD_STORAGE_SIZE bytes of the calling thread's, which start zeroed. A THREAD_LOCAL variable costs a
// function call here. The generated entry points compute the same address.
ALWAYS_INLINE void *os_get_thread_storage(void) {
  void *storage;
  uintptr_t index;
  __asm__("movl _tls_index(%%rip), %k1; movq %%gs:0x58, %0; movq (%0,%1,8), %0" : "=r"(storage), "=r"(index));
  return storage;
}

// Reports whether ExitProcess has terminated every other thread, wherever it was.
bool os_is_only_thread_left(void);

// DllMain calls these two.
void os_attach_process(void);
void os_detach_thread(void);

// Converts a FILETIME to nanoseconds since the Unix epoch.
uint64_t os_convert_file_time(const void *file_time);
// Reports whether the cycle counter runs at a constant rate in every power state.
bool os_is_cycle_counter_steady(void);

// These two return memory from malloc, or NULL. The library's strings are UTF-8.
uint16_t *os_convert_to_utf16(const char *text);
char *os_convert_to_utf8(const uint16_t *text, size_t length);
// Like os_convert_to_utf16, but the result is not subject to MAX_PATH.
uint16_t *os_convert_path(const char *path);

// The functions run under the loader lock: the first before an image's DllMain, the second before it is unmapped.
struct os_image_observer {
  void (*handle_load)(void *base, const char *path);
  void (*handle_unload)(void *base);
};

// Starts the list of images on which the functions for shared libraries depend, and passes each image that is loaded
// already to `observer`, which must stay valid. The caller holds the loader lock.
void os_watch_images(const struct os_image_observer *observer);
// Returns one of an image's data directories, such as IMAGE_DIRECTORY_ENTRY_EXPORT, or NULL.
void *os_find_image_directory(const void *base, unsigned index, size_t *size);

struct os_redirection {
  void *original;
  void *replacement;
};

// These two change import address tables, of one image or of every image. The first returns how many entries changed.
size_t os_redirect_imports(void *base, const struct os_redirection *redirections, size_t count);
void os_redirect_all_imports(const struct os_redirection *redirections, size_t count);
// Atomically stores `size` bytes, which is 4 or 8, even where the destination is read-only.
int os_overwrite_memory(void *destination, const void *source, size_t size);

#endif
