// The part of os.h about files and standard error, on Windows.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include "os.h"

enum {
  VIEW_ALIGNMENT = 64 << 10,
  // Readers take a file as being written while the byte at 2^62 is locked. See internal/sys/sharedfile.
  LOCK_OFFSET_HIGH = 1 << (62 - 32),
  MAX_ERROR_LENGTH = 120,
};

static int get_error(bool has_succeeded) {
  return has_succeeded ? 0 : (int)GetLastError();
}

// Returns the concatenation in memory from malloc, or NULL.
static char *join_strings(const char *first, const char *second) {
  size_t size = strlen(first) + strlen(second) + 1;
  char *joined = malloc(size);
  if (joined) {
    (void)snprintf(joined, size, "%s%s", first, second);
  }
  return joined;
}

// `path` is absolute and clean.
uint16_t *os_convert_path(const char *path) {
  bool is_network_path = strncmp(path, "\\\\", 2) == 0;
  if (strlen(path) < MAX_PATH || (is_network_path && (path[2] == '?' || path[2] == '.'))) {
    return os_convert_to_utf16(path);
  }
  char *prefixed = is_network_path ? join_strings("\\\\?\\UNC", path + 1) : join_strings("\\\\?\\", path);
  WCHAR *converted = prefixed ? os_convert_to_utf16(prefixed) : NULL;
  free(prefixed);
  return converted;
}

// Files.

static int open_file(struct os_file *file, const char *path, DWORD disposition) {
  WCHAR *converted = os_convert_path(path);
  if (!converted) {
    return ERROR_NOT_ENOUGH_MEMORY;
  }
  DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  file->handle = CreateFileW(converted, GENERIC_READ | GENERIC_WRITE, sharing, NULL, disposition, 0, NULL);
  int error = get_error(file->handle != INVALID_HANDLE_VALUE);
  free(converted);
  return error;
}

static int write_buffers(HANDLE handle, const struct os_buffer *buffers, size_t buffer_count) {
  int error = 0;
  for (size_t i = 0; i < buffer_count && !error; i++) {
    DWORD written_size = 0;
    error = get_error(WriteFile(handle, buffers[i].data, (DWORD)buffers[i].size, &written_size, NULL));
  }
  return error;
}

static int rename_file(const char *old_path, const char *new_path) {
  WCHAR *source = os_convert_path(old_path);
  WCHAR *destination = os_convert_path(new_path);
  int error = source && destination ? get_error(MoveFileExW(source, destination, 0)) : ERROR_NOT_ENOUGH_MEMORY;
  free(source);
  free(destination);
  return error;
}

static int fill_and_rename_file(struct os_file *file, const char *temporary_path, const char *path,
                                const struct os_buffer *contents, size_t buffer_count) {
  OVERLAPPED position = {.OffsetHigh = LOCK_OFFSET_HIGH};
  LockFileEx(file->handle, LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &position);
  int error = write_buffers(file->handle, contents, buffer_count);
  if (!error) {
    error = rename_file(temporary_path, path);
  }
  if (error) {
    os_close_file(file);
    os_remove_file(temporary_path);
  }
  return error;
}

int os_create_file(struct os_file *file, const char *path, const struct os_buffer *contents, size_t buffer_count) {
  char *temporary_path = join_strings(path, ".new");
  int error = temporary_path ? open_file(file, temporary_path, CREATE_NEW) : ERROR_NOT_ENOUGH_MEMORY;
  if (!error) {
    error = fill_and_rename_file(file, temporary_path, path, contents, buffer_count);
  }
  free(temporary_path);
  return error;
}

int os_create_empty_file(const char *path) {
  struct os_file file = {0};
  int error = open_file(&file, path, CREATE_NEW);
  if (!error) {
    os_close_file(&file);
  }
  return error;
}

// See OS_KEEPS_FILES_OPEN.
int os_reopen_file(struct os_file *file, const char *path) {
  return ERROR_NOT_SUPPORTED;
}

void os_close_file(struct os_file *file) {
  CloseHandle(file->handle);
  file->handle = INVALID_HANDLE_VALUE;
}

void os_remove_file(const char *path) {
  WCHAR *converted = os_convert_path(path);
  if (converted) {
    DeleteFileW(converted);
  }
  free(converted);
}

// Windows refuses to truncate a mapped file.
void os_make_file_read_only(const struct os_file *file) {
}

