#include "scan.h"

#include "redirection.h"

// Searching a large driver for a loader's strings would read all of its file.
enum { MAX_LOADER_SIZE = 4 << 20 };

#define HAS_TEXT(image, literal) has_constant_text(image, literal, sizeof(literal) - 1)

struct scan {
  size_t image_count;
  size_t image_index;
  // The dynamic linker appends to its list. An older image is at this index if a new one has been unloaded.
  size_t first_new_index;
  bool has_new_vendor;
};

static unsigned long long scanned_load_count;

// icd.Identify applies the same test to a file.
static bool is_loader(const struct image *image) {
  return image->range.size <= MAX_LOADER_SIZE &&
         (HAS_TEXT(image, "OCL_ICD_VENDORS") || HAS_TEXT(image, "/OpenCL/vendors"));
}

// `lister` is the image's definition of clGetPlatformIDs, or NULL.
static enum image_role classify_image(const struct image *image, const Elf64_Sym *lister) {
  if (!lister) {
    return find_definition(image, "clIcdGetPlatformIDsKHR") ? ROLE_ICD : ROLE_NONE;
  }
  return is_loader(image) ? ROLE_LOADER : ROLE_VENDOR;
}

// `known` is what the registry has at the image's address, which may have been unloaded since.
static void examine_image(struct scan *scan, const struct image *image, struct known_image *known) {
  const Elf64_Sym *lister = find_definition(image, "clGetPlatformIDs");
  if (lister && has_redirected_symbols(image)) { // by an earlier scan, or by another copy of this library
    return;
  }
  if (known) {
    remove_known_image(known);
  }
  enum image_role role = classify_image(image, lister);
  known = role == ROLE_NONE ? NULL : add_known_image(image->range, role);
  if (known && known->vendor) {
    redirect_symbols(image, known->vendor);
    scan->has_new_vendor = true;
  }
}

static int count_image(struct dl_phdr_info *info, size_t info_size, void *data) {
  ((struct scan *)data)->image_count++;
  return 0;
}

static int update_registry(struct dl_phdr_info *info, size_t info_size, void *data) {
  struct scan *scan = data;
  size_t index = scan->image_index++;
  struct known_image *known = find_known_image(get_image_start(info));
  if (known) {
    known->is_loaded = true;
  }
  if (index < scan->first_new_index) {
    return 0;
  }
  struct image image;
  read_image(info, &image);
  if (index == 0) {
    executable_range = image.range;
  } else {
    examine_image(scan, &image, known);
  }
  return 0;
}

// Only the images that were loaded with a vendor library can have been bound to it before redirect_symbols.
static int redirect_new_image(struct dl_phdr_info *info, size_t info_size, void *data) {
  struct scan *scan = data;
  const struct known_image *known = find_known_image(get_image_start(info));
  if (scan->image_index++ >= scan->first_new_index && !(known && known->role == ROLE_LOADER)) {
    struct image image;
    read_image(info, &image);
    redirect_bound_references(&image);
  }
  return 0;
}

// This runs as a callback for the first image, so the dynamic linker's lock is held throughout. The lock is recursive.
static int scan_with_lock(struct dl_phdr_info *info, size_t info_size, void *data) {
  unsigned long long new_count = info->dlpi_adds - scanned_load_count;
  if (new_count == 0) {
    return 1;
  }
  scanned_load_count = info->dlpi_adds;
  int error_number = errno;
  struct scan scan = {0};
  dl_iterate_phdr(count_image, &scan);
  scan.first_new_index = scan.image_count - MIN(new_count, scan.image_count);
  dl_iterate_phdr(update_registry, &scan);
  remove_unloaded_images();
  if (scan.has_new_vendor) {
    scan.image_index = 0;
    dl_iterate_phdr(redirect_new_image, &scan);
  }
  errno = error_number;
  return 1;
}

void scan_new_images(void) {
  if (dl_iterate_phdr) {
    dl_iterate_phdr(scan_with_lock, NULL);
  }
}
