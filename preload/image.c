#include "image.h"

#include "text.h"

// The dynamic linker relocates the dynamic section's addresses only if the section is writable.
static void *get_dynamic_address(const struct image *image, uintptr_t value) {
  return (void *)(is_in_range(image->range, value) ? value : value + image->info->dlpi_addr);
}

static void read_dynamic_section(struct image *image, const Elf64_Dyn *entry) {
  struct relocation_table *linkage = &image->relocation_tables[0];
  struct relocation_table *others = &image->relocation_tables[1];
  size_t relative_count = 0;
  for (; entry->d_tag != DT_NULL; entry++) {
    void *address = get_dynamic_address(image, entry->d_un.d_ptr);
    switch (entry->d_tag) {
    case DT_SYMTAB:
      image->symbols = address;
      break;
    case DT_STRTAB:
      image->names = address;
      break;
    case DT_GNU_HASH:
      image->gnu_hash_table = address;
      break;
    case DT_HASH:
      image->sysv_hash_table = address;
      break;
    case DT_JMPREL:
      linkage->relocations = address;
      break;
    case DT_PLTRELSZ:
      linkage->count = entry->d_un.d_val / sizeof(Elf64_Rela);
      break;
    case DT_RELA:
      others->relocations = address;
      break;
    case DT_RELASZ:
      others->count = entry->d_un.d_val / sizeof(Elf64_Rela);
      break;
    case DT_RELACOUNT:
      relative_count = entry->d_un.d_val;
      break;
    default:
      break;
    }
  }
  if (others->relocations && relative_count <= others->count) { // The relative ones come first.
    others->relocations += relative_count;
    others->count -= relative_count;
  }
}

static struct address_range get_segment_range(const struct image *image, const Elf64_Phdr *segment) {
  return (struct address_range){image->info->dlpi_addr + segment->p_vaddr, segment->p_memsz};
}

// The loadable segments are in ascending order.
uintptr_t get_image_start(const struct dl_phdr_info *info) {
  for (size_t index = 0; index < info->dlpi_phnum; index++) {
    if (info->dlpi_phdr[index].p_type == PT_LOAD) {
      return info->dlpi_addr + info->dlpi_phdr[index].p_vaddr;
    }
  }
  return info->dlpi_addr;
}

void read_image(const struct dl_phdr_info *info, struct image *image) {
  *image = (struct image){.info = info, .range.start = get_image_start(info)};
  const Elf64_Dyn *dynamic_section = NULL;
  for (const Elf64_Phdr *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
    struct address_range range = get_segment_range(image, segment);
    if (segment->p_type == PT_LOAD) {
      image->range.size = range.start + range.size - image->range.start;
    } else if (segment->p_type == PT_DYNAMIC) {
      dynamic_section = (const Elf64_Dyn *)range.start;
    }
  }
  if (dynamic_section) {
    read_dynamic_section(image, dynamic_section);
  }
}

struct gnu_hash_table {
  uint32_t bucket_count;
  const uint32_t *buckets; // each holds the index of its first symbol, or 0
  const uint32_t *hashes;  // by symbol index; bit 0 marks the last symbol of a bucket
};

static struct gnu_hash_table read_gnu_hash_table(const uint32_t *words) {
  uint32_t bucket_count = words[0];
  uint32_t first_symbol_index = words[1];
  size_t filter_word_count = (size_t)words[2] * 2;
  const uint32_t *buckets = words + 4 + filter_word_count;
  return (struct gnu_hash_table){bucket_count, buckets, buckets + bucket_count - first_symbol_index};
}

size_t count_symbols(const struct image *image) {
  if (!image->gnu_hash_table) {
    return image->sysv_hash_table ? image->sysv_hash_table[1] : 0;
  }
  struct gnu_hash_table table = read_gnu_hash_table(image->gnu_hash_table);
  size_t last_index = 0;
  for (uint32_t bucket = 0; bucket < table.bucket_count; bucket++) {
    last_index = MAX(last_index, table.buckets[bucket]);
  }
  while (last_index != 0 && !(table.hashes[last_index] & 1)) {
    last_index++;
  }
  return last_index + 1;
}

