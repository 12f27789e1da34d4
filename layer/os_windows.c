// os.h on Windows, but for files and shared libraries.
//
// Any of these functions may run under the loader lock, or while another thread holds it and waits for this one. So
// none takes that lock or waits for a new thread.
#include "os.h"

#include <cpuid.h>
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>
#include <winternl.h>

NTSYSAPI BOOLEAN NTAPI RtlDllShutdownInProgress(void);

enum {
  EMULATED_STORAGE_SIZE = 2048,
  STACK_GUARD_SIZE = 64 << 10,
  INVARIANT_COUNTER_LEAF = 0x80000007,
  INVARIANT_COUNTER_BIT = 1 << 8,
};

static NT_TIB *get_thread_block(void) {
  NT_TIB *block;
  __asm__("movq %%gs:0x30, %0" : "=r"(block));
  return block;
}

// Thread-local storage.

// The system gives each thread a copy of the image's .tls section. This array sets its size, and nothing else uses it.
// The storage is addressed from the section's start, since GNU ld 2.40 wrongly rebases a symbol's offset in it.
// THREAD_LOCAL variables follow the first OS_THREAD_STORAGE_SIZE bytes.
static uint8_t thread_storage[OS_THREAD_STORAGE_SIZE + EMULATED_STORAGE_SIZE] __attribute__((used, section(".tls$B")));

// What GCC emits for a THREAD_LOCAL variable.
struct emulated_variable {
  size_t size;
  size_t alignment;
  size_t offset; // in thread_storage, or 0 before the first access
  const void *initial_value;
};

COLD static size_t assign_storage_offset(struct emulated_variable *variable) {
  static os_mutex mutex = OS_MUTEX_INITIALIZER;
  static size_t used_size = OS_THREAD_STORAGE_SIZE;
  os_lock(&mutex);
  if (variable->offset == 0) {
    size_t offset = (used_size + variable->alignment - 1) / variable->alignment * variable->alignment;
    used_size = offset + variable->size;
    if (used_size > sizeof thread_storage || variable->initial_value) {
      __builtin_trap(); // A new variable needs a larger EMULATED_STORAGE_SIZE, or does not start zeroed.
    }
    STORE_RELEASE(variable->offset, offset);
  }
  os_unlock(&mutex);
  return variable->offset;
}

// Replaces libgcc's function, which takes one of the program's TLS slots, and aborts if it cannot allocate.
void *__emutls_get_address(void *descriptor) {
  struct emulated_variable *variable = descriptor;
  size_t offset = LOAD_ACQUIRE(variable->offset);
  return (uint8_t *)os_get_thread_storage() + (LIKELY(offset != 0) ? offset : assign_storage_offset(variable));
}

// Synchronization.

bool os_is_only_thread_left(void) {
  return RtlDllShutdownInProgress();
}

