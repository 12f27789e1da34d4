// The part of os.h about executables and shared libraries, on Windows.
//
// The system's own queries may take the loader lock. So the library keeps a list of images, which changes only under
// that lock, and is read without any.
#include <stdlib.h>
#include <string.h>
#include <windows.h>
#include <winternl.h>

#include "os.h"

enum { NOTIFICATION_LOADED = 1 };

// LDR_DLL_NOTIFICATION_DATA.
struct notification {
  ULONG flags;
  const UNICODE_STRING *path;
  const UNICODE_STRING *name;
  void *base;
  ULONG size;
};

typedef void(NTAPI *notification_fn)(ULONG reason, const struct notification *notification, void *context);
typedef NTSTATUS(NTAPI *register_notification_fn)(ULONG flags, notification_fn function, void *context, void **cookie);

// A record is never freed. It serves again if the same file is loaded at the same address.
struct image_record {
  struct image_record *next;
  uint8_t *base;
  uint32_t size;
  uint32_t timestamp;
  char *path;
  bool is_loaded;
};

static struct image_record *records;
static const struct os_image_observer *image_observer;
static char *program_name;

static const IMAGE_NT_HEADERS64 *get_headers(const void *base) {
  return (const IMAGE_NT_HEADERS64 *)((const uint8_t *)base + ((const IMAGE_DOS_HEADER *)base)->e_lfanew);
}

// A 64-bit process can load a 32-bit image of managed code, whose headers differ.
void *os_find_image_directory(const void *base, unsigned index, size_t *size) {
  const IMAGE_OPTIONAL_HEADER64 *header = &get_headers(base)->OptionalHeader;
  if (header->Magic != IMAGE_NT_OPTIONAL_HDR64_MAGIC || index >= header->NumberOfRvaAndSizes ||
      header->DataDirectory[index].VirtualAddress == 0) {
    return NULL;
  }
  *size = header->DataDirectory[index].Size;
  return (uint8_t *)base + header->DataDirectory[index].VirtualAddress;
}

static struct image_record *find_record(uintptr_t address) {
  struct image_record *record = LOAD_ACQUIRE(records);
  while (record && !(address - (uintptr_t)record->base < record->size && LOAD_ACQUIRE(record->is_loaded))) {
    record = record->next;
  }
  return record;
}

// Takes ownership of `path`. Returns NULL if memory is exhausted.
static struct image_record *intern_record(uint8_t *base, char *path) {
  const IMAGE_NT_HEADERS64 *headers = get_headers(base);
  struct image_record key = {records, base, headers->OptionalHeader.SizeOfImage, headers->FileHeader.TimeDateStamp,
                             path,    false};
  for (struct image_record *record = records; record; record = record->next) {
    if (record->base == base && record->size == key.size && record->timestamp == key.timestamp &&
        strcmp(record->path, path) == 0) {
      free(path);
      return record;
    }
  }
  struct image_record *record = malloc(sizeof *record);
  if (!record) {
    free(path);
    return NULL;
  }
  *record = key;
  STORE_RELEASE(records, record);
  return record;
}

// An image that is being loaded when the list starts is added twice.
static void add_image(void *base, const UNICODE_STRING *wide_path) {
  char *path = os_convert_to_utf8(wide_path->Buffer, wide_path->Length / sizeof(WCHAR));
  struct image_record *record = path ? intern_record(base, path) : NULL;
  if (record) {
    STORE_RELEASE(record->is_loaded, true);
    image_observer->handle_load(base, record->path);
  }
}

static void remove_image(void *base) {
  struct image_record *record = find_record((uintptr_t)base);
  if (record) {
    image_observer->handle_unload(base);
    STORE_RELEASE(record->is_loaded, false);
  }
}

// At exit an image stays mapped after its DllMain has run.
static void NTAPI handle_notification(ULONG reason, const struct notification *notification, void *context) {
  struct os_thread_state thread_state = os_save_thread_state();
  if (reason == NOTIFICATION_LOADED) {
    add_image(notification->base, notification->path);
  } else if (!os_is_only_thread_left()) {
    remove_image(notification->base);
  }
  os_restore_thread_state(thread_state);
}

static void find_program_name(void) {
  const char *path = os_get_image_path(GetModuleHandleW(NULL));
  const char *separator = strrchr(path, '\\');
  program_name = _strdup(separator ? separator + 1 : path);
  char *extension = program_name ? strrchr(program_name, '.') : NULL;
  if (extension && _stricmp(extension, ".exe") == 0) {
    *extension = '\0';
  }
}