static bool is_definition(const struct image *image, size_t index, const char *name) {
  const Elf64_Sym *symbol = &image->symbols[index];
  return symbol->st_shndx != SHN_UNDEF && is_same_text(image->names + symbol->st_name, name);
}

static const Elf64_Sym *search_gnu_hash_table(const struct image *image, const char *name) {
  struct gnu_hash_table table = read_gnu_hash_table(image->gnu_hash_table);
  uint32_t hash = 5381;
  for (const char *character = name; *character != '\0'; character++) {
    hash = hash * 33 + (uint8_t)*character;
  }
  size_t index = table.bucket_count == 0 ? 0 : table.buckets[hash % table.bucket_count];
  for (; index != 0; index = table.hashes[index] & 1 ? 0 : index + 1) {
    if ((table.hashes[index] | 1) == (hash | 1) && is_definition(image, index, name)) {
      return &image->symbols[index];
    }
  }
  return NULL;
}

static const Elf64_Sym *search_sysv_hash_table(const struct image *image, const char *name) {
  uint32_t bucket_count = image->sysv_hash_table[0];
  const uint32_t *buckets = image->sysv_hash_table + 2;
  const uint32_t *chains = buckets + bucket_count;
  uint32_t hash = 0;
  for (const char *character = name; *character != '\0'; character++) {
    hash = (hash << 4) + (uint8_t)*character;
    hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
  }
  for (size_t index = bucket_count == 0 ? 0 : buckets[hash % bucket_count]; index != 0; index = chains[index]) {
    if (is_definition(image, index, name)) {
      return &image->symbols[index];
    }
  }
  return NULL;
}

const Elf64_Sym *find_definition(const struct image *image, const char *name) {
  if (image->gnu_hash_table) {
    return search_gnu_hash_table(image, name);
  }
  return image->sysv_hash_table ? search_sysv_hash_table(image, name) : NULL;
}

// Constants follow the code, so the search starts at the last segment.
bool has_constant_text(const struct image *image, const char *text, size_t length) {
  for (size_t index = image->info->dlpi_phnum; index-- > 0;) {
    const Elf64_Phdr *segment = &image->info->dlpi_phdr[index];
    if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R &&
        contains_text((const char *)get_segment_range(image, segment).start, segment->p_filesz, text, length)) {
      return true;
    }
  }
  return false;
}

static uintptr_t get_page_start(uintptr_t address) {
  return address & -getauxval(AT_PAGESZ);
}

// Returns the protection that the dynamic linker has given an address, or PROT_NONE.
static int get_protection(const struct image *image, uintptr_t address) {
  int protection = PROT_NONE;
  for (size_t index = 0; index < image->info->dlpi_phnum; index++) {
    const Elf64_Phdr *segment = &image->info->dlpi_phdr[index];
    struct address_range range = get_segment_range(image, segment);
    if (segment->p_type == PT_GNU_RELRO && address >= get_page_start(range.start) &&
        address < get_page_start(range.start + range.size)) {
      return PROT_READ;
    }
    if (segment->p_type == PT_LOAD && is_in_range(range, address)) {
      protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
  }
  return protection;
}

static bool change_protection(const struct image *image, struct address_range range, int added_protection) {
  int protection = get_protection(image, range.start);
  uintptr_t start = get_page_start(range.start);
  return protection & PROT_WRITE ||
         (protection != PROT_NONE &&
          mprotect((void *)start, range.start + range.size - start, protection | added_protection) == 0);
}

bool begin_writing(const struct image *image, struct address_range range) {
  return change_protection(image, range, PROT_WRITE);
}

void end_writing(const struct image *image, struct address_range range) {
  change_protection(image, range, 0);
}