// A DllMain may call OpenCL at exit, when the thread that held the mutex no longer exists.
void os_lock(os_mutex *mutex) {
  if (os_try_lock(mutex)) {
    return;
  }
  if (os_is_only_thread_left()) {
    InitializeSRWLock((SRWLOCK *)mutex);
  }
  AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

bool os_try_lock(os_mutex *mutex) {
  return TryAcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void os_unlock(os_mutex *mutex) {
  ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

// A shorter sleep than a millisecond would last until the next timer interrupt.
void os_sleep(uint64_t nanoseconds) {
  if (nanoseconds < MILLISECOND) {
    SwitchToThread();
  } else {
    Sleep((DWORD)(nanoseconds / MILLISECOND));
  }
}

// Helper threads. There are none: one would run every DllMain, could not start under the loader lock, and would keep
// the process alive after the program's last thread. Semaphores serve only them.

bool os_start_helper_thread(struct os_helper_thread *thread) {
  return false;
}

bool os_unshare_descriptors(void) {
  return false;
}

void os_init_semaphore(os_semaphore *semaphore) {
}

void os_post_semaphore(os_semaphore *semaphore) {
}

void os_wait_semaphore(os_semaphore *semaphore) {
}

// Threads and processes.

struct os_thread_state os_save_thread_state(void) {
  struct os_thread_state state = {.last_error = os_get_last_error()};
  state.error_number = errno;
  state.user_pointer = get_thread_block()->ArbitraryUserPointer;
  get_thread_block()->ArbitraryUserPointer = NULL;
  return state;
}

void os_restore_thread_state(struct os_thread_state state) {
  get_thread_block()->ArbitraryUserPointer = state.user_pointer;
  errno = state.error_number;
  os_set_last_error(state.last_error);
}

static void (*thread_exit_handler)(void *value);
static THREAD_LOCAL void *thread_exit_value;

void os_set_thread_exit_handler(void (*handler)(void *value)) {
  thread_exit_handler = handler;
}

void os_set_thread_exit_value(void *value) {
  thread_exit_value = value;
}

void os_detach_thread(void) {
  void *value = thread_exit_value;
  if (value) {
    thread_exit_value = NULL;
    thread_exit_handler(value);
  }
}

// FreeLibrary must not unmap code that tables, callbacks and the system point to.
void os_attach_process(void) {
  HMODULE library = NULL;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     (const WCHAR *)&thread_exit_handler, &library);
}

// Windows has no fork.
void os_add_fork_handlers(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
}

uint32_t os_get_thread_id(void) {
  return GetCurrentThreadId();
}

uint32_t os_get_process_id(void) {
  return GetCurrentProcessId();
}

uint32_t os_get_parent_process_id(void) {
  PROCESS_BASIC_INFORMATION information = {0};
  NtQueryInformationProcess(GetCurrentProcess(), ProcessBasicInformation, &information, sizeof information, NULL);
  return (uint32_t)information.InheritedFromUniqueProcessId;
}

// No program gains privileges by being started, as a setuid program does.
bool os_is_privileged_program(void) {
  return false;
}

// The process that os_start_daemon has started, or NULL.
static HANDLE daemon_process;

// Quotes each argument. None may contain a quotation mark or end with a backslash, and no file's path does.
static WCHAR *format_command_line(char *const *arguments) {
  size_t size = 1;
  for (size_t i = 0; arguments[i]; i++) {
    size += strlen(arguments[i]) + strlen(" \"\"");
  }
  char *text = calloc(1, size);
  for (size_t i = 0; text && arguments[i]; i++) {
    size_t length = strlen(text);
    (void)snprintf(text + length, size - length, "%s\"%s\"", i == 0 ? "" : " ", arguments[i]);
  }
  WCHAR *command_line = text ? os_convert_to_utf16(text) : NULL;
  free(text);
  return command_line;
}

static int create_daemon(const WCHAR *program, WCHAR *command_line, DWORD flags) {
  STARTUPINFOW startup = {.cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES | STARTF_FORCEOFFFEEDBACK};
  PROCESS_INFORMATION process;
  flags |= DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP;
  if (!CreateProcessW(program, command_line, NULL, NULL, FALSE, flags, NULL, NULL, &startup, &process)) {
    return (int)GetLastError();
  }
  CloseHandle(process.hThread);
  daemon_process = process.hProcess;
  return 0;
}

// The daemon leaves the program's job where the job allows that, since closing a job may terminate its processes.
int os_start_daemon(struct os_daemon *daemon) {
  WCHAR *program = os_convert_path(daemon->arguments[0]);
  WCHAR *command_line = format_command_line(daemon->arguments);
  int error = ERROR_NOT_ENOUGH_MEMORY;
  if (program && command_line) {
    error = create_daemon(program, command_line, CREATE_BREAKAWAY_FROM_JOB);
  }
  if (error == ERROR_ACCESS_DENIED) {
    error = create_daemon(program, command_line, 0);
  }
  free(program);
  free(command_line);
  return error;
}

bool os_has_daemon_exited(const struct os_daemon *daemon) {
  return !daemon_process || WaitForSingleObject(daemon_process, 0) != WAIT_TIMEOUT;
}

// The daemon does not pass the file on to another process, so its own lifetime stands for the lock.
bool os_has_daemon_lock(const struct os_file *file) {
  return !os_has_daemon_exited(NULL);
}

// Time and randomness.

static uint64_t convert_duration(FILETIME duration) {
  return ((uint64_t)duration.dwHighDateTime << 32 | duration.dwLowDateTime) * 100;
}

uint64_t os_convert_file_time(const void *file_time) {
  static const uint64_t unix_epoch = 116444736000000000ULL; // in units of 100 ns since 1601
  uint64_t time = 0;
  memcpy(&time, file_time, sizeof time);
  return (MAX(time, unix_epoch) - unix_epoch) * 100;
}

uint64_t os_get_unix_time(void) {
  FILETIME time;
  GetSystemTimePreciseAsFileTime(&time);
  return os_convert_file_time(&time);
}

uint64_t os_get_time_since_boot(void) {
  LARGE_INTEGER counter;
  LARGE_INTEGER frequency;
  QueryPerformanceCounter(&counter);
  QueryPerformanceFrequency(&frequency);
  uint64_t ticks = (uint64_t)counter.QuadPart;
  uint64_t ticks_per_second = (uint64_t)frequency.QuadPart;
  return ticks / ticks_per_second * SECOND + ticks % ticks_per_second * SECOND / ticks_per_second;
}

uint64_t os_get_thread_cpu_time(void) {
  FILETIME unused;
  FILETIME kernel_time = {0};
  FILETIME user_time = {0};
  GetThreadTimes(GetCurrentThread(), &unused, &unused, &kernel_time, &user_time);
  return convert_duration(kernel_time) + convert_duration(user_time);
}

bool os_is_cycle_counter_steady(void) {
  unsigned unused = 0;
  unsigned features = 0;
  return __get_cpuid(INVARIANT_COUNTER_LEAF, &unused, &unused, &unused, &features) && features & INVARIANT_COUNTER_BIT;
}

// The system's generators are in DLLs that would have to be loaded. This is SplitMix64 over what differs between
// processes, which is enough for an identifier.
bool os_fill_random(void *buffer, size_t size) {
  uint64_t seeds[] = {os_get_unix_time(), __builtin_ia32_rdtsc(), GetCurrentProcessId(), (uintptr_t)&size};
  uint64_t state = 0;
  for (size_t i = 0; i < ARRAY_LENGTH(seeds) + size; i++) {
    state += HASH_MULTIPLIER + seeds[i % ARRAY_LENGTH(seeds)];
    state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9ULL;
    state = (state ^ state >> 27) * 0x94d049bb133111ebULL;
    state ^= state >> 31;
    if (i >= ARRAY_LENGTH(seeds)) {
      ((uint8_t *)buffer)[i - ARRAY_LENGTH(seeds)] = (uint8_t)state;
    }
  }
  return true;
}

// Memory.

size_t os_get_page_size(void) {
  return OS_MIN_PAGE_SIZE;
}

void *os_allocate_aligned(size_t alignment, size_t size) {
  return _aligned_malloc(size, alignment);
}

void *os_allocate_pages(size_t size) {
  return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

// Address space is not limited, but a job or the paging file limits what can be committed.
bool os_has_address_space(size_t size, size_t writable_size) {
  void *pages = os_allocate_pages(writable_size);
  return pages && VirtualFree(pages, 0, MEM_RELEASE);
}

// Reading a guard page would raise an exception, and remove the guard.
bool os_is_memory_readable(uintptr_t address, size_t size) {
  static const DWORD readable_protections = PAGE_READONLY | PAGE_READWRITE | PAGE_WRITECOPY | PAGE_EXECUTE_READ |
                                            PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
  uintptr_t end = address + size;
  bool is_readable = end >= address;
  while (is_readable && address < end) {
    MEMORY_BASIC_INFORMATION region = {0};
    is_readable = VirtualQuery((const void *)address, &region, sizeof region) != 0 && region.State == MEM_COMMIT &&
                  (region.Protect & readable_protections) != 0 && (region.Protect & PAGE_GUARD) == 0;
    address = (uintptr_t)region.BaseAddress + region.RegionSize;
  }
  return is_readable;
}

// A fiber's stack may be freed while the thread lives on.
struct os_address_range os_get_stack_range(void) {
  ULONG_PTR low = 0;
  ULONG_PTR high = 0;
  GetCurrentThreadStackLimits(&low, &high);
  if (IsThreadAFiber() || high - low <= STACK_GUARD_SIZE) {
    return (struct os_address_range){0};
  }
  return (struct os_address_range){low + STACK_GUARD_SIZE, high - low - STACK_GUARD_SIZE};
}

// Code may share the page, and another thread may be running it.
int os_overwrite_memory(void *destination, const void *source, size_t size) {
  static const DWORD executable_protections =
      PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
  MEMORY_BASIC_INFORMATION region = {0};
  VirtualQuery(destination, &region, sizeof region);
  DWORD protection = region.Protect & executable_protections ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE;
  if (!VirtualProtect(destination, size, protection, &protection)) {
    return (int)GetLastError();
  }
  if (size == sizeof(uint64_t)) {
    STORE_RELEASE(*(uint64_t *)destination, *(const uint64_t *)source);
  } else {
    STORE_RELEASE(*(uint32_t *)destination, *(const uint32_t *)source);
  }
  VirtualProtect(destination, size, protection, &protection);
  return 0;
}

int os_overwrite_pointers(void **destination, void *const *source, size_t count) {
  int error = 0;
  for (size_t i = 0; i < count && !error; i++) {
    error = os_overwrite_memory(&destination[i], &source[i], sizeof *source);
  }
  return error;
}

// Text.

uint16_t *os_convert_to_utf16(const char *text) {
  int length = MultiByteToWideChar(CP_UTF8, 0, text, -1, NULL, 0);
  WCHAR *converted = calloc((size_t)length + 1, sizeof *converted);
  if (converted) {
    MultiByteToWideChar(CP_UTF8, 0, text, -1, converted, length);
  }
  return converted;
}

char *os_convert_to_utf8(const uint16_t *text, size_t length) {
  int size = WideCharToMultiByte(CP_UTF8, 0, text, (int)length, NULL, 0, NULL, NULL);
  char *converted = calloc((size_t)size + 1, 1);
  if (converted) {
    WideCharToMultiByte(CP_UTF8, 0, text, (int)length, converted, size, NULL, NULL);
  }
  return converted;
}
