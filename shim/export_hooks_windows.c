#include "export_hooks.h"

#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include "../layer/api_gen.h"
#include "../layer/log.h"
#include "../layer/os.h"

enum {
  ALLOCATION_ALIGNMENT = 64 << 10,
  MAX_EXPORT_OFFSET = INT32_MAX,
};

struct hook {
  void *target; // first, for the trampoline
  struct hooked_loader *loader;
};

// movabs $hook, %rax; jmp *(%rax)
struct __attribute__((packed, aligned(16))) trampoline {
  uint8_t load[2];
  const struct hook *hook;
  uint8_t jump[2];
};

struct hooked_loader {
  struct hooked_loader *next;
  uint8_t *base;
  attach_exports_fn attach;
  struct trampoline *trampolines;
  size_t redirection_count;
  struct os_redirection redirections[SLOT_COUNT + 1];
  // These two are indexed by slot.
  void *functions[SLOT_COUNT];
  struct hook hooks[SLOT_COUNT];
};

// The list changes under both the loader lock and this mutex.
static os_mutex loaders_mutex = OS_MUTEX_INITIALIZER;
static struct hooked_loader *loaders;
static FARPROC(WINAPI *system_get_proc_address)(HMODULE module, const char *name);

// Sets the target of each of the loader's hooks, and returns this one's.
__attribute__((used)) static void *resolve_hook(const struct hook *hook) {
  struct hooked_loader *loader = hook->loader;
  struct os_thread_state thread_state = os_save_thread_state();
  void *const *table = loader->attach(loader->base, loader->functions);
  for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
    STORE_RELEASE(loader->hooks[slot].target, table ? table[slot] : loader->functions[slot]);
  }
  os_restore_thread_state(thread_state);
  return LOAD_RELAXED(hook->target);
}

// The first target of every hook. It preserves the arguments, of which OpenCL passes none in a vector register.
void resolve_and_call(void);
__asm__(".text\n.globl resolve_and_call\n.seh_proc resolve_and_call\nresolve_and_call:\n"
        "movq %rcx, 8(%rsp); movq %rdx, 16(%rsp); movq %r8, 24(%rsp); movq %r9, 32(%rsp)\n"
        "subq $40, %rsp\n.seh_stackalloc 40\n.seh_endprologue\n"
        "movq %rax, %rcx; call resolve_hook\n"
        "movq 48(%rsp), %rcx; movq 56(%rsp), %rdx; movq 64(%rsp), %r8; movq 72(%rsp), %r9\n"
        "addq $40, %rsp; rex.W jmp *%rax\n.seh_endproc");

// An export table holds 32-bit offsets from the image's base.
static bool is_in_export_range(const uint8_t *base, uintptr_t address) {
  return address - (uintptr_t)base < MAX_EXPORT_OFFSET;
}

// Prefers the export table's range, which has no free memory if the image is at the top of the address space.
static struct trampoline *allocate_trampolines(const uint8_t *base) {
  size_t size = SLOT_COUNT * sizeof(struct trampoline);
  MEMORY_BASIC_INFORMATION region;
  for (uintptr_t address = (uintptr_t)base;
       is_in_export_range(base, address) && VirtualQuery((void *)address, &region, sizeof region) != 0;) {
    bool is_free = region.State == MEM_FREE;
    void *memory = is_free ? VirtualAlloc((void *)address, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) : NULL;
    if (memory) {
      return memory;
    }
    address += is_free ? ALLOCATION_ALIGNMENT : region.RegionSize + ALLOCATION_ALIGNMENT - 1;
    address -= address % ALLOCATION_ALIGNMENT;
  }
  return os_allocate_pages(size);
}

static bool create_trampolines(struct hooked_loader *loader) {
  loader->trampolines = allocate_trampolines(loader->base);
  if (!loader->trampolines) {
    return false;
  }
  for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
    loader->hooks[slot] = (struct hook){resolve_and_call, loader};
    loader->trampolines[slot] = (struct trampoline){{0x48, 0xb8}, &loader->hooks[slot], {0xff, 0x20}};
  }
  size_t size = SLOT_COUNT * sizeof(struct trampoline);
  DWORD old_protection = 0;
  return VirtualProtect(loader->trampolines, size, PAGE_EXECUTE_READ, &old_protection) &&
         FlushInstructionCache(GetCurrentProcess(), loader->trampolines, size);
}

static void free_loader(struct hooked_loader *loader) {
  if (loader->trampolines) {
    VirtualFree(loader->trampolines, 0, MEM_RELEASE);
  }
  free(loader);
}

