#include "redirection.h"

#include "text.h"
#include "trampolines.h"

static bool is_opencl_name(const char *name) {
  const char *rest = skip_prefix(name, "cl");
  return rest && *rest >= 'A' && *rest <= 'Z';
}

static bool is_opencl_function(const struct image *image, const Elf64_Sym *symbol) {
  return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
         is_opencl_name(image->names + symbol->st_name);
}

bool has_redirected_symbols(const struct image *image) {
  const Elf64_Sym *end = image->symbols + count_symbols(image);
  for (const Elf64_Sym *symbol = image->symbols; symbol < end; symbol++) {
    if (is_opencl_function(image, symbol) && !is_in_range(image->range, image->info->dlpi_addr + symbol->st_value)) {
      return true;
    }
  }
  return false;
}

void redirect_symbols(const struct image *image, struct vendor *vendor) {
  struct vendor_library *library = &vendor->library;
  library->path = image->info->dlpi_name;
  size_t symbol_count = count_symbols(image);
  struct address_range table = {(uintptr_t)image->symbols, symbol_count * sizeof *image->symbols};
  if (!begin_writing(image, table)) {
    return;
  }
  for (Elf64_Sym *symbol = image->symbols; symbol < image->symbols + symbol_count; symbol++) {
    if (is_opencl_function(image, symbol) && library->function_count < MAX_VENDOR_FUNCTION_COUNT) {
      size_t index = library->function_count++;
      library->functions[index] = (struct vendor_function){
          .name = image->names + symbol->st_name,
          .address = (void *)(image->info->dlpi_addr + symbol->st_value),
      };
      STORE_RELEASE(symbol->st_value, get_trampoline(vendor, index) - image->info->dlpi_addr);
    }
  }
  end_writing(image, table);
}

// Returns the trampoline that replaces a reference of `image` to the function `name` at `address`, or 0.
static uintptr_t find_trampoline(const struct image *image, const char *name, uintptr_t address) {
  const struct known_image *definer = is_in_range(image->range, address) ? NULL : find_known_image(address);
  const struct vendor *vendor = definer ? definer->vendor : NULL;
  for (size_t index = 0; vendor && index < vendor->library.function_count; index++) {
    const struct vendor_function *function = &vendor->library.functions[index];
    if ((uintptr_t)function->address == address && is_same_text(function->name, name)) {
      return get_trampoline(vendor, index);
    }
  }
  return 0;
}

static void redirect_reference(const struct image *image, const Elf64_Rela *relocation) {
  size_t symbol_index = ELF64_R_SYM(relocation->r_info);
  const char *name = symbol_index == 0 ? "" : image->names + image->symbols[symbol_index].st_name;
  struct address_range range = {image->info->dlpi_addr + relocation->r_offset, sizeof(uintptr_t)};
  if (!is_opencl_name(name) || range.start % sizeof(uintptr_t) != 0) {
    return;
  }
  uintptr_t *reference = (uintptr_t *)range.start;
  uintptr_t trampoline = find_trampoline(image, name, LOAD_RELAXED(*reference));
  if (trampoline != 0 && begin_writing(image, range)) {
    STORE_RELEASE(*reference, trampoline);
    end_writing(image, range);
  }
}

void redirect_bound_references(const struct image *image) {
  for (size_t index = 0; index < ARRAY_LENGTH(image->relocation_tables); index++) {
    struct relocation_table table = image->relocation_tables[index];
    for (size_t i = 0; table.relocations && i < table.count; i++) {
      redirect_reference(image, &table.relocations[i]);
    }
  }
}