void os_watch_images(const struct os_image_observer *observer) {
  image_observer = observer;
  const PEB *process = NULL;
  __asm__("movq %%gs:0x60, %0" : "=r"(process));
  const LIST_ENTRY *head = &process->Ldr->InMemoryOrderModuleList;
  for (const LIST_ENTRY *link = head->Flink; link != head; link = link->Flink) {
    const LDR_DATA_TABLE_ENTRY *entry = CONTAINING_RECORD(link, LDR_DATA_TABLE_ENTRY, InMemoryOrderLinks);
    add_image(entry->DllBase, &entry->FullDllName);
  }
  find_program_name();
  register_notification_fn register_notification = os_find_loaded_symbol("ntdll.dll", "LdrRegisterDllNotification");
  void *cookie = NULL;
  register_notification(0, handle_notification, NULL, &cookie);
}

const char *os_get_program_name(void) {
  return program_name ? program_name : "";
}

void *os_get_image_base(const void *address) {
  const struct image_record *record = find_record((uintptr_t)address);
  return record ? record->base : NULL;
}

const char *os_get_image_path(const void *address) {
  const struct image_record *record = find_record((uintptr_t)address);
  return record ? record->path : "";
}

void *os_find_loaded_symbol(const char *library, const char *symbol) {
  HMODULE module = GetModuleHandleA(library);
  return module ? (void *)GetProcAddress(module, symbol) : NULL;
}

static bool redirect_import(void **slot, const struct os_redirection *redirections, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (*slot == redirections[i].original) {
      return os_overwrite_pointers(slot, &redirections[i].replacement, 1) == 0;
    }
  }
  return false;
}

// A packed or protected image may have overwritten its descriptors.
size_t os_redirect_imports(void *base, const struct os_redirection *redirections, size_t count) {
  size_t size = 0;
  const IMAGE_IMPORT_DESCRIPTOR *descriptors = os_find_image_directory(base, IMAGE_DIRECTORY_ENTRY_IMPORT, &size);
  size_t descriptor_count = os_is_memory_readable((uintptr_t)descriptors, size) ? size / sizeof *descriptors : 0;
  size_t redirected_count = 0;
  for (size_t i = 0; i < descriptor_count && descriptors[i].FirstThunk != 0; i++) {
    void **first_slot = (void **)((uint8_t *)base + descriptors[i].FirstThunk);
    for (void **slot = first_slot;; slot++) {
      bool starts_page = slot == first_slot || (uintptr_t)slot % OS_MIN_PAGE_SIZE == 0;
      if ((starts_page && !os_is_memory_readable((uintptr_t)slot, sizeof *slot)) || !*slot) {
        break;
      }
      redirected_count += redirect_import(slot, redirections, count);
    }
  }
  return redirected_count;
}

void os_redirect_all_imports(const struct os_redirection *redirections, size_t count) {
  for (const struct image_record *record = records; record; record = record->next) {
    if (record->is_loaded) {
      os_redirect_imports(record->base, redirections, count);
    }
  }
}

bool os_find_image(uintptr_t address, struct os_image *image) {
  const struct image_record *record = find_record(address);
  if (record) {
    *image = (struct os_image){
        .range = {(uintptr_t)record->base, record->size},
        .load_bias = (uintptr_t)record->base,
        .frame_index = record->base,
        .handle = record,
    };
  }
  return record != NULL;
}

bool os_is_image_loaded(const struct os_image *image) {
  const struct image_record *record = image->handle;
  return LOAD_ACQUIRE(record->is_loaded);
}

// The file of a loaded image cannot be written.
struct os_image_file os_get_image_file(const struct os_image *image) {
  const struct image_record *record = image->handle;
  struct os_image_file file = {.path = _strdup(record->path)};
  WCHAR *path = os_convert_path(record->path);
  WIN32_FILE_ATTRIBUTE_DATA attributes;
  if (path && GetFileAttributesExW(path, GetFileExInfoStandard, &attributes)) {
    file.size = (uint64_t)attributes.nFileSizeHigh << 32 | attributes.nFileSizeLow;
    file.modification_time = os_convert_file_time(&attributes.ftLastWriteTime);
  }
  free(path);
  return file;
}