// Returns NULL if the image has no such export, or forwards it to another DLL.
static DWORD *find_export_entry(uint8_t *base, const char *name) {
  size_t size = 0;
  const IMAGE_EXPORT_DIRECTORY *exports = os_find_image_directory(base, IMAGE_DIRECTORY_ENTRY_EXPORT, &size);
  for (DWORD i = 0; exports && i < exports->NumberOfNames; i++) {
    const DWORD *name_offsets = (const DWORD *)(base + exports->AddressOfNames);
    if (strcmp((const char *)base + name_offsets[i], name) == 0) {
      const WORD *indices = (const WORD *)(base + exports->AddressOfNameOrdinals);
      DWORD *entry = (DWORD *)(base + exports->AddressOfFunctions) + indices[i];
      bool is_forwarded = (uintptr_t)(base + *entry) - (uintptr_t)exports < size;
      return is_forwarded ? NULL : entry;
    }
  }
  return NULL;
}

// Replaces GetProcAddress where an export table cannot lead to the trampolines.
static void *WINAPI find_redirected_function(HMODULE module, const char *name) {
  void *function = (void *)system_get_proc_address(module, name);
  os_lock(&loaders_mutex);
  for (const struct hooked_loader *loader = loaders; loader; loader = loader->next) {
    for (size_t i = 0; loader->base == (uint8_t *)module && i < loader->redirection_count; i++) {
      function = function == loader->redirections[i].original ? loader->redirections[i].replacement : function;
    }
  }
  os_unlock(&loaders_mutex);
  return function;
}

static void add_redirection(struct hooked_loader *loader, void *original, void *replacement) {
  loader->redirections[loader->redirection_count++] = (struct os_redirection){original, replacement};
}

// Another thread may call a trampoline as soon as it is in the table, so every function is known before.
static void redirect_exports(struct hooked_loader *loader) {
  DWORD *entries[SLOT_COUNT];
  for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
    entries[slot] = find_export_entry(loader->base, function_names[slot]);
    if (entries[slot]) {
      loader->functions[slot] = loader->base + *entries[slot];
      add_redirection(loader, loader->functions[slot], &loader->trampolines[slot]);
    }
  }
  bool is_redirected = is_in_export_range(loader->base, (uintptr_t)loader->trampolines);
  for (unsigned slot = 0; is_redirected && slot < SLOT_COUNT; slot++) {
    DWORD offset = (DWORD)((uint8_t *)&loader->trampolines[slot] - loader->base);
    is_redirected = !entries[slot] || os_overwrite_memory(entries[slot], &offset, sizeof offset) == 0;
  }
  if (!is_redirected) {
    system_get_proc_address = os_find_loaded_symbol("kernel32.dll", "GetProcAddress");
    add_redirection(loader, system_get_proc_address, find_redirected_function);
  }
}

static void add_loader(void *base, attach_exports_fn attach) {
  struct hooked_loader *loader = calloc(1, sizeof *loader);
  if (!loader) {
    return;
  }
  loader->base = base;
  loader->attach = attach;
  if (!create_trampolines(loader)) {
    log_warning("not tracing OpenCL.dll", "no executable memory can be allocated");
    free_loader(loader);
    return;
  }
  redirect_exports(loader);
  os_lock(&loaders_mutex);
  loader->next = loaders;
  loaders = loader;
  os_unlock(&loaders_mutex);
  os_redirect_all_imports(loader->redirections, loader->redirection_count);
}

// An image's imports may have been resolved before the loader was hooked, and the image be reported afterwards.
void hook_exports(void *base, const char *path, attach_exports_fn attach) {
  bool is_hooked = false;
  for (const struct hooked_loader *loader = loaders; loader; loader = loader->next) {
    os_redirect_imports(base, loader->redirections, loader->redirection_count);
    is_hooked |= loader->base == base;
  }
  const char *name = strrchr(path, '\\');
  if (!is_hooked && name && _stricmp(name, "\\OpenCL.dll") == 0) {
    add_loader(base, attach);
  }
}

void remove_export_hooks(void *base) {
  for (struct hooked_loader **link = &loaders; *link; link = &(*link)->next) {
    struct hooked_loader *loader = *link;
    if (loader->base == base) {
      os_lock(&loaders_mutex);
      *link = loader->next;
      os_unlock(&loaders_mutex);
      free_loader(loader);
      return;
    }
  }
}
