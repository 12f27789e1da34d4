// Reads and modifies an ELF image in memory: the executable or a shared library.
#ifndef CLTAP_PRELOAD_IMAGE_H
#define CLTAP_PRELOAD_IMAGE_H

#include "../layer/base.h"
#include "libc.h"

struct address_range {
  uintptr_t start;
  size_t size;
};

struct relocation_table {
  const Elf64_Rela *relocations;
  size_t count;
};

struct image {
  const struct dl_phdr_info *info;
  struct address_range range;
  Elf64_Sym *symbols;
  const char *names;
  const uint32_t *gnu_hash_table;
  const uint32_t *sysv_hash_table;
  // The relocations of the procedure linkage table, and the others that may name a symbol.
  struct relocation_table relocation_tables[2];
};

static inline bool is_in_range(struct address_range range, uintptr_t address) {
  return address - range.start < range.size;
}

uintptr_t get_image_start(const struct dl_phdr_info *info);
void read_image(const struct dl_phdr_info *info, struct image *image);
size_t count_symbols(const struct image *image);
// Returns NULL unless the image defines the symbol.
const Elf64_Sym *find_definition(const struct image *image, const char *name);
bool has_constant_text(const struct image *image, const char *text, size_t length);

// These two enclose writes to a range within one segment. The first returns false if the range stays read-only.
bool begin_writing(const struct image *image, struct address_range range);
void end_writing(const struct image *image, struct address_range range);

#endif