int os_check_file(const struct os_file *file, uint64_t size) {
  FILE_STANDARD_INFO status;
  if (!GetFileInformationByHandleEx(file->handle, FileStandardInfo, &status, sizeof status)) {
    return (int)GetLastError();
  }
  if (status.DeletePending || status.NumberOfLinks == 0) {
    return ERROR_FILE_NOT_FOUND;
  }
  return (uint64_t)status.EndOfFile.QuadPart < size ? ERROR_HANDLE_EOF : 0;
}

// os_map_file does it: creating a mapping object extends the file, and allocates its clusters.
int os_reserve_file_range(const struct os_file *file, uint64_t offset, size_t size) {
  return 0;
}

// A view starts at a multiple of VIEW_ALIGNMENT, in the file and in memory, so it may start before `offset`.
int os_map_file(const struct os_file *file, uint64_t offset, size_t size, void **address) {
  uint64_t start = offset - offset % VIEW_ALIGNMENT;
  uint64_t end = offset + size;
  HANDLE mapping = CreateFileMappingW(file->handle, NULL, PAGE_READWRITE, (DWORD)(end >> 32), (DWORD)end, NULL);
  if (!mapping) {
    return (int)GetLastError();
  }
  uint8_t *view = MapViewOfFile(mapping, FILE_MAP_WRITE, (DWORD)(start >> 32), (DWORD)start, end - start);
  int error = get_error(view != NULL);
  CloseHandle(mapping);
  if (view) {
    *address = view + (offset - start);
  }
  return error;
}

void os_unmap(void *address, size_t size) {
  UnmapViewOfFile((uint8_t *)address - (uintptr_t)address % VIEW_ALIGNMENT);
}

// Windows has no call that makes pages writable.
void os_prefault(void *address, size_t size) {
}

const char *os_describe_error(int error) {
  static THREAD_LOCAL char description[MAX_ERROR_LENGTH + 1];
  DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  DWORD english = MAKELANGID(LANG_ENGLISH, SUBLANG_ENGLISH_US);
  DWORD length = FormatMessageA(flags, NULL, (DWORD)error, english, description, sizeof description, NULL);
  while (length > 0 && strchr(". \r\n", description[length - 1])) {
    description[--length] = '\0';
  }
  if (length == 0) {
    (void)snprintf(description, sizeof description, "Windows error %d", error);
  }
  return description;
}

// Standard error.

// A file that the program opens later can get the same handle.
struct file_identity {
  HANDLE handle;
  DWORD type;
  DWORD volume;
  uint64_t index;
};

static struct file_identity stderr_identity;

static struct file_identity identify_stderr(void) {
  struct file_identity identity = {.handle = GetStdHandle(STD_ERROR_HANDLE)};
  identity.type = GetFileType(identity.handle);
  BY_HANDLE_FILE_INFORMATION information;
  if (identity.type == FILE_TYPE_DISK && GetFileInformationByHandle(identity.handle, &information)) {
    identity.volume = information.dwVolumeSerialNumber;
    identity.index = (uint64_t)information.nFileIndexHigh << 32 | information.nFileIndexLow;
  }
  return identity;
}

void os_identify_stderr(void) {
  struct os_last_error last_error = os_get_last_error();
  stderr_identity = identify_stderr();
  os_set_last_error(last_error);
}

// A console would decode bytes by its code page. Returns false if `handle` is no console.
static bool write_console(HANDLE handle, const char *text) {
  DWORD unused = 0;
  WCHAR *converted = GetConsoleMode(handle, &unused) ? os_convert_to_utf16(text) : NULL;
  bool is_written = converted && WriteConsoleW(handle, converted, (DWORD)wcslen(converted), &unused, NULL);
  free(converted);
  return is_written;
}

void os_write_stderr(const struct os_buffer *buffers, size_t buffer_count) {
  struct file_identity identity = identify_stderr();
  if (identity.type == FILE_TYPE_UNKNOWN || memcmp(&identity, &stderr_identity, sizeof identity) != 0) {
    return;
  }
  size_t size = 0;
  for (size_t i = 0; i < buffer_count; i++) {
    size += buffers[i].size;
  }
  char *text = calloc(size + 1, 1); // One write keeps the line whole.
  for (size_t i = 0; text && i < buffer_count; i++) {
    strncat(text, buffers[i].data, buffers[i].size);
  }
  if (text && !write_console(identity.handle, text)) {
    write_buffers(identity.handle, &(struct os_buffer){text, size}, 1);
  }
  free(text);
}
