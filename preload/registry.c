#include "registry.h"

struct vendor vendors[MAX_VENDOR_COUNT];
struct address_range executable_range;

static struct known_image images[MAX_KNOWN_IMAGE_COUNT];
static size_t image_count; // the elements after these have never been used

struct known_image *find_known_image(uintptr_t address) {
  for (struct known_image *image = images, *end = images + LOAD_ACQUIRE(image_count); image < end; image++) {
    if (LOAD_ACQUIRE(image->role) != ROLE_NONE && is_in_range(image->range, address)) {
      return image;
    }
  }
  return NULL;
}

static struct vendor *allocate_vendor(struct known_image *image) {
  for (struct vendor *vendor = vendors; vendor < vendors + MAX_VENDOR_COUNT; vendor++) {
    if (!vendor->image) {
      vendor->image = image;
      vendor->is_used_by_loader = false;
      vendor->library.function_count = 0;
      vendor->library.is_attached = false;
      vendor->library.route = NULL;
      vendor->library.wrapper_route = NULL;
      return vendor;
    }
  }
  return NULL;
}

struct known_image *add_known_image(struct address_range range, enum image_role role) {
  size_t index = 0;
  while (index < image_count && images[index].role != ROLE_NONE) {
    index++;
  }
  if (index == MAX_KNOWN_IMAGE_COUNT) {
    return NULL;
  }
  struct known_image *image = &images[index];
  image->vendor = role == ROLE_VENDOR ? allocate_vendor(image) : NULL;
  if (role == ROLE_VENDOR && !image->vendor) {
    return NULL;
  }
  image->range = range;
  image->is_loaded = true;
  STORE_RELEASE(image->role, role);
  STORE_RELEASE(image_count, MAX(image_count, index + 1));
  return image;
}

void remove_known_image(struct known_image *image) {
  STORE_RELEASE(image->role, ROLE_NONE);
  if (image->vendor) {
    image->vendor->image = NULL;
  }
}

void remove_unloaded_images(void) {
  for (struct known_image *image = images; image < images + image_count; image++) {
    if (image->role != ROLE_NONE && !image->is_loaded) {
      remove_known_image(image);
    }
    image->is_loaded = false;
  }
}
