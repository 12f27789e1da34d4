// The part of os.h about executables and shared libraries, on Linux.
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "glibc.h"
#include "os.h"

#define EXECUTABLE_LINK "/proc/self/exe"

void *os_get_image_base(const void *address) {
  Dl_info info;
  return dladdr(address, &info) ? info.dli_fbase : NULL;
}

const char *os_get_image_path(const void *address) {
  Dl_info info;
  return dladdr(address, &info) ? info.dli_fname : "";
}

void *os_find_loaded_symbol(const char *library, const char *symbol) {
  void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  return handle ? dlsym(handle, symbol) : NULL;
}

// Returns 0 if the image's dynamic section has no such tag.
static uintptr_t get_dynamic_value(const struct link_map *image, ElfW(Sxword) tag) {
  for (const ElfW(Dyn) *entry = image->l_ld; entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag == tag) {
      return entry->d_un.d_val;
    }
  }
  return 0;
}

// The dynamic linker relocates the section's addresses only if the section is writable.
static const void *get_dynamic_address(const struct link_map *image, ElfW(Sxword) tag) {
  uintptr_t value = get_dynamic_value(image, tag);
  return (const void *)(value < image->l_addr ? value + image->l_addr : value);
}

bool os_replace_import(const void *address, const char *name, void *replacement) {
  static const ElfW(Sxword) relocation_tags[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
  Dl_info info;
  struct link_map *image = NULL;
  if (!dladdr1(address, &info, (void **)&image, RTLD_DL_LINKMAP)) {
    return false;
  }
  const ElfW(Sym) *symbols = get_dynamic_address(image, DT_SYMTAB);
  const char *names = get_dynamic_address(image, DT_STRTAB);
  bool is_replaced = false;
  for (size_t table = 0; table < ARRAY_LENGTH(relocation_tags); table++) {
    const ElfW(Rela) *relocations = get_dynamic_address(image, relocation_tags[table][0]);
    size_t count = get_dynamic_value(image, relocation_tags[table][1]) / sizeof *relocations;
    for (size_t i = 0; i < count; i++) {
      const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
      if (strcmp(names + symbol->st_name, name) == 0) {
        void **slot = (void **)(image->l_addr + relocations[i].r_offset);
        is_replaced |= os_overwrite_pointers(slot, &replacement, 1) == 0;
      }
    }
  }
  return is_replaced;
}

static bool is_executable(const struct link_map *image) {
  return image->l_name[0] == '\0';
}

// The dynamic linker comes after the libraries that were loaded with the program, and before any that dlopen loaded.
// The links between those never change.
static bool is_permanent(const struct link_map *image) {
  struct glibc_object object;
  if (is_executable(image) || (glibc_find_object((uintptr_t)is_permanent, &object) && object.link_map == image)) {
    return true;
  }
  const struct link_map *initial = glibc_find_object(getauxval(AT_BASE), &object) ? object.link_map : NULL;
  while (initial && initial != image) {
    initial = initial->l_prev;
  }
  return initial != NULL;
}

static uint64_t hash_name(const struct link_map *image) {
  uint64_t hash = 0;
  for (const char *character = image->l_name; *character != '\0'; character++) {
    hash = hash * 31 + (uint8_t)*character;
  }
  return hash;
}

// Returns NULL if the program headers are not in memory.
static const Elf64_Phdr *find_program_headers(const struct os_image *image, size_t *count) {
  if (is_executable(image->handle)) { // Its range may be one of several.
    *count = getauxval(AT_PHNUM);
    return (const Elf64_Phdr *)getauxval(AT_PHDR);
  }
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)image->range.start;
  if (!os_is_memory_readable(image->range.start, sizeof *header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) {
    return NULL;
  }
  *count = header->e_phnum;
  uintptr_t address = image->range.start + header->e_phoff;
  return os_is_memory_readable(address, *count * sizeof(Elf64_Phdr)) ? (const Elf64_Phdr *)address : NULL;
}

static size_t align_size(size_t size, size_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

static void read_notes(struct os_image *image, const Elf64_Phdr *segment) {
  const uint8_t *notes = (const uint8_t *)(image->load_bias + segment->p_vaddr);
  size_t size = os_is_memory_readable((uintptr_t)notes, segment->p_memsz) ? segment->p_memsz : 0;
  size_t alignment = MAX(segment->p_align, sizeof(Elf64_Word));
  for (size_t offset = 0; offset + sizeof(Elf64_Nhdr) <= size;) {
    const Elf64_Nhdr *note = (const Elf64_Nhdr *)(notes + offset);
    size_t data_offset = align_size(offset + sizeof *note + note->n_namesz, alignment);
    size_t end = data_offset + note->n_descsz;
    if (end <= size && note->n_type == NT_GNU_BUILD_ID && note->n_descsz <= OS_MAX_BUILD_ID_SIZE &&
        note->n_namesz == sizeof ELF_NOTE_GNU && memcmp(note + 1, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
      image->build_id_size = (uint8_t)note->n_descsz;
      memcpy(image->build_id, notes + data_offset, note->n_descsz);
      bool is_in_first_page = (uintptr_t)notes + end - image->range.start <= OS_MIN_PAGE_SIZE;
      image->build_id_address = is_in_first_page ? notes + data_offset : NULL;
    }
    offset = align_size(end, alignment);
  }
}

bool os_find_image(uintptr_t address, struct os_image *image) {
  struct glibc_object object;
  if (!glibc_find_object(address, &object)) {
    return false;
  }
  *image = (struct os_image){
      .range = {object.start, object.end - object.start},
      .load_bias = object.link_map->l_addr,
      .frame_index = object.frame_index,
      .is_permanent = is_permanent(object.link_map),
      .handle = object.link_map,
      .name_hash = hash_name(object.link_map),
  };
  size_t count = 0;
  const Elf64_Phdr *segments = find_program_headers(image, &count);
  for (size_t i = 0; segments && i < count; i++) {
    if (segments[i].p_type == PT_NOTE) {
      read_notes(image, &segments[i]);
    }
  }
  return true;
}

bool os_is_image_loaded(const struct os_image *image) {
  struct glibc_object object;
  if (!glibc_find_object(image->range.start, &object) || object.link_map != image->handle ||
      object.start != image->range.start || object.end - object.start != image->range.size ||
      object.frame_index != image->frame_index) {
    return false;
  }
  if (image->build_id_address) {
    return memcmp(image->build_id_address, image->build_id, image->build_id_size) == 0;
  }
  return hash_name(object.link_map) == image->name_hash;
}

static char *read_executable_path(void) {
  char *path = calloc(1, PATH_MAX);
  if (path && readlink(EXECUTABLE_LINK, path, PATH_MAX - 1) < 0) {
    free(path);
    return NULL;
  }
  return path;
}

static uint64_t convert_time(struct timespec time) {
  return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

struct os_image_file os_get_image_file(const struct os_image *image) {
  const struct link_map *link_map = image->handle;
  const char *name = link_map->l_name;
  struct os_image_file file = {0};
  if (is_executable(link_map)) {
    name = EXECUTABLE_LINK;
    file.path = read_executable_path();
  } else if (name[0] != '/') {
    file.path = realpath(name, NULL);
  }
  if (!file.path) {
    file.path = strdup(link_map->l_name);
  }
  struct stat status;
  if (stat(name, &status) == 0) {
    file.size = (uint64_t)status.st_size;
    file.modification_time = convert_time(status.st_mtim);
    file.change_time = is_executable(link_map) ? 0 : convert_time(status.st_ctim);
  }
  return file;
}
